//! The client.

use std::sync::Arc;

use crp_core::{
    CapabilityProfile, Provider, ToolOutput,
    chain::{BrokenChain, Chain, MasterKey},
    random_id,
};
use crp_cso::SessionStore;
use crp_governor::Governor;
use crp_policy::Gate;
use crp_stl::{Classifier, Desk, LoopGuard};
use crp_tcf::CapabilityStore;
use serde_json::Value;

use crate::{ClientBuilder, Conversation, Dispatch, Error, Reviewer, RunResult, Toolbox};

/// A model, its tools and a policy. It may run several requests at once.
pub struct Client {
    pub(crate) toolbox: Toolbox,
    pub(crate) store: Arc<dyn CapabilityStore>,
    pub(crate) governor: Box<dyn Governor>,
    pub(crate) reviewer: Arc<dyn Reviewer>,
    pub(crate) profile: CapabilityProfile,
    pub(crate) shared: Arc<Shared>,
}

/// What a run needs on the thread where it is advanced.
pub(crate) struct Shared {
    pub provider: Arc<dyn Provider>,
    pub desk: Desk,
    pub classifier: Box<dyn Classifier>,
    pub gate: Gate,
    pub guard: LoopGuard,
    pub key: MasterKey,
    pub sessions: Arc<dyn SessionStore>,
}

impl Client {
    /// A builder with the embedded model and no tools.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Runs one request through the positioned loop, in a session of its own, when awaited.
    pub fn dispatch_positioned(&self, request: impl Into<String>) -> Dispatch<'_> {
        Dispatch::new(self, None, Some(request.into()))
    }

    /// A new conversation.
    pub fn conversation(&self) -> Conversation<'_> {
        self.session(random_id("conversation-", 8))
    }

    /// The conversation that has this name or session id. A new name begins a new one.
    pub fn session(&self, name: impl ToString) -> Conversation<'_> {
        Conversation::new(self, name.to_string())
    }

    /// Where sessions are kept, to list, read or delete them.
    pub fn sessions(&self) -> &Arc<dyn SessionStore> {
        &self.shared.sessions
    }

    /// Calls one tool with no model, through the gate.
    pub async fn call_tool(&self, tool: &str, arguments: Value) -> Result<ToolOutput, Error> {
        self.toolbox.call(tool, arguments, &self.shared.gate, &*self.reviewer).await
    }

    /// Checks that a result's events were signed with this client's key, and are unaltered.
    pub fn verify(&self, result: &RunResult) -> Result<(), BrokenChain> {
        let chain = Chain::new(&self.shared.key, result.session_id.clone());
        chain.verify_after(result.event_before.as_ref(), &result.event_stream)
    }

    /// Ends the MCP servers in good order. Dropping a client kills them instead.
    pub async fn shut_down(self) {
        self.toolbox.shut_down().await;
    }
}
