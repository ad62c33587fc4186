//! A tool in a line, and each argument in a line: a third of the tokens of its JSON Schema.

use crp_core::text;
use serde_json::Value;

use super::FrameCapability;

const VALUES_SHOWN: usize = 12;

/// Each description is cut to whole sentences within `prose_chars`.
pub(super) fn describe(tool: &FrameCapability, prose_chars: usize) -> String {
    let mut lines = format!("{}: {}", tool.name, opening(&tool.assignment, prose_chars));
    for (name, schema, required) in fields(&tool.input_schema) {
        let optional = if required { "" } else { ", optional" };
        lines.push_str(&format!("\n  - {name} ({}{optional})", type_of(schema)));
        let about = opening(schema["description"].as_str().unwrap_or_default(), prose_chars);
        if !about.is_empty() {
            lines.push_str(&format!(": {about}"));
        }
    }
    if tool.input_schema.get("anyOf").is_some() {
        lines.push_str(&format!("\n  arguments: {}", type_of(&tool.input_schema)));
    }
    lines
}

fn opening(description: &str, max_chars: usize) -> String {
    let mut kept = String::new();
    for sentence in text::sentences(description) {
        if !kept.is_empty() && kept.len() + sentence.len() >= max_chars {
            break;
        }
        kept = format!("{kept} {sentence}");
    }
    text::one_line(&kept, max_chars)
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value, bool)> {
    let required = |name: &String| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
    };
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(move |(name, field)| (name, field, required(name)))
}

fn type_of(schema: &Value) -> String {
    let either = |choices: Vec<String>| {
        choices.into_iter().filter(|choice| choice != "null").collect::<Vec<_>>().join(" | ")
    };
    if let Some(values) = schema["enum"].as_array() {
        let more = (values.len() > VALUES_SHOWN).then(|| "…".to_owned());
        either(values.iter().take(VALUES_SHOWN).map(Value::to_string).chain(more).collect())
    } else if let Some(choices) = schema["anyOf"].as_array() {
        either(choices.iter().map(type_of).collect())
    } else if let Some(items) = schema.get("items") {
        format!("list of {}", type_of(items))
    } else if fields(schema).next().is_some() {
        let field = |(name, field, required): (&String, &Value, bool)| {
            format!("{name}{}: {}", if required { "" } else { "?" }, type_of(field))
        };
        format!("{{{}}}", fields(schema).map(field).collect::<Vec<_>>().join(", "))
    } else {
        match &schema["type"] {
            Value::String(name) => name.clone(),
            Value::Array(names) => {
                either(names.iter().filter_map(Value::as_str).map(String::from).collect())
            }
            _ => "any".into(),
        }
    }
}
