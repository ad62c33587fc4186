//! A small cross-encoder, trained on SNLI and MultiNLI, as an [`Entailer`].

use std::path::Path;

use candle_core::Result;
use crp_core::{EntailError, Entailer, Inference};
use tokenizers::Tokenizer;

use crate::{
    Hub, LocalError,
    bert::{Affine, Bert},
    encoder::{Pinned, open},
    maths::softmax,
    parallel::for_each_chunk,
};

const MODEL: Pinned = Pinned {
    repo: "cross-encoder/nli-MiniLM2-L6-H768",
    commit: "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    weights: (
        "model.safetensors",
        "ec9c5b6a08b60d7a01b465c7ed44b496244dfd1bed3274c95875a74cea89ab35",
    ),
    other_files: &["config.json", "tokenizer.json"],
};
const MAX_TOKENS: usize = 256;
const WIDTH: usize = 768;
/// RoBERTa counts positions from after its padding token's id.
const FIRST_POSITION: usize = 2;

/// The default model of entailment: a 330 MB download.
pub struct Nli {
    id: String,
    model: Bert,
    dense: Affine,
    /// To contradiction, entailment and neutral.
    labels: Affine,
    tokenizer: Tokenizer,
}

impl Nli {
    /// Loads the model, downloading it first if the cache lacks it.
    pub async fn load(hub: &Hub) -> std::result::Result<Self, LocalError> {
        MODEL.load(hub, Self::open).await
    }

    fn open(folder: &Path) -> Result<Self> {
        let (config, weights, tokenizer) = open(folder, MAX_TOKENS)?;
        Ok(Self {
            id: MODEL.id(),
            model: Bert::load(config, &weights.of_module("roberta"))?.counting_from(FIRST_POSITION),
            dense: Affine::load(&weights, "classifier.dense", &[WIDTH, WIDTH])?,
            labels: Affine::load(&weights, "classifier.out_proj", &[3, WIDTH])?,
            tokenizer,
        })
    }

    fn infer(&self, tokens: &[u32]) -> Inference {
        let mut pooled = self.dense.linear(&self.model.first(tokens));
        pooled.iter_mut().for_each(|value| *value = value.tanh());
        let mut chances = self.labels.linear(&pooled);
        softmax(&mut chances);
        Inference { contradiction: chances[0].into(), entailment: chances[1].into() }
    }
}

impl Entailer for Nli {
    fn id(&self) -> &str {
        &self.id
    }

    fn judge(&self, pairs: &[(&str, &str)]) -> std::result::Result<Vec<Inference>, EntailError> {
        let encode =
            |&pair: &(&str, &str)| Ok(self.tokenizer.encode_fast(pair, true)?.get_ids().to_vec());
        let tokens = pairs.iter().map(encode).collect::<tokenizers::Result<Vec<_>>>();
        let tokens = tokens.map_err(|error| EntailError(error.to_string()))?;
        let mut judged = vec![Inference { entailment: 0.0, contradiction: 0.0 }; pairs.len()];
        for_each_chunk(&mut judged, 1, |number, out| out[0] = self.infer(&tokens[number]));
        Ok(judged)
    }
}
