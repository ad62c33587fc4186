//! The positioned loop with the gateway's own tools: begun, answered, resumed and stopped.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use crp::{
    CapabilityDescriptor, EventData, Resolution, RunResult,
    protocol::{SessionId, headers::SESSION_ID},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

use crate::{
    access::Caller,
    body::{Body, Path, Query},
    problem::{Answer, Headers, Problem, blocking, header_map},
    wishes::Wishes,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewRun {
    /// What is to be done.
    request: String,
    /// The name or id of a session to go on with, or a name for a new one. A session token overrides it.
    session: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Manner {
    /// Answers 202 with the `session_id` once the run has begun, and goes on whether or not the caller stays.
    #[serde(default)]
    background: bool,
}

enum Order {
    Send(String),
    Answer(String, Resolution),
    Resume,
}

pub(crate) async fn start(
    caller: Caller,
    wishes: Wishes,
    Query(manner): Query<Manner>,
    Body(run): Body<NewRun>,
) -> Answer {
    crp::stl::check_request(&run.request).map_err(crp::Error::from)?;
    let (name, store) = (
        wishes.session(&caller.client).await?.or(run.session),
        caller.client.session_store().clone(),
    );
    let now = crp::now();
    let session = blocking(move || Ok(store.open(name.as_deref(), now)?.session_id)).await?;
    carry_out(caller, wishes, manner, session, Order::Send(run.request)).await
}

pub(crate) async fn answer(
    caller: Caller,
    wishes: Wishes,
    Path((name, request_id)): Path<(String, String)>,
    Query(manner): Query<Manner>,
    Body(resolution): Body<Resolution>,
) -> Answer {
    let session = id_of(&caller, name).await?;
    carry_out(caller, wishes, manner, session, Order::Answer(request_id, resolution)).await
}

pub(crate) async fn resume(
    caller: Caller,
    wishes: Wishes,
    Path(name): Path<String>,
    Query(manner): Query<Manner>,
) -> Answer {
    let session = id_of(&caller, name).await?;
    carry_out(caller, wishes, manner, session, Order::Resume).await
}

pub(crate) async fn stop(caller: Caller, Path(name): Path<String>) -> Answer<StatusCode> {
    let session = id_of(&caller, name).await?;
    let absent =
        || Problem::new(409, "not_running", "this replica has no run of that session to stop");
    caller.shared.admission.runs().get(&session).ok_or_else(absent)?.cancel();
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn tools(caller: Caller) -> Json<Vec<CapabilityDescriptor>> {
    Json(caller.client.toolbox().descriptors().into())
}

async fn id_of(caller: &Caller, name: String) -> Answer<SessionId> {
    caller.in_session(name, |_, _, info| Ok(info.session_id)).await
}

async fn carry_out(
    caller: Caller,
    wishes: Wishes,
    manner: Manner,
    session: SessionId,
    order: Order,
) -> Answer {
    let (shared, id, (begun, has_begun)) =
        (caller.shared.clone(), session.clone(), oneshot::channel());
    let run = |stop: tokio_util::sync::CancellationToken| async move {
        let (Caller { shared, client, .. }, mut begun) = (caller, Some(begun));
        let conversation = client.session(&id);
        let dispatch = match order {
            Order::Send(request) => conversation.send(request),
            Order::Answer(checkpoint, resolution) => {
                conversation.resume().answer_checkpoint(checkpoint, resolution)
            }
            Order::Resume => conversation.resume(),
        };
        let ended = wishes.shape(dispatch).until(stop.cancelled()).on_event(|signed| {
            shared.metrics.event(&signed.event.data);
            // By then the session is this run's, and no longer reads as waiting.
            if let Some(begun) =
                begun.take_if(|_| !matches!(signed.event.data, EventData::PolicyApplied { .. }))
            {
                shared.admission.runs().insert(id.clone(), stop.clone());
                begun.send(()).ok();
            }
        });
        let ended = ended.await;
        // The session's next run may have begun already.
        shared.admission.runs().extract_if(|_, known| *known == stop).for_each(drop);
        let result = ended?;
        Ok((wishes.headers(&client, &result)?, result))
    };
    let mut work = shared.admission.start(run).await?;
    if !manner.background {
        let (headers, result) = work.finished().await?;
        return match refusal(&result, &headers) {
            Some(problem) => Err(problem.with(json!({"result": result}))),
            None => Ok((header_map(headers), Json(result)).into_response()),
        };
    }
    if has_begun.await.is_err() {
        work.finished().await?;
    }
    work.detach();
    Ok(accepted(&session))
}

fn accepted(session: &SessionId) -> Response {
    let headers = header_map([(SESSION_ID.into(), session.to_string())].into());
    let body =
        json!({"session_id": session, "events": format!("/crp/v3/sessions/{session}/events")});
    (StatusCode::ACCEPTED, headers, Json(body)).into_response()
}

/// The reply to a run that was halted, or that waits for an approval.
pub(crate) fn refusal(result: &RunResult, headers: &Headers) -> Option<Problem> {
    if let Some(halt) = &result.halt {
        return Some(Problem::halt(halt, &result.text, headers.clone()));
    }
    let (held, open) = (result.held.as_ref()?, &result.clarifications.last()?.checkpoint);
    let route = format!("/crp/v3/sessions/{}/checkpoints/{}", result.session_id, open.request_id);
    let message = format!("A person must approve this first, in the console or by POST {route}");
    Some(Problem::halt(held, &message, headers.clone()).with(json!({"checkpoint": open})))
}
