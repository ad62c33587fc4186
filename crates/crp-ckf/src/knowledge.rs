//! A store, with what fills it and what searches it.

use std::sync::Arc;

use crp_core::Embedder;

use crate::{Extractor, KnowledgeError, KnowledgeStore};

/// A knowledge base. Clones share the store.
#[derive(Clone)]
#[must_use]
pub struct Knowledge {
    pub(crate) store: Arc<dyn KnowledgeStore>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) extractor: Extractor,
}

impl Knowledge {
    /// Searches by keyword and graph, and extracts with the stages that need no model.
    pub fn new(store: impl KnowledgeStore + 'static) -> Self {
        Self { store: Arc::new(store), embedder: None, extractor: Extractor::default() }
    }

    /// Also embeds facts, and searches by meaning. Ingesting replaces the vectors of any other model.
    pub fn with_embedder(self, embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Extracts with this.
    pub fn with_extractor(self, extractor: Extractor) -> Self {
        Self { extractor, ..self }
    }

    /// Removes these sources, and erases their text.
    pub fn remove(&self, sources: &[impl AsRef<str>]) -> Result<(), KnowledgeError> {
        sources.iter().try_for_each(|source| self.store.remove(source.as_ref()))?;
        self.store.reindex(false)
    }

    /// Its store, to list or read sources.
    pub fn store(&self) -> &dyn KnowledgeStore {
        &*self.store
    }

    /// Its extractor.
    pub fn extractor(&self) -> &Extractor {
        &self.extractor
    }
}
