//! What a step is given from the rest of the session.

use crp_core::{Effect, EventData, text};
use crp_cso::{Provenance, Record};
use crp_policy::Verdict;

use super::{
    Advance, Consultation, Environment, Phase, Run,
    findings::{Finding, Kind, Seen},
    push_recent,
    walk::PAGE,
};
use crate::{
    demand::only_reads,
    frame::evidence::Evidence,
    lookup::{Need, Recall, Recollection},
    question, reference,
};

/// The most that a search of the session adds to one step.
const MAX_RECALLED: usize = 3;
const MAX_CONSTRAINTS: usize = 8;
const STANDING: [&str; 5] = ["from now on", "always ", "never ", "in future", "don't ever"];

impl Run {
    /// Keeps what the user states, as opposed to asks: a standing rule, or a fact.
    pub(super) fn note_statements(&mut self, request: &str) {
        for sentence in text::sentences(request).take(MAX_CONSTRAINTS) {
            if STANDING.iter().any(|opening| sentence.to_lowercase().starts_with(opening)) {
                push_recent(
                    &mut self.cso.active_constraints,
                    text::one_line(sentence, 120),
                    MAX_CONSTRAINTS,
                );
            }
        }
        let is_statement = text::says(request, "is are was am has have s");
        if is_statement && Effect::of_request(request).is_none() {
            self.cso.establish(
                format!("I said: {}", text::one_line(request, 400)),
                Provenance::User,
                "",
            );
        }
    }

    pub(super) fn has_something_to_recall(&self) -> bool {
        self.has_past() || !self.to_read_again().is_empty()
    }

    pub(super) fn has_earlier_turns(&self) -> bool {
        self.cso.window_number > 1 || self.has_history
    }

    /// Whether the session has results that are not among this run's findings.
    fn has_past(&self) -> bool {
        self.has_earlier_turns() || self.tasks[..self.at].iter().any(|task| task.walk.is_some())
    }

    /// The result that the step refers to, if it was last read for another question.
    fn to_read_again(&self) -> Vec<String> {
        let task = self.task();
        let latest = self.findings.iter().rev().find_map(Finding::seen);
        let is_wanted = match latest {
            Some(seen) => {
                seen.evidence.has_more
                    && seen.question != task.question
                    && !question::wanted(&task.question).is_empty()
                    && self.has_no_source()
            }
            None => !task.context.is_empty() && self.demand().effect() != Some(Effect::Change),
        };
        Vec::from_iter(self.latest_result().filter(|_| is_wanted))
    }

    /// Whether the step names nothing of its own to fetch.
    fn has_no_source(&self) -> bool {
        let clause = &self.task().step.clause;
        question::file_in(clause).is_none()
            && *clause == self.task().title
            && !self.demand().wants_change()
    }

    pub(super) fn need(&self, about: Consultation) -> Need {
        let (task, max_bytes) = (self.task(), self.full_allowance());
        let (list, cursor, total) = task.walk.as_ref().map(|walk| walk.place()).unwrap_or_default();
        let scratch_id = self.latest_result().unwrap_or_default();
        match about {
            Consultation::Recall => Need::Recall(Recall {
                question: task.question.clone(),
                results: self.to_read_again(),
                searched: if self.has_past() { MAX_RECALLED } else { 0 },
                max_bytes,
                now: self.journal.now,
                changed_at: self.cso.changed_at,
            }),
            Consultation::Inspect(inquiry) => {
                Need::Inspect { scratch_id, inquiry: *inquiry, max_bytes }
            }
            Consultation::List => {
                let picking =
                    task.walk.as_ref().map(|walk| walk.shape.picking.clone()).unwrap_or_default();
                let own = task.walk.as_ref().and_then(|walk| walk.result.clone());
                Need::List { list, scratch_id: own.unwrap_or(scratch_id), picking }
            }
            Consultation::Items => Need::Items { list, range: cursor..cursor + PAGE },
            Consultation::Gather => Need::Gather {
                list,
                total,
                with_notes: !self.changes_each(),
                is_report: self.ends_in_a_report(),
            },
            Consultation::Reports(_) => Need::Texts(self.reports()),
        }
    }

