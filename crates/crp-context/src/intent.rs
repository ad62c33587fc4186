//! What a caller wants of a dispatch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const MAX_DESCRIPTION_CHARS: usize = 10_000;
const MAX_METADATA_KEYS: usize = 50;

/// A task. One of `description` and `task_input` must say something.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskIntent {
    /// What is to be done.
    pub description: String,
    /// Standing instructions, in place of the default.
    pub system_prompt: Option<String>,
    /// What it is to be done to. It may be far larger than the window.
    pub task_input: String,
    /// The form of the output.
    pub expected_output_type: OutputType,
    /// The most windows that the output may take. The default is 10, and two for each section.
    #[serde(alias = "max_continuations")]
    pub max_windows: Option<usize>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<usize>,
    /// A window smaller than the model's, in tokens.
    pub max_context_tokens: Option<usize>,
    /// How the knowledge base is used.
    pub grounding: GroundingMode,
    /// The caller's own, which no model sees.
    pub metadata: Map<String, Value>,
}

/// The form of an output. The model is asked for it, and not held to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OutputType {
    /// Any text.
    #[default]
    Text,
    /// JSON.
    Json,
    /// Markdown.
    Markdown,
    /// Source code.
    Code,
}

/// How the knowledge base is used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GroundingMode {
    /// The model is not asked unless something in it bears on the task.
    ContextStrict,
    /// What bears on the task is shown.
    #[default]
    ContextPreferred,
    /// It is not searched.
    Open,
}

/// Why a task cannot be run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum IntentError {
    /// It says nothing.
    #[error("the task is empty; say what you want done")]
    Empty,
    /// A field is past its limit.
    #[error("{field} must be from 1 to {most}")]
    Range {
        /// What is counted.
        field: &'static str,
        /// Its limit.
        most: usize,
    },
    /// What must be shown leaves no room in the window.
    #[error(
        "the task needs {tokens} tokens, and the window has room for {room}; give long text as its input, or ask for a shorter reply"
    )]
    TooLong {
        /// What is required.
        tokens: usize,
        /// The window, less the reply.
        room: usize,
    },
}

impl TaskIntent {
    /// Checks its limits.
    pub fn validate(&self) -> Result<(), IntentError> {
        let counts = [
            (
                "the characters of a description",
                self.description.chars().count().max(1),
                MAX_DESCRIPTION_CHARS,
            ),
            (
                "the bytes of an input",
                self.task_input.len().max(1),
                crp_core::limits::MAX_RESULT_BYTES,
            ),
            ("the keys of metadata", self.metadata.len().max(1), MAX_METADATA_KEYS),
            ("max_windows", self.max_windows.unwrap_or(1), 10_000),
            ("max_output_tokens", self.max_output_tokens.unwrap_or(1), 1 << 20),
        ];
        match counts.into_iter().find(|&(_, count, most)| !(1..=most).contains(&count)) {
            Some((field, _, most)) => Err(IntentError::Range { field, most }),
            None if self.description.trim().is_empty() && self.task_input.trim().is_empty() => {
                Err(IntentError::Empty)
            }
            None => Ok(()),
        }
    }
}

impl From<&str> for TaskIntent {
    fn from(description: &str) -> Self {
        description.to_owned().into()
    }
}

impl From<&String> for TaskIntent {
    fn from(description: &String) -> Self {
        description.clone().into()
    }
}

impl From<String> for TaskIntent {
    fn from(description: String) -> Self {
        Self { description, ..Self::default() }
    }
}
