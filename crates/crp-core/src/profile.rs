//! How much a model is shown at once (CRP-SPEC-049).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// A class of model. Profiles are ordered from least to most capable.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[strum(parse_err_ty = crate::UnknownName, parse_err_fn = crate::UnknownName::new)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum CapabilityProfile {
    /// A model of a few billion parameters or fewer.
    SmallLocal,
    /// A mid-sized local model.
    CapableLocal,
    /// A large model.
    #[default]
    Frontier,
}

impl CapabilityProfile {
    /// The most tools in one frame.
    pub fn max_tools(self) -> usize {
        match self {
            Self::SmallLocal => 2,
            Self::CapableLocal => 4,
            Self::Frontier => 7,
        }
    }

    /// The most tokens that a frame adds to the user's own words.
    pub fn frame_tokens(self) -> usize {
        match self {
            Self::SmallLocal => 1024,
            Self::CapableLocal => 2048,
            Self::Frontier => 4096,
        }
    }
}
