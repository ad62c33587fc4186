//! Embeddings, kept on disk under the hash of their model and text.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crp_core::{EmbedError, Embedder};

use crate::space::unit;

pub(crate) struct Vectors {
    pub embedder: Arc<dyn Embedder>,
    pub index: Option<PathBuf>,
}

impl Vectors {
    /// A unit vector for each text, embedding only those that the index lacks.
    ///
    /// The index is a cache, and one process at a time can open it. So it is held only while it
    /// is read or written, and trouble with it costs time but fails nothing.
    pub(crate) fn of_tools(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let key =
            |text: &String| blake3::hash(format!("{}\0{text}", self.embedder.id()).as_bytes());
        let keys: Vec<_> = texts.iter().map(key).collect();
        let mut vectors = vec![Vec::new(); texts.len()];
        self.with_index(|index| {
            for (vector, key) in vectors.iter_mut().zip(&keys) {
                let bytes = index.get(key.as_bytes())?.unwrap_or_default();
                vector.extend(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
            }
            Ok(())
        });

        let missing: Vec<_> = (0..texts.len()).filter(|&at| vectors[at].is_empty()).collect();
        if !missing.is_empty() {
            let fresh =
                self.embed(&missing.iter().map(|&at| texts[at].as_str()).collect::<Vec<_>>())?;
            missing.iter().zip(fresh).for_each(|(&at, vector)| vectors[at] = vector);
            self.with_index(|index| {
                for &at in &missing {
                    index.insert(
                        keys[at].as_bytes(),
                        vectors[at].iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>(),
                    )?;
                }
                index.flush().map(drop)
            });
        }
        Ok(vectors)
    }

    pub(crate) fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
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

    fn with_index(&self, work: impl FnOnce(&sled::Db) -> sled::Result<()>) {
        if let Some(path) = &self.index
            && let Err(error) = open(path).and_then(|index| work(&index))
        {
            tracing::warn!(
                "cannot use the tool index in {}, so tools are embedded afresh: {error}",
                path.display()
            );
        }
    }
}

/// Waits briefly for another holder, which may be this process: sled's threads let go of its lock
/// a moment after it is dropped.
fn open(path: &Path) -> sled::Result<sled::Db> {
    let attempt = || sled::Config::new().path(path).flush_every_ms(None).open();
    let delays = backon::ConstantBuilder::new()
        .with_delay(std::time::Duration::from_millis(20))
        .with_max_times(50);
    backon::BlockingRetryable::retry(attempt, delays).call()
}
