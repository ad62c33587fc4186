//! A trail in a few counts.

use std::collections::BTreeMap;

use crp::{
    Event, EventData, SafetyBudget,
    cso::iso_time,
    protocol::{ProblematicFrame, SessionId, audit::Entry},
};
use serde::{Deserialize, Serialize};

use crate::terminal::brief;

type Tally = BTreeMap<String, u64>;

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Summary {
    session_id: Option<SessionId>,
    events: u64,
    first_event: Option<String>,
    last_event: Option<String>,
    requests: u64,
    /// The last that was applied.
    policy: Option<String>,
    calls: Tally,
    failed_calls: u64,
    look_ups: Tally,
    /// By who responded.
    checkpoints: Tally,
    halts: Tally,
    warnings: Tally,
    /// By risk.
    answers: Tally,
    /// Injection patterns and kinds of sensitive data.
    flags: Tally,
    safety_budget: Option<SafetyBudget>,
    parent_session: Option<SessionId>,
    sub_agent_sessions: Vec<SessionId>,
}

fn count(tally: &mut Tally, name: impl ToString) {
    *tally.entry(name.to_string()).or_default() += 1;
}

fn refusal(frame: &ProblematicFrame) -> String {
    format!("{} {}", frame.capability_id, frame.violation).trim_start().into()
}

impl Summary {
    pub fn add(&mut self, entry: &Entry) {
        self.session_id.get_or_insert_with(|| entry.session_id.clone());
        // The seal is no event.
        let Ok(event) = Event::deserialize(&entry.data) else { return };
        self.events += 1;
        self.first_event
            .get_or_insert(self.last_event.insert(iso_time(event.timestamp.floor())).clone());
        match event.data {
            EventData::IntentClassified { .. } => {
                self.requests += u64::from(event.detail.is_empty())
            }
            EventData::PolicyApplied { policy, .. } => {
                self.policy = Some(policy).filter(|policy| !policy.is_empty())
            }
            EventData::ToolExecuted { error, .. } => {
                event
                    .detail
                    .strip_prefix("capability=")
                    .inspect(|tool| count(&mut self.calls, tool));
                self.failed_calls += u64::from(error.is_some());
            }
            EventData::BearingTaken { call, .. } => count(&mut self.look_ups, call.tool),
            EventData::CheckpointResolved { reviewer, .. } => {
                count(&mut self.checkpoints, reviewer)
            }
            EventData::Halted { refused: Some(frame), .. } => {
                count(&mut self.halts, refusal(&frame))
            }
            EventData::PolicyWarned { frame, .. } => count(&mut self.warnings, refusal(&frame)),
            EventData::AnswerChecked { risk, .. } => count(&mut self.answers, risk),
            EventData::ArgumentsFlagged { kinds } => {
                kinds.iter().for_each(|kind| count(&mut self.flags, format!("{kind} in arguments")))
            }
            EventData::ResultFlagged { injection, sensitive, .. } => {
                let found = injection
                    .iter()
                    .map(|name| format!("injection:{name}"))
                    .chain(sensitive.iter().map(ToString::to_string));
                found.for_each(|name| count(&mut self.flags, format!("{name} in a result")));
            }
            EventData::DelegatedBy { parent_session, .. } => {
                self.parent_session = Some(parent_session)
            }
            EventData::SubAgentReturned { child_session, .. } => {
                self.sub_agent_sessions.push(child_session)
            }
            EventData::WindowSealed { safety_budget, .. } => {
                self.safety_budget = Some(safety_budget)
            }
            _ => {}
        }
    }

    pub fn table(&self) -> String {
        fn all(items: impl IntoIterator<Item: ToString>, between: &str) -> String {
            items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(between)
        }
        let tally = |tally: &Tally| {
            all(tally.iter().map(|(name, count)| format!("{name} ({count})")), ", ")
        };
        let rows = [
            ("session", all(&self.session_id, "")),
            ("chain", format!("VALID, {} events", self.events)),
            ("period", all(self.first_event.iter().chain(&self.last_event), " to ")),
            ("requests", self.requests.to_string()),
            ("policy", all(&self.policy, "")),
            ("calls", tally(&self.calls)),
            ("failed", all(Some(self.failed_calls).filter(|&failed| failed > 0), "")),
            ("look-ups", tally(&self.look_ups)),
            ("responses", tally(&self.checkpoints)),
            ("halts", tally(&self.halts)),
            ("warnings", tally(&self.warnings)),
            ("flags", tally(&self.flags)),
            ("risk", tally(&self.answers)),
            ("budget", all(self.safety_budget, "")),
            ("parent", all(&self.parent_session, "")),
            ("sub-agents", all(&self.sub_agent_sessions, ", ")),
        ];
        let rows = rows.iter().filter(|(_, value)| !value.is_empty());
        all(rows.map(|(name, value)| format!("{name:11}{}", brief(value, 2000))), "\n")
    }
}
