//! A run's events as they happen.

use console::style;
use crp::{Event, EventData, ToolCall};

use crate::terminal::{brief, clear_bar, count, note, spin};

const LINE_CHARS: usize = 160;

/// The items of a list whose calls are shown. A bar counts the rest.
const ITEMS_SHOWN: u64 = 3;

pub struct Live {
    /// Until it has been shown.
    session: Option<String>,
    is_counting: bool,
    /// The last step shown, which a further pass does not repeat.
    clause: String,
}

impl Live {
    pub fn new(session: &str) -> Self {
        Self { session: Some(session.into()), is_counting: false, clause: String::new() }
    }

    pub fn show(&mut self, event: &Event) {
        if let Some(session) = self.session.take() {
            note(format_args!("{} {session}", style("Session").bold().for_stderr()));
        }
        match &event.data {
            EventData::ItemEnded { position, total, label, error } => {
                if let Some(error) = error.as_ref().filter(|_| self.is_counting) {
                    line("failed", &format!("{label}: {error}"));
                }
                self.is_counting = (ITEMS_SHOWN..*total).contains(&(position + 1));
                if self.is_counting {
                    count(position + 1, *total);
                }
            }
            EventData::CheckpointRaised { .. }
            | EventData::Halted { .. }
            | EventData::Complete { .. } => {
                (self.is_counting, self.clause) = (false, String::new());
                clear_bar();
            }
            _ if self.is_counting => {}
            EventData::OperationPositioned { clause }
                if std::mem::replace(&mut self.clause, clause.clone()) == *clause => {}
            _ => show(event),
        }
    }
}

fn line(label: &str, text: &str) {
    note(format_args!(
        "  {} {}",
        style(format!("{label:<6}")).dim().for_stderr(),
        brief(text, LINE_CHARS)
    ))
}

fn show(event: &Event) {
    let heading = |text: String| style(text).bold().for_stderr();
    match &event.data {
        EventData::IntentClassified { plan, .. } => {
            let operations: Vec<_> = plan.iter().map(|step| step.operation.to_string()).collect();
            note(format_args!("{} {}", heading("Plan".into()), operations.join(" → ")));
        }
        EventData::OperationPositioned { clause } => {
            note(format_args!(
                "{} {}",
                heading(format!("Step {}", event.operation_index + 1)),
                brief(clause, LINE_CHARS)
            ));
        }
        EventData::ToolsOffered { offered, rejected_total, .. } if !offered.is_empty() => {
            let ids: Vec<_> = offered.iter().map(|choice| choice.capability_id.as_str()).collect();
            line("tools", &format!("{} (of {})", ids.join(", "), ids.len() + rejected_total));
        }
        EventData::BearingTaken { finding: Some(finding), .. } => line("look", finding),
        EventData::ItemsListed { total } => line("each", &format!("{total} items")),
        EventData::MappingLearnt { pattern } => line("learnt", &call_text(pattern)),
        EventData::Recalled { ids } => line("recall", &format!("{} from earlier", ids.len())),
        EventData::ResultInspected { summary, .. } => line("found", summary),
        EventData::ReplyRefused { reason } => line("again", reason),
        EventData::ToolSelected { call } => line("call", &call_text(call)),
        EventData::ToolExecuted { error: Some(error), .. } => line("failed", error),
        EventData::ObservationStored { summary, .. } => {
            line("found", if summary.is_empty() { "(nothing)" } else { summary })
        }
        _ => {}
    }
    spin("working");
}

fn call_text(call: &ToolCall) -> String {
    format!("{} {}", call.tool, call.arguments)
}
