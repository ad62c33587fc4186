//! A model server that answers at once, with every marker that it was shown.

use std::{
    collections::VecDeque,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
    serve::ListenerExt,
};
use crp::protocol::{Contract, Message, ModelRequest, Role};
use regex::Regex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A parcel or a shelf, with its conversation and turn.
pub static MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[PS]-([0-9]+)-[0-9]+").expect("it is well formed"));

/// How many of the latest requests are kept.
const KEPT: usize = 64;

type Latest = Arc<Mutex<VecDeque<Value>>>;

pub struct Mock {
    /// With `/v1`.
    pub url: String,
    latest: Latest,
}

impl Mock {
    pub async fn start() -> Result<Self> {
        let (listener, latest) = (TcpListener::bind("127.0.0.1:0").await?, Latest::default());
        let url = format!("http://{}/v1", listener.local_addr()?);
        let models = async || Json(json!({"data": [{"id": "mock", "max_model_len": 4096}]}));
        let routes = Router::new()
            .route("/v1/models", get(models))
            .route("/v1/chat/completions", post(complete))
            .with_state(latest.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { url, latest })
    }

    pub fn take_requests(&self) -> VecDeque<Value> {
        std::mem::take(&mut self.latest.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub fn contents(request: &Value) -> impl Iterator<Item = &str> {
    request["messages"].as_array().into_iter().flatten().filter_map(|said| said["content"].as_str())
}

async fn complete(State(latest): State<Latest>, Json(request): Json<Value>) -> Json<Value> {
    let message = reply(&request);
    let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
    latest.push_front(request);
    latest.truncate(KEPT);
    let finish = if message["tool_calls"].is_null() { "stop" } else { "tool_calls" };
    Json(json!({
        "id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }))
}

/// A call of the first tool, whether that is offered natively or by a schema, or else the loop's small decision, or words.
fn reply(request: &Value) -> Value {
    let markers = contents(request).flat_map(|text| MARKER.find_iter(text));
    let markers = Vec::from_iter(markers.map(|marker| marker.as_str()));
    let arguments = json!({"parcel": markers.last()});
    let schema = &request["response_format"]["json_schema"]["schema"];
    let offered =
        &schema.get("items").unwrap_or(schema)["anyOf"][0]["properties"]["name"]["enum"][0];
    let last = request["messages"].as_array().and_then(|messages| messages.last());
    let native = &request["tools"][0]["function"]["name"];
    if native.is_string() && last.is_some_and(|last| last["role"] == "user") {
        let function = json!({"name": native, "arguments": arguments.to_string()});
        let call = json!({"id": "call_0", "type": "function", "function": function});
        return json!({"role": "assistant", "content": null, "tool_calls": [call]});
    }
    let (call, words) = (
        |name| json!({"name": name, "arguments": arguments}).to_string(),
        format!("{}.", markers.join(", ")),
    );
    let content = match offered.is_string() {
        true => call(offered.clone()),
        false if schema.is_object() => {
            let asks = |key: &str| schema["properties"].get(key).is_some();
            let shelf = markers.last().map(|parcel| parcel.replace('P', "S")).unwrap_or_default();
            let needs_a_call = ["needs", "app", "tool"].into_iter().any(asks)
                || asks("answer") && !markers.contains(&&*shelf);
            let next = if needs_a_call { call("get_shelf".into()) } else { words.clone() };
            let subject = Message::new(Role::User, contents(request).last().unwrap_or_default());
            let decision = ModelRequest::new(vec![subject], Contract::Json(schema.clone()), 0);
            crp::stl::stand_in(&decision, &next).map_or(words, |reply| reply.text)
        }
        false => words,
    };
    json!({"role": "assistant", "content": content})
}
