//! A chat's messages: as a transcript for the loop, or as a prompt.

use std::collections::HashMap;

use crp::{
    ToolCall, Transcript,
    context::envelope::quoted,
    cso::{excerpt, inline},
    protocol::{Message, Role, text},
    stl::FinishedCall,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::id_of;
use crate::{
    limits::MAX_MESSAGES,
    problem::{Answer, Problem},
};

/// What a bounded prompt holds of each message, and of all together.
const MESSAGE_BYTES: usize = 1024;
const HISTORY_BYTES: usize = 2048;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ChatMessage {
    role: Speaker,
    content: Option<Content>,
    tool_calls: Option<Vec<MadeCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Speaker {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a message's content must be a text or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
struct Part {
    #[serde(alias = "refusal")]
    text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct MadeCall {
    id: String,
    function: CalledFunction,
}

#[derive(Deserialize, JsonSchema)]
struct CalledFunction {
    name: String,
    /// A JSON object, as text.
    #[serde(default)]
    arguments: Value,
}

/// Messages that have been checked, with each result joined to its call.
pub(super) struct History(Vec<Entry>);

enum Entry {
    Said(Message),
    Ran(FinishedCall),
}

fn wrong(at: usize, problem: &str) -> Problem {
    Problem::in_field("messages", format!("messages[{at}] {problem}"))
}

impl History {
    pub(super) fn read(messages: Vec<ChatMessage>) -> Answer<Self> {
        if !(1..=MAX_MESSAGES).contains(&messages.len()) {
            return Err(Problem::in_field(
                "messages",
                format!("there must be 1 to {MAX_MESSAGES} messages"),
            ));
        }
        let (mut entries, mut open) = (Vec::new(), HashMap::new());
        for (at, ChatMessage { role, content, tool_calls, tool_call_id }) in
            messages.into_iter().enumerate()
        {
            let text = match content {
                None => String::new(),
                Some(Content::Text(text)) => text,
                Some(Content::Parts(parts)) => {
                    let texts: Option<Vec<_>> = parts.into_iter().map(|part| part.text).collect();
                    texts
                        .ok_or_else(|| {
                            wrong(at, "has a part that is not text; only text is taken")
                        })?
                        .join("\n")
                }
            };
            let role = match role {
                Speaker::System | Speaker::Developer => Role::System,
                Speaker::User => Role::User,
                Speaker::Assistant => Role::Assistant,
                Speaker::Tool => {
                    let answered = tool_call_id.and_then(|id| open.remove_entry(&id));
                    let (id, (_, call)) = answered.ok_or_else(|| {
                        wrong(at, "has the tool_call_id of no call that awaits a result")
                    })?;
                    entries.push(Entry::Ran(FinishedCall { id, call, result: text }));
                    continue;
                }
            };
            let calls = tool_calls.unwrap_or_default();
            if calls.is_empty() || !text.trim().is_empty() {
                entries.push(Entry::Said(Message::new(role, text)));
            }
            for MadeCall { id, function: CalledFunction { name, arguments } } in calls {
                // Another model may have written broken arguments, and that is past mending.
                let arguments =
                    arguments.as_str().map_or(Some(arguments.clone()), |text| text.parse().ok());
                let arguments = arguments.filter(Value::is_object).unwrap_or_else(|| json!({}));
                open.insert(id, (at, ToolCall { tool: id_of(&name)?, arguments }));
            }
        }
        match open.values().map(|&(at, _)| at).min() {
            Some(at) => Err(wrong(at, "has a tool call that no tool message answers")),
            None => Ok(Self(entries)),
        }
    }

    pub(super) fn transcript(&self, user: Option<&str>) -> Transcript {
        let mut transcript = Transcript::default();
        transcript.user = user.unwrap_or_default().into();
        let Transcript { instructions, earlier, current, .. } = &mut transcript;
        for entry in &self.0 {
            match entry {
                Entry::Ran(finished) => {
                    // What was said beside a call is no answer.
                    current.answer.clear();
                    current.calls.push(finished.clone());
                }
                Entry::Said(Message { role: Role::System, content, .. }) => {
                    append(instructions, content)
                }
                Entry::Said(Message { role: Role::Assistant, content, .. }) => {
                    append(&mut current.answer, content)
                }
                Entry::Said(Message { content, .. }) => {
                    // A remark straight after a result is about the request in hand.
                    if !current.answer.is_empty() {
                        earlier.push(std::mem::take(current));
                    }
                    append(&mut current.request, content);
                }
            }
        }
        transcript
    }

    /// Its calls, without their results.
    pub(super) fn calls(&self) -> Vec<FinishedCall> {
        let bare = |entry: &Entry| match entry {
            Entry::Ran(ran) => Some(FinishedCall {
                id: ran.id.clone(),
                call: ran.call.clone(),
                result: String::new(),
            }),
            Entry::Said(_) => None,
        };
        self.0.iter().filter_map(bare).collect()
    }

    /// All of it. A result goes in the user's turn, as a quotation.
    pub(super) fn whole(&self) -> Vec<Message> {
        let mut prompt = Vec::new();
        for entry in &self.0 {
            match entry {
                Entry::Said(message) => prompt.push(message.clone()),
                Entry::Ran(finished) => {
                    join(&mut prompt, Role::User, &output(finished, &finished.result))
                }
            }
        }
        prompt
    }

    /// The instructions, the last request and the latest of the rest, in a size that does not grow with it.
    /// Instructions get a character for each token of the window, which is about a third of it.
    pub(super) fn recent(&self, window_tokens: usize) -> Vec<Message> {
        let Transcript { instructions, current, .. } = self.transcript(None);
        let is_a_request =
            |entry: &Entry| matches!(entry, Entry::Said(said) if said.role == Role::User);
        let (asked, mut room) = (self.0.iter().rposition(is_a_request), HISTORY_BYTES);
        let mut kept = Vec::new();
        for (at, entry) in self.0.iter().enumerate().rev() {
            let (role, text) = match entry {
                Entry::Said(said) if Some(at) == asked => {
                    kept.push((Role::User, said.content.clone()));
                    continue;
                }
                _ if room == 0 => continue,
                Entry::Said(said) if said.role == Role::System => continue,
                Entry::Said(said) => (said.role, text::shorten(&said.content, MESSAGE_BYTES)),
                Entry::Ran(ran) => (
                    Role::User,
                    output(ran, &excerpt(&ran.result, &current.request, MESSAGE_BYTES).text),
                ),
            };
            room = room.saturating_sub(text.len());
            kept.push((role, text));
        }
        kept.pop_if(|(role, _)| *role == Role::Assistant);
        kept.push((Role::System, text::shorten(&instructions, window_tokens)));
        let mut prompt = Vec::new();
        kept.iter().rev().for_each(|(role, text)| join(&mut prompt, *role, text));
        prompt
    }
}

fn output(FinishedCall { call, .. }: &FinishedCall, result: &str) -> String {
    let arguments = text::one_line(&inline(&call.arguments), 200);
    quoted(&format!("Output of {}({arguments})", call.tool), result).trim_end().into()
}

fn append(to: &mut String, text: &str) {
    if !to.is_empty() && !text.is_empty() {
        to.push_str("\n\n");
    }
    to.push_str(text);
}

/// Some chat templates refuse two turns of one speaker.
pub(super) fn join(prompt: &mut Vec<Message>, role: Role, text: &str) {
    match prompt.last_mut().filter(|last| last.role == role) {
        Some(last) => append(&mut last.content, text),
        None if text.is_empty() => {}
        None => prompt.push(Message::new(role, text)),
    }
}
