//! A file of vectors. `schemas/vector.json` is made from these types.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Task, pattern::Pattern, stage::Script};

/// The conformance vectors of one area.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VectorFile {
    /// For editors.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// What reports group them under.
    pub(crate) area: String,
    pub(crate) vectors: Vec<Vector>,
}

/// One rule, and the test of it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Vector {
    /// Unique in a suite.
    pub id: String,
    pub level: Level,
    /// Where the protocol has the rule.
    pub source: String,
    /// What the rule demands.
    pub rule: String,
    /// Where the protocol's documents and its reference code differ, the side that this takes.
    pub reading: Option<String>,
    pub task: Task,
    #[serde(default)]
    pub script: Script,
    /// Whether what is expected rests on the script, so that a gateway with a model of its own cannot be held to it.
    #[serde(default)]
    pub needs_script: bool,
    /// The pattern that the output must fit.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub expect: Pattern,
}

/// The least level of conformance that needs a rule.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
)]
#[strum(parse_err_ty = crp::protocol::UnknownName, parse_err_fn = crp::protocol::UnknownName::new)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Level {
    /// The protocol's first level.
    Basic,
    /// Its second.
    Standard,
    /// Its third.
    Full,
    /// The agent loop, which none of the protocol's levels covers.
    Agent,
}

impl Level {
    pub(crate) fn includes(self, other: Self) -> bool {
        other == self || (other < self && self != Self::Agent)
    }
}
