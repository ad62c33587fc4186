//! Our own crates as an [`Implementation`]. This only translates: every decision is theirs.

mod context;
mod integrity;
mod memory;
mod safety;
mod session;
mod tools;

use std::sync::Arc;

use async_trait::async_trait;
use crp::{
    Classifier, Governor, Operation, RiskLevel,
    context::{BuiltIn, compile, stitch},
    governor::DeviceTier,
    protocol::{State, cache, headers},
    stl::CueClassifier,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{Implementation, Reply, Stage, Task, task::Turn};

/// CRP for Rust.
#[derive(Debug, Clone, Copy, Default)]
pub struct Own;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unsupported(String);

type Fallible<T = Value> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[async_trait]
impl Implementation for Own {
    async fn perform(&mut self, task: Task, stage: Arc<dyn Stage>) -> Reply {
        // In a task of its own, so that a panic fails one vector.
        match tokio::spawn(perform(task, stage)).await {
            Ok(Ok(output)) => Reply::Output(output),
            Ok(Err(error)) if error.is::<Unsupported>() => Reply::Unsupported(error.to_string()),
            Ok(Err(error)) => Reply::Error(error.to_string()),
            Err(panic) => Reply::Error(panic.to_string()),
        }
    }
}

async fn perform(task: Task, stage: Arc<dyn Stage>) -> Fallible {
    Ok(match task {
        Task::Hello {} => json!({"name": "CRP for Rust", "version": env!("CARGO_PKG_VERSION")}),
        Task::CheckDescriptor { descriptor } => {
            json!({"valid": tools::register(descriptor, stage).is_ok()})
        }
        Task::ParseOperation { text } => json!({"operation": text.parse::<Operation>().ok()}),
        Task::Classify { request } => {
            json!({"operations": Vec::from_iter(CueClassifier.plan(&request).steps.iter().map(|step| step.operation))})
        }
        Task::Select { tools, operation, query, profile, filter } => {
            tools::select(tools, operation.parse()?, query, profile.parse()?, &filter)?
        }
        Task::NextStates { path } => {
            let last: State = named(path.last().ok_or("the path is empty")?)?;
            json!({"next": Vec::from_iter(State::VARIANTS.iter().filter(|&&next| last.leads_to(next)))})
        }
        Task::Govern { memory_gib, cpus, requested } => {
            let bytes = memory_gib.unwrap_or(0.0) * f64::from(1 << 30);
            let plan = DeviceTier::of(bytes as u64, cpus).plan(requested.parse()?);
            json!({"tier": plan.tier.to_string(), "profile": plan.profile, "concurrency": plan.concurrency})
        }
        Task::Invalidate { cso, fact_id } => memory::invalidate(cso, fact_id)?,
        Task::Relay { prior, next } => memory::relay(prior, next)?,
        Task::Seal { key, cso } => memory::seal(&integrity::chain(&key)?, cso)?,
        Task::Stale { freshness, age } => memory::stale(named(&freshness)?, age)?,
        Task::ParsePolicy { policy } => safety::parse(&policy),
        Task::Inherit { parent, child } => safety::inherit(&parent, child.as_deref())?,
        Task::Judge { policy, answer } => safety::judge(policy.parse()?, &answer)?,
        Task::HeaderPolicy { headers } => safety::header_policy(&headers)?,
        Task::Inbound { headers } => {
            json!({"kept": Vec::from_iter(headers.keys().filter(|name| !headers::is_response_only(name)))})
        }
        Task::ETag { facts } => {
            json!({"etag": cache::etag(facts.iter().map(|(id, hash)| (&**id, &**hash)))})
        }
        Task::Conditional { etag, if_match, cache, has_facts } => {
            let control: cache::Control =
                cache.as_deref().map(str::parse).transpose()?.unwrap_or_default();
            let found = control.weigh(if_match.as_deref(), &etag, has_facts);
            json!({"status": found.http_status(), "cache_status": found.header()})
        }
        Task::Halt { reason, risk } => safety::halt(&reason, risk.parse()?)?,
        Task::Charge { budget, risks } => safety::charge(budget.try_into()?, &risks)?,
        Task::DeriveKeys { key } => integrity::derive(&key)?,
        Task::SignWindow { key, window } => integrity::sign_window(&key, window)?,
        Task::VerifyWindows { key, windows, trusted } => {
            integrity::verify_windows(&key, windows, trusted.as_deref())?
        }
        Task::LinkAgent { key, window_number, response_hash, previous, child_tip } => {
            json!({"link": integrity::chain(&key)?.link_child(window_number, &response_hash, &previous, &child_tip)})
        }
        Task::SignOversight { key, window_id, reviewer, timestamp } => {
            json!({"token": integrity::chain(&key)?.oversight_token(&window_id, &reviewer, &timestamp)})
        }
        Task::SignEvents { key, events } => integrity::sign_events(&key, events)?,
        Task::VerifyEntries { key, entries } => integrity::verify_entries(&key, entries)?,
        Task::SignToken { master_key, claims } => integrity::sign_token(&master_key, claims)?,
        Task::VerifyToken { master_keys, token, now, chain_tip, scope, nonce } => {
            integrity::verify_token(
                &master_keys,
                &token,
                now,
                [&chain_tip, &scope, &nonce].map(Option::as_deref),
            )?
        }
        Task::Analyse { response, facts, prior_response } => {
            safety::analyse(response, facts, prior_response)?
        }
        Task::RiskLevel { score } => json!({"level": RiskLevel::of(score)}),
        Task::EnvelopeBudget { window, system, task, max_output_tokens } => {
            context::budget(window, system, task, max_output_tokens)
        }
        Task::Pack { room, facts } => context::pack(room, facts),
        Task::Stitch { text, next } => json!({"text": stitch(&text, &next)}),
        Task::BuildDag { parents } => context::graph(&parents),
        Task::Compile { input } => json!(compile(&BuiltIn, &serde_json::from_value(input.into())?)),
        Task::Respond { request, headers } => {
            session::converse(vec![Turn::alone(request, headers)], stage).await?.remove(0)
        }
        Task::Converse { turns } => json!({"results": session::converse(turns, stage).await?}),
        Task::Run(run) => session::run(run, stage).await?,
    })
}

/// The value that JSON has as this string.
fn named<T: DeserializeOwned>(name: &str) -> Fallible<T> {
    Ok(serde_json::from_value(name.into())?)
}
