//! A reply as a chat completion, or as a stream of its chunks.

use std::{convert::Infallible, time::SystemTime};

use axum::{
    Json,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use crp::{
    Client,
    protocol::{SessionId, Usage, headers::*, random_id},
    stl::PendingCall,
};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    admission::Work,
    problem::{Answer, Headers, header_map},
};

/// Words of a reply that is still being written, and its session.
pub(super) type Piece = (SessionId, String);

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub session: SessionId,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub is_cut: bool,
    pub usage: Usage,
    pub headers: Headers,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Completion {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
    choices: [CompletionChoice; 1],
    usage: TokenCounts,
}

#[derive(Serialize, JsonSchema)]
struct CompletionChoice {
    index: u32,
    message: AssistantMessage,
    /// `stop`, `length` or `tool_calls`.
    finish_reason: &'static str,
    logprobs: (),
}

#[derive(Serialize, JsonSchema)]
struct AssistantMessage {
    role: &'static str,
    content: Option<String>,
    refusal: (),
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FunctionCall")]
pub(super) struct ToolCall {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    function: Invocation,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Invocation {
    name: String,
    /// A JSON object, as text.
    arguments: String,
}

/// Of all the exchanges with the model that the request took.
#[derive(Serialize, JsonSchema)]
struct TokenCounts {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
}

impl Reply {
    /// Calls under the names that their caller gave its tools.
    pub(super) fn named(client: &Client, calls: Vec<PendingCall>) -> Answer<Vec<ToolCall>> {
        let named = |PendingCall { id, call }| {
            let name = client.toolbox().find(call.tool.as_str())?.name().into();
            let function = Invocation { name, arguments: call.arguments.to_string() };
            Ok(ToolCall { id, kind: "function".into(), function })
        };
        calls.into_iter().map(named).collect()
    }

    fn finish_reason(&self) -> &'static str {
        match (self.calls.is_empty(), self.is_cut) {
            (false, _) => "tool_calls",
            (_, true) => "length",
            _ => "stop",
        }
    }

    fn counts(&self) -> TokenCounts {
        let Usage { prompt_tokens, completion_tokens, .. } = self.usage;
        TokenCounts {
            prompt_tokens,
            completion_tokens,
            total_tokens: prompt_tokens.saturating_add(completion_tokens),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Writer {
    id: String,
    created: u64,
    model: String,
    with_usage: bool,
}

impl Writer {
    pub(super) fn new(model: &str, with_usage: bool) -> Self {
        let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Self { id: random_id("chatcmpl-", 12), created, model: model.into(), with_usage }
    }

    pub(super) fn whole(self, reply: Reply) -> Response {
        let (finish_reason, usage) = (reply.finish_reason(), reply.counts());
        let content = reply.calls.is_empty().then_some(reply.text);
        let message =
            AssistantMessage { role: "assistant", content, refusal: (), tool_calls: reply.calls };
        let choices = [CompletionChoice { index: 0, message, finish_reason, logprobs: () }];
        let Self { id, created, model, .. } = self;
        let completion =
            Completion { id, object: "chat.completion", created, model, choices, usage };
        (header_map(reply.headers), Json(completion)).into_response()
    }

    /// Nothing is sent before the first words or the end, so that an error or a halt has its own status.
    pub(super) async fn stream(
        self,
        mut work: Work<Reply>,
        mut pieces: UnboundedReceiver<Piece>,
    ) -> Answer {
        let Some((session, first)) = pieces.recv().await else {
            return Ok(self.at_once(work.finished().await?));
        };

        let begun = [self.opening(), self.delta(json!({"content": first}), None)];
        let rest = stream::unfold(Some((self, work, pieces)), async |state| {
            let (writer, mut work, mut pieces) = state?;
            let Some((_, text)) = pieces.recv().await else {
                let failed = |problem: crate::problem::Problem| vec![json!(problem.body())];
                return Some((
                    work.finished().await.map_or_else(failed, |reply| writer.ending(reply)),
                    None,
                ));
            };
            Some((vec![writer.delta(json!({"content": text}), None)], Some((writer, work, pieces))))
        });
        let known = [
            (SESSION_ID.into(), session.to_string()),
            (PROTOCOL_VERSION.into(), WIRE_VERSION.into()),
        ];
        Ok(events(known.into(), stream::iter(begun).chain(rest.flat_map(stream::iter))))
    }

    /// A whole reply as a stream.
    pub(super) fn at_once(self, mut reply: Reply) -> Response {
        let headers = std::mem::take(&mut reply.headers);
        let said = match &reply.calls[..] {
                [] => vec![json!({"content": reply.text})],
                calls => Vec::from_iter(calls.iter().zip(0..).map(|(ToolCall { id, kind, function }, index)| {
                    json!({"tool_calls": [{"index": index, "id": id, "type": kind, "function": function}]})
                })),
            };
        let said = said.into_iter().map(|delta| self.delta(delta, None));
        let chunks =
            Vec::from_iter([self.opening()].into_iter().chain(said).chain(self.ending(reply)));
        events(headers, stream::iter(chunks))
    }

    fn opening(&self) -> Value {
        self.delta(json!({"role": "assistant", "content": ""}), None)
    }

    /// Headers that could not be sent ahead of the words come with the reason that they ended.
    fn ending(&self, reply: Reply) -> Vec<Value> {
        let mut last = self.delta(json!({}), Some(reply.finish_reason()));
        if !reply.headers.is_empty() {
            last["crp_headers"] = json!(reply.headers);
        }
        let mut counted = self.chunk(json!([]));
        counted["usage"] = json!(reply.counts());
        [last].into_iter().chain(self.with_usage.then_some(counted)).collect()
    }

    fn delta(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]))
    }

    fn chunk(&self, choices: Value) -> Value {
        let Self { id, created, model, .. } = self;
        json!({"id": id, "object": "chat.completion.chunk", "created": created, "model": model, "choices": choices})
    }
}

fn events(
    headers: Headers,
    chunks: impl stream::Stream<Item = Value> + Send + 'static,
) -> Response {
    let data = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
    let events = data.map(|data| Ok::<_, Infallible>(Event::default().data(data)));
    (header_map(headers), Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
