//! Tool results as a frame shows them.

use crp_core::text;
use crp_cso::{ScratchEntry, excerpt};
use serde_json::Value;

use super::dated;

/// A call and as much of its result as `max_bytes` holds, chosen for `question`.
pub(crate) fn show(entry: &ScratchEntry, question: &str, max_bytes: usize) -> String {
    let data = serde_json::from_str::<Value>(&entry.raw_output)
        .ok()
        .filter(|data| data.is_object() || data.is_array());
    let readable = data.map(|data| lines(&data));
    let whole = readable.as_deref().unwrap_or(&entry.raw_output);
    let extreme = dated::extreme(whole, question);
    let found = excerpt(extreme.map_or(whole, |(_, record)| record), question, max_bytes);
    let name = entry.tool_name.as_str().rsplit('.').next().unwrap_or_default();
    let extent = match extreme {
        Some((which, _)) => format!(" (only the {which} entry is shown)"),
        None if found.partial => " (only part is shown)".into(),
        None => String::new(),
    };
    let result = if found.text.is_empty() && !found.partial { "(nothing)" } else { &found.text };
    format!(
        "Result of {name}({}){extent}:\n{result}",
        text::one_line(&inline(&entry.tool_call_args), 200)
    )
}

/// JSON without its punctuation, a record a line: fewer tokens, and lines that can be searched.
fn lines(data: &Value) -> String {
    let is_records =
        |value: &Value| value.as_array().is_some_and(|items| items.iter().any(Value::is_object));
    let field = |(name, value): (&String, &Value)| {
        if is_records(value) {
            format!("{name}:\n{}", lines(value))
        } else {
            format!("{name}: {}", inline(value))
        }
    };
    match data {
        Value::Object(fields) => fields.iter().map(field).collect::<Vec<_>>().join("\n"),
        Value::Array(items) => items.iter().map(inline).collect::<Vec<_>>().join("\n"),
        other => inline(other),
    }
}

fn inline(value: &Value) -> String {
    let nested = |value: &Value| match value {
        Value::Object(_) => format!("({})", inline(value)),
        _ => inline(value),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(nested).collect::<Vec<_>>().join("; "))
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", nested(value)))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}
