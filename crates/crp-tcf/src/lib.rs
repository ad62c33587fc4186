//! The Tool Capability Fabric: picks the few tools that one step needs from any number
//! (CRP-SPEC-050 §3.4, §4.1).
//!
//! A [`CapabilityStore`] holds the descriptors and says how well each matches some text;
//! [`Fabric`] is the built-in one. [`select`] applies the protocol's six steps to any store, so
//! policy, dependencies and exclusions hold whichever is used.

mod clauses;
mod fabric;
#[cfg(feature = "embeddings")]
mod index;
mod keywords;
mod select;
mod space;
mod store;
mod vectors;
mod wording;

pub use crp_core as protocol;
pub use fabric::Fabric;
#[cfg(feature = "embeddings")]
pub use index::prune_index;
pub use select::{Query, Selection, search, select};
pub use store::{CapabilityStore, Match, Search, StoreError};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
