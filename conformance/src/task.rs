//! What an implementation can be asked to do.
//!
//! Inputs are plain strings and numbers, never this implementation's types, so that a vector can
//! hold a wrong one. Keys are in hex, and times in Unix seconds.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Header names and values.
pub type Headers = BTreeMap<String, String>;

/// An operation and its input. Each one's description ends with its output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's description covers its fields")]
pub enum Task {
    /// Asked first: `{name, version}`.
    #[serde(rename = "hello")]
    Hello {},
    /// Read and register a descriptor: `{valid}`.
    #[serde(rename = "descriptor.check")]
    CheckDescriptor { descriptor: Value },
    /// Read an operation's name: `{operation}`, its token or null.
    #[serde(rename = "operation.parse")]
    ParseOperation { text: String },
    /// Plan a request: `{operations}`, as tokens.
    #[serde(rename = "request.classify")]
    Classify { request: String },
    /// Pick a frame's tools, registered in this order: `{offered: [id], rejected: {id: reason}}`.
    #[serde(rename = "tools.select")]
    Select {
        tools: Vec<Descriptor>,
        operation: String,
        query: String,
        profile: String,
        #[serde(default)]
        filter: Filter,
    },
    /// The states that may follow a legal `path` from the start: `{next}`.
    #[serde(rename = "state.next")]
    NextStates { path: Vec<String> },
    /// Plan for a device, whose memory may be unknown: `{tier, profile, concurrency}`.
    #[serde(rename = "governor.plan")]
    Govern { memory_gib: Option<f64>, cpus: usize, requested: String },
    /// Invalidate a fact: `{cso}`.
    #[serde(rename = "cso.invalidate")]
    Invalidate { cso: Map<String, Value>, fact_id: String },
    /// Check `next` against `prior`, repair and seal it: `{preservation, cso}`. The preservation is
    /// that before the repair.
    #[serde(rename = "cso.relay")]
    Relay { prior: Map<String, Value>, next: Map<String, Value> },
    /// Seal a CSO with the session's chain key: `{cso_hmac}`.
    #[serde(rename = "cso.seal")]
    Seal { key: Key, cso: Map<String, Value> },
    /// Whether a scratch entry of this age has outlived its freshness: `{stale}`.
    #[serde(rename = "scratch.stale")]
    Stale { freshness: String, age: f64 },
    /// Parse a policy: `{valid, directives}`. Each directive's name has `true` if it takes no
    /// argument, an array if it takes a list, or else its number or word.
    #[serde(rename = "policy.parse")]
    ParsePolicy { policy: String },
    /// Admit a child, which may send no policy: `{status: 200, directives}` or `{status, body}`.
    #[serde(rename = "policy.inherit")]
    Inherit { parent: String, child: Option<String> },
    /// Rule on a first answer: `{action}`, one of PASS, WARN, CONTINUE, REDISPATCH and HALT.
    #[serde(rename = "policy.judge")]
    Judge { policy: String, answer: Analysis },
    /// The policy that a request's headers give: `{directives}`.
    #[serde(rename = "headers.policy")]
    HeaderPolicy { headers: Headers },
    /// Filter a client's request headers: `{kept}`, their names as given.
    #[serde(rename = "headers.inbound")]
    Inbound { headers: Headers },
    /// The ETag of facts, given as id and content hash: `{etag}`.
    #[serde(rename = "context.etag")]
    ETag { facts: Vec<(String, String)> },
    /// Weigh `If-Match` and `Cache` against the current ETag: `{status, cache_status}`.
    #[serde(rename = "context.conditional")]
    Conditional { etag: String, if_match: Option<String>, cache: Option<String>, has_facts: bool },
    /// The response to a halt for this reason, at this risk: `{status, headers, body}`.
    #[serde(rename = "halt.respond")]
    Halt { reason: String, risk: String },
    /// Charge a budget for answers at these risks: `{budget, health, circuit, status}`.
    #[serde(rename = "budget.charge")]
    Charge { budget: f64, risks: Vec<String> },
    /// Derive a session's keys: `{token_key, chain_key}`.
    #[serde(rename = "keys.derive")]
    DeriveKeys { key: Key },
    /// Sign a window: `{hmac}`.
    #[serde(rename = "window.sign")]
    SignWindow { key: Key, window: Window },
    /// Verify windows, from the root or from a `trusted` parent's HMAC: `{integrity, broken_at}`.
    #[serde(rename = "window.verify")]
    VerifyWindows { key: Key, windows: Vec<Window>, trusted: Option<String> },
    /// Link a sub-agent's chain to a window: `{link}`.
    #[serde(rename = "agent.link")]
    LinkAgent {
        key: Key,
        window_number: u32,
        response_hash: String,
        previous: String,
        child_tip: String,
    },
    /// Make an oversight token: `{token}`.
    #[serde(rename = "oversight.sign")]
    SignOversight { key: Key, window_id: String, reviewer: String, timestamp: String },
    /// Chain events from the start: `{entries}`, each with the fields of an NDJSON line.
    #[serde(rename = "audit.sign")]
    SignEvents { key: Key, events: Vec<AuditEvent> },
    /// Verify entries from the start: `{valid, broken_at}`, a position from 0.
    #[serde(rename = "audit.verify")]
    VerifyEntries { key: Key, entries: Vec<Value> },
    /// Sign a payload, given by its short keys: `{token}`.
    #[serde(rename = "token.sign")]
    SignToken { master_key: String, claims: Map<String, Value> },
    /// Validate a token under any of the keys, newest first, and against what else is given:
    /// `{status, http_status, claims}`.
    #[serde(rename = "token.verify")]
    VerifyToken {
        master_keys: Vec<String>,
        token: String,
        now: u64,
        chain_tip: Option<String>,
        scope: Option<String>,
        nonce: Option<String>,
    },
    /// Analyse a response against facts and the window before: `{fabrication_count,
    /// distortion_count, contradiction_count, repetition}`.
    #[serde(rename = "answer.analyse")]
    Analyse { response: String, facts: Vec<String>, prior_response: Option<String> },
    /// The level of a risk score: `{level}`.
    #[serde(rename = "risk.level")]
    RiskLevel { score: f64 },
    /// The room for facts in a window, in tokens: `{reserve, room}`.
    #[serde(rename = "envelope.budget")]
    EnvelopeBudget { window: usize, system: usize, task: usize, max_output_tokens: Option<usize> },
    /// Pack facts, given as id, tokens and score: `{packed, saturation}`, with the ids in the envelope's order.
    #[serde(rename = "envelope.pack")]
    Pack { room: usize, facts: Vec<(String, usize, f64)> },
    /// Join the next window to a text: `{text}`.
    #[serde(rename = "text.stitch")]
    Stitch { text: String, next: String },
    /// Add windows in order, each given as the positions of its parents: `{valid, nodes}`.
    #[serde(rename = "dag.build")]
    BuildDag { parents: Vec<Vec<usize>> },
    /// Compile an input of `schemas/compiler-input.json`: the output of `schemas/compiler-output.json`.
    #[serde(rename = "context.compile")]
    Compile { input: Map<String, Value> },
    /// Answer a client as over HTTP, with the runner's model and no tools: `{status, headers, body}`.
    #[serde(rename = "respond")]
    Respond {
        request: String,
        #[serde(default)]
        headers: Headers,
    },
    /// The same for several requests in a row, which may carry the tokens of earlier replies: `{results}`,
    /// the reply to each.
    #[serde(rename = "converse")]
    Converse { turns: Vec<Turn> },
    /// Run requests as the turns of one session, with the runner's model, tools and reviewer:
    /// `{results}`, the protocol's result for each.
    #[serde(rename = "run")]
    Run(Run),
}

