//! The seam for storage.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Fact, Stage};

/// Keeps facts, and looks them up. [`Knowledge`](crate::Knowledge) is the way to use one.
/// No look-up may take much longer as it grows.
pub trait KnowledgeStore: Send + Sync {
    /// The sources whose names begin with `prefix`, in order.
    fn sources(&self, prefix: &str) -> Result<Vec<SourceInfo>, KnowledgeError>;

    /// Replaces all the facts of these sources, which differ, or changes nothing.
    fn put(&self, documents: &[Document]) -> Result<(), KnowledgeError>;

    /// Removes a source and its facts. Their bytes may stay until the next [`reindex`](Self::reindex).
    fn remove(&self, source: &str) -> Result<(), KnowledgeError>;

    /// A source's facts, in its own order.
    fn facts_of(&self, source: &str) -> Result<Vec<Fact>, KnowledgeError>;

    /// Those of these facts that it still has, each with its vector, which is empty if it has none.
    fn facts(&self, ids: &[u64]) -> Result<Vec<(Fact, Vec<f32>)>, KnowledgeError>;

    /// How many facts have each of these [terms](Fact::terms).
    fn frequencies(&self, terms: &[String]) -> Result<Vec<u64>, KnowledgeError>;

    /// The facts that best match the rarer of these terms.
    fn by_words(&self, terms: &[String], limit: usize) -> Result<Vec<u64>, KnowledgeError>;

    /// The facts nearest to a vector of the model in its [`stats`](Self::stats).
    fn by_vector(&self, vector: &[f32], limit: usize) -> Result<Vec<u64>, KnowledgeError>;

    /// The facts next to this one in its source, and those that share a rare [name](Fact::names) with it,
    /// each with a weight from 0 to 1.
    fn neighbours(&self, id: u64) -> Result<Vec<(u64, f64)>, KnowledgeError>;

    /// Makes `model` the one that vectors are from, drops those of any other, and gives the facts that have none.
    fn switch_model(&self, model: &str) -> Result<Vec<u64>, KnowledgeError>;

    /// Keeps these facts' vectors, if `model` is still the one.
    fn put_vectors(&self, model: &str, vectors: &[(u64, Vec<f32>)]) -> Result<(), KnowledgeError>;

    /// Counts a use of each fact, which keeps it longer from eviction.
    fn touch(&self, ids: &[u64]) -> Result<(), KnowledgeError>;

    /// If it is near its cap, evicts the facts that are worth least. Gives their number.
    fn evict(&self) -> Result<u64, KnowledgeError>;

    /// Erases what was removed, and brings its index up to date; `from_scratch` makes that anew.
    fn reindex(&self, from_scratch: bool) -> Result<(), KnowledgeError>;

    /// Its size.
    fn stats(&self) -> Result<Stats, KnowledgeError>;
}

/// The graph of facts, as every store weighs it.
pub struct Links;

impl Links {
    /// A name in more facts than this links none of them.
    pub const COMMON_NAME: usize = 8;
    const MOST: usize = 8;
    /// The weight of the link to the passage before or after.
    const ADJACENT: f64 = 0.7;

    /// The [neighbours](KnowledgeStore::neighbours) of the fact `id`, given the facts that have each of its
    /// names, and those next to it.
    pub fn weigh(id: u64, sharing: &[Vec<u64>], adjacent: &[u64]) -> Vec<(u64, f64)> {
        let mut weights = BTreeMap::<u64, f64>::new();
        for facts in sharing.iter().filter(|facts| facts.len() <= Self::COMMON_NAME) {
            for &other in facts.iter().filter(|&&other| other != id) {
                *weights.entry(other).or_default() += 1.0 / facts.len() as f64;
            }
        }
        adjacent.iter().for_each(|&other| *weights.entry(other).or_default() += Self::ADJACENT);
        let mut neighbours: Vec<_> =
            weights.into_iter().map(|(id, weight)| (id, weight.min(1.0))).collect();
        neighbours.sort_by(|a, b| b.1.total_cmp(&a.1));
        neighbours.truncate(Self::MOST);
        neighbours
    }
}

/// A source, whole.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// A file's path, or another name.
    pub source: String,
    /// Tells later whether it has changed.
    pub digest: String,
    /// Its facts, in order.
    pub facts: Vec<Fact>,
}

/// A source in brief.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SourceInfo {
    /// A file's path, or another name.
    pub source: String,
    /// As it was put; empty once a fact of it has been evicted.
    pub digest: String,
    /// How many facts it has.
    pub facts: u64,
}

/// The size of a store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many facts it has.
    pub facts: u64,
    /// What they count for against its cap.
    pub bytes: u64,
    /// The embedder that its vectors are from.
    pub model: Option<String>,
}

/// Why knowledge could not be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KnowledgeError {
    /// The store failed.
    #[error("cannot use the knowledge base: {0}")]
    Storage(String),
    /// The store was written by a later release.
    #[error(
        "the knowledge base is stored in format {found}, and this release reads up to {known}; upgrade, or use another folder"
    )]
    Format {
        /// The store's version.
        found: u32,
        /// The latest that this release knows.
        known: u32,
    },
    /// The embedder failed.
    #[error("cannot embed: {0}")]
    Embedding(#[from] crp_core::EmbedError),
    /// A stage of extraction failed.
    #[error("the {stage} stage cannot run: {problem}")]
    Stage {
        /// The stage.
        stage: Stage,
        /// Why.
        problem: String,
    },
}
