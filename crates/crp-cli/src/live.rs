//! A run's events as they happen.

use console::style;
use crp::{Event, EventData, ToolCall, protocol::Ledger};

use crate::{
    options::DisplayOptions,
    terminal::{brief, clear_bar, count, note, spin},
};

const LINE_CHARS: usize = 160;

/// The items of a list whose calls are shown. A bar counts the rest.
const ITEMS_SHOWN: u64 = 3;

pub struct Live {
    /// Until it has been shown.
    session: Option<String>,
    is_counting: bool,
    /// The last step shown, which a further pass does not repeat.
    clause: String,
    display: DisplayOptions,
    /// For a dispatch, whose passes are windows: how many there have been.
    windows: Option<usize>,
}

impl Live {
    pub fn new(session: &str, display: DisplayOptions) -> Self {
        Self { session: Some(session.into()), ..Self::of_run(display) }
    }

    pub fn of_run(display: DisplayOptions) -> Self {
        Self { windows: None, ..Self::of_windows(display) }
    }

    pub fn of_windows(display: DisplayOptions) -> Self {
        Self { session: None, is_counting: false, clause: String::new(), display, windows: Some(0) }
    }

    pub fn show(&mut self, event: &Event) {
        if self.display.quiet {
            return;
        }
        if let Some(session) = self.session.take() {
            note(format_args!("{} {session}", style("Session").bold().for_stderr()));
        }
        match &event.data {
            EventData::ContextCompiled { compiler, ledger, rejected, warnings, .. }
                if self.display.explain =>
            {
                explain(compiler, ledger, rejected, warnings)
            }
            EventData::OperationPositioned { clause } if let Some(windows) = &mut self.windows => {
                *windows += 1;
                if *windows > 1 || self.display.explain {
                    note(format_args!(
                        "{} {}",
                        style(format!("Window {windows}")).bold().for_stderr(),
                        brief(clause, 80)
                    ));
                }
                spin("writing");
            }
            _ if self.windows.is_some() => {}
            EventData::ItemEnded { position, total, label, error } => {
                if let Some(error) = error.as_ref().filter(|_| self.is_counting) {
                    line("failed", &format!("{label}: {error}"));
                }
                self.is_counting = (ITEMS_SHOWN..*total).contains(&(position + 1));
                if self.is_counting {
                    count("items", position + 1, *total);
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

fn explain(compiler: &str, ledger: &Ledger, rejected: &[(String, String)], warnings: &[String]) {
    let Ledger { state, target, limit, protocol, user, lines, total } = ledger;
    line(
        "ledger",
        &format!("{total} tokens, {state}; target {target}, limit {limit}; by {compiler}"),
    );
    let fixed =
        [(*protocol, "instructions and framing", "required"), (*user, "your words", "required")];
    for (tokens, what, why) in
        fixed.into_iter().chain(lines.iter().map(|line| (line.tokens, &*line.id, &*line.reason)))
    {
        line(&format!("{tokens:6}"), &format!("{what} ({why})"));
    }
    for group in rejected.chunk_by(|a, b| a.1 == b.1) {
        line(
            "left",
            &format!(
                "{}: {}",
                group[0].1,
                Vec::from_iter(group.iter().map(|(id, _)| id.as_str())).join(", ")
            ),
        );
    }
    warnings.iter().for_each(|warning| line("note", warning));
    spin("working");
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
        EventData::MappingLearnt { pattern } => line("each", &call_text(pattern)),
        EventData::Decided { topic, choice }
            if matches!(topic.as_str(), "find" | "query" | "items" | "condition") =>
        {
            line(topic, choice)
        }
        EventData::ChangeWithheld { call } => line("would", &call_text(call)),
        EventData::Recalled { ids } => line("recall", &format!("{} from earlier", ids.len())),
        EventData::ResultInspected { summary, .. } => line("found", summary),
        EventData::ReplyRefused { reason } => line("again", reason),
        EventData::ProviderFellBack { reason } => line("note", reason),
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