/// One request of a client.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Turn {
    /// What the user says.
    pub request: String,
    /// Its headers.
    pub headers: Headers,
    /// The position of the earlier turn whose token it sends as `CRP-Session-Token`.
    pub token_of: Option<usize>,
    /// Whether the first character of that token's signature is changed.
    pub forged: bool,
}

impl Turn {
    pub(crate) fn alone(request: String, headers: Headers) -> Self {
        Self { request, headers, ..Self::default() }
    }

    /// Its headers with any token, given the replies so far.
    pub(crate) fn headers_after(&self, replies: &[Value]) -> Result<Headers, &'static str> {
        let mut headers = self.headers.clone();
        let Some(at) = self.token_of else { return Ok(headers) };
        let given =
            replies.get(at).and_then(|reply| reply["headers"].as_object()).into_iter().flatten();
        let mut set = given.filter(|(name, _)| name.eq_ignore_ascii_case("crp-set-session"));
        let token = set.find_map(|(_, value)| value.as_str()?.split(';').next()?.split_once('='));
        let (payload, signature) = token
            .and_then(|(_, token)| token.rsplit_once('.'))
            .ok_or("an earlier reply had no token")?;
        let signature = match signature.strip_prefix('A') {
            _ if !self.forged => signature.into(),
            Some(rest) => format!("B{rest}"),
            None => format!("A{}", signature.get(1..).unwrap_or_default()),
        };
        headers.insert("CRP-Session-Token".into(), format!("{payload}.{signature}"));
        Ok(headers)
    }
}

