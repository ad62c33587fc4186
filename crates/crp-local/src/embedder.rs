//! all-MiniLM-L6-v2 as an [`Embedder`].

use std::path::Path;

use candle_core::Result;
use crp_core::{EmbedError, Embedder};
use tokenizers::Tokenizer;

use crate::{
    Hub, LocalError,
    bert::Bert,
    encoder::{Pinned, open},
    parallel::{alone, for_each_chunk, threads},
};

const MODEL: Pinned = Pinned {
    repo: "sentence-transformers/all-MiniLM-L6-v2",
    commit: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    weights: (
        "model.safetensors",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    ),
    other_files: &["config.json", "tokenizer.json"],
};
/// The model card's limit.
const MAX_TOKENS: usize = 256;
/// Texts that a thread runs together, to reuse each weight.
const BATCH: usize = 8;

/// The default sentence embedder: 384 dimensions, a 90 MB download.
pub struct MiniLm {
    id: String,
    model: Bert,
    tokenizer: Tokenizer,
}

impl MiniLm {
    /// Loads the model, downloading it first if the cache lacks it.
    pub async fn load(hub: &Hub) -> std::result::Result<Self, LocalError> {
        MODEL.load(hub, Self::open).await
    }

    fn open(folder: &Path) -> Result<Self> {
        let (config, weights, tokenizer) = open(folder, MAX_TOKENS)?;
        Ok(Self { id: MODEL.id(), model: Bert::load(config, &weights)?.quantised()?, tokenizer })
    }
}

impl Embedder for MiniLm {
    fn id(&self) -> &str {
        &self.id
    }

    fn embed(&self, texts: &[&str]) -> std::result::Result<Vec<Vec<f32>>, EmbedError> {
        let encode = |text: &&str| Ok(self.tokenizer.encode_fast(*text, true)?.get_ids().to_vec());
        let tokens = texts.iter().map(encode).collect::<tokenizers::Result<Vec<_>>>();
        let tokens =
            tokens.map_err(|error| EmbedError(format!("{} failed: {error}", MODEL.repo)))?;
        let size = texts.len().div_ceil(threads()).clamp(1, BATCH);
        let mut vectors = vec![Vec::new(); texts.len()];
        for_each_chunk(&mut vectors, size, |number, out| {
            out.swap_with_slice(&mut alone(|| {
                self.model.means(&tokens[number * size..][..out.len()])
            }));
        });
        Ok(vectors)
    }
}
