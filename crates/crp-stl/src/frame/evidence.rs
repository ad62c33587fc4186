//! Tool results as a frame shows them.

use std::sync::LazyLock;

use crp_core::text;
use crp_cso::{ScratchEntry, excerpt};
use regex::{Captures, Regex};
use serde_json::Value;

use super::dated;

/// Strings are matched too, so that a `None` inside one is left alone.
static PYTHON_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|True|False"#)
        .expect("the pattern is valid")
});

/// A call and as much of its result as `max_bytes` holds, chosen for `question`.
pub(crate) fn show(entry: &ScratchEntry, question: &str, max_bytes: usize) -> String {
    let data = as_data(&entry.raw_output);
    let readable = data.as_ref().map(lines);
    let whole = readable.as_deref().unwrap_or(&entry.raw_output);
    let extreme = dated::extreme(whole, question);
    let found = excerpt(extreme.map_or(whole, |(_, record)| record), question, max_bytes);
    let name = entry.tool_name.as_str().rsplit('.').next().unwrap_or_default();
    let mut remarks = Vec::new();
    // A small model cannot count them.
    remarks.extend(
        data.as_ref()
            .and_then(Value::as_array)
            .filter(|items| items.len() > 1)
            .map(|items| format!("{} items in all", items.len())),
    );
    remarks.extend(extreme.map(|(which, _)| format!("only the {which} entry is shown")));
    remarks.extend(found.partial.then(|| "only part is shown".into()));
    let remarks: String = remarks.iter().flat_map(|remark| [", ", remark]).collect();
    let result = if found.text.is_empty() && !found.partial { "(nothing)" } else { &found.text };
    let arguments = text::one_line(&inline(&entry.tool_call_args), 200);
    format!("Output of {name}({arguments}){remarks}:\n\"\"\"\n{result}\n\"\"\"")
}

/// A JSON object or array; or Python's print of one, which many servers return instead.
fn as_data(result: &str) -> Option<Value> {
    let result = Some(result.trim_start()).filter(|result| result.starts_with(['[', '{']))?;
    let as_json = |token: &Captures<'_>| match &token[0] {
        "None" => "null".into(),
        "True" | "False" => token[0].to_lowercase(),
        quoted if quoted.starts_with('\'') => {
            format!("\"{}\"", quoted[1..quoted.len() - 1].replace('"', "\\\"").replace("\\'", "'"))
        }
        quoted => quoted.into(),
    };
    serde_json::from_str(result)
        .or_else(|_| serde_json::from_str(&PYTHON_TOKEN.replace_all(result, as_json)))
        .ok()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_and_printed_python_read_alike() {
        let json =
            r#"[{"name": "None's \"Jam\"", "lid": null}, {"name": "O'Neil", "tags": [true]}]"#;
        let python =
            r#"[{'name': 'None\'s "Jam"', 'lid': None}, {'name': "O'Neil", 'tags': [True]}]"#;
        assert_eq!(as_data(python), as_data(json));
        assert_eq!(
            lines(&as_data(json).unwrap()),
            "name: None's \"Jam\", lid: null\nname: O'Neil, tags: [true]"
        );
        assert_eq!(as_data("[FILE] a.txt"), None);
    }
}
