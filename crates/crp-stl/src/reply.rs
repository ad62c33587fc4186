//! Reads the model's reply to a frame that offered tools.

use crp_core::{FinishReason, ModelReply};
use serde_json::{Map, Value};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reply {
    /// A call by the name that the frame showed. The ways out are calls too.
    Call { name: String, arguments: Value },
    /// An answer with no call.
    Answer(String),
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
    // Reading one value from the first brace passes over fences and tags on both sides.
    let first =
        serde_json::Deserializer::from_str(&text[start..]).into_iter::<Map<String, Value>>().next();
    let Some(Ok(mut object)) = first else {
        return Err("it was not valid JSON".into());
    };
    match (
        object.remove("name").or_else(|| object.remove("capability_id")),
        object.remove("answer"),
    ) {
        (Some(Value::String(name)), _) => {
            let arguments = object.remove("arguments").filter(|arguments| !arguments.is_null());
            Ok(Reply::Call { name, arguments: arguments.unwrap_or_else(|| Map::new().into()) })
        }
        (_, Some(Value::String(answer))) if !answer.trim().is_empty() => {
            Ok(Reply::Answer(answer.trim().into()))
        }
        _ => Err(r#"it needs a "name" and "arguments""#.into()),
    }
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
            r#"{"capability_id": "tides", "arguments": {"n": 1}}"#,
        ] {
            assert_eq!(
                parse(&ModelReply::new(text)),
                Ok(Reply::Call { name: "tides".into(), arguments: json!({"n": 1}) })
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
            r#"{"n": 1}"#,
        ] {
            assert!(parse(&ModelReply::new(text)).is_err(), "{text}");
        }
        let mut cut = ModelReply::new(r#"{"name": "tides"}"#);
        cut.finish = FinishReason::Length;
        assert!(parse(&cut).is_err());
    }
}
