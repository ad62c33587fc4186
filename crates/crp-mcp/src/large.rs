//! A large result, made into one text before `rmcp` makes a tree of it. A tree may take 40 times the memory.

use std::{borrow::Cow, fmt};

use crp_core::limits::MAX_DATA_BYTES;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

#[derive(Deserialize, Serialize)]
struct Reply<'a, T> {
    jsonrpc: &'a str,
    id: &'a RawValue,
    result: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Given<'a> {
    content: Option<Joined>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plain<'a> {
    content: [Text<'a>; 1],
    is_error: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: Cow<'a, str>,
}

/// A block of a result's content, as far as it can be read.
#[derive(Deserialize)]
pub(crate) struct Block {
    #[serde(rename = "type", default)]
    kind: String,
    text: Option<String>,
    resource: Option<Box<Block>>,
    uri: Option<String>,
}

impl Block {
    pub(crate) fn into_text(self) -> String {
        let text = self.text.or(self.resource.and_then(|resource| resource.text)).or(self.uri);
        text.unwrap_or_else(|| format!("({} content, which is not text)", self.kind))
    }
}

/// The texts of all blocks, or `None` if there are none.
struct Joined(Option<String>);

impl<'de> Deserialize<'de> for Joined {
    fn deserialize<D: Deserializer<'de>>(blocks: D) -> Result<Self, D::Error> {
        blocks.deserialize_seq(Self(None))
    }
}

impl<'de> Visitor<'de> for Joined {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of content")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut blocks: A) -> Result<Self, A::Error> {
        while let Some(text) = blocks.next_element()?.map(Block::into_text) {
            match &mut self.0 {
                Some(joined) => joined.extend(["\n", &text]),
                None => self.0 = Some(text),
            }
        }
        Ok(self)
    }
}

/// What to read in place of `message`, if that is a large result of a call.
pub(crate) fn as_text(message: &[u8]) -> Option<String> {
    let message = Some(message).filter(|message| message.len() > MAX_DATA_BYTES)?;
    let Reply::<Given<'_>> { jsonrpc, id, result } = serde_json::from_slice(message).ok()?;
    let content = result.content.and_then(|joined| joined.0).map(Cow::from);
    let text = content.or(result.structured_content.map(|data| data.get().into()))?;
    let result = Plain { content: [Text { text }], is_error: result.is_error == Some(true) };
    serde_json::to_string(&Reply { jsonrpc, id, result }).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn a_large_result_keeps_its_words_and_its_flag() {
        let numbers = json!({"depths": vec![7; 600_000]});
        let text = |text: &str| json!({"type": "text", "text": text});
        let plain = |result: Value| {
            let message = json!({"jsonrpc": "2.0", "id": 4, "result": result}).to_string();
            Some(super::as_text(message.as_bytes())?.parse::<Value>().unwrap()["result"].take())
        };
        assert_eq!(
            plain(json!({"content": [], "structuredContent": numbers})),
            Some(json!({"content": [text(&numbers.to_string())], "isError": false}))
        );
        assert_eq!(
            plain(
                json!({"content": [text("a"), text("b")], "structuredContent": numbers, "isError": true})
            ),
            Some(json!({"content": [text("a\nb")], "isError": true}))
        );
        assert_eq!(plain(json!({"tools": numbers})), None);
    }
}
