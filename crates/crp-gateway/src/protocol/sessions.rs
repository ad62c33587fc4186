//! Sessions, to list, read and delete.

use axum::{Json, http::StatusCode};
use crp::{
    Checkpoint,
    cso::{Log, SessionInfo, Snapshot, Turn},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::Page;
use crate::{
    access::Caller,
    body::{Path, Query},
    problem::{Answer, blocking},
};

const TURNS_SHOWN: u64 = 100;

#[derive(Serialize, JsonSchema)]
pub(crate) struct SessionView {
    #[serde(flatten)]
    info: SessionInfo,
    /// The last hundred.
    turns: Vec<Turn>,
    /// What it waits for a person to answer.
    checkpoint: Option<Checkpoint>,
    /// Whether this replica has a run of it that can be stopped.
    running_here: bool,
    calls_total: u64,
    events_total: u64,
}

pub(crate) async fn list(
    caller: Caller,
    Query(page): Query<Page>,
) -> Answer<Json<Vec<SessionInfo>>> {
    blocking(move || Ok(Json(caller.client.session_store().list(page.range())?))).await
}

pub(crate) async fn show(caller: Caller, Path(name): Path<String>) -> Answer<Json<SessionView>> {
    let shared = caller.shared.clone();
    let view = caller.in_session(name, move |client, session, info| {
        let running_here = shared.admission.runs().contains_key(session.id());
        Ok(SessionView {
            turns: session.latest(Log::Turns, TURNS_SHOWN)?,
            checkpoint: client.session(session.id()).checkpoint()?,
            calls_total: session.store().length(session.id(), Log::Calls)?,
            events_total: session.store().length(session.id(), Log::Events)?,
            running_here,
            info,
        })
    });
    view.await.map(Json)
}

pub(crate) async fn delete(caller: Caller, Path(name): Path<String>) -> Answer<StatusCode> {
    caller.in_session(name, |_, session, _| Ok(session.store().delete(session.id())?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(crate) async fn snapshots(
    caller: Caller,
    Path(name): Path<String>,
    Query(page): Query<Page>,
) -> Answer<Json<Vec<Snapshot>>> {
    let read = caller.in_session(name, move |_, session, _| {
        Ok(session.entries(Log::Snapshots, page.range()).collect::<Result<_, _>>()?)
    });
    read.await.map(Json)
}
