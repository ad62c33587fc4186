//! Fetching and opening a BERT-like model at a pinned revision.

use std::path::Path;

use candle_core::{Error, Result};
use tokenizers::{Tokenizer, TruncationParams};

use crate::{Hub, LocalError, bert::Config, error::blocking, hub::Revision, tensors::Tensors};

pub(crate) struct Pinned {
    pub repo: &'static str,
    pub commit: &'static str,
    /// The file of its weights, and that file's SHA-256.
    pub weights: (&'static str, &'static str),
    pub other_files: &'static [&'static str],
}

impl Pinned {
    pub(crate) fn id(&self) -> String {
        format!("{}@{}", self.repo, self.commit)
    }

    pub(crate) async fn load<T: Send + 'static>(
        &self,
        hub: &Hub,
        open: fn(&Path) -> Result<T>,
    ) -> std::result::Result<T, LocalError> {
        let revision = Revision { repo: self.repo.into(), commit: self.commit.into() };
        hub.announce(&revision, &[self.weights.0], 0.0).await?;
        let others = self.other_files.iter().map(|&file| (file, None));
        for (file, sha256) in others.chain([(self.weights.0, Some(self.weights.1))]) {
            hub.fetch(&revision, file, sha256).await?;
        }
        let folder = hub.folder(&revision);
        blocking(self.repo, move || {
            open(&folder).map_err(|error| {
                LocalError::unusable(
                    folder.display(),
                    format!("delete that folder and run again: {error}"),
                )
            })
        })
        .await
    }
}

pub(crate) fn weights(folder: &Path) -> Result<(Config, Tensors)> {
    let config =
        serde_json::from_slice(&std::fs::read(folder.join("config.json"))?).map_err(Error::msg)?;
    Ok((config, Tensors::open(&folder.join("model.safetensors"))?))
}

pub(crate) fn open(folder: &Path, max_tokens: usize) -> Result<(Config, Tensors, Tokenizer)> {
    let mut tokenizer = Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::msg)?;
    // The file may pad every text, and the model has no mask to hide that with.
    let truncation = TruncationParams { max_length: max_tokens, ..TruncationParams::default() };
    tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
    weights(folder).map(|(config, weights)| (config, weights, tokenizer))
}
