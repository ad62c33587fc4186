//! The model's way into a result that it was shown only part of. Nothing outside is touched, so
//! this is no call and does not pass the gate.

use crp_core::{CapabilityDescriptor, EventData, ModelReply, text};
use crp_cso::{Inquiry, Reading};
use serde::Deserialize;
use serde_json::json;

use super::{Advance, Consultation, Phase, Run};
use crate::reply::{self, Reply};

const INSPECTOR: &str = "look_in_output";
/// The most inquiries into one result.
const MAX_INQUIRIES: usize = 3;

impl Run {
    pub(super) fn inspector(&self) -> CapabilityDescriptor {
        let filter = json!({"type": "object", "required": ["column", "test", "value"], "properties": {
            "column": {"type": "string"},
            "test": {"enum": ["is", "is_not", "above", "at_least", "below", "at_most"]},
            "value": {"type": "string"},
        }});
        let schema = json!({"type": "object", "required": ["action", "words"], "properties": {
            "action": {"type": "string", "enum": ["search", "count", "sum", "average", "min", "max"]},
            "words": {"type": "string", "description": "One or two words that the lines must have."},
            "column": {"type": "string", "description": "What to add up or compare."},
            "filters": {"type": "array", "items": filter},
            "from": {"type": "integer", "description": "The first line to look at."},
            "to": {"type": "integer"},
        }});
        let id = INSPECTOR.parse().expect("the id is legal");
        CapabilityDescriptor::new(id, "Search, count or add up the whole of the output.", schema)
    }

    pub(super) fn on_inquiry(&mut self, reply: &ModelReply) -> Advance {
        self.progress().inquiries += 1;
        match reply::parse(reply, &self.shown_specs()) {
            Ok(Reply::Calls(calls)) if calls[0].name == INSPECTOR => {
                match Inquiry::deserialize(&calls[0].arguments) {
                    Ok(inquiry) => {
                        self.phase = Phase::Consulting(Consultation::Inspect(inquiry.into()));
                        Ok(())
                    }
                    Err(problem) => self.on_inspected(Err(problem.to_string())),
                }
            }
            Ok(Reply::Answer(answer)) => self.accept_text(answer, "direct-answer"),
            _ => self.integrate("tool-grounded", true),
        }
    }

    pub(super) fn on_inspected(&mut self, found: Result<Reading, String>) -> Advance {
        match found {
            Ok(reading) if !reading.is_guess => {
                let Some(seen) = self.latest_seen() else {
                    return self.integrate("tool-grounded", true);
                };
                let (scratch_id, summary) =
                    (seen.evidence.scratch_id.clone(), text::one_line(&reading.text, 200));
                seen.evidence.reading = reading;
                self.journal.record("", EventData::ResultInspected { scratch_id, summary })?;
                self.integrate("tool-grounded", true)
            }
            _ if self.task().progress.inquiries >= MAX_INQUIRIES => {
                self.integrate("tool-grounded", true)
            }
            found => {
                self.phase = Phase::Inspecting;
                let reason = found.map_or_else(
                    |problem| problem,
                    |nothing| nothing.text.trim_end_matches('.').to_lowercase(),
                );
                self.refuse(reason, |run| run.integrate("tool-grounded", true))
            }
        }
    }
}
