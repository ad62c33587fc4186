//! The results of an evaluation.

use std::collections::BTreeMap;

use crp::{Grounding, RunResult, Status, protocol::CallRecord};
use serde::Serialize;

use super::task::Task;
use crate::terminal::brief;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Report {
    model: String,
    #[serde(flatten)]
    all: Score,
    kinds: BTreeMap<String, Score>,
    tasks: Vec<Row>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
struct Score {
    passed: usize,
    total: usize,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Row {
    id: String,
    kind: String,
    passed: bool,
    failures: Vec<String>,
    /// The second run of a task that has `check_approved`.
    passed_when_approved: Option<bool>,
    status: Status,
    grounding: Grounding,
    text: String,
    calls: Vec<CallRecord>,
    frame_tokens_total: usize,
    frame_tokens_max: usize,
    seconds: f64,
}

impl Row {
    pub fn new(
        task: &Task,
        result: RunResult,
        seconds: f64,
        mut failures: Vec<String>,
        passed_when_approved: Option<bool>,
    ) -> Self {
        failures.extend(
            (passed_when_approved == Some(false))
                .then(|| "the check failed in the run with approval".into()),
        );
        let result = result.outcome;
        Self {
            id: task.id.clone(),
            kind: task.kind.clone(),
            passed: failures.is_empty(),
            failures,
            passed_when_approved,
            status: result.status,
            grounding: result.grounding,
            text: result.text,
            calls: result.calls,
            frame_tokens_total: result.frame_tokens_total,
            frame_tokens_max: result.frame_tokens_max,
            seconds,
        }
    }

    pub fn summary(&self) -> String {
        let verdict = if self.passed {
            "pass".into()
        } else {
            format!("FAIL ({})", brief(&self.failures.join("; "), 100))
        };
        format!(
            "{} {verdict} {:.0}s {}: {}",
            brief(&self.id, 60),
            self.seconds,
            self.status,
            brief(&self.text, 120)
        )
    }
}

impl Report {
    pub fn new(model: &str, tasks: Vec<Row>) -> Self {
        let (mut all, mut kinds) = (Score::default(), BTreeMap::new());
        for row in &tasks {
            for score in [&mut all, kinds.entry(row.kind.clone()).or_default()] {
                score.passed += usize::from(row.passed);
                score.total += 1;
            }
        }
        Self { model: model.into(), all, kinds, tasks }
    }

    pub fn table(&self) -> String {
        let line = |name: &str, score: &Score| {
            format!("{:14} {:3} of {}", brief(name, 40), score.passed, score.total)
        };
        let kinds = self.kinds.iter().map(|(kind, score)| line(kind, score));
        [self.model.clone()]
            .into_iter()
            .chain(kinds)
            .chain([line("all", &self.all)])
            .collect::<Vec<_>>()
            .join("\n")
    }
}
