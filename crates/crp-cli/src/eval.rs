//! `crp eval`. `docs/evaluating.md` has the formats and the scoring.

pub mod answers;
mod arguments;
pub mod calls;
pub mod cases;
pub mod chores;
mod estimate;
mod journal;
pub mod questions;
pub mod retrieval;

use anyhow::Result;
use serde::Serialize;

pub use self::arguments::EvalCommand;
use crate::{exit::Exit, terminal};

/// The failures that a table lists. JSON has them all.
const FAILURES_SHOWN: usize = 20;

pub async fn execute(command: EvalCommand) -> Result<Exit> {
    match command {
        EvalCommand::Retrieval(arguments) => retrieval::run(arguments).await,
        EvalCommand::Calls(arguments) => calls::run(arguments).await,
        EvalCommand::Answers(arguments) => answers::run(arguments).await,
        EvalCommand::Questions(arguments) => questions::run(arguments).await,
        EvalCommand::Chores(arguments) => chores::run(arguments).await,
    }
}

fn print(report: &impl Serialize, as_json: bool, table: &str) -> Result<Exit> {
    terminal::clear_bar();
    if as_json {
        terminal::json(report)?
    } else {
        terminal::output(table)?
    }
    Ok(Exit::Complete)
}

/// What follows a table: nothing, if nothing failed.
fn failure_list(heading: &str, failures: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = failures.collect();
    let shown: String = lines
        .iter()
        .take(FAILURES_SHOWN)
        .map(|line| format!("\n  {}", terminal::brief(line, 240)))
        .collect();
    match lines.len() {
        0 => String::new(),
        count @ ..=FAILURES_SHOWN => format!("\n\n{heading} ({count}):{shown}"),
        count => format!("\n\n{heading} ({count}; --json has them all):{shown}"),
    }
}
