//! The tokenizer, as the prompt and the grammar engine both use it.

use candle_core::{
    Error, Result, bail,
    quantized::{gguf_file::Content, tokenizer::TokenizerFromGguf},
};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use serde_json::json;
use tokenizers::{
    SplitDelimiterBehavior, Tokenizer,
    models::ModelWrapper,
    pre_tokenizers::{
        byte_level::ByteLevel,
        digits::Digits,
        sequence::Sequence,
        split::{Split, SplitPattern},
    },
};

use crate::architecture::entry;

/// A Unicode noncharacter, reserved for such internal use. Text is tokenised in pieces between
/// these marks.
pub(crate) const BREAK: char = '\u{FDD0}';

pub(crate) const WHOLE_TOKENIZER: &str = "tokenizer.huggingface.json";

/// How Llama 3 cuts text before it merges bytes. Qwen2 differs only in taking one digit at a time.
const LLAMA3_PIECES: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    special_tokens: Vec<String>,
}

impl Vocabulary {
    /// `size` is the model's, which may be padded beyond the tokenizer's.
    pub(crate) fn load(gguf: &Content, size: usize) -> Result<Self> {
        let mut tokenizer: Tokenizer = match PreTokeniser::of(gguf)? {
            Some(known) => known.tokenizer(gguf)?,
            None => {
                entry(&gguf.metadata, WHOLE_TOKENIZER)?.to_string()?.parse().map_err(Error::msg)?
            }
        };
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::msg)?;
        let mut tokens = token_bytes(&tokenizer)?;
        tokens.resize(size, Vec::new());
        let id = |key| entry(&gguf.metadata, key)?.to_u32();
        // Llama 3 ends a turn with one token, and a tool call with another.
        let named = ["<|eot_id|>", "<|eom_id|>"].map(|name| tokenizer.token_to_id(name));
        let ends =
            [Some(id("tokenizer.ggml.eos_token_id")?), id("tokenizer.ggml.eot_token_id").ok()];
        let ends: Vec<_> = ends.into_iter().chain(named).flatten().collect();
        if ends.iter().any(|&end| end as usize >= size) {
            bail!("its end-of-text token is outside its vocabulary");
        }
        let trie =
            TokTrie::from(&TokRxInfo::new(size as u32, ends[0]), &tokens).with_eos_tokens(&ends);
        let added = tokenizer.get_added_tokens_decoder().into_values();
        // Qwen does not mark `<tool_call>` or `<think>` as special.
        let mut special_tokens: Vec<_> = added
            .filter(|token| token.special || token.content.starts_with('<'))
            .map(|token| token.content)
            .collect();
        special_tokens.sort();
        Ok(Self { tokenizer, trie, special_tokens })
    }

    /// The text of the token whose id is under `key`; empty if there is none.
    pub(crate) fn named_token(&self, gguf: &Content, key: &str) -> String {
        let id = gguf.metadata.get(key).and_then(|id| id.to_u32().ok());
        id.and_then(|id| self.tokenizer.id_to_token(id)).unwrap_or_default()
    }

    /// Marks `text` so that [`encode`](Self::encode) finds no control token in it. A file that
    /// says `<|im_end|>` must not end the turn.
    pub(crate) fn as_plain_text(&self, text: &str) -> String {
        self.special_tokens.iter().fold(text.to_owned(), |text, token| {
            let (first, rest) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{first}{BREAK}{rest}"))
        })
    }

    pub(crate) fn encode(&self, text: &str) -> Vec<u32> {
        let encode = |piece: &str| match self.tokenizer.encode_fast(piece, false) {
            Ok(encoding) => encoding.get_ids().to_vec(),
            // Only a pre-tokeniser's backtracking limit fails here; the trie needs no patterns.
            Err(_) => self.trie.greedy_tokenize(piece.as_bytes()),
        };
        text.split(BREAK).flat_map(encode).collect()
    }

    pub(crate) fn decode(&self, tokens: &[u32]) -> String {
        String::from_utf8_lossy(&self.trie.decode_ext(tokens, false)).into_owned()
    }

    pub(crate) fn ends_reply(&self, token: u32) -> bool {
        self.trie.eos_tokens().contains(&token)
    }
}

/// The bytes of each token. Only these parts of the tokenizer are needed for that, and its merges are most of it.
fn token_bytes(tokenizer: &Tokenizer) -> Result<Vec<Vec<u8>>> {
    let added = tokenizer.get_added_tokens_decoder().into_iter();
    let added = added
        .map(|(id, token)| json!({"id": id, "content": token.content, "special": token.special}));
    let parts = json!({
        "decoder": tokenizer.get_decoder(),
        "added_tokens": Vec::from_iter(added),
        "model": {"vocab": tokenizer.get_vocab(false)},
    });
    llguidance::token_bytes_from_tokenizer_json(&parts).map_err(Error::msg)
}

