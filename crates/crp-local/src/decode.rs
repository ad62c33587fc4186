//! Decoding, free or under a JSON Schema.

use std::{collections::BTreeMap, sync::Arc};

use candle_core::{Error, Result, bail};
use crp_core::{
    Contract, FinishReason, ModelReply, Sampling, Usage, gbnf, schema::settle_preferences,
};
use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar, toktrie::TokEnv};
use serde_json::{Value, json};

use crate::{
    draft,
    prefix_cache::PrefixCache,
    sampler::Sampler,
    spout::Spout,
    transformer::{Sequence, Transformer},
    vocabulary::Vocabulary,
};

/// Tokens read in one pass: enough to reuse each weight well, few enough to stop promptly.
const BATCH: usize = 128;

pub(crate) struct Decoder {
    model: Transformer,
    vocabulary: Arc<Vocabulary>,
    grammars: ParserFactory,
    cache: PrefixCache,
}

pub(crate) struct Job {
    pub prompt: Vec<u32>,
    /// The start of a call, which the model is made to write.
    pub opener: Vec<u32>,
    pub contract: Contract,
    pub max_tokens: usize,
    pub sampling: Sampling,
}

impl Decoder {
    pub(crate) fn new(model: Transformer, vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let mut grammars =
            ParserFactory::new_simple(&(vocabulary.clone() as TokEnv)).map_err(Error::msg)?;
        grammars.quiet();
        Ok(Self { model, vocabulary, grammars, cache: PrefixCache::default() })
    }

    pub(crate) fn generate(
        &mut self,
        job: &Job,
        abandoned: &dyn Fn() -> bool,
        on_text: &dyn Fn(&str),
    ) -> Result<ModelReply> {
        let mut grammar = self.compile(&job.contract)?;
        // The opener of a list ends with its bracket.
        let bracket = if matches!(job.contract, Contract::ToolCalls(_)) { "[" } else { "" };
        if let Some(grammar) = &mut grammar {
            grammar.consume_tokens(&self.vocabulary.encode(bracket)).map_err(Error::msg)?;
        }
        let Some((_, prefix)) = job.prompt.split_last() else { bail!("the prompt is empty") };
        let sequence = self.cache.sequence_for(prefix, &self.model)?;
        let cached_tokens = sequence.tokens.len();
        let mut reader =
            Reader { model: &self.model, sequence, logits: BTreeMap::new(), abandoned };
        let mut text = [&job.prompt[..], &job.opener].concat();
        let start = text.len();
        let (mut sampler, mut spout) =
            (Sampler::new(&job.sampling), Spout::new(&job.sampling.stop, on_text));
        let written = |text: &[u32]| format!("{bracket}{}", self.vocabulary.decode(&text[start..]));
        let finish = loop {
            // Tokens that the grammar leaves no choice about join the next pass unsampled.
            text.extend(grammar.as_mut().map(Matcher::consume_ff_tokens).unwrap_or_default());
            if let Some(error) = grammar.as_ref().and_then(Matcher::get_error) {
                bail!("the reply's grammar failed: {error}");
            }
            if grammar.as_ref().is_some_and(Matcher::is_stopped) {
                break FinishReason::Stop;
            }
            if spout.pour(&written(&text)) {
                break FinishReason::Stop;
            }
            if text.len() - start >= job.max_tokens {
                break FinishReason::Length;
            }
            if !reader.has_scored(&text) {
                reader.read(&text, allowed_guess(&text, grammar.as_mut())?)?;
            }
            let token = choose(&reader.logits[&text.len()], grammar.as_mut(), &mut sampler)?;
            if self.vocabulary.ends_reply(token) {
                break FinishReason::Stop;
            }
            text.push(token);
        };
        let mut reply = ModelReply::new(spout.finish(written(&text)));
        reply.finish = finish;
        self.cache.keep(&job.prompt)?;
        reply.usage =
            Usage { prompt_tokens: start, cached_tokens, completion_tokens: text.len() - start };
        Ok(reply)
    }

    fn compile(&self, contract: &Contract) -> Result<Option<Matcher>> {
        let grammar = match (contract, contract.schema()) {
            (Contract::Regex(regex), _) => TopLevelGrammar::from_regex(regex),
            (Contract::Grammar(gbnf), _) => TopLevelGrammar::from_lark(gbnf::to_lark(gbnf)),
            (_, Some(schema)) => TopLevelGrammar::from_json_schema(with_options(schema, contract)),
            _ => return Ok(None),
        };
        let parser = self.grammars.create_parser(grammar);
        let parser =
            parser.or_else(|error| bail!("the reply's contract cannot be compiled: {error}"))?;
        Ok(Some(Matcher::new(Ok(parser))))
    }
}