/// The input of a whole run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Run {
    /// One for each turn.
    pub requests: Vec<String>,
    /// The catalogue.
    pub tools: Vec<Descriptor>,
    /// The capability profile, which no governor is to lower.
    pub profile: String,
    /// The tools that are ruled out.
    #[serde(default)]
    pub filter: Filter,
    /// The safety classes that need approval. Without it, the implementation's default.
    pub oversight_required: Option<Vec<String>>,
    /// A safety policy.
    pub policy: Option<String>,
    /// The loop guard's `max_iters`.
    pub max_iters: Option<u64>,
}

/// A capability descriptor. The runner fills in what a vector leaves out, as for a plain function.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Map<String, Value>")]
pub struct Descriptor(pub Value);

impl From<Map<String, Value>> for Descriptor {
    fn from(given: Map<String, Value>) -> Self {
        let mut whole = json!({
            "kind": "tool", "version": "1.0.0", "operation_types": crp::Operation::ALL,
            "input_schema": {"type": "object"}, "output_schema": {}, "produces_facts": true,
            "cost_profile": {"tokens": 0, "latency_ms": 0, "safety_class": "read-only"},
        });
        given.into_iter().for_each(|(field, value)| whole[field] = value);
        Self(whole)
    }
}

/// What selection filters tools by.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Filter {
    /// The only ids that may be offered.
    pub allowlist: Option<Vec<String>>,
    /// Ids that may not.
    pub blocklist: Vec<String>,
    /// Safety classes that may not.
    pub blocked_classes: Vec<String>,
    /// The session's jurisdiction.
    pub data_residency: Option<String>,
    /// Its policy domain.
    pub policy_domain: Option<String>,
}

/// What a session's keys are derived from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Key {
    /// The master key.
    pub master: String,
    /// The session.
    pub session_id: String,
}

/// A window's record. Each field is hashed as it is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Window {
    /// From 1.
    pub window_number: u32,
    /// When it was made.
    pub timestamp: String,
    /// The hash of its text.
    pub response_hash: String,
    /// The hash of its report; empty if it has none.
    pub report_hash: String,
    /// Its parents' HMACs.
    pub parents: Vec<String>,
    /// Its own, once it is signed.
    pub hmac: Option<String>,
}

/// An event that is to be signed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AuditEvent {
    /// Any string.
    pub event_type: String,
    /// When it happened.
    pub timestamp: f64,
    /// Its particulars.
    pub data: Value,
}

/// What analysis found in an answer of four statements of fact. The default has no fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[non_exhaustive]
pub struct Analysis {
    /// The level of risk.
    pub risk: String,
    /// The value of `CRP-Safety-Attribution`.
    pub attribution: String,
    /// The share of statements that are grounded.
    pub grounding: f64,
    /// The statements that are not.
    pub ungrounded_claims: usize,
    /// Names and numbers that are in no source.
    pub fabrications: usize,
    /// The entailment score.
    pub entailment: f64,
    /// The flow score.
    pub flow: f64,
    /// The level of repetition.
    pub repetition: String,
    /// Whether it has personal data.
    pub pii: bool,
}

impl Default for Analysis {
    fn default() -> Self {
        Self {
            risk: "LOW".into(),
            attribution: "CONTEXT_GROUNDED".into(),
            grounding: 1.0,
            ungrounded_claims: 0,
            fabrications: 0,
            entailment: 1.0,
            flow: 1.0,
            repetition: "NONE".into(),
            pii: false,
        }
    }
}
