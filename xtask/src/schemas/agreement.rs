//! Whether our descriptor schema and another accept the same documents.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Result, ensure};
use crp::CapabilityDescriptor;
use serde_json::{Value, json};

/// Drops each field of a whole descriptor, and sets it to each of many values, alone and in a list.
pub fn check(other: &Path) -> Result<()> {
    let schemas: [Value; 2] = [
        schemars::schema_for!(CapabilityDescriptor).into(),
        serde_json::from_str(&fs::read_to_string(other)?)?,
    ];
    let (ours, theirs) =
        (jsonschema::validator_for(&schemas[0])?, jsonschema::validator_for(&schemas[1])?);
    let mut words = BTreeSet::from(["unknown".to_owned()]);
    schemas.iter().for_each(|schema| collect_words(schema, &mut words));
    let values = values(&words);
    let (mut accepted, mut rejected) = (0, 0);
    for parent in ["", "/cost_profile", "/metadata"] {
        for (field, value) in words.iter().flat_map(|field| {
            values.iter().map(Some).chain([None]).map(move |value| (field, value))
        }) {
            let mut document = whole();
            if let Some(Value::Object(fields)) = document.pointer_mut(parent) {
                fields.remove(field);
                fields.extend(value.map(|value| (field.clone(), value.clone())));
            }
            let is_valid = ours.is_valid(&document);
            ensure!(
                is_valid == theirs.is_valid(&document),
                "only {} accepts {document}",
                if is_valid { "ours" } else { "theirs" }
            );
            *(if is_valid { &mut accepted } else { &mut rejected }) += 1;
        }
    }
    println!("Both schemas accept {accepted} documents, and both reject {rejected}.");
    Ok(())
}

/// Every property and allowed value that a schema names.
fn collect_words(schema: &Value, words: &mut BTreeSet<String>) {
    words.extend(
        schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()),
    );
    let allowed = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    words.extend(allowed.filter_map(Value::as_str).map(String::from));
    let below = schema.as_object().into_iter().flat_map(|fields| fields.values());
    below
        .chain(schema.as_array().into_iter().flatten())
        .for_each(|part| collect_words(part, words));
}

fn values(words: &BTreeSet<String>) -> Vec<Value> {
    let others = json!([null, true, false, -1, 0, 1, 1.0, 0.5, 1e30, "two words", "retrieve", [], {}, {"type": "object"}, {"type": 5}, {"required": "a"}]);
    let lengths = [0, 1, 16, 17, 64, 65, 128, 129]
        .into_iter()
        .flat_map(|length| ["x", "é"].map(|letter| letter.repeat(length)));
    let texts = lengths.chain(words.iter().cloned()).map(Value::from);
    let single = others.as_array().into_iter().flatten().cloned().chain(texts);
    single.flat_map(|value| [json!([value]), json!([value, value]), value]).collect()
}

fn whole() -> Value {
    json!({
        "capability_id": "tides", "kind": "tool", "version": "1.0.0", "operation_types": ["RETRIEVE"],
        "input_schema": {}, "output_schema": {}, "produces_facts": true, "metadata": {},
        "cost_profile": {"tokens": 0, "latency_ms": 0, "safety_class": "read-only"},
    })
}