/// Fixed white space makes all punctuation forced. What the grammar cannot express of a call is left to the
/// gate; of other JSON, which nothing else checks, it is an error.
fn with_options(schema: &Value, contract: &Contract) -> Value {
    let (mut schema, lenient) =
        (settle_preferences(schema, true), !matches!(contract, Contract::Json(_)));
    if let Some(root) = schema.as_object_mut() {
        let options = json!({"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false, "lenient": lenient});
        root.insert("x-guidance".into(), options);
    }
    schema
}

/// Keeps a sequence in step with a text, and a little ahead of it.
struct Reader<'a> {
    model: &'a Transformer,
    sequence: &'a mut Sequence,
    /// From the last pass: the logits for the token at each position.
    logits: BTreeMap<usize, Vec<f32>>,
    abandoned: &'a dyn Fn() -> bool,
}

impl Reader<'_> {
    /// Whether the last guess was right as far as `text` goes.
    fn has_scored(&self, text: &[u32]) -> bool {
        self.logits.contains_key(&text.len()) && self.sequence.tokens.starts_with(text)
    }

    /// Scores what follows `text`, and what follows each token of `guess`.
    fn read(&mut self, text: &[u32], guess: &[u32]) -> Result<()> {
        let pairs = self.sequence.tokens.iter().zip(&text[..text.len() - 1]);
        let kept = pairs.take_while(|(read, written)| read == written).count();
        self.sequence.tokens.truncate(kept);
        self.logits.clear();
        for batch in [&text[kept..], guess].concat().chunks(BATCH) {
            if (self.abandoned)() {
                bail!("the request was abandoned");
            }
            let first = self.sequence.tokens.len() + 1;
            let positions: Vec<_> =
                (first..first + batch.len()).filter(|at| *at >= text.len()).collect();
            let scored: Vec<_> = positions.iter().map(|at| (at - first) as u32).collect();
            self.logits.extend(positions.into_iter().zip(self.model.read(
                self.sequence,
                batch,
                &scored,
            )?));
        }
        Ok(())
    }
}

fn allowed_guess<'a>(text: &'a [u32], grammar: Option<&mut Matcher>) -> Result<&'a [u32]> {
    let guess = draft::guess(text);
    let allowed = grammar.map_or(Ok(guess.len()), |grammar| grammar.validate_tokens(guess));
    Ok(&guess[..allowed.map_err(Error::msg)?])
}

/// A token that the grammar allows, which the grammar then takes.
fn choose(
    logits: &[f32],
    mut grammar: Option<&mut Matcher>,
    sampler: &mut Sampler<'_>,
) -> Result<u32> {
    let allowed =
        grammar.as_mut().map(|grammar| grammar.compute_mask()).transpose().map_err(Error::msg)?;
    let candidates = (0u32..)
        .zip(logits.iter().copied())
        .filter(|(token, _)| allowed.as_ref().is_none_or(|mask| mask.is_allowed(*token)));
    let Some(token) = sampler.draw(candidates) else {
        bail!("the reply's grammar allows no token");
    };
    grammar.map_or(Ok(()), |grammar| grammar.consume_token(token)).map_err(Error::msg)?;
    Ok(token)
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, quantized::gguf_file::Content};

    use super::*;
    use crate::{convert, tiny_model};

    #[test]
    fn guesses_do_not_change_the_reply() {
        let folder = tiny_model::folder();
        let path = folder.path().join("tiny.gguf");
        convert::to_gguf(folder.path(), &path, &|_| {}).unwrap();
        let mut file = std::fs::File::open(path).unwrap();
        let gguf = Content::read(&mut file).unwrap();
        let model = Transformer::load(&gguf, &file, &Device::Cpu).unwrap();
        let vocabulary = Arc::new(Vocabulary::load(&gguf, model.vocabulary_size).unwrap());

        // Every token is in the prompt, so there is a guess at each pass.
        let prompt: Vec<u32> = (0..256).collect();
        let (mut sequence, mut unread, mut expected) =
            (Sequence::default(), prompt.clone(), Vec::new());
        for _ in 0..40 {
            let logits = model.read(&mut sequence, &unread, &[unread.len() as u32 - 1]).unwrap();
            unread =
                vec![choose(&logits[0], None, &mut Sampler::new(&Sampling::default())).unwrap()];
            expected.extend(&unread);
        }
        let job = Job {
            prompt,
            opener: Vec::new(),
            contract: Contract::Text,
            max_tokens: 40,
            sampling: Sampling::default(),
        };
        let reply = Decoder::new(model, vocabulary.clone())
            .unwrap()
            .generate(&job, &|| false, &|_| {})
            .unwrap();
        assert_eq!(reply.text, vocabulary.decode(&expected));
    }
}
