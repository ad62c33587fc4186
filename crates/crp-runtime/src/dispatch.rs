//! The driver: does what a run asks, and signs what it reports.

use std::{
    future::pending,
    pin::Pin,
    time::{SystemTime, UNIX_EPOCH},
};

use crp_core::{
    SessionId,
    chain::{Chain, SignedEvent},
};
use crp_stl::{Environment, Input, Run, Step};
use crp_tcf::Query;

use crate::{Client, Error, RunResult, reviewer};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A request that runs when awaited.
#[must_use = "a request does nothing until it is awaited"]
pub struct Dispatch<'a> {
    client: &'a Client,
    request: String,
    observer: Box<dyn FnMut(&SignedEvent) + Send + 'a>,
    interruption: Boxed<'a, ()>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(client: &'a Client, request: String) -> Self {
        Self { client, request, observer: Box::new(|_| {}), interruption: Box::pin(pending()) }
    }

    /// Calls `observer` with each event as it happens.
    pub fn on_event(self, observer: impl FnMut(&SignedEvent) + Send + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Ends the run as `stopped` when `interruption` completes, keeping the record of what it did.
    pub fn until(self, interruption: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interruption: Box::pin(interruption), ..self }
    }

    async fn drive(mut self) -> Result<RunResult, Error> {
        let client = self.client;
        crp_stl::check_request(&self.request)?;
        let session = SessionId::random();
        let chain = Chain::new(&client.key, session.clone());
        let resources = client.governor.plan(client.profile);
        let plan = client.classifier.plan(&self.request);
        let window = client.provider.context_window();
        let mut run = client
            .lend(|env| Run::new(session, &self.request, plan, resources.profile, window, env))?;

        let mut events = Vec::new();
        loop {
            let step = client.lend(|env| run.next(env));
            for event in run.take_events() {
                let signed = chain.sign(event, events.last());
                (self.observer)(events.push_mut(signed));
            }
            if matches!(step, Step::Finish) {
                break;
            }
            let input = tokio::select! {
                biased;
                () = &mut self.interruption => Some(Input::Interruption),
                input = client.perform(step) => input,
            };
            if input.is_none_or(|input| client.lend(|env| run.feed(input, env)).is_err()) {
                break;
            }
        }
        Ok(RunResult::new(run.into_outcome(), events, &chain, resources))
    }
}

impl<'a> IntoFuture for Dispatch<'a> {
    type Output = Result<RunResult, Error>;
    type IntoFuture = Boxed<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.drive())
    }
}

impl Client {
    fn lend<T>(&self, work: impl FnOnce(&Environment<'_>) -> T) -> T {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        work(&Environment::new(
            &self.gate,
            &self.desk,
            &|text| self.provider.count_tokens(text),
            now,
        ))
    }

    /// `None` if the run can go no further for now.
    async fn perform(&self, step: Step) -> Option<Input> {
        match step {
            Step::Select(query) => Some(self.select(query).await),
            Step::Generate(request) => {
                Some(self.provider.complete(&request).await.map_or_else(failure, Input::Reply))
            }
            Step::Execute(call) => Some(Input::Result(self.toolbox.execute(call).await)),
            Step::Clarify(checkpoint) => {
                reviewer::resolve(&*self.reviewer, &checkpoint).await.map(Input::Resolution)
            }
            Step::Finish => None,
        }
    }

    async fn select(&self, query: Query) -> Input {
        let (store, gate) = (self.store.clone(), self.gate.clone());
        let select = move || {
            crp_tcf::select(&*store, &query, &|tool| gate.policy().forbids(tool))
                .map_or_else(failure, Input::Selection)
        };
        tokio::task::spawn_blocking(select).await.unwrap_or_else(failure)
    }
}

fn failure(error: impl ToString) -> Input {
    Input::Failure(error.to_string())
}
