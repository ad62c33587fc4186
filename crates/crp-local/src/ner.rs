//! bert-base-NER, trained on CoNLL-2003, as a [`Recogniser`].

use std::{ops::Range, path::Path};

use candle_core::{Error, Result};
use crp_core::{Entity, RecogniseError, Recogniser};
use tokenizers::{
    Tokenizer, models::wordpiece::WordPiece, normalizers::BertNormalizer,
    pre_tokenizers::bert::BertPreTokenizer,
};

use crate::{
    Hub, LocalError,
    bert::{Affine, Bert},
    encoder::{Pinned, weights},
};

const MODEL: Pinned = Pinned {
    repo: "dslim/bert-base-NER",
    commit: "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    weights: (
        "model.safetensors",
        "b04492186cfb45a64908487a17a9f8d6ddec3a403ef39db5bca688f0fa702a34",
    ),
    other_files: &["config.json", "vocab.txt"],
};
const LABELS: [&str; 9] =
    ["O", "B-MISC", "I-MISC", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"];
/// `[CLS]` and `[SEP]`, and the tokens that fit between them.
const OPENING: u32 = 101;
const CLOSING: u32 = 102;
const MAX_TOKENS: usize = 510;
const WIDTH: usize = 768;

/// The default model of named entities, for English: a 430 MB download.
pub struct Ner {
    model: Bert,
    labels: Affine,
    tokenizer: Tokenizer,
}

impl Ner {
    /// Loads the model, downloading it first if the cache lacks it.
    pub async fn load(hub: &Hub) -> std::result::Result<Self, LocalError> {
        MODEL.load(hub, Self::open).await
    }

    fn open(folder: &Path) -> Result<Self> {
        let pieces = WordPiece::from_file(&folder.join("vocab.txt").to_string_lossy())
            .build()
            .map_err(Error::msg)?;
        let mut tokenizer = Tokenizer::new(pieces);
        tokenizer
            .with_normalizer(Some(BertNormalizer::new(true, true, Some(false), false)))
            .map_err(Error::msg)?;
        tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
        let (config, weights) = weights(folder)?;
        Ok(Self {
            model: Bert::load(config, &weights.of_module("bert"))?,
            labels: Affine::load(&weights, "classifier", &[LABELS.len(), WIDTH])?,
            tokenizer,
        })
    }

    fn label(&self, tokens: &[u32]) -> Vec<&'static str> {
        let scores =
            self.labels.linear(&self.model.states(&[&[OPENING], tokens, &[CLOSING]].concat()));
        let best = |scores: &[f32]| {
            LABELS
                .into_iter()
                .zip(scores)
                .max_by(|a, b| a.1.total_cmp(b.1))
                .map_or("O", |(label, _)| label)
        };
        scores.chunks(LABELS.len()).skip(1).take(tokens.len()).map(best).collect()
    }
}

impl Recogniser for Ner {
    fn recognise(&self, text: &str) -> std::result::Result<Vec<Entity>, RecogniseError> {
        let encoding = self
            .tokenizer
            .encode(text, false)
            .map_err(|error| RecogniseError(error.to_string()))?;
        let labels = encoding.get_ids().chunks(MAX_TOKENS).flat_map(|tokens| self.label(tokens));
        let (mut spans, mut is_open) = (Vec::<(&str, Range<usize>)>::new(), false);
        for ((label, piece), &(start, end)) in
            labels.zip(encoding.get_tokens()).zip(encoding.get_offsets())
        {
            // A word has the label of its first piece.
            match (spans.last_mut().filter(|_| is_open), label.split_once('-')) {
                (Some((_, span)), _) if piece.starts_with("##") => span.end = end,
                (Some((kind, span)), Some(("I", same))) if *kind == same => span.end = end,
                (_, Some((_, kind))) if !piece.starts_with("##") => {
                    spans.push((kind, start..end));
                    is_open = true;
                }
                _ => is_open = false,
            }
        }
        let entity = |(kind, span): (&str, _)| {
            Some(Entity { kind: kind.into(), name: str::get(text, span).map(String::from)? })
        };
        Ok(spans.into_iter().filter_map(entity).collect())
    }
}
