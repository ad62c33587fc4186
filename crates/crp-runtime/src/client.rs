//! The client.

use std::sync::Arc;

use crp_core::{
    CapabilityProfile, Provider, ToolOutput,
    chain::{BrokenChain, Chain, MasterKey},
};
use crp_governor::Governor;
use crp_policy::Gate;
use crp_stl::{Classifier, Desk};
use crp_tcf::CapabilityStore;
use serde_json::Value;

use crate::{ClientBuilder, Dispatch, Error, Reviewer, RunResult, Toolbox};

/// A model, its tools and a policy. It may run several requests at once.
pub struct Client {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) toolbox: Toolbox,
    pub(crate) store: Arc<dyn CapabilityStore>,
    pub(crate) desk: Desk,
    pub(crate) classifier: Box<dyn Classifier>,
    pub(crate) governor: Box<dyn Governor>,
    pub(crate) reviewer: Arc<dyn Reviewer>,
    pub(crate) gate: Arc<Gate>,
    pub(crate) profile: CapabilityProfile,
    pub(crate) key: MasterKey,
}

impl Client {
    /// A builder with the embedded model and no tools.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Runs one request through the positioned loop, when awaited.
    pub fn dispatch_positioned(&self, request: impl Into<String>) -> Dispatch<'_> {
        Dispatch::new(self, request.into())
    }

    /// Calls one tool with no model, through the gate.
    pub async fn call_tool(&self, tool: &str, arguments: Value) -> Result<ToolOutput, Error> {
        self.toolbox.call(tool, arguments, &self.gate, &*self.reviewer).await
    }

    /// Checks that a result's events were signed with this client's key, and are unaltered.
    pub fn verify(&self, result: &RunResult) -> Result<(), BrokenChain> {
        Chain::new(&self.key, result.session_id.clone()).verify(&result.event_stream)
    }

    /// Ends the MCP servers in good order. Dropping a client kills them instead.
    pub async fn shut_down(self) {
        self.toolbox.shut_down().await;
    }
}
