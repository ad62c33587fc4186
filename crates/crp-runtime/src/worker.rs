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
    Effect, EventData,
    chain::{SignedEvent, SignedWindow, Window, sha256_hex},
    headers::RELAY_PRESERVATION,
    text,
};
use crp_cso::{Cso, Durability, Log, Record, SessionError, Slot, Turn, iso_time};
use crp_governor::ResourcePlan;
use crp_policy::{Allowance, Checkpoint, Gate, Resolution, Terms};
use crp_stl::{Input, Outcome, Run, Status, Step};

use crate::{
    Error, RunResult,
    agent::{Bequest, Returned},
    client::Shared,
    seat::Seat,
};

/// How much of a request its turn keeps.
pub(crate) const REQUEST_CHARS: usize = 4000;

/// How a dispatch begins.
#[derive(Default)]
pub(crate) struct Start {
    pub session: Option<String>,
    /// `None` to resume.
    pub request: Option<String>,
    pub prior: Option<Cso>,
    pub answer: Option<Resolution>,
    pub setup: Option<String>,
    pub terms: Terms,
    pub mode: crp_core::ExecutionMode,
    pub bequest: Option<Bequest>,
    pub max_continuation_windows: Option<usize>,
    pub max_output_tokens: Option<usize>,
}

/// What the driver gives a worker.
pub(crate) enum Feed {
    Input(Input),
    Returned(Returned),
}

impl From<Input> for Feed {
    fn from(input: Input) -> Self {
        Self::Input(input)
    }
}

