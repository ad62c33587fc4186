//! Reads the model's reply to a frame that offered tools.

use crp_core::{FinishReason, ModelReply};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reply {
    /// One or more.
    Calls(Vec<Named>),
    /// An answer with no call.
    Answer(String),
}

/// A call by the name that the frame showed. The ways out are calls too.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Named {
    pub name: String,
    pub arguments: Value,
}

impl Reply {
    pub(crate) fn first_call(&self) -> Option<&Named> {
        match self {
            Self::Calls(calls) => calls.first(),
            Self::Answer(_) => None,
        }
    }
}

/// The error is the reason to give the model when it is asked again.
pub(crate) fn parse(reply: &ModelReply) -> Result<Reply, String> {
    if reply.finish != FinishReason::Stop {
        // Closing up half a call would run something that the model never meant.
        return Err("it was too long and was cut off".into());
    }
    let text = reply.text.trim();
    let Some(start) = text.find('{') else {
        let says_nothing = !text.replace("tool_call", "").contains(char::is_alphanumeric);
        return if says_nothing {
            Err("it was empty".into())
        } else {
            Ok(Reply::Answer(text.into()))
        };
    };
    // Reading one value from the first brace, or its list, passes over fences and tags on both sides.
    let start = text[..start].trim_end().strip_suffix('[').map_or(start, str::len);
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
    let Some(Ok(value)) = values.next() else { return Err("it was not valid JSON".into()) };
    if text[start + values.byte_offset()..].contains(r#""arguments""#) {
        return Err("its calls were not all in one list".into());
    }
    let list = value.as_array().or(value["calls"].as_array());
    let calls: Option<Vec<_>> =
        list.map_or(std::slice::from_ref(&value), Vec::as_slice).iter().map(call).collect();
    match (calls, value["answer"].as_str().map(str::trim)) {
        (Some(calls), _) if !calls.is_empty() => Ok(Reply::Calls(calls)),
        (_, Some(answer)) if !answer.is_empty() => Ok(Reply::Answer(answer.into())),
        _ => Err(r#"it needs a "name" and "arguments""#.into()),
    }
}

fn call(value: &Value) -> Option<Named> {
    let name = value.get("name").or(value.get("capability_id"))?.as_str()?.into();
    let arguments = Some(value["arguments"].clone()).filter(|arguments| !arguments.is_null());
    Some(Named { name, arguments: arguments.unwrap_or_else(|| Map::new().into()) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_calls_in_wrappers_and_the_protocols_own_form() {
        for text in [
            "Checking.\n```json\n{\"name\": \"tides\", \"arguments\": {\"n\": 1}}\n```",
            r#"<tool_call>[{"name": "tides", "arguments": {"n": 1}}]</tool_call>"#,
            r#"{"calls": [{"name": "tides", "arguments": {"n": 1}}]}"#,
            r#"{"capability_id": "tides", "arguments": {"n": 1}}"#,
        ] {
            assert_eq!(
                parse(&ModelReply::new(text)),
                Ok(Reply::Calls(vec![Named { name: "tides".into(), arguments: json!({"n": 1}) }]))
            );
        }
        for text in ["Noon.", r#"{"capability_id": null, "answer": "Noon."}"#] {
            assert_eq!(parse(&ModelReply::new(text)), Ok(Reply::Answer("Noon.".into())));
        }
    }

    #[test]
    fn nothing_broken_or_cut_off_is_used() {
        for text in [
            "",
            "<tool_call>[]</tool_call>",
            r#"{"name": "tides", "arguments": {"n": "#,
            r#"[{"name": "tides"}, {"name": "#,
            r#"{"name": "a", "arguments": {}} {"name": "b", "arguments": {}}"#,
            r#"{"n": 1}"#,
        ] {
            assert!(parse(&ModelReply::new(text)).is_err(), "{text}");
        }
        let mut cut = ModelReply::new(r#"{"name": "tides"}"#);
        cut.finish = FinishReason::Length;
        assert!(parse(&cut).is_err());
    }
}
