//! Identifiers.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DescriptorError;

/// A capability's id: 1 to 128 of `A-Z a-z 0-9 . _ -`, so that it is safe in a header.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1, "maxLength" = 128, "pattern" = "^[A-Za-z0-9._-]+$"))]
pub struct CapabilityId(Arc<str>);

impl CapabilityId {
    /// The longest id.
    pub const MAX_LEN: usize = 128;

    /// Whether `c` may be part of an id.
    pub fn allows(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for CapabilityId {
    type Err = DescriptorError;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        if (1..=Self::MAX_LEN).contains(&id.len()) && id.chars().all(Self::allows) {
            Ok(Self(id.into()))
        } else {
            Err(DescriptorError::Id(crate::text::shorten(id, 140)))
        }
    }
}

impl TryFrom<String> for CapabilityId {
    type Error = DescriptorError;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        id.parse()
    }
}

impl fmt::Display for CapabilityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A session's id: `crp_sess_` and 16 to 32 letters or digits.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SessionId(String);

impl SessionId {
    /// A new id with 128 random bits.
    pub fn random() -> Self {
        Self(random_id("crp_sess_", 16))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// `prefix` followed by `bytes` random bytes in hex.
pub fn random_id(prefix: &str, bytes: usize) -> String {
    let mut random = vec![0; bytes];
    fill_random(&mut random);
    format!("{prefix}{}", hex::encode(random))
}

pub(crate) fn fill_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the operating system provides random numbers");
}