/// How a GGUF file's text is cut before its bytes are merged. The file has only a name for that, which is llama.cpp's.
pub(crate) enum PreTokeniser {
    Gpt2,
    SmolLm,
    Qwen2,
    Smaug,
    Llama3,
}

impl PreTokeniser {
    /// `None` if the file has its whole tokenizer.
    pub(crate) fn of(gguf: &Content) -> Result<Option<Self>> {
        let setting = |key| {
            entry(&gguf.metadata, key)
                .and_then(|name| name.to_string())
                .map_or("none", String::as_str)
        };
        let advice = "give the model's safetensors, or serve it with Ollama instead";
        Ok(Some(match (setting("tokenizer.ggml.model"), setting("tokenizer.ggml.pre")) {
            _ if gguf.metadata.contains_key(WHOLE_TOKENIZER) => return Ok(None),
            ("gpt2", "gpt-2") => Self::Gpt2,
            ("gpt2", "smollm") => Self::SmolLm,
            ("gpt2", "qwen2" | "deepseek-r1-qwen") => Self::Qwen2,
            ("gpt2", "smaug-bpe") => Self::Smaug,
            ("gpt2", "llama3" | "llama-v3" | "llama-bpe") => Self::Llama3,
            ("gpt2", other) => {
                bail!("the embedded engine does not know the pre-tokeniser {other:?}; {advice}")
            }
            (other, _) => {
                bail!("the embedded engine does not know the tokenizer {other:?}; {advice}")
            }
        }))
    }

    /// The tokenizer of a file that llama.cpp or Ollama wrote.
    fn tokenizer(self, gguf: &Content) -> Result<Tokenizer> {
        let mut tokenizer = Tokenizer::from_gguf(gguf)?;
        let bytes = |splits| ByteLevel::new(false, true, splits).into();
        let cut_by = |pattern: String| {
            let pieces =
                Split::new(SplitPattern::Regex(pattern), SplitDelimiterBehavior::Isolated, false);
            pieces.map(|pieces| vec![pieces.into(), bytes(false)]).map_err(Error::msg)
        };
        let steps = match self {
            Self::Gpt2 => vec![bytes(true)],
            Self::SmolLm => vec![Digits::new(true).into(), bytes(true)],
            Self::Qwen2 => cut_by(LLAMA3_PIECES.replace("{1,3}", ""))?,
            Self::Smaug | Self::Llama3 => cut_by(LLAMA3_PIECES.into())?,
        };
        tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
        if let (Self::Llama3, ModelWrapper::BPE(model)) = (self, tokenizer.get_model()) {
            let mut model = model.clone();
            model.ignore_merges = true;
            tokenizer.with_model(model);
        }
        Ok(tokenizer)
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie
            .tokenize_with_greedy_fallback(bytes, |text| self.encode(&self.as_plain_text(text)))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::gguf_file::{Value, VersionedMagic};

    use super::*;

    #[test]
    fn a_token_list_cuts_digits_as_its_family_does() {
        assert_eq!(encoded("smollm").unwrap(), [0, 3, 1, 1, 1, 1, 4]);
        assert_eq!(encoded("qwen2").unwrap(), [0, 3, 1, 1, 1, 1, 4]);
        assert_eq!(encoded("llama-bpe").unwrap(), [0, 3, 2, 1, 1, 4]);
        assert_eq!(encoded("gpt-2").unwrap(), [0, 3, 2, 2, 4]);
        assert!(encoded("tekken").unwrap_err().to_string().contains("pre-tokeniser \"tekken\""));
    }

    fn encoded(pre_tokeniser: &str) -> Result<Vec<u32>> {
        let text = |text: &str| Value::String(text.into());
        let metadata = [
            ("model", text("gpt2")),
            ("pre", text(pre_tokeniser)),
            ("tokens", Value::Array(["a", "1", "11", "Ġ", "<end>"].map(text).into())),
            ("merges", Value::Array(vec![text("1 1")])),
            ("eos_token_id", Value::U32(4)),
        ];
        let metadata = metadata.map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)).into();
        let gguf = Content {
            magic: VersionedMagic::GgufV3,
            metadata,
            tensor_infos: Default::default(),
            tensor_data_offset: 0,
        };
        Ok(Vocabulary::load(&gguf, 5)?.encode("a 1111<end>"))
    }
}
