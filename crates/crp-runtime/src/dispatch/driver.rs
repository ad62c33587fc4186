//! The driver: does what a run asks.

use super::{Boxed, PositionedDispatch};
use crate::{
    Client, Error, Reviewer, RunResult,
    agent::Bequest,
    reviewer,
    worker::{Feed, Worker, blocking},
};
use crp_core::ProviderError;
use crp_policy::AuthorizedCall;
use crp_stl::{Input, Step};
use std::sync::Arc;

impl PositionedDispatch<'_> {
    async fn drive(self) -> Result<RunResult, Error> {
        let Self { client, mut start, reviewer, mut observer, interruption } = self;
        start.approves_in_advance = reviewer.approves_in_advance();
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

impl<'a> IntoFuture for PositionedDispatch<'a> {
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
