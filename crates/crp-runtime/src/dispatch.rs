//! The driver: does what a run asks.

use std::{future::pending, pin::Pin};

use crp_core::chain::SignedEvent;
use crp_cso::Cso;
use crp_policy::Resolution;
use crp_stl::{Input, Step};
use crp_tcf::Query;

use crate::{
    Client, Error, RunResult, reviewer,
    worker::{Start, Worker, blocking},
};

type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A request that runs when awaited.
#[must_use = "a request does nothing until it is awaited"]
pub struct Dispatch<'a> {
    client: &'a Client,
    start: Start,
    observer: Box<dyn FnMut(&SignedEvent) + Send + 'a>,
    interruption: Boxed<'a, ()>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(
        client: &'a Client,
        session: Option<String>,
        request: Option<String>,
    ) -> Self {
        let start = Start { session, request, ..Start::default() };
        Self { client, start, observer: Box::new(|_| {}), interruption: Box::pin(pending()) }
    }

    /// Runs as the turn after the one whose result had `cso`, which may be from another client.
    pub fn prior_cso(mut self, cso: Cso) -> Self {
        self.start.prior = Some(cso);
        self
    }

    /// Responds to the checkpoint that a resumed run is at. It answers no later one.
    pub fn answer(mut self, resolution: Resolution) -> Self {
        self.start.answer = Some(resolution);
        self
    }

    /// Stores `setup` with the session, in [`Slot::Setup`](crp_cso::Slot::Setup), for the program
    /// that resumes it.
    pub fn with_setup(mut self, setup: String) -> Self {
        self.start.setup = Some(setup);
        self
    }

    /// Calls `observer` with each event, once it is stored.
    pub fn on_event(self, observer: impl FnMut(&SignedEvent) + Send + 'a) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Ends the run as `stopped` when `interruption` completes. It can be resumed.
    pub fn until(self, interruption: impl Future<Output = ()> + Send + 'a) -> Self {
        Self { interruption: Box::pin(interruption), ..self }
    }

    async fn drive(self) -> Result<RunResult, Error> {
        let Self { client, start, mut observer, interruption } = self;
        let (shared, resources) = (client.shared.clone(), client.governor.plan(client.profile));
        let timeout = shared.guard.timeout;
        let mut cut = std::pin::pin!(async {
            tokio::select! {
                biased;
                () = interruption => Input::Interruption,
                () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => Input::Timeout,
            }
        });
        let (mut worker, mut answer) =
            blocking(move || Worker::begin(shared, start, resources)).await?;
        let (mut inputs, mut is_cut) = (Vec::new(), false);
        loop {
            let pace = client.governor.pace(&resources);
            if !pace.pause.is_zero() {
                // A result must be on disk before a pause, and the next call must not yet be.
                let taken = std::mem::take(&mut inputs);
                worker = blocking(move || worker.absorb(taken).map(|()| worker)).await?;
            }
            let rest = async {
                if !pace.pause.is_zero() {
                    tokio::time::sleep(pace.pause).await
                }
            };
            tokio::select! {
                biased;
                input = &mut cut, if !is_cut => inputs.push(input),
                () = rest => {}
            }
            let taken = std::mem::take(&mut inputs);
            let (returned, step) =
                blocking(move || worker.advance(taken, pace.permits).map(|next| (worker, next)))
                    .await?;
            worker = returned;
            worker.take_events().iter().for_each(&mut observer);
            let input = match (step, answer.take()) {
                (Step::Finish, _) => None,
                (Step::Clarify(_), Some(answer)) => Some(Input::Resolution(answer)),
                (step, _) => tokio::select! {
                    biased;
                    input = client.perform(step) => input,
                    input = &mut cut => {
                        is_cut = true;
                        Some(input)
                    }
                },
            };
            let Some(input) = input else { break };
            inputs.push(input);
        }
        blocking(move || worker.into_result()).await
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
    /// `None` if the run can go no further for now.
    async fn perform(&self, step: Step) -> Option<Input> {
        match step {
            Step::Select(query) => Some(self.select(query).await),
            Step::Generate(request) => Some(
                self.shared.provider.complete(&request).await.map_or_else(failure, Input::Reply),
            ),
            Step::Execute(calls) => {
                let running = calls.into_iter().map(|call| self.toolbox.execute(call));
                Some(Input::Results(futures::future::join_all(running).await))
            }
            Step::Clarify(checkpoint) => {
                reviewer::resolve(&*self.reviewer, &checkpoint).await.map(Input::Resolution)
            }
            // The worker answers a lookup itself.
            Step::Consult(_) | Step::Finish => None,
        }
    }

    async fn select(&self, query: Query) -> Input {
        let (store, shared) = (self.store.clone(), self.shared.clone());
        let select = move || {
            crp_tcf::select(&*store, &query, &|tool| shared.gate.policy().forbids(tool))
                .map_or_else(failure, Input::Selection)
        };
        tokio::task::spawn_blocking(select).await.unwrap_or_else(failure)
    }
}

fn failure(error: impl ToString) -> Input {
    Input::Failure(error.to_string())
}
