//! The request and reply bodies of each API.

use crp_core::{Contract, FinishReason, ModelReply, ModelRequest, Usage};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// As most servers speak it.
    OpenAi,
    /// As OpenAI's own reasoning models demand: no `max_tokens`, and no `temperature`.
    OpenAiOwn,
    Ollama,
}

impl Dialect {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::OpenAi | Self::OpenAiOwn => "chat/completions",
            Self::Ollama => "api/chat",
        }
    }

    pub(crate) fn request(self, model: &str, request: &ModelRequest, window: usize) -> Value {
        let mut body = json!({"model": model, "messages": request.messages, "stream": false});
        if !request.tools.is_empty() {
            body["tools"] = request.tools.clone().into();
        }
        let schema = request.contract.schema();
        match self {
            Self::OpenAi | Self::OpenAiOwn => {
                if self == Self::OpenAi {
                    body["temperature"] = 0.into();
                    body["max_tokens"] = request.max_tokens.into();
                } else {
                    body["max_completion_tokens"] = request.max_tokens.into();
                }
                if let Some(schema) = schema {
                    // The API takes only an object at the root.
                    let schema = match request.contract {
                        Contract::ToolCalls(_) => {
                            &json!({"type": "object", "properties": {"calls": schema}, "required": ["calls"], "additionalProperties": false})
                        }
                        _ => schema,
                    };
                    // OpenAI's strict mode refuses a choice at the root and optional arguments.
                    body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "call", "schema": schema, "strict": false}});
                }
            }
            Self::Ollama => {
                body["options"] =
                    json!({"temperature": 0, "num_predict": request.max_tokens, "num_ctx": window});
                // Otherwise Ollama silently drops the front of a prompt that does not fit.
                body["truncate"] = false.into();
                body["shift"] = false.into();
                body["think"] = false.into();
                if let Some(schema) = schema {
                    body["format"] = schema.clone();
                }
            }
        }
        body
    }

    /// `None` if `body` is not a chat reply.
    pub(crate) fn reply(self, body: &Value) -> Option<ModelReply> {
        let count = |pointer| body.pointer(pointer).and_then(Value::as_u64).unwrap_or(0) as usize;
        let (message, finish, usage) = match self {
            Self::OpenAi | Self::OpenAiOwn => (
                &body["choices"][0]["message"],
                &body["choices"][0]["finish_reason"],
                Usage {
                    prompt_tokens: count("/usage/prompt_tokens"),
                    cached_tokens: count("/usage/prompt_tokens_details/cached_tokens"),
                    completion_tokens: count("/usage/completion_tokens"),
                },
            ),
            Self::Ollama => (
                &body["message"],
                &body["done_reason"],
                Usage {
                    prompt_tokens: count("/prompt_eval_count"),
                    cached_tokens: 0,
                    completion_tokens: count("/eval_count"),
                },
            ),
        };
        message.as_object()?;
        let mut reply =
            ModelReply::new(parsed_calls(message).unwrap_or_else(|| content(message).into()));
        reply.finish = if finish == "length" { FinishReason::Length } else { FinishReason::Stop };
        reply.usage = usage;
        Some(reply)
    }
}

/// The text after any reasoning that the server left in it.
fn content(message: &Value) -> &str {
    let text = message["content"].as_str().unwrap_or_default();
    match text.trim_start().strip_prefix("<think>") {
        Some(thinking) => thinking.split_once("</think>").map_or("", |(_, after)| after),
        None => text,
    }
}

/// A server that recognises a call moves it out of the text. This puts it back, unrepaired.
fn parsed_calls(message: &Value) -> Option<String> {
    let calls: Vec<_> = message["tool_calls"]
        .as_array()?
        .iter()
        .filter_map(|call| as_text(&call["function"]))
        .collect();
    if calls.len() > 1 { Some(format!("[{}]", calls.join(", "))) } else { calls.into_iter().next() }
}

fn as_text(function: &Value) -> Option<String> {
    let arguments = match &function["arguments"] {
        Value::String(json) if json.trim().is_empty() => "{}".into(),
        Value::String(json) => {
            serde_json::from_str::<Value>(json).unwrap_or_else(|_| json.as_str().into()).to_string()
        }
        other => other.to_string(),
    };
    Some(format!(r#"{{"name": {}, "arguments": {arguments}}}"#, function.get("name")?))
}

/// The message of an error in any of the shapes that servers use.
pub(crate) fn error_message(body: &Value) -> Option<&str> {
    let flat = body["message"].as_str().filter(|_| body["object"] == "error");
    body["error"]["message"].as_str().or(body["error"].as_str()).or(flat)
}
