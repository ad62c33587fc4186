//! A run with its session. Everything here may block, so the driver calls it off the async threads.
//!
//! The run is stored before each step that it asks for, in one commit with the events and records
//! that led there. So whenever the process dies, the store holds a run that can go on.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use crp_core::{
    Effect,
    chain::{Chain, SignedEvent},
    text,
};
use crp_cso::{Claim, Cso, Durability, Log, Record, Session, SessionError, Slot, Turn};
use crp_governor::ResourcePlan;
use crp_policy::{Checkpoint, Resolution};
use crp_stl::{Environment, Input, Run, Settings, Status, Step};

use crate::{Error, RunResult, client::Shared};

/// How much of a request its turn keeps.
const REQUEST_CHARS: usize = 4000;

/// How a dispatch begins.
#[derive(Default)]
pub(crate) struct Start {
    pub session: Option<String>,
    /// `None` to resume.
    pub request: Option<String>,
    pub prior: Option<Cso>,
    pub answer: Option<Resolution>,
    pub setup: Option<String>,
}

pub(crate) struct Worker {
    shared: Arc<Shared>,
    resources: ResourcePlan,
    session: Session,
    chain: Chain,
    run: Run,
    turn: Turn,
    /// The session's last event.
    tip: Option<SignedEvent>,
    unshown: Vec<SignedEvent>,
    /// Records for the next commit, beside the run's own.
    extra: Vec<Record>,
    claim: Claim,
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Crashed(error.to_string()))?
}

impl Worker {
    /// Claims the session and makes its run ready. Also gives the answer to its checkpoint, if any.
    pub(crate) fn begin(
        shared: Arc<Shared>,
        start: Start,
        resources: ResourcePlan,
    ) -> Result<(Self, Option<Resolution>), Error> {
        let Start { session: name, request, mut prior, answer, setup } = start;
        request.as_deref().map_or(Ok(()), crp_stl::check_request)?;
        let (sessions, missing) =
            (&shared.sessions, || SessionError::NotFound(name.clone().unwrap_or_default()));
        let info = match (&request, &name) {
            (None, Some(name)) => sessions.find(name)?.ok_or_else(missing)?,
            _ => sessions.open(name.as_deref(), now())?,
        };
        let claim = sessions.claim(&info.session_id)?;
        let session = Session::new(sessions.clone(), info.session_id);
        let stored =
            sessions.slot(session.id(), Slot::Run)?.zip(session.latest(Log::Turns, 1)?.pop());
        let make = |run, turn, claim| {
            Ok::<_, Error>(Self {
                shared: shared.clone(),
                resources,
                chain: Chain::new(&shared.key, session.id().clone()),
                run,
                turn,
                tip: session.latest(Log::Events, 1)?.pop(),
                session: session.clone(),
                unshown: Vec::new(),
                extra: Vec::from_iter(setup.clone().map(|setup| Record::Slot(Slot::Setup, setup))),
                claim,
            })
        };

        let mut settings = Settings::new(resources.profile, shared.provider.context_window());
        (settings.depth, settings.continuation_windows, settings.guard) =
            (resources.depth, resources.continuation_windows, shared.guard);
        let start = |request: &str, prior: Option<&Cso>| {
            let plan = shared.classifier.plan(request);
            shared.lend(NonZeroUsize::MIN, |env| {
                Run::new(session.id().clone(), request, plan, settings, prior, env)
            })
        };

        let (mut claim, mut number) = (claim, 1);
        if let Some((run, turn)) = stored {
            let mut last =
                make(serde_json::from_str(&run).map_err(SessionError::from)?, turn, claim)?;
            let reply = request.as_deref().filter(|message| {
                last.run.open_checkpoint().is_some_and(|open| answers(message, open))
            });
            if request.is_none() || reply.is_some() {
                // An answer is to a question that the user has seen. Only "skip" is safe without one.
                let was_asked =
                    matches!(last.run.standing(), Some((Status::Waiting | Status::Halted, _)));
                let answer = answer.filter(|answer| was_asked || answer.given() == Some("skip"));
                shared.lend(NonZeroUsize::MIN, |env| last.run.resume(shared.guard, env));
                return Ok((last, reply.map(Resolution::answer).or(answer)));
            }
            // A request that cannot start must not cost the one that could go on.
            request.as_deref().map(|request| start(request, None)).transpose()?;
            let mut cso = last.give_up()?;
            (claim, number) = (last.claim, last.turn.number + 1);
            cso.seal(&last.chain);
            prior.get_or_insert(cso);
        }
        let request = request.ok_or_else(missing)?;
        let run = start(&request, prior.as_ref())?;
        prior.map(|prior| session.relay(&prior, now())).transpose()?;
        let turn = Turn::new(number, text::shorten(request.trim(), REQUEST_CHARS), now());
        let mut worker = make(run, turn.clone(), claim)?;
        worker.extra.push(Record::Turn(turn));
        Ok((worker, None))
    }

