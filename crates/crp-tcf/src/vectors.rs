//! Embeds tools and requests.

use std::sync::Arc;

use crp_core::{EmbedError, Embedder};

use crate::space::unit;

pub(crate) struct Vectors {
    pub embedder: Arc<dyn Embedder>,
    #[cfg(feature = "embeddings")]
    pub index: Option<crate::index::Index>,
}

impl Vectors {
    /// A unit vector for each text, embedding only those that the index lacks.
    pub(crate) fn of_tools(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        #[cfg(feature = "embeddings")]
        if let Some(index) = &self.index {
            return index.get_or_embed(self.embedder.id(), texts, |missing| self.embed(missing));
        }
        self.embed(texts)
    }

    pub(crate) fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let vectors = self.embedder.embed(texts)?;
        if vectors.len() != texts.len() {
            return Err(EmbedError(format!(
                "{} gave {} vectors for {} texts",
                self.embedder.id(),
                vectors.len(),
                texts.len()
            )));
        }
        Ok(vectors.into_iter().map(unit).collect())
    }
}
