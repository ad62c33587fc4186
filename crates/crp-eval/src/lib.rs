//! Evaluations. Each `run` reads and checks its cases before it awaits the model, so a fault in them costs no download.

pub mod answers;
pub mod calls;
mod cases;
pub mod chores;
mod estimate;
mod journal;
pub mod questions;
pub mod retrieval;

use std::sync::Arc;

use anyhow::Result;
pub use cases::CaseSet;
use crp::{CapabilityProfile, Client, ClientBuilder, Embedder, Provider, Toolbox, folders};
use crp_text::one_line;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, schema_for};

/// The failures that a table lists. JSON has them all.
const FAILURES_SHOWN: usize = 20;

/// The model to measure.
pub struct Candidate {
    /// The model.
    pub provider: Arc<dyn Provider>,
    /// `None` for the model's own.
    pub profile: Option<CapabilityProfile>,
    /// `None` to match tools by keyword alone.
    pub embedder: Option<Arc<dyn Embedder>>,
}

impl Candidate {
    fn builder(&self, toolbox: Toolbox) -> ClientBuilder {
        let store = folders::tool_store(self.embedder.clone().filter(|_| toolbox.needs_ranking()));
        let builder = Client::builder()
            .provider(self.provider.clone())
            .toolbox(toolbox)
            .capability_store(store);
        match self.profile {
            Some(profile) => builder.profile(profile),
            None => builder,
        }
    }
}

/// How far an evaluation is. Its text comes from cases and models, so escape it for a terminal.
#[derive(Debug, Clone, Copy)]
pub enum Progress<'a> {
    /// This case or stage has begun.
    Began(&'a str),
    /// A line to show.
    Note(&'a str),
    /// So many of so many cases are done.
    Done(usize, usize),
}

/// Is told of an evaluation's progress.
pub type Observer = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

/// What an evaluation found.
#[derive(Debug, Clone)]
pub struct Summary {
    /// The whole report, as one of the [`schemas`] describes it.
    pub json: serde_json::Value,
    /// The scores and the first failures, for a person.
    pub table: String,
}

impl Summary {
    fn new(report: &impl serde::Serialize, table: String) -> Result<Self> {
        Ok(Self { json: serde_json::to_value(report)?, table })
    }
}

/// The JSON Schema of each report and of each kind of case, by name.
pub fn schemas() -> [(&'static str, Schema); 9] {
    fn written<T: JsonSchema>() -> Schema {
        SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>()
    }
    [
        ("eval-answers", written::<answers::Report<'_>>()),
        ("eval-answers-case", schema_for!(answers::Case)),
        ("eval-calls", written::<calls::report::Report>()),
        ("eval-case", schema_for!(cases::Case)),
        ("eval-chores", written::<chores::report::Report>()),
        ("eval-chores-task", schema_for!(chores::task::Task)),
        ("eval-questions", written::<questions::Report<'_>>()),
        ("eval-questions-case", schema_for!(questions::Case)),
        ("eval-retrieval", written::<retrieval::Report<'_>>()),
    ]
}

fn bad_input(message: impl Into<String>) -> anyhow::Error {
    crp::Error::Input(message.into()).into()
}

/// What follows a table: nothing, if nothing failed.
fn failure_list(heading: &str, failures: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = failures.collect();
    let shown: String = lines
        .iter()
        .take(FAILURES_SHOWN)
        .map(|line| format!("\n  {}", one_line(line, 240)))
        .collect();
    match lines.len() {
        0 => String::new(),
        count @ ..=FAILURES_SHOWN => format!("\n\n{heading} ({count}):{shown}"),
        count => format!("\n\n{heading} ({count}; --json has them all):{shown}"),
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
