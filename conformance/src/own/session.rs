//! Whole runs: the real client, with the runner as its model and reviewer.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use async_trait::async_trait;
use crp::{
    Checkpoint, Client, ClientBuilder, LoopGuard, Provider, Resolution, Reviewer,
    governor::DeviceTier,
    policy::{HeaderError, Loosened},
    protocol::{Contract, Halt, ModelReply, ModelRequest, ProviderError},
    tcf::Fabric,
};
use serde_json::{Value, json};

use super::{
    Fallible, Unsupported, safety,
    tools::{self, Played},
};
use crate::{
    Cue, Response, Stage,
    task::{Descriptor, Headers, Run, Turn},
};

/// With whether it has chosen a call since it last wrote a text.
struct Cast(Arc<dyn Stage>, AtomicBool);

#[async_trait]
impl Provider for Cast {
    fn id(&self) -> &str {
        "conformance"
    }

    fn context_window(&self) -> usize {
        32 * 1024
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let prompt =
            Vec::from_iter(request.messages.iter().map(|message| &*message.content)).join("\n");
        // The runner plays only calls and texts. One round of calls is taken to be enough for a request.
        let next = if self.1.load(SeqCst) { "" } else { "{}" };
        if let Some(reply) = crp::stl::stand_in(request, next) {
            return Ok(reply);
        }
        let cue = match &request.contract {
            Contract::ToolCall(call) => Cue::Choose { prompt, offered: offered(call) },
            Contract::ToolCalls(list) => Cue::Choose { prompt, offered: offered(&list["items"]) },
            _ => Cue::Write { prompt },
        };
        self.1.store(matches!(cue, Cue::Choose { .. }), SeqCst);
        let is_a_question = request
            .contract
            .schema()
            .is_some_and(|schema| schema["properties"]["question"].is_object());
        match self.0.respond(cue) {
            Response::Result(text) if is_a_question => {
                Ok(ModelReply::new(json!({"question": text}).to_string()))
            }
            Response::Result(text) => Ok(ModelReply::new(text.as_str().unwrap_or_default())),
            Response::Error(error) => Err(ProviderError::Failed(error)),
        }
    }
}

/// The tools that the schema of a call allows, without its ways out.
fn offered(call: &Value) -> Vec<String> {
    let choices = call["anyOf"].as_array().into_iter().flatten();
    let names = choices.filter_map(|choice| choice["properties"]["name"]["enum"][0].as_str());
    let moves = [
        "no_tool",
        "ask_user",
        "look_up_first",
        "find_tools",
        "query_results",
        "for_each",
        "edit_lines",
        "finish",
    ];
    names.filter(|name| !moves.contains(name)).map(String::from).collect()
}

#[async_trait]
impl Reviewer for Cast {
    async fn review(&self, checkpoint: &Checkpoint) -> Option<Resolution> {
        match self.0.respond(Cue::Review { request: json!(checkpoint) }) {
            Response::Result(resolution) => serde_json::from_value(resolution).ok(),
            Response::Error(_) => None,
        }
    }
}

/// With no embedder, and a governor that takes nothing from this machine.
fn builder(stage: &Arc<dyn Stage>) -> ClientBuilder {
    let cast = Arc::new(Cast(stage.clone(), false.into()));
    Client::builder()
        .provider(cast.clone())
        .reviewer(cast)
        .capability_store(Fabric::default())
        .governor(DeviceTier::Generous)
}

pub(super) async fn run(run: Run, stage: Arc<dyn Stage>) -> Fallible {
    let mut directives = tools::directives(&run.filter);
    let is_always_gated = |class: &str| ["destructive", "human-oversight"].contains(&class);
    if let Some(gated) = &run.oversight_required {
        let mut classes =
            run.tools.iter().filter_map(|tool| tool.0["cost_profile"]["safety_class"].as_str());
        if let Some(class) = classes
            .find(|&class| is_always_gated(class) && !gated.iter().any(|named| named == class))
        {
            return Err(Unsupported(format!("a {class} tool always needs approval")).into());
        }
    }
    let gated = run.oversight_required.iter().flatten().filter(|class| !is_always_gated(class));
    directives.extend(
        gated
            .map(|class| format!("require-oversight-for * when safety_class={class}"))
            .chain(run.policy),
    );
    let mut guard = LoopGuard::default();
    guard.max_iterations = run.max_iters;
    let mut builder = builder(&stage)
        .profile(run.profile.parse()?)
        .policy(tools::policy(directives)?)
        .loop_guard(guard);
    for Descriptor(descriptor) in run.tools {
        builder = builder.tool(Played::new(descriptor, stage.clone())?);
    }
    let client = builder.build().await?;
    let (conversation, mut results) = (client.conversation(), Vec::new());
    for request in run.requests {
        results.push(json!(conversation.send(request).await?));
    }
    Ok(json!({"results": results}))
}

pub(super) async fn converse(turns: Vec<Turn>, stage: Arc<dyn Stage>) -> Fallible<Vec<Value>> {
    let (client, mut replies) = (builder(&stage).build().await?, Vec::new());
    for turn in turns {
        replies.push(match respond(&client, &turn.request, &turn.headers_after(&replies)?).await {
            Err(crp::Error::Token(refused)) => json!({"status": refused.http_status()}),
            Err(crp::Error::Loosened(loosened)) => {
                json!({"status": Loosened::HTTP_STATUS, "body": loosened})
            }
            reply => reply?,
        });
    }
    Ok(replies)
}

async fn respond(client: &Client, request: &str, headers: &Headers) -> Result<Value, crp::Error> {
    let Ok(terms) = safety::terms(headers) else {
        return Ok(json!({"status": HeaderError::HTTP_STATUS}));
    };
    let dispatch =
        match headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("crp-session-token")) {
            Some((_, token)) => client.session_for_token(token, None)?.send(request),
            None => client.dispatch_positioned(request),
        };
    let result = dispatch.terms(terms).await?;
    Ok(json!({
        "status": result.halt.as_ref().map_or(200, Halt::http_status),
        "headers": client.response_headers(&result)?,
        "body": result.halt,
    }))
}
