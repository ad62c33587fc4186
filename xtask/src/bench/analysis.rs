//! What analysis adds to a run with the real model. It is at most all the time outside the model.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::{Result, ensure};
use crp::{
    CapabilityProfile, Client, Provider, Toolbox, async_trait,
    local::{LocalModel, ModelSource},
    protocol::{ModelReply, ModelRequest, ProviderError},
    tcf::Fabric,
};

use super::Figure;

const WORKSHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/workshop");
const REQUESTS: [&str; 4] = [
    "What does a brake bleed cost, according to prices.csv?",
    "When does the shop open on Saturday, according to opening-hours.md?",
    "Summarise suppliers.md",
    "Read prices.csv and tell me how many days a full service takes.",
];

struct Timed {
    model: LocalModel,
    microseconds: AtomicU64,
}

#[async_trait]
impl Provider for Timed {
    fn id(&self) -> &str {
        self.model.id()
    }

    fn context_window(&self) -> usize {
        self.model.context_window()
    }

    fn profile(&self) -> CapabilityProfile {
        self.model.profile()
    }

    fn count_tokens(&self, text: &str) -> usize {
        self.model.count_tokens(text)
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let start = Instant::now();
        let reply = self.model.complete(request).await;
        self.microseconds.fetch_add(start.elapsed().as_micros() as u64, Relaxed);
        reply
    }
}

pub async fn measure() -> Result<Vec<Figure>> {
    let model = LocalModel::load(&ModelSource::default(), &crp::folders::hub()).await?;
    let (timed, mut toolbox) = (Arc::new(Timed { model, microseconds: 0.into() }), Toolbox::new());
    toolbox.add_folder(WORKSHOP.as_ref())?;
    let client = Client::builder()
        .provider(timed.clone())
        .toolbox(toolbox)
        .capability_store(Fabric::default())
        .build()
        .await?;
    let start = Instant::now();
    for request in REQUESTS {
        let result = client.dispatch_positioned(request).await?;
        ensure!(
            result.analysis.as_ref().is_some_and(|report| report.fidelity.is_some()),
            "not analysed: {}",
            result.text
        );
    }
    let (all, inside) =
        (start.elapsed().as_secs_f64(), timed.microseconds.load(Relaxed) as f64 / 1e6);
    Ok(vec![
        Figure::new("time of a request with the real model", all / REQUESTS.len() as f64, "s"),
        Figure::new(
            "time outside the model, which includes all analysis",
            100.0 * (all - inside) / inside,
            "%",
        )
        .at_most(2.0),
    ])
}