    /// Ends the session's last run if it has not ended, and gives its state.
    fn give_up(&mut self) -> Result<Cso, Error> {
        self.shared.lend(NonZeroUsize::MIN, |env| self.run.abandon(env));
        self.commit()?;
        Ok(self.run.outcome(&self.session)?.cso)
    }

    /// Feeds the run and stores it.
    pub(crate) fn absorb(&mut self, inputs: Vec<Input>) -> Result<(), Error> {
        self.feed(inputs, NonZeroUsize::MIN);
        self.commit()
    }

    /// Feeds the run, and takes it to the next step that only the driver can do.
    pub(crate) fn advance(
        &mut self,
        inputs: Vec<Input>,
        permits: NonZeroUsize,
    ) -> Result<Step, Error> {
        self.feed(inputs, permits);
        loop {
            let step = self.shared.lend(permits, |env| self.run.next(env));
            self.commit()?;
            let Step::Consult(lookup) = step else { return Ok(step) };
            self.feed(vec![Input::Found(lookup.answer(&self.session)?)], permits);
        }
    }

    fn feed(&mut self, inputs: Vec<Input>, permits: NonZeroUsize) {
        for input in inputs {
            // Only an interruption of a run that has just ended can be out of turn.
            self.shared.lend(permits, |env| self.run.feed(input, env)).ok();
        }
    }

    fn commit(&mut self) -> Result<(), Error> {
        let mut records = std::mem::take(&mut self.extra);
        records.extend(self.run.take_records());
        for event in self.run.take_events() {
            let signed = self.chain.sign(event, self.tip.as_ref());
            records.push(Record::Event(signed.clone()));
            self.unshown.push(signed.clone());
            self.tip = Some(signed);
        }
        let standing = self.run.standing();
        let (status, text) =
            standing.map_or((None, ""), |(status, text)| (Some(status.to_string()), text));
        if (&status, text) != (&self.turn.status, &self.turn.text) {
            (self.turn.status, self.turn.text, self.turn.updated_at) = (status, text.into(), now());
            records.push(Record::Turn(self.turn.clone()));
            // Results are evidence until they have been reported.
            let is_reported = matches!(standing, Some((Status::Complete, _)));
            records.extend(is_reported.then_some(Record::Evict(self.resources.cache_bytes)));
        }
        records.push(Record::Slot(
            Slot::Run,
            serde_json::to_string(&self.run).map_err(SessionError::from)?,
        ));
        let durability =
            if self.run.is_about_to_change() { Durability::Power } else { Durability::Process };
        Ok(self.session.commit(records, durability)?)
    }

    /// The events stored since this was last called.
    pub(crate) fn take_events(&mut self) -> Vec<SignedEvent> {
        std::mem::take(&mut self.unshown)
    }

    pub(crate) fn into_result(self) -> Result<RunResult, Error> {
        Ok(RunResult::new(&self.run, self.session, &self.chain, self.resources)?)
    }
}

/// Whether a message responds to a checkpoint, and is not a request of its own.
fn answers(message: &str, checkpoint: &Checkpoint) -> bool {
    match checkpoint.options.is_empty() {
        true => Effect::of_request(message).is_none() || !message.trim().contains(' '),
        false => text::words(message).count() == 1,
    }
}

impl Shared {
    fn lend<T>(&self, permits: NonZeroUsize, work: impl FnOnce(&Environment<'_>) -> T) -> T {
        let count_tokens = |text: &str| self.provider.count_tokens(text);
        let mut env = Environment::new(&self.gate, &self.desk, &count_tokens, now());
        env.permits = permits;
        work(&env)
    }
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
