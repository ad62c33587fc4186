//! A server of any dialect. It refuses what the real one is documented to.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use crp_providers::*;
use serde_json::{Value, json};

pub const KEY: &str = "s3cret";
pub const WINDOW: usize = 6000;

/// The last of a script is repeated.
#[derive(Clone)]
pub enum Act {
    Say(&'static str),
    /// Thinks until the limit.
    Ponder,
    /// Calls the last tool that it was sent, with these arguments.
    Call(&'static str),
    /// The same, until the limit.
    CutCall,
    Refuse(u16, &'static str),
    /// A 429, with this `Retry-After`.
    Busy(&'static str),
    FailInStream,
    /// Ends the stream early, with no error.
    Vanish,
    Hang,
}

pub struct Mock {
    pub name: &'static str,
    pub url: String,
    seen: Arc<Mutex<Vec<Value>>>,
}

impl Mock {
    pub async fn new(name: &'static str, script: impl Into<Vec<Act>>) -> Self {
        let (seen, script) = (Arc::new(Mutex::new(Vec::new())), script.into());
        let log = seen.clone();
        let routes =
            Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
                let key = if name == "anthropic" { "x-api-key" } else { "authorization" };
                assert!(headers[key].to_str().unwrap().ends_with(KEY));
                assert_eq!(headers.contains_key("anthropic-version"), name == "anthropic");
                assert!(!format!("{headers:?} {body}").to_lowercase().contains("crp"));
                let chat = match name {
                    "ollama" => "/api/chat",
                    "anthropic" => "/v1/messages",
                    _ => "/v1/chat/completions",
                };
                if uri.path() != chat {
                    return about(name, uri.path());
                }
                let body: Value = body.parse().unwrap();
                let turn = log.lock().unwrap().len();
                log.lock().unwrap().push(body.clone());
                match script[turn.min(script.len() - 1)].clone() {
                    Act::Hang => std::future::pending().await,
                    _ if let Some(problem) = fault(name, &body) => refuse(name, 400, problem),
                    Act::Refuse(status, said) => refuse(name, status, said),
                    Act::Busy(wait) => {
                        ([("retry-after", wait)], refuse(name, 429, "slow down")).into_response()
                    }
                    act => stream(name, &act, &body),
                }
            });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let version = if matches!(name, "ollama" | "anthropic") { "" } else { "/v1/" };
        let url = format!("http://{}{version}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Self { name, url, seen }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(Server::named(self.name).unwrap(), Some(&self.url)).unwrap().with_key(KEY)
    }

    pub async fn provider(&self) -> HttpProvider {
        HttpProvider::connect(self.endpoint(), "m", None).await.unwrap()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn about(name: &str, path: &str) -> Response {
    let body = match (name, path) {
        ("ollama", "/api/tags") => json!({"models": [{"name": "m"}]}),
        ("ollama", "/api/ps") => json!({"models": [{"name": "m:latest", "context_length": 2048}]}),
        ("ollama", "/api/show") => {
            json!({"model_info": {"general.architecture": "x", "x.context_length": WINDOW}})
        }
        ("llamacpp", "/props") => json!({"default_generation_settings": {"n_ctx": WINDOW}}),
        ("lmstudio", "/api/v1/models") => {
            json!({"models": [{"key": "m", "max_context_length": 99_999, "loaded_instances": [{"config": {"context_length": WINDOW}}]}]})
        }
        ("anthropic", "/v1/models") => json!({"data": [{"id": "m", "max_input_tokens": WINDOW}]}),
        ("openrouter", "/v1/models") => {
            json!({"data": [{"id": "m", "context_length": WINDOW, "supported_parameters": ["reasoning"]}]})
        }
        ("openai" | "llamacpp", "/v1/models") => {
            json!({"data": [{"id": "m", "meta": {"n_ctx_train": 99_999}}]})
        }
        (_, "/v1/models") => json!({"data": [{"id": "m", "max_model_len": WINDOW}]}),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    axum::Json(body).into_response()
}

fn tools(body: &Value) -> impl Iterator<Item = &str> {
    let tools = body["tools"].as_array().into_iter().flatten();
    tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap())
}

fn fault(name: &str, body: &Value) -> Option<&'static str> {
    let is_legal = |tool: &str| {
        tool.len() <= 64 && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    match name {
        _ if !tools(body).all(is_legal) => Some("a name is not legal"),
        "lmstudio" | "llamacpp" if body["tool_choice"].is_object() => Some("it must be a string"),
        "openai" if body.get("max_tokens").is_some() => Some("an old limit"),
        "anthropic" if body["max_tokens"].is_null() || body["messages"][0]["role"] == "system" => {
            Some("malformed")
        }
        "openrouter" if body.get("temperature").is_some() => Some("no route"),
        _ => None,
    }
}

fn error(name: &str, said: &str) -> Value {
    match name {
        "ollama" | "lmstudio" => json!({"error": said}),
        "sglang" => json!({"object": "error", "message": said}),
        "anthropic" => {
            json!({"type": "error", "error": {"type": "invalid_request_error", "message": said}})
        }
        _ => json!({"error": {"message": said}}),
    }
}

fn refuse(name: &str, status: u16, said: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(error(name, said))).into_response()
}

/// Thinking first, and then the reply, three characters at a time.
fn stream(name: &str, act: &Act, body: &Value) -> Response {
    let (text, arguments) = match *act {
        Act::Say(text) => (text, None),
        Act::Call(arguments) => ("", Some(arguments)),
        Act::CutCall => ("", Some(r#"{"n": 1}"#)),
        Act::Ponder => ("", None),
        _ => ("High wa", None),
    };
    let bits =
        |text: &str| Vec::from_iter(Vec::from_iter(text.chars()).chunks(3).map(String::from_iter));
    let (tool, is_cut) = (tools(body).last(), matches!(act, Act::Ponder | Act::CutCall));
    let mut pieces = Vec::new();
    let last = match name {
        "ollama" => {
            pieces.push(json!({"message": {"thinking": "Hm."}}));
            pieces.extend(bits(text).iter().map(|bit| json!({"message": {"content": bit}})));
            let call = |json: &str| json!({"function": {"name": tool, "arguments": json.parse::<Value>().unwrap()}});
            pieces.extend(arguments.map(|json| json!({"message": {"tool_calls": [call(json)]}})));
            vec![
                json!({"done": true, "done_reason": if is_cut { "length" } else { "stop" }, "prompt_eval_count": 9}),
            ]
        }
        "anthropic" => {
            pieces.push(json!({"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 4, "cache_read_input_tokens": 5}}}));
            pieces.push(
                json!({"index": 0, "content_block": {"type": "thinking", "thinking": "Hm."}}),
            );
            pieces.extend(
                bits(text)
                    .iter()
                    .map(|bit| json!({"index": 1, "delta": {"type": "text_delta", "text": bit}})),
            );
            pieces.extend(arguments.map(|_| json!({"index": 2, "content_block": {"type": "tool_use", "id": "t", "name": tool, "input": {}}})));
            pieces.extend(
                bits(arguments.unwrap_or(""))
                    .iter()
                    .map(|bit| json!({"index": 2, "delta": {"partial_json": bit}})),
            );
            vec![
                json!({"type": "message_delta", "delta": {"stop_reason": if is_cut { "max_tokens" } else { "end_turn" }}}),
            ]
        }
        _ => {
            let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
            let call = |call: Value| delta(json!({"tool_calls": [call]}));
            pieces.push(delta(json!({"reasoning_content": "Hm."})));
            pieces.extend(bits(text).iter().map(|bit| delta(json!({"content": bit}))));
            pieces.extend(
                arguments.map(|_| call(json!({"index": 0, "id": "t", "function": {"name": tool}}))),
            );
            pieces.extend(
                bits(arguments.unwrap_or(""))
                    .iter()
                    .map(|bit| call(json!({"index": 0, "function": {"arguments": bit}}))),
            );
            let (reason, tokens) = match act {
                // Only its count shows that it closed the call itself.
                Act::CutCall if name == "vllm" => ("tool_calls", body["max_tokens"].clone()),
                _ => (if is_cut { "length" } else { "stop" }, 3.into()),
            };
            vec![
                json!({"choices": [{"delta": {}, "finish_reason": reason}]}),
                json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 5}}}),
            ]
        }
    };
    match act {
        Act::FailInStream => pieces.push(error(name, "out of memory")),
        Act::Vanish => {}
        _ => pieces.extend(last),
    }
    let (kind, before, after) = match name {
        "ollama" => ("application/x-ndjson", "", "\n"),
        _ => ("text/event-stream", ": alive\r\ndata: ", "\r\n\r\n"),
    };
    (
        [("content-type", kind)],
        String::from_iter(pieces.iter().map(|piece| format!("{before}{piece}{after}"))),
    )
        .into_response()
}
