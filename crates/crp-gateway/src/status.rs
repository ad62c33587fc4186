//! What a gateway says of itself, to anyone.

use std::sync::Arc;

use axum::{Json, extract::State};
use crp::protocol::headers::WIRE_VERSION;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    Shared,
    problem::{Answer, Problem, blocking},
};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// Always `ok`. A gateway whose store does not answer gives a 503.
    status: &'static str,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct About {
    name: &'static str,
    version: &'static str,
    protocol_version: &'static str,
    needs_api_key: bool,
    max_body_bytes: usize,
    max_tools: usize,
    max_requests_per_second: u32,
}

pub(crate) async fn health(State(shared): State<Arc<Shared>>) -> Answer<Json<Health>> {
    let store = shared.tenants.any().map(|client| client.session_store().clone());
    if let Err(error) =
        blocking(move || Ok(store.map(|store| store.list(0..1)).transpose())).await?
    {
        tracing::warn!("{error}");
        return Err(Problem::new(503, "store_unavailable", "the session store does not answer"));
    }
    Ok(Json(Health { status: "ok" }))
}

pub(crate) async fn about(State(shared): State<Arc<Shared>>) -> Json<About> {
    Json(About {
        name: "CRP for Rust",
        version: env!("CARGO_PKG_VERSION"),
        protocol_version: WIRE_VERSION,
        needs_api_key: !shared.tenants.is_open(),
        max_body_bytes: shared.limits.body_bytes,
        max_tools: shared.limits.tools,
        max_requests_per_second: shared.limits.rate.get(),
    })
}
