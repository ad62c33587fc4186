//! Greedy decoding, free or under a JSON Schema.

use std::sync::Arc;

use candle_core::{Error, Result, bail};
use crp_core::{FinishReason, ModelReply, Usage};
use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar, toktrie::TokEnv};
use serde_json::{Value, json};

use crate::{llama::Llama, prefix_cache::PrefixCache, vocabulary::Vocabulary};

/// Tokens read in one pass: enough to reuse each weight well, few enough to stop promptly.
const BATCH: usize = 128;

pub(crate) struct Decoder {
    llama: Llama,
    vocabulary: Arc<Vocabulary>,
    grammars: ParserFactory,
    cache: PrefixCache,
}

impl Decoder {
    pub(crate) fn new(llama: Llama, vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let mut grammars =
            ParserFactory::new_simple(&(vocabulary.clone() as TokEnv)).map_err(Error::msg)?;
        grammars.quiet();
        Ok(Self { llama, vocabulary, grammars, cache: PrefixCache::default() })
    }

    pub(crate) fn generate(
        &mut self,
        prompt: &[u32],
        schema: Option<&Value>,
        max_tokens: usize,
        abandoned: impl Fn() -> bool,
    ) -> Result<ModelReply> {
        let mut grammar = schema.map(|schema| self.compile(schema)).transpose()?;
        let sequence = self.cache.sequence_for(prompt);
        let cached_tokens = sequence.tokens.len();
        let mut unread = prompt[cached_tokens..].to_vec();
        let mut reply = Vec::new();
        let finish = loop {
            // Tokens that the grammar leaves no choice about join the next pass unsampled.
            let forced = grammar.as_mut().map(Matcher::consume_ff_tokens).unwrap_or_default();
            reply.extend_from_slice(&forced);
            unread.extend(forced);
            if let Some(error) = grammar.as_ref().and_then(Matcher::get_error) {
                bail!("the reply's grammar failed: {error}");
            }
            if grammar.as_ref().is_some_and(Matcher::is_stopped) {
                break FinishReason::Stop;
            }
            if reply.len() >= max_tokens {
                break FinishReason::Length;
            }

            let mut hidden = None;
            for batch in unread.chunks(BATCH) {
                if abandoned() {
                    bail!("the request was abandoned");
                }
                hidden = Some(self.llama.read(sequence, batch)?);
            }
            let Some(hidden) = hidden else { bail!("the prompt is empty") };
            let token = choose(&self.llama.logits(&hidden)?, grammar.as_mut())?;
            if self.vocabulary.ends_reply(token) {
                break FinishReason::Stop;
            }
            reply.push(token);
            unread = vec![token];
        };
        let mut result = ModelReply::new(self.vocabulary.decode(&reply));
        result.finish = finish;
        result.usage =
            Usage { prompt_tokens: prompt.len(), cached_tokens, completion_tokens: reply.len() };
        Ok(result)
    }

    fn compile(&self, schema: &Value) -> Result<Matcher> {
        let mut schema = schema.clone();
        if let Some(root) = schema.as_object_mut() {
            // Fixed white space makes all punctuation forced. Keywords that the grammar cannot
            // express are left to the caller's validation.
            let options = json!({"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false, "lenient": true});
            root.insert("x-guidance".into(), options);
        }
        let parser = self.grammars.create_parser(TopLevelGrammar::from_json_schema(schema));
        Ok(Matcher::new(Ok(
            parser.or_else(|error| bail!("the reply's schema cannot be compiled: {error}"))?
        )))
    }
}

/// The likeliest token that the grammar allows, which the grammar then takes.
fn choose(logits: &[f32], mut grammar: Option<&mut Matcher>) -> Result<u32> {
    let allowed =
        grammar.as_mut().map(|grammar| grammar.compute_mask()).transpose().map_err(Error::msg)?;
    let candidates = (0u32..)
        .zip(logits)
        .filter(|(token, _)| allowed.as_ref().is_none_or(|mask| mask.is_allowed(*token)));
    let Some((token, _)) = candidates.max_by(|a, b| a.1.total_cmp(b.1)) else {
        bail!("the reply's grammar allows no token");
    };
    grammar.map_or(Ok(()), |grammar| grammar.consume_token(token)).map_err(Error::msg)?;
    Ok(token)
}
