//! Tool results as a frame shows them.

use std::{fmt, sync::LazyLock};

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

/// A call and some or all of its result. It displays as the model reads it.
pub(crate) struct Evidence {
    pub call: String,
    pub text: String,
    /// The length of a result that is a list, which a small model cannot count.
    pub items: Option<usize>,
    /// What `text` is, if not the whole result.
    part: Option<String>,
}

impl Evidence {
    /// As much of the result as `max_bytes` holds, chosen for `question`.
    pub(crate) fn of(entry: &ScratchEntry, question: &str, max_bytes: usize) -> Self {
        let data = as_data(&entry.raw_output);
        let readable = data.as_ref().map(lines);
        let whole = readable.as_deref().unwrap_or(&entry.raw_output);
        let extreme = dated::extreme(whole, question);
        let found = excerpt(extreme.map_or(whole, |(_, record)| record), question, max_bytes);
        let name = entry.tool_name.as_str().rsplit('.').next().unwrap_or_default();
        Self {
            call: format!("{name}({})", text::one_line(&inline(&entry.tool_call_args), 200)),
            items: data
                .as_ref()
                .and_then(Value::as_array)
                .map(Vec::len)
                .filter(|&count| count != 1),
            part: extreme
                .map(|(which, _)| format!("the {which} entry"))
                .or(found.partial.then(|| "part".into())),
            text: found.text,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output of {}", self.call)?;
        self.items.map_or(Ok(()), |count| write!(f, ", {count} items in all"))?;
        self.part.as_ref().map_or(Ok(()), |part| write!(f, ", only {part} is shown"))?;
        let text =
            if self.text.is_empty() && self.part.is_none() { "(nothing)" } else { &self.text };
        write!(f, ":\n\"\"\"\n{text}\n\"\"\"")
    }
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
