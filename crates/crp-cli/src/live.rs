//! A run's events as they happen.

use console::style;
use crp::{Event, EventData, ToolCall};

use crate::terminal::{brief, clear_bar, note, spin};

const LINE_CHARS: usize = 160;

pub fn show(event: &Event) {
    let line = |label: &str, text: &str| {
        note(format_args!(
            "  {} {}",
            style(format!("{label:<6}")).dim().for_stderr(),
            brief(text, LINE_CHARS)
        ))
    };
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
        EventData::ReplyRefused { reason } => line("again", reason),
        EventData::ToolSelected { call } => line("call", &call_text(call)),
        EventData::ToolExecuted { error: Some(error), .. } => line("failed", error),
        EventData::ObservationStored { summary, .. } => {
            line("found", if summary.is_empty() { "(nothing)" } else { summary })
        }
        _ => {}
    }
    // A question must stay on screen, and nothing follows the end.
    if !matches!(
        event.data,
        EventData::CheckpointRaised { .. } | EventData::Complete { .. } | EventData::Halted { .. }
    ) {
        spin("working");
    } else {
        clear_bar();
    }
}

fn call_text(call: &ToolCall) -> String {
    format!("{} {}", call.tool, call.arguments)
}
