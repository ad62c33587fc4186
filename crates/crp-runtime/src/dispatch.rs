//! The driver: does what a run asks.

use std::{future::pending, num::NonZeroUsize, pin::Pin, sync::Arc};

use crp_core::{CapabilityProfile, ExecutionMode, ProviderError, chain::SignedEvent};
use crp_cso::Cso;
use crp_policy::{AuthorizedCall, Resolution, Terms};
use crp_stl::{Input, LoopGuard, Step, Transcript};

use crate::{
    Client, Error, Reviewer, RunResult,
    agent::Bequest,
    reviewer,
    worker::{Feed, Start, Worker, blocking},
};

pub(crate) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A request that runs when awaited.
#[must_use = "a request does nothing until it is awaited"]
pub struct Dispatch<'a> {
    client: &'a Client,
    start: Start,
    reviewer: Arc<dyn Reviewer>,
    observer: Box<dyn FnMut(&SignedEvent) + Send + 'a>,
    interruption: Boxed<'a, ()>,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(
        client: &'a Client,
        session: Option<String>,
        request: Option<String>,
    ) -> Self {
        let start = Start { session, request, shape: client.shape, ..Start::default() };
        let reviewer = client.reviewer.clone();
        Self {
            client,
            start,
            reviewer,
            observer: Box::new(|_| {}),
            interruption: Box::pin(pending()),
        }
    }

    pub(crate) fn taking_up(client: &'a Client, session: Option<String>, kept: Transcript) -> Self {
        let mut dispatch = Self::new(client, session, Some(kept.current.request.clone()));
        dispatch.start.transcript = Some(kept);
        dispatch
    }

    /// A task that another client's run hands down.
    pub(crate) fn delegated(
        client: &'a Client,
        task: String,
        bequest: Bequest,
        reviewer: Arc<dyn Reviewer>,
    ) -> Self {
        let mut terms = Terms::default();
        (terms.policy, terms.report_only) =
            (bequest.gate.policy().clone(), bequest.gate.report_only().clone());
        (terms.depth, terms.parent) =
            (bequest.allowance.depth.saturating_add(1), Some(bequest.session.clone()));
        let mut dispatch = Self { reviewer, ..Self::new(client, None, Some(task)) }.terms(terms);
        dispatch.start.bequest = Some(bequest);
        dispatch
    }

    /// Tightens the client's policy and budget, for the rest of the session.
    pub fn terms(mut self, terms: Terms) -> Self {
        self.start.terms = terms;
        self
    }

    /// Gives the plan another shape. A run that is resumed keeps its own.
    pub fn mode(mut self, mode: ExecutionMode) -> Self {
        self.start.shape.mode = mode;
        self
    }

    /// Asks the governor for this profile, in place of the client's.
    pub fn profile(mut self, profile: CapabilityProfile) -> Self {
        self.start.profile = Some(profile);
        self
    }

    /// Stops at these limits, where they are tighter than the client's.
    pub fn loop_guard(mut self, guard: LoopGuard) -> Self {
        self.start.guard = Some(guard.tightest(self.client.shared.guard));
        self
    }

    /// Whether a caller that runs its own tools may be given several calls at once. By default it may.
    pub fn parallel_calls(mut self, may: bool) -> Self {
        self.start.hands_over_singly = !may;
        self
    }

    /// Keeps what its tools read out of the knowledge base, even if the client remembers.
    pub fn unremembered(mut self) -> Self {
        self.start.is_unremembered = true;
        self
    }

    /// Runs as the turn after the one whose result had `cso`, which may be from another client.
    pub fn prior_cso(mut self, cso: Cso) -> Self {
        self.start.prior = Some(cso);
        self
    }

    /// Lets a text that is cut off take this many windows in all. The default is the governor's, and two
    /// for each section that is asked for.
    pub fn max_continuation_windows(mut self, windows: NonZeroUsize) -> Self {
        self.start.shape.max_continuation_windows = Some(windows.get());
        self
    }

    /// Holds each reply of the model to this many tokens. The default is by profile.
    pub fn max_output_tokens(mut self, tokens: NonZeroUsize) -> Self {
        self.start.shape.max_output_tokens = Some(tokens.get());
        self
    }

    /// Responds to the checkpoint that a resumed run is at. It answers no later one.
    pub fn answer(mut self, resolution: Resolution) -> Self {
        self.start.answer = Some(resolution);
        self
    }

    /// The same, unless the run is not waiting at the checkpoint with this `request_id`. That is an error.
    pub fn answer_checkpoint(mut self, request_id: String, resolution: Resolution) -> Self {
        self.start.checkpoint = Some(request_id);
        self.answer(resolution)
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
        let Self { client, start, reviewer, mut observer, interruption } = self;
        let resources = client.resources(start.profile);
        let shared = client.shared.clone();
        #[cfg(feature = "knowledge")]
        let remembers = client.remembers && !start.is_unremembered;
        let timeout = start.guard.unwrap_or(shared.guard).timeout;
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
                input = &mut cut, if !is_cut => inputs.push(input.into()),
                () = rest => {}
            }
            let taken = std::mem::take(&mut inputs);
            let (returned, step) =
                blocking(move || worker.advance(taken, pace).map(|next| (worker, next))).await?;
            worker = returned;
            worker.take_events().iter().for_each(&mut observer);
            let fed = match (step, answer.take()) {
                (Step::Finish, _) => Vec::new(),
                (Step::Clarify(_), Some(answer)) => vec![Input::Resolution(answer).into()],
                (step, _) => tokio::select! {
                    biased;
                    fed = client.perform(step, &worker, &reviewer) => fed,
                    input = &mut cut => {
                        is_cut = true;
                        vec![input.into()]
                    }
                },
            };
            if fed.is_empty() {
                break;
            }
            inputs = fed;
        }
        let (events, result) = blocking(move || worker.into_result()).await?;
        events.iter().for_each(observer);
        #[cfg(feature = "http")]
        crate::reporting::post(
            &client.shared.gate,
            &result.session_id,
            result.halt.as_ref(),
            &result.warnings,
        )
        .await;
        #[cfg(feature = "knowledge")]
        if remembers
            && !result.halted
            && let Err(error) = client.remember(&result).await
        {
            tracing::warn!("what the tools read was not remembered: {error}");
        }
        Ok(result)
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
    /// Nothing, if the run can go no further for now.
    async fn perform(
        &self,
        step: Step,
        worker: &Worker,
        reviewer: &Arc<dyn Reviewer>,
    ) -> Vec<Feed> {
        let toolbox = self.toolbox();
        let input = match step {
            Step::Select(query) => {
                let selected = self.shared.catalogue.clone().select(query, worker.gate().clone());
                Some(selected.await.map_or_else(failure, Input::Selection))
            }
            Step::Generate(request) => Some(match self.shared.provider.complete(&request).await {
                Ok(reply) => Input::Reply(reply),
                Err(ProviderError::BadReply { fault, reply }) => Input::BadReply(*reply, fault),
                Err(error) => failure(error),
            }),
            Step::Execute(calls) if calls.iter().any(|call| toolbox.agent_for(call).is_some()) => {
                return self.delegate(calls, worker.bequest(), reviewer).await;
            }
            Step::Execute(calls) => {
                let running = calls.into_iter().map(|call| toolbox.execute(call));
                Some(Input::Results(futures::future::join_all(running).await))
            }
            Step::Clarify(checkpoint) => {
                reviewer::resolve(&**reviewer, &checkpoint).await.map(Input::Resolution)
            }
            // The worker answers a lookup itself.
            Step::Consult(_) | Step::Finish => None,
        };
        input.into_iter().map(Feed::from).collect()
    }

    /// One at a time, since each agent starts with what the one before left.
    async fn delegate(
        &self,
        calls: Vec<AuthorizedCall>,
        mut bequest: Bequest,
        reviewer: &Arc<dyn Reviewer>,
    ) -> Vec<Feed> {
        let (mut results, mut fed, toolbox) = (Vec::new(), Vec::new(), self.toolbox());
        for call in calls {
            results.push(match toolbox.agent_for(&call) {
                Some(agent) => {
                    agent.run(call.into_call(), &mut bequest, reviewer.clone(), &mut fed).await
                }
                None => toolbox.execute(call).await,
            });
        }
        fed.insert(0, Input::Results(results).into());
        fed
    }
}

fn failure(error: impl ToString) -> Input {
    Input::Failure(error.to_string())
}
