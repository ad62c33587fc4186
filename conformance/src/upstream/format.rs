//! The form of the vectors that come with `crprotocol`.

use serde::Deserialize;
use serde_json::Value;

use crate::{Level, task::Headers};

#[derive(Deserialize)]
pub(crate) struct File {
    pub vectors: Vec<Vector>,
}

/// Its input and assertions are read when it runs, since an unknown one fails only that vector.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Vector {
    pub test_id: String,
    pub category: String,
    pub conformance_level: Level,
    #[serde(default)]
    pub description: String,
    pub(super) input: Value,
    pub(super) assertions: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Assertion {
    MandatoryHeadersPresent { level: Level },
    CrpHeadersStripped { kept: Vec<String>, stripped: Vec<String> },
    HaltStatus { expected: u16 },
    HaltBodyField { field: String },
    HaltHeaderPresent { header: String },
    ConditionalStatus { expected: u16 },
    ConditionalCacheStatus { expected: String },
    DpeFieldGte { field: String, value: f64 },
    CoherenceContradictionsGte { value: f64 },
    RepetitionLevelAtLeast { value: String },
    PolicyParses { expected: bool },
    PolicyDirective { field: String, value: Value },
    InheritanceValid { expected: bool },
    InheritanceHttpStatus { expected: u16 },
    ChainIntegrity { expected: String },
    ChainBrokenAt { expected: u32 },
    FanInDeterministic,
    TokenStatus { expected: String },
    TokenHttpStatus { expected: u16 },
    BudgetAfterLte { value: f64 },
    BudgetNotHalted,
    BudgetHttpStatus { expected: u16 },
}

#[derive(Deserialize)]
pub(super) struct Inbound {
    pub inbound_headers: Headers,
}

#[derive(Deserialize)]
pub(super) struct Conditional {
    pub if_match_equals_current: bool,
    pub ckf_has_relevant_facts: bool,
    #[serde(default)]
    pub only_if_ckf: bool,
}

#[derive(Deserialize)]
pub(super) struct Analysed {
    #[serde(alias = "current_response")]
    pub llm_response: String,
    #[serde(default)]
    pub envelope_facts: Vec<Fact>,
    pub prior_window_response: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Fact {
    pub content: String,
}

#[derive(Deserialize)]
pub(super) struct Windows {
    pub session_id: String,
    pub windows: Vec<Record>,
    pub tamper_window_index: Option<usize>,
    pub tamper_response_hash: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct FanIn {
    pub session_id: String,
    #[serde(flatten)]
    pub record: Record,
    pub parent_hmacs: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Record {
    pub window_number: u32,
    pub timestamp: String,
    pub response_hash: String,
    #[serde(default)]
    pub dpe_report_hash: String,
}

#[derive(Deserialize)]
pub(super) struct Token {
    pub session_id: String,
    pub window_number: u32,
    pub safety_budget: f64,
    #[serde(default)]
    pub expired: bool,
    #[serde(default)]
    pub tamper_signature: bool,
}
