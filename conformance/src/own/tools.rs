//! Descriptors and selection.

use std::sync::Arc;

use async_trait::async_trait;
use crp::{
    CapabilityDescriptor, CapabilityProfile, CapabilityStore, Operation, Policy, Tool, ToolError,
    ToolOutput, Toolbox,
    tcf::{self, Fabric, Query},
};
use serde_json::{Map, Value, json};

use super::Fallible;
use crate::{
    Cue, Response, Stage,
    task::{Descriptor, Filter},
};

/// A tool that the runner plays.
pub(super) struct Played {
    descriptor: CapabilityDescriptor,
    stage: Arc<dyn Stage>,
}

impl Played {
    pub(super) fn new(descriptor: Value, stage: Arc<dyn Stage>) -> Fallible<Self> {
        Ok(Self { descriptor: serde_json::from_value(descriptor)?, stage })
    }
}

#[async_trait]
impl Tool for Played {
    fn descriptor(&self) -> &CapabilityDescriptor {
        &self.descriptor
    }

    async fn call(&self, arguments: Value) -> Result<ToolOutput, ToolError> {
        let capability_id = self.descriptor.capability_id.to_string();
        match self.stage.respond(Cue::Call { capability_id, arguments }) {
            Response::Result(value) => Ok(ToolOutput::json(value)),
            Response::Error(error) => Err(ToolError::Failed(error)),
        }
    }
}

pub(super) fn register(descriptor: Value, stage: Arc<dyn Stage>) -> Fallible<()> {
    Ok(Toolbox::new().add(Arc::new(Played::new(descriptor, stage)?))?)
}

/// The directives that say what `filter` does.
pub(super) fn directives(filter: &Filter) -> Vec<String> {
    let list =
        |items: &Vec<String>| if items.is_empty() { "'none'".into() } else { items.join(" ") };
    let given = |items| Some(items).filter(|items: &&Vec<String>| !items.is_empty()).map(list);
    let arguments = [
        ("allow-tools", filter.allowlist.as_ref().map(list)),
        ("block-tools", given(&filter.blocklist)),
        ("block-classes", given(&filter.blocked_classes)),
        ("data-residency", filter.data_residency.clone()),
        ("policy-domain", filter.policy_domain.clone()),
    ];
    arguments.into_iter().filter_map(|(name, words)| Some(format!("{name} {}", words?))).collect()
}

pub(super) fn policy(directives: Vec<String>) -> Fallible<Policy> {
    directives.iter().try_fold(Policy::default(), |policy, text| Ok(policy.merged(&text.parse()?)))
}

pub(super) fn select(
    tools: Vec<Descriptor>,
    operation: Operation,
    query: String,
    profile: CapabilityProfile,
    filter: &Filter,
) -> Fallible {
    let (mut fabric, mut query) = (Fabric::default(), Query::new(query, profile.max_tools()));
    fabric.register(serde_json::from_value(json!(tools))?)?;
    query.operation = Some(operation);
    let policy = policy(directives(filter))?;
    let selection = tcf::select(&fabric, &query, &|tool| policy.forbids(tool, query.operation))?;
    let offered: Vec<_> =
        selection.offered.iter().map(|(choice, _)| &choice.capability_id).collect();
    let rejected: Map<_, _> = selection
        .rejected
        .iter()
        .map(|left| (left.capability_id.to_string(), left.reason.to_string().into()))
        .collect();
    Ok(json!({"offered": offered, "rejected": rejected}))
}