pub(crate) struct Worker {
    seat: Seat,
    run: Run,
    turn: Turn,
    /// The session's last event.
    tip: Option<SignedEvent>,
    unshown: Vec<SignedEvent>,
    /// Records for the next commit, beside the run's own.
    extra: Vec<Record>,
    /// What the relay check found, if this dispatch made one.
    preservation: Option<f64>,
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
        start.request.as_deref().map_or(Ok(()), crp_stl::check_request)?;
        let mut seat = Seat::take(shared, &start, resources)?;
        let Start { session: name, request, mut prior, answer, setup, bequest, .. } = start;
        let session = seat.session.clone();
        let stored =
            match (seat.store.slot(session.id(), Slot::Run)?, session.latest(Log::Turns, 1)?.pop())
            {
                (None, Some(_)) => return Err(Error::SessionKind),
                (run, turn) => run.zip(turn),
            };
        let (mut allowance, mut number) = (Allowance::default(), 1);
        if let Some((run, turn)) = stored {
            let mut last =
                Self::new(seat, serde_json::from_str(&run).map_err(SessionError::from)?, turn)?;
            let reply = request.as_deref().filter(|message| {
                last.run.open_checkpoint().is_some_and(|open| answers(message, open))
            });
            if request.is_none() || reply.is_some() {
                // An answer is to a question that the user has seen. Only "skip" is safe without one.
                let was_asked = last.run.has_asked();
                let answer = answer.filter(|answer| was_asked || answer.given() == Some("skip"));
                last.seat
                    .lend(NonZeroUsize::MIN, |env| last.run.resume(last.seat.shared.guard, env));
                last.apply_terms(setup)?;
                return Ok((last, reply.map(Resolution::answer).or(answer)));
            }
            // A request that cannot start must not cost the one that could go on.
            request.as_deref().map(|request| last.seat.plan(request, None)).transpose()?;
            last.seat.lend(NonZeroUsize::MIN, |env| last.run.abandon(env));
            last.commit()?;
            let (outcome, _) = last.seal()?;
            (seat, number, allowance) = (last.seat, last.turn.number + 1, outcome.allowance);
            prior.get_or_insert(outcome.cso);
        }
        let request = request.ok_or_else(|| SessionError::NotFound(name.unwrap_or_default()))?;
        let mut run = seat.plan(&request, prior.as_ref())?;
        let preservation = prior.map(|prior| session.relay(&prior, now())).transpose()?;
        *run.allowance_mut() =
            bequest.as_ref().map_or(allowance, |bequest| bequest.allowance.clone());
        let turn = Turn::new(number, text::shorten(request.trim(), REQUEST_CHARS), now());
        let mut worker = Self::new(seat, run, turn.clone())?;
        worker.preservation = preservation;
        worker.extra.push(Record::Turn(turn));
        worker.apply_terms(setup)?;
        if let Some(Bequest { session, tip, mandate, .. }) = bequest {
            let depth = worker.run.allowance().depth;
            worker.run.serve(mandate);
            worker.annotate(EventData::DelegatedBy {
                parent_session: session,
                parent_tip: tip,
                depth,
            });
        }
        Ok((worker, None))
    }

    fn new(seat: Seat, run: Run, turn: Turn) -> Result<Self, Error> {
        let tip = seat.tip()?;
        Ok(Self {
            seat,
            run,
            turn,
            tip,
            unshown: Vec::new(),
            extra: Vec::new(),
            preservation: None,
        })
    }

    fn apply_terms(&mut self, setup: Option<String>) -> Result<(), Error> {
        self.extra.extend(setup.map(|setup| Record::Slot(Slot::Setup, setup)));
        let (Seat { terms, shared, safety, .. }, has_ended) =
            (&self.seat, self.run.standing().is_some());
        let allowance = self.run.allowance_mut();
        allowance.budget =
            allowance.budget.min(terms.budget).min(shared.budget.unwrap_or_default());
        allowance.depth = allowance.depth.max(terms.depth);
        let Some(applied) = self.seat.policy_applied() else { return Ok(()) };
        self.extra.push(safety.record()?);
        if !has_ended || self.run.open_checkpoint().is_some() {
            self.annotate(applied);
        }
        Ok(())
    }

    fn annotate(&mut self, data: EventData) {
        // It fails only for a transition, and a worker makes none.
        self.run.annotate(data, now()).ok();
    }

    /// Signs what the run leaves as the session's next window, unless nothing has happened since the last.
    fn seal(&mut self) -> Result<(Outcome, SignedWindow), Error> {
        let mut outcome = self.run.outcome(&self.seat.session)?;
        let cso_hash = outcome.cso.seal(&self.seat.chain);
        if let Some(EventData::WindowSealed { window, cso_hash: sealed, safety_budget }) =
            self.tip.as_ref().map(|tip| &tip.event.data)
            && (sealed, *safety_budget) == (&cso_hash, outcome.allowance.budget)
        {
            return Ok((outcome, window.clone()));
        }
        let window = self.seat.chain.sign_window(Window {
            window_number: outcome.cso.window_number,
            timestamp: iso_time(now()),
            response_hash: format!("sha256:{}", sha256_hex(&outcome.text)),
            report_hash: outcome.analysis.as_ref().map(|report| report.hash()).unwrap_or_default(),
            parents: self.seat.safety.window.iter().map(|last| last.hmac.clone()).collect(),
        });
        let safety_budget = outcome.allowance.budget;
        (self.seat.safety.window, self.seat.safety.budget) = (Some(window.clone()), safety_budget);
        self.extra.push(self.seat.safety.record()?);
        self.annotate(EventData::WindowSealed { window: window.clone(), cso_hash, safety_budget });
        self.commit()?;
        Ok((outcome, window))
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.seat.gate
    }

    pub(crate) fn bequest(&self) -> Bequest {
        Bequest {
            session: self.seat.session.id().clone(),
            tip: self.tip.as_ref().map(|tip| tip.signature.clone()).unwrap_or_default(),
            gate: self.seat.gate.clone(),
            allowance: self.run.allowance().clone(),
            charges_risk: self.seat.settings.charges_risk,
            mandate: self.run.mandate(),
            sessions: self.seat.store.clone(),
            keys: self.seat.keys.clone(),
        }
    }

    fn take_back(&mut self, Returned { session, tip, text_hash, allowance }: Returned) {
        self.run.allowance_mut().take_back(&allowance);
        let previous = self.seat.safety.window.as_ref().map_or("", |last| &last.hmac);
        let link = self.seat.chain.link_child(self.turn.number, &text_hash, previous, &tip);
        self.annotate(EventData::SubAgentReturned {
            child_session: session,
            child_tip: tip,
            link,
            safety_budget: allowance.budget,
        });
    }

    /// Feeds the run and stores it.
    pub(crate) fn absorb(&mut self, inputs: Vec<Feed>) -> Result<(), Error> {
        self.feed(inputs, NonZeroUsize::MIN);
        self.commit()
    }

    /// Feeds the run, and takes it to the next step that only the driver can do.
    pub(crate) fn advance(
        &mut self,
        inputs: Vec<Feed>,
        permits: NonZeroUsize,
    ) -> Result<Step, Error> {
        self.feed(inputs, permits);
        loop {
            let step = self.seat.lend(permits, |env| self.run.next(env));
            self.commit()?;
            let Step::Consult(lookup) = step else { return Ok(step) };
            self.feed(vec![Input::Found(lookup.answer(&self.seat.session)?).into()], permits);
        }
    }

    fn feed(&mut self, inputs: Vec<Feed>, permits: NonZeroUsize) {
        for input in inputs {
            match input {
                // Only a stop to a run that has just ended can be out of turn.
                Feed::Input(input) => {
                    self.seat.lend(permits, |env| self.run.feed(input, env)).ok();
                }
                Feed::Returned(returned) => self.take_back(returned),
            }
        }
    }

    fn commit(&mut self) -> Result<(), Error> {
        let mut records = std::mem::take(&mut self.extra);
        records.extend(self.run.take_records());
        for event in self.run.take_events() {
            let signed = self.seat.chain.sign(event, self.tip.as_ref());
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
            records.extend(is_reported.then_some(Record::Evict(self.seat.resources.cache_bytes)));
        }
        records.push(Record::Slot(
            Slot::Run,
            serde_json::to_string(&self.run).map_err(SessionError::from)?,
        ));
        let durability =
            if self.run.is_about_to_change() { Durability::Power } else { Durability::Process };
        Ok(self.seat.session.commit(records, durability)?)
    }

    /// The events stored since this was last called.
    pub(crate) fn take_events(&mut self) -> Vec<SignedEvent> {
        std::mem::take(&mut self.unshown)
    }

    /// The events that were stored last, and the result.
    pub(crate) fn into_result(mut self) -> Result<(Vec<SignedEvent>, RunResult), Error> {
        let (outcome, window) = self.seal()?;
        let Seat { session, chain, .. } = &self.seat;
        let mut result =
            RunResult::new(outcome, window, self.run.events_total(), session.clone(), chain)?;
        result.headers.extend(crate::headers::of(&result, &self.seat));
        result.headers.extend(
            self.preservation.map(|share| (RELAY_PRESERVATION.into(), format!("{share:.2}"))),
        );
        Ok((self.unshown, result))
    }
}

/// Whether a message responds to a checkpoint, and is not a request of its own.
fn answers(message: &str, checkpoint: &Checkpoint) -> bool {
    match checkpoint.options.is_empty() {
        true => Effect::of_request(message).is_none() || !message.trim().contains(' '),
        false => text::words(message).count() == 1,
    }
}

pub(crate) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
