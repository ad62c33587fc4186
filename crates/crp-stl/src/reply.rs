//! Reads the model's reply to a frame that offered tools.

use crp_core::{FinishReason, ModelReply, NamedCall, ReplyFault, ToolSpec, recovery};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reply {
    /// One or more, by the names that the frame showed. The ways out are calls too.
    Calls(Vec<NamedCall>),
    /// An answer with no call.
    Answer(String),
}

/// A reply that was meant to be a call. The error is the reason to give the model when it is asked again.
pub(crate) fn parse(reply: &ModelReply, tools: &[ToolSpec]) -> Result<Reply, String> {
    if reply.finish != FinishReason::Stop {
        return Err(ReplyFault::CutOff.to_string());
    }
    let calls = recovery::calls(reply, tools).map_err(|fault| fault.to_string())?;
    let text = recovery::without_thinking(&reply.text).trim();
    let Some(start) = text.find('{').filter(|_| calls.is_empty()) else {
        return match text.contains(char::is_alphanumeric) {
            _ if !calls.is_empty() => Ok(Reply::Calls(calls)),
            true => Ok(Reply::Answer(text.into())),
            false => Err(ReplyFault::Empty.to_string()),
        };
    };
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
    let Some(Ok(value)) = values.next() else { return Err("it was not valid JSON".into()) };
    let answer = value["answer"].as_str().map(str::trim).filter(|answer| !answer.is_empty());
    answer.map(|answer| Reply::Answer(answer.into())).ok_or_else(|| recovery::NAMELESS.into())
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
                parse(&ModelReply::new(text), &[]),
                Ok(Reply::Calls(vec![NamedCall {
                    name: "tides".into(),
                    arguments: json!({"n": 1})
                }]))
            );
        }
        for text in ["Noon.", r#"{"capability_id": null, "answer": "Noon."}"#] {
            assert_eq!(parse(&ModelReply::new(text), &[]), Ok(Reply::Answer("Noon.".into())));
        }
    }

    #[test]
    fn nothing_broken_or_cut_off_is_used() {
        for text in [
            "",
            "<tool_call>[]</tool_call>",
            r#"{"name": "tides", "arguments": {"n": "#,
            r#"[{"name": "tides"}, {"name": "#,
            r#"{"n": 1}"#,
        ] {
            assert!(parse(&ModelReply::new(text), &[]).is_err(), "{text}");
        }
        let mut cut = ModelReply::new(r#"{"name": "tides"}"#);
        cut.finish = FinishReason::Length;
        assert!(parse(&cut, &[]).is_err());
    }
}
