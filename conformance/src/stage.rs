//! The scripted model, tools and reviewer of a whole run, and what they see.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Whatever plays the model, the tools and the reviewer.
pub trait Stage: Send + Sync {
    /// Its response. This may block.
    fn respond(&self, cue: Cue) -> Response;
}

/// What an implementation needs from outside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cue {
    /// The model is to choose a tool. The result is its text.
    Choose {
        /// All that it is shown.
        prompt: String,
        /// The ids of the tools in the frame.
        offered: Vec<String>,
    },
    /// The model is to write. The result is its text.
    Write {
        /// All that it is shown.
        prompt: String,
    },
    /// A tool runs. The result is what it returns.
    Call {
        /// The tool.
        capability_id: String,
        /// Its arguments.
        arguments: Value,
    },
    /// A person is asked. The result is a resolution.
    Review {
        /// The protocol's clarification request.
        request: Value,
    },
}

/// The response to a [`Cue`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Response {
    /// What the model, tool or reviewer returns.
    Result(Value),
    /// It fails, with this message.
    Error(String),
}

/// What the model, tools and reviewer do. In its strings, `{n}` is the number of the next call, from 1.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Script {
    /// The model's replies when it is to choose a tool, as text or JSON. The last one repeats. With
    /// none, it answers directly.
    pub choices: Vec<Value>,
    /// What it writes.
    pub answer: String,
    /// What each tool does. Any other returns "done".
    pub tools: BTreeMap<String, Response>,
    /// Makes each tool's result a list of this many copies.
    pub copies: Option<u16>,
    /// The response to every checkpoint. Without it, the reviewer fails.
    pub resolution: Option<Value>,
}

pub(crate) struct Scripted {
    script: Script,
    seen: Mutex<Seen>,
}

#[derive(Default, Serialize, schemars::JsonSchema)]
struct Seen {
    prompts: Vec<String>,
    offered: Vec<Vec<String>>,
    calls: Vec<Value>,
    checkpoints: Vec<Value>,
}

impl Scripted {
    pub(crate) fn new(script: Script) -> Self {
        Self { script, seen: Mutex::default() }
    }

    /// Adds what the runner saw to an output, with the last of its results as `last`.
    pub(crate) fn testify(&self, mut output: serde_json::Map<String, Value>) -> Value {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let last = output.get("results").and_then(|results| results.as_array()?.last()).cloned();
        let largest = |prompts: &[String]| prompts.iter().map(String::len).max().unwrap_or(0);
        // By the middle of a long session, a window of recent facts has filled.
        let (earlier, later) = seen.prompts.split_at(seen.prompts.len() / 2);
        let mut testimony = json!(*seen);
        testimony["prompt_bytes"] = largest(&seen.prompts).into();
        testimony["prompt_growth"] = largest(later).saturating_sub(largest(earlier)).into();
        testimony["path"] = last.as_ref().map(path).into();
        output.insert("seen".into(), testimony);
        output.insert("last".into(), last.into());
        output.into()
    }
}

/// The states that a result's events went through. An event within a state adds nothing.
fn path(result: &Value) -> String {
    let events = result["event_stream"].as_array().into_iter().flatten();
    let mut states: Vec<_> =
        events.filter_map(|event| event["state"].as_str()).map(str::to_uppercase).collect();
    states.retain(|state| state != "OBSERVATION_STORED");
    states.dedup();
    states.join(" ")
}

impl Stage for Scripted {
    fn respond(&self, cue: Cue) -> Response {
        let Script { choices, answer, tools, copies, resolution } = &self.script;
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let number = (seen.calls.len() + 1).to_string();
        let numbered = |value: &Value| {
            serde_json::from_str(&value.to_string().replace("{n}", &number)).unwrap_or(Value::Null)
        };
        Response::Result(match cue {
            Cue::Choose { prompt, offered } => {
                let choice = choices.get(seen.offered.len()).or(choices.last());
                seen.prompts.push(prompt);
                seen.offered.push(offered);
                match choice
                    .map_or_else(|| json!({"capability_id": null, "answer": answer}), numbered)
                {
                    text @ Value::String(_) => text,
                    reply => reply.to_string().into(),
                }
            }
            Cue::Write { prompt } => {
                seen.prompts.push(prompt);
                answer.as_str().into()
            }
            Cue::Call { capability_id, arguments } => {
                seen.calls.push(json!({"capability_id": capability_id, "arguments": arguments}));
                match (tools.get(&capability_id), copies) {
                    (Some(Response::Result(result)), Some(copies)) => {
                        vec![numbered(result); usize::from(*copies)].into()
                    }
                    (Some(Response::Result(result)), None) => numbered(result),
                    (Some(error), _) => return error.clone(),
                    (None, _) => "done".into(),
                }
            }
            Cue::Review { request } => {
                seen.checkpoints.push(request);
                let Some(resolution) = resolution else {
                    return Response::Error("the reviewer cannot be reached".into());
                };
                resolution.clone()
            }
        })
    }
}
