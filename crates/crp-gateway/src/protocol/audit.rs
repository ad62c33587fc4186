//! What a session can prove: its trail, its windows, and whether its chain is whole.

use std::{io, time::SystemTime};

use axum::{Json, http::header::CONTENT_TYPE, response::IntoResponse};
use crp::{
    EventData,
    cso::{Log, Session},
    protocol::{
        SessionId,
        audit::{Entry, Verifier},
        chain::{Chain, Keyring, SignedEvent, SignedWindow},
    },
};
use futures::stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{
    access::Caller,
    body::{Body, Path},
    problem::{Answer, blocking},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evidence {
    /// The name or id of a session.
    SessionId(String),
    /// An exported trail.
    Trail(String),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChainVerdict")]
pub(crate) struct Verdict {
    valid: bool,
    /// `VALID` or `BROKEN`.
    chain_integrity: &'static str,
    /// How many entries are whole, from the start.
    entries: u64,
    /// What is wrong with the next.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Windows {
    session_id: SessionId,
    /// As `CRP-Provenance-Chain-Integrity` has it.
    chain_integrity: String,
    /// Parents first. Each names its own by their HMACs.
    windows: Vec<SignedWindow>,
}

fn chain(keys: &Keyring, session: &Session) -> Chain {
    Chain::new(keys, session.id().clone())
}

pub(crate) async fn verify(
    caller: Caller,
    Body(evidence): Body<Evidence>,
) -> Answer<Json<Verdict>> {
    let (entries, reason) = match evidence {
        Evidence::SessionId(name) => {
            let checked = caller.in_session(name, |client, session, _| {
                let all = session.tail(Log::Events, u64::MAX)?;
                let checked = session.verify(&chain(client.keyring(), &session), all.clone())?;
                Ok(checked.map_or_else(
                    |broken| (broken.0, Some(broken.to_string())),
                    |()| (all.end, None),
                ))
            });
            checked.await?
        }
        Evidence::Trail(trail) => {
            let checked = blocking(move || {
                let mut verifier = Verifier::new(caller.client.keyring().clone());
                let mut lines = trail
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty());
                Ok(lines
                    .try_for_each(|line| verifier.push(line).map(drop))
                    .and_then(|()| verifier.finish()))
            });
            checked.await?.map_or_else(
                |broken| (broken.entry, Some(broken.to_string())),
                |seal| (seal.sequence, None),
            )
        }
    };
    let (valid, chain_integrity) =
        if reason.is_none() { (true, "VALID") } else { (false, "BROKEN") };
    Ok(Json(Verdict { valid, chain_integrity, entries, reason }))
}

pub(crate) async fn dag(caller: Caller, Path(name): Path<String>) -> Answer<Json<Windows>> {
    let read = caller.in_session(name, |client, session, info| {
        let mut windows = Vec::new();
        for signed in
            session.entries::<SignedEvent>(Log::Events, session.tail(Log::Events, u64::MAX)?)
        {
            if let EventData::WindowSealed { window, .. } = signed?.event.data {
                windows.push(window);
            }
        }
        let chain_integrity =
            chain(client.keyring(), &session).verify_windows(&windows, None).to_string();
        Ok(Windows { session_id: info.session_id, chain_integrity, windows })
    });
    read.await.map(Json)
}

/// It is sent as it is read. A chain that is broken ends the reply early, without its seal.
pub(crate) async fn export(caller: Caller, Path(name): Path<String>) -> Answer {
    let place = caller.shared.admission.stream()?;
    let session = caller.in_session(name, |_, session, _| Ok(session)).await?;
    let (sender, mut lines) = mpsc::channel(64);
    // Not of the runtime's pool, which a reader that stalls would deprive of a thread.
    let writing = std::thread::Builder::new().spawn(move || {
        let (_place, now) =
            (place, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        let send = |entry: &Entry| Ok(sender.blocking_send(Ok(entry.to_line() + "\n"))?);
        let sent: Result<_, Box<dyn std::error::Error + Send + Sync>> =
            session.export(&chain(caller.client.keyring(), &session), now, send);
        sent.or_else(|error| sender.blocking_send(Err(io::Error::other(error)))).ok();
    });
    writing.map_err(|error| crp::Error::Crashed(error.to_string()))?;
    let body =
        axum::body::Body::from_stream(stream::poll_fn(move |context| lines.poll_recv(context)));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}
