//! `/metrics`, for Prometheus. No label has anything that a caller chose.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::header::CONTENT_TYPE,
    middleware::Next,
    response::{IntoResponse, Response},
};
use crp::{EventData, protocol::Usage};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use crate::{
    Shared,
    access::Caller,
    problem::{Answer, Problem},
};

type Labels<const N: usize> = [(&'static str, String); N];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    events: Family<[(&'static str, &'static str); 1], Counter>,
    prompts: Histogram,
    completions: Counter,
    load: [Gauge; 2],
    pub catalogues: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("crp"),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 11))
            }),
            events: Family::default(),
            prompts: Histogram::new(exponential_buckets(128.0, 2.0, 11)),
            completions: Counter::default(),
            load: Default::default(),
            catalogues: Counter::default(),
        };
        let Self { registry, requests, durations, events, prompts, completions, load, catalogues } =
            &mut metrics;
        registry.register("requests", "Requests, by route and status", requests.clone());
        registry.register_with_unit(
            "request_duration",
            "Time to a reply's headers",
            Unit::Seconds,
            durations.clone(),
        );
        registry.register("events", "Events of runs and dispatches, by type", events.clone());
        registry.register("prompt_tokens", "The size of each prompt", prompts.clone());
        registry.register("completion_tokens", "What the model has written", completions.clone());
        registry.register("running", "Requests that are being worked on", load[0].clone());
        registry.register("queued", "Requests that wait for a place", load[1].clone());
        registry.register(
            "catalogues_indexed",
            "Lists of tools that were not in the cache",
            catalogues.clone(),
        );
        metrics
    }

    /// Counts an event, and gives what it cost.
    pub(crate) fn event(&self, event: &EventData) -> Usage {
        self.events.get_or_create(&[("type", event.into())]).inc();
        let EventData::ModelReplied { frame_tokens, mut usage } = *event else {
            return Usage::default();
        };
        if usage.prompt_tokens == 0 {
            usage.prompt_tokens = frame_tokens;
        }
        self.reply(usage);
        usage
    }

    pub(crate) fn reply(&self, usage: Usage) {
        self.prompts.observe(usage.prompt_tokens as f64);
        self.completions.inc_by(usage.completion_tokens as u64);
    }
}

pub(crate) async fn measure(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get().map_or("other", MatchedPath::as_str);
    let (route, start) = (("route", route.to_owned()), Instant::now());
    let response = next.run(request).await;
    let status = ("status", response.status().as_str().into());
    shared.metrics.requests.get_or_create(&[route.clone(), status]).inc();
    shared.metrics.durations.get_or_create(&[route]).observe(start.elapsed().as_secs_f64());
    response
}

pub(crate) async fn report(Caller { shared, .. }: Caller) -> Answer {
    for (gauge, count) in shared.metrics.load.iter().zip(shared.admission.load()) {
        gauge.set(count as i64);
    }
    let mut text = String::new();
    encode(&mut text, &shared.metrics.registry)
        .map_err(|error| Problem::new(500, "internal_error", error))?;
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, kind)], text).into_response())
}
