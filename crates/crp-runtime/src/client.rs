//! The client.

use std::{collections::BTreeMap, sync::Arc};

use crp_core::{
    CapabilityProfile, Provider, SafetyBudget, ToolOutput,
    chain::{BrokenChain, Chain, Keyring, sha256_hex},
    headers::{POLICY_APPLIED, SET_SESSION},
    random_id,
    token::{Claims, Expected, LIFETIME},
};
use crp_cso::SessionStore;
use crp_dpe::Engine;
use crp_governor::Governor;
use crp_policy::Gate;
use crp_stl::{Classifier, LoopGuard};
use serde_json::Value;

use crate::{
    ClientBuilder, Conversation, Dispatch, Error, Reviewer, RunResult, Toolbox,
    catalogue::Catalogue, safety::Safety, worker::now,
};

/// A model, its tools and a policy. It may run several requests at once.
pub struct Client {
    pub(crate) governor: Box<dyn Governor>,
    pub(crate) reviewer: Arc<dyn Reviewer>,
    pub(crate) profile: CapabilityProfile,
    pub(crate) shared: Arc<Shared>,
    pub(crate) own_session: String,
    #[cfg(feature = "knowledge")]
    pub(crate) knowledge: tokio::sync::OnceCell<crp_ckf::Knowledge>,
    #[cfg(feature = "knowledge")]
    pub(crate) remembers: bool,
}

/// What a run needs on the thread where it is advanced.
pub(crate) struct Shared {
    pub provider: Arc<dyn Provider>,
    pub catalogue: Arc<Catalogue>,
    pub classifier: Box<dyn Classifier>,
    pub gate: Gate,
    pub guard: LoopGuard,
    pub engine: Engine,
    pub compiler: Arc<dyn crp_context::ContextCompiler>,
    /// `None` if answers are not charged.
    pub budget: Option<SafetyBudget>,
    pub keys: Keyring,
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

    /// The client as one agent: the same conversation each time, with one safety budget.
    pub fn agent(&self) -> Conversation<'_> {
        self.session(&self.own_session)
    }

    /// A token with which whoever got `result` can go on with its session, for an hour.
    pub fn session_token(&self, result: &RunResult) -> Result<String, Error> {
        let budget = result.allowance.budget.remaining();
        let mut claims =
            Claims::new(result.session_id.clone(), result.cso.window_number, budget, now() as u64);
        claims.chain_tip = Some(result.window.hmac.clone());
        let policy = result.headers.get(POLICY_APPLIED);
        claims.policy_hash = policy.map(|policy| format!("sha256:{}", sha256_hex(policy)));
        Ok(claims.sign(&self.shared.keys)?)
    }

    /// The headers to send with `result` over HTTP: its own, and one with its [token](Self::session_token).
    pub fn response_headers(&self, result: &RunResult) -> Result<BTreeMap<String, String>, Error> {
        let (token, window) = (self.session_token(result)?, result.cso.window_number);
        let value = format!(
            "token={token}; Path=/; Max-Age={LIFETIME}; Signed; SameSite=Strict; Window={window}"
        );
        Ok(result.headers.clone().into_iter().chain([(SET_SESSION.into(), value)]).collect())
    }

    /// The conversation that `token` is for, if it is that of its latest result. This may block.
    pub fn session_of(&self, token: &str) -> Result<Conversation<'_>, Error> {
        let claims = Claims::verify(token, &self.shared.keys, now() as u64)?;
        let window = Safety::read(&**self.sessions(), &claims.session_id)?.window;
        let mut expected = Expected::default();
        expected.chain_tip = Some(window.as_ref().map_or("", |window| &window.hmac));
        claims.check(&expected)?;
        Ok(self.session(claims.session_id))
    }

    /// The conversation that has this name or session id. A new name begins a new one.
    pub fn session(&self, name: impl ToString) -> Conversation<'_> {
        Conversation::new(self, name.to_string())
    }

    /// The policy that every request is under.
    pub fn policy(&self) -> &crp_policy::Policy {
        self.shared.gate.policy()
    }

    /// Where sessions are kept, to list, read or delete them.
    pub fn sessions(&self) -> &Arc<dyn SessionStore> {
        &self.shared.sessions
    }

    /// Its tools, as they were last listed.
    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.shared.catalogue.toolbox()
    }

    /// Calls one tool with no model, through the gate.
    pub async fn call_tool(&self, tool: &str, arguments: Value) -> Result<ToolOutput, Error> {
        self.shared.catalogue.refresh().await?;
        self.toolbox().call(tool, arguments, &self.shared.gate, &*self.reviewer).await
    }

    /// Checks that a result's events, text and state were signed with this client's key, and are
    /// unaltered. A fault in the text or state is laid to the last event, which seals them.
    pub fn verify(&self, result: &RunResult) -> Result<(), BrokenChain> {
        let chain = Chain::new(&self.shared.keys, result.session_id.clone());
        chain.verify_after(result.event_before.as_ref(), &result.event_stream)?;
        let last = result.event_stream.last();
        let is_sealed = last.is_some_and(|last| {
            matches!(&last.event.data, crp_core::EventData::WindowSealed { window, cso_hash, .. }
                if *window == result.window && chain.has_sealed(cso_hash, &result.cso.content_hmac))
        });
        let is_whole = is_sealed
            && result.cso.is_sealed_by(&chain)
            && result.window.window.response_hash == format!("sha256:{}", sha256_hex(&result.text))
            && result.window.window.report_hash
                == result.analysis.as_ref().map(|report| report.hash()).unwrap_or_default();
        if is_whole { Ok(()) } else { Err(BrokenChain(last.map_or(0, |last| last.sequence))) }
    }

    /// Ends the MCP servers in good order. Dropping a client kills them instead.
    pub async fn shut_down(self) {
        self.toolbox().shut_down().await;
    }
}
