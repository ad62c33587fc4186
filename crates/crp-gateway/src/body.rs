//! A request's JSON, path and query, whose faults come back in OpenAI's shape.

use std::sync::Arc;

use axum::{
    body::{Bytes, HttpBody},
    extract::{FromRequest, FromRequestParts, Request, State},
    http::{StatusCode, request::Parts},
    middleware::Next,
};
use crp::protocol::text::one_line;
use serde::de::DeserializeOwned;

use crate::{
    Shared,
    limits::BODY_TIMEOUT,
    problem::{Answer, Problem},
};

/// A body is read before its request can be given a place, so bodies have a limit of their own.
pub(crate) async fn wait_for_room(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Answer {
    let _room = shared.admission.room_for(request.body().size_hint().upper()).await?;
    Ok(next.run(request).await)
}

/// JSON, whatever type it is sent as.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Answer<Self> {
        let read = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, shared)).await;
        let read =
            read.map_err(|_| Problem::new(408, "timeout", "the body took too long to arrive"))?;
        let bytes = read.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                let problem = format!("the limit on a body is {} bytes", shared.limits.body_bytes);
                Problem::new(413, "request_too_large", problem)
            }
            _ => Problem::new(400, "invalid_json", rejection.body_text()),
        })?;
        serde_json::from_slice(&bytes).map(Self).map_err(|error| {
            let problem = format!("the body cannot be read: {}", one_line(&error.to_string(), 400));
            Problem::new(400, "invalid_json", problem)
        })
    }
}

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Answer<Self> {
        Ok(Self(axum::extract::Path::from_request_parts(request, state).await?.0))
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Answer<Self> {
        Ok(Self(axum::extract::Query::try_from_uri(&request.uri)?.0))
    }
}
