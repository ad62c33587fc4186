//! all-MiniLM-L6-v2 on ONNX Runtime, through `fastembed`.

use std::{
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
};

use candle_core::{Error, Result};
use crp_core::{EmbedError, Embedder};
use fastembed::{
    InitOptionsUserDefined, Pooling, TextEmbedding, TokenizerFiles, UserDefinedEmbeddingModel,
};

use crate::{Hub, LocalError, encoder::Pinned};

const MODEL: Pinned = Pinned {
    repo: "Xenova/all-MiniLM-L6-v2",
    commit: "751bff37182d3f1213fa05d7196b954e230abad9",
    weights: (
        "onnx/model.onnx",
        "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    ),
    other_files: &[
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
    ],
};
const MAX_TOKENS: usize = 256;
/// Each text of a batch is padded to the longest.
const BATCH: usize = 8;

/// The default embedder's weights on ONNX Runtime, whose library `ORT_DYLIB_PATH` must name.
pub struct FastEmbed {
    id: String,
    model: Mutex<TextEmbedding>,
}

impl FastEmbed {
    /// Loads the model, downloading it first if the cache lacks it.
    pub async fn load(hub: &Hub) -> std::result::Result<Self, LocalError> {
        // Without its library, it would panic.
        if !std::env::var_os("ORT_DYLIB_PATH").is_some_and(|path| Path::new(&path).is_file()) {
            return Err(LocalError::unusable(
                MODEL.repo,
                "set ORT_DYLIB_PATH to the library of ONNX Runtime 1.24 or later",
            ));
        }
        MODEL.load(hub, Self::open).await
    }

    fn open(folder: &Path) -> Result<Self> {
        let read = |name| fs::read(folder.join(name));
        let files = TokenizerFiles {
            tokenizer_file: read("tokenizer.json")?,
            config_file: read("config.json")?,
            special_tokens_map_file: read("special_tokens_map.json")?,
            tokenizer_config_file: read("tokenizer_config.json")?,
        };
        let model = UserDefinedEmbeddingModel::new(read(MODEL.weights.0)?, files)
            .with_pooling(Pooling::Mean);
        let model = TextEmbedding::try_new_from_user_defined(
            model,
            InitOptionsUserDefined::new().with_max_length(MAX_TOKENS),
        );
        Ok(Self { id: MODEL.id(), model: model.map_err(Error::msg)?.into() })
    }
}

impl Embedder for FastEmbed {
    fn id(&self) -> &str {
        &self.id
    }

    fn embed(&self, texts: &[&str]) -> std::result::Result<Vec<Vec<f32>>, EmbedError> {
        let mut model = self.model.lock().unwrap_or_else(PoisonError::into_inner);
        model
            .embed(texts, Some(BATCH))
            .map_err(|error| EmbedError(format!("{} failed: {error}", MODEL.repo)))
    }
}