    pub(super) fn on_recalled(
        &mut self,
        recalled: Vec<Recollection>,
        env: &Environment<'_>,
    ) -> Advance {
        let (question, now) = (self.task().question.clone(), self.journal.now);
        let (mut ids, mut is_known, mut again) = (Vec::new(), false, None);
        for recollection in recalled {
            match recollection {
                Recollection::Result(evidence, call) => {
                    if self.is_answered_by(&evidence) {
                        is_known |= self.may_rest_on(&evidence);
                        again = again.or(Some(call));
                    }
                    let same = |finding: &Finding| {
                        finding
                            .seen()
                            .is_some_and(|seen| seen.evidence.scratch_id == evidence.scratch_id)
                    };
                    let kind = match self
                        .findings
                        .iter()
                        .position(same)
                        .and_then(|index| self.findings[index].seen())
                    {
                        Some(seen)
                            if seen.evidence.reading == evidence.reading
                                || seen.kind == Kind::Passing =>
                        {
                            continue;
                        }
                        Some(_) => Kind::Read,
                        None => {
                            ids.push(
                                evidence
                                    .fact_id
                                    .clone()
                                    .unwrap_or_else(|| evidence.scratch_id.clone()),
                            );
                            self.records.push(Record::Use(evidence.scratch_id.clone(), now));
                            Kind::Earlier
                        }
                    };
                    self.findings.push(Finding::Result(
                        Seen { evidence, question: question.clone(), kind }.into(),
                    ));
                }
                // The user's own words come back; an old answer only if nothing better does.
                Recollection::Fact { id, statement, is_users }
                    if is_users
                        || ids.is_empty()
                            && self.findings.is_empty()
                            && asks_about_the_past(&question) =>
                {
                    if !statement.contains(&text::one_line(&self.request, 400)) {
                        is_known |= is_users && question::missing(&question, &statement).is_empty();
                        ids.push(id);
                        self.findings.push(Finding::Said(statement));
                    }
                }
                Recollection::Fact { .. } => {}
            }
        }
        self.phase = Phase::Preparing;
        if !ids.is_empty() {
            self.journal.record("", EventData::Recalled { ids })?;
        }
        if self.demand().wants_change() {
            return Ok(());
        }
        if is_known {
            self.position()?;
            self.phase = Phase::Writing;
            return Ok(());
        }
        // The call that answered this before takes no model to make again, and things change.
        self.task_mut().errand = again.and_then(|call| {
            let tool = env.desk.tool(&call.tool).filter(|tool| only_reads(tool))?;
            let is_allowed = !matches!(
                env.gate.check_direct(std::slice::from_ref(tool), &call, None),
                Verdict::Deny(_)
            );
            is_allowed.then(|| (tool.clone(), call))
        });
        Ok(())
    }

    /// Whether a stored result has all that the step asks about.
    fn is_answered_by(&self, evidence: &Evidence) -> bool {
        let clause = &self.task().step.clause;
        let is_whole_question = question::wanted(clause).len()
            > usize::from(!reference::refers_back(clause) && !self.is_a_finding(evidence));
        let has_it = if question::sums_up(clause) {
            evidence.reading.is_computed && reference::refers_back(clause)
        } else {
            is_whole_question && question::missing(clause, &evidence.words()).is_empty()
        };
        has_it && question::file_in(clause).is_none()
    }

    fn is_a_finding(&self, evidence: &Evidence) -> bool {
        self.findings
            .iter()
            .filter_map(Finding::seen)
            .any(|seen| seen.evidence.scratch_id == evidence.scratch_id)
    }

    /// Whether the step is about what was found, and not about how things are now.
    fn may_rest_on(&self, evidence: &Evidence) -> bool {
        let clause = &self.task().step.clause;
        let says = |cues| text::says(clause, cues);
        !says("now again still current currently latest today")
            && (says("earlier before previously remind")
                || (!evidence.is_stale
                    && (self.is_a_finding(evidence) || asks_about_the_past(clause))))
    }
}

fn asks_about_the_past(question: &str) -> bool {
    text::says(question, "earlier before previously did was were remind")
}
