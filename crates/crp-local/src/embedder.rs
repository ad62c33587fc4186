//! all-MiniLM-L6-v2 as an [`Embedder`].

use std::path::Path;

use candle_core::{DType, Device, Error, Result};
use candle_nn::VarBuilder;
use crp_core::{EmbedError, Embedder};
use tokenizers::{Tokenizer, TruncationParams};

use crate::{
    Hub, LocalError, LocalModel, bert::Bert, error::blocking, hub::Revision,
    parallel::for_each_chunk,
};

const REPO: &str = "sentence-transformers/all-MiniLM-L6-v2";
const COMMIT: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
const WEIGHTS_SHA256: &str = "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db";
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
        let revision = Revision { repo: REPO.into(), commit: COMMIT.into() };
        for (file, sha256) in [
            ("config.json", None),
            ("tokenizer.json", None),
            ("model.safetensors", Some(WEIGHTS_SHA256)),
        ] {
            hub.fetch(&revision, file, sha256).await?;
        }
        let folder = hub.folder(&revision);
        blocking(REPO, move || {
            Self::open(&folder).map_err(|error| {
                LocalError::unusable(
                    folder.display(),
                    format!("delete that folder and run again: {error}"),
                )
            })
        })
        .await
    }

    fn open(folder: &Path) -> Result<Self> {
        let config = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)
            .map_err(Error::msg)?;
        let weights = std::fs::read(folder.join("model.safetensors"))?;
        let model = Bert::load(
            config,
            &VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?,
        )?;
        let mut tokenizer =
            Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::msg)?;
        // The file pads every text to 128 tokens, which would be averaged in.
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
        Ok(Self { id: format!("{REPO}@{COMMIT}"), model, tokenizer })
    }
}

impl Embedder for MiniLm {
    fn id(&self) -> &str {
        &self.id
    }

    fn embed(&self, texts: &[&str]) -> std::result::Result<Vec<Vec<f32>>, EmbedError> {
        let encode = |text: &&str| Ok(self.tokenizer.encode_fast(*text, true)?.get_ids().to_vec());
        let tokens = texts.iter().map(encode).collect::<tokenizers::Result<Vec<_>>>();
        let tokens = tokens.map_err(|error| EmbedError(format!("{REPO} failed: {error}")))?;
        let size = texts.len().div_ceil(LocalModel::threads()).clamp(1, BATCH);
        let mut vectors = vec![Vec::new(); texts.len()];
        for_each_chunk(&mut vectors, size, |number, out| {
            out.swap_with_slice(&mut self.model.means(&tokens[number * size..][..out.len()]));
        });
        Ok(vectors)
    }
}
