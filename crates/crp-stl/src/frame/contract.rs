//! The schema that constrains a reply: a choice between the offered tools and the ways out.
//!
//! Of a tool's schema it keeps only the keywords that every decoder handles,
//! so it may allow more than the tool does. The gate checks the reply against the whole.

use crp_core::Contract;
use serde_json::{Map, Value, json};

use super::ToolPositioningFrame;

/// The way out when no offered tool fits.
pub(crate) const NO_TOOL: &str = "no_tool";
/// The way out when the request leaves something out.
pub(crate) const ASK_USER: &str = "ask_user";

/// Past these, a part of a schema becomes "any value". They bound recursive and exploding `$ref`s.
const MAX_DEPTH: usize = 10;
const MAX_NODES: usize = 1000;

pub(crate) fn of(frame: &ToolPositioningFrame) -> Contract {
    match (call_schema(frame), frame.constraints.max_calls) {
        (call, ..=1) => Contract::ToolCall(call),
        (call, most) => Contract::ToolCalls(
            json!({"type": "array", "items": call, "minItems": 1, "maxItems": most}),
        ),
    }
}

fn call_schema(frame: &ToolPositioningFrame) -> Value {
    let call = |name: &str, arguments: &Value| {
        closed(json!({"name": {"type": "string", "enum": [name]}, "arguments": arguments}))
    };
    let offered = frame.capabilities.iter().map(|tool| call(&tool.name, &tool.input_schema));
    let ask = call(ASK_USER, &closed(json!({"question": {"type": "string"}})));
    let ways_out = frame
        .constraints
        .may_ask
        .then_some(ask)
        .into_iter()
        .chain([call(NO_TOOL, &closed(json!({})))]);
    json!({"type": "object", "anyOf": offered.chain(ways_out).collect::<Value>()})
}

/// An object with all of these properties and no others.
fn closed(properties: Value) -> Value {
    let required: Vec<_> =
        properties.as_object().into_iter().flat_map(Map::keys).cloned().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// A tool's input schema with references inlined and objects closed.
pub(crate) fn simplify(schema: &Value) -> Value {
    let mut simple = Simplifier { root: schema, nodes: 0 }.visit(schema, 0);
    if !simple.contains_key("anyOf") {
        simple.insert("type".into(), "object".into());
        if !simple.contains_key("additionalProperties") {
            simple.insert("additionalProperties".into(), false.into());
        }
    }
    simple.into()
}

struct Simplifier<'a> {
    root: &'a Value,
    nodes: usize,
}

impl Simplifier<'_> {
    fn visit(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        self.nodes += 1;
        let mut simple = Map::new();
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return simple;
        }
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        for part in target.into_iter().chain(schema["allOf"].as_array().into_iter().flatten()) {
            merge(&mut simple, self.visit(part, depth + 1));
        }

        let mut own = Map::new();
        for keyword in ["type", "description", "enum", "minimum", "maximum"] {
            own.extend(schema.get(keyword).map(|value| (keyword.into(), value.clone())));
        }
        own.extend(schema.get("const").map(|value| ("enum".into(), json!([value]))));
        if schema["minItems"].as_u64() > Some(0) {
            own.insert("minItems".into(), 1.into());
        }
        if let Some(items) = schema
            .get("items")
            .filter(|items| items.is_object() && schema.get("prefixItems").is_none())
        {
            own.insert("items".into(), self.visit(items, depth + 1).into());
        }
        if let Some(properties) = schema["properties"].as_object() {
            let allowed = properties.iter().filter(|(_, property)| **property != false);
            let mut properties: Map<_, _> = allowed
                .map(|(name, property)| (name.clone(), self.visit(property, depth + 1).into()))
                .collect();
            for name in
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
            {
                properties.entry(name).or_insert_with(|| json!({}));
            }
            // An object that names no properties is a map, and stays open.
            own.extend(
                (!properties.is_empty()).then(|| ("additionalProperties".into(), false.into())),
            );
            own.insert("properties".into(), properties.into());
            own.extend(schema.get("required").map(|names| ("required".into(), names.clone())));
        } else if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            own.insert(
                "anyOf".into(),
                choices.iter().map(|choice| Value::from(self.visit(choice, depth + 1))).collect(),
            );
        }
        if let Some(extra) = schema
            .get("additionalProperties")
            .filter(|extra| **extra != false && !own.contains_key("additionalProperties"))
        {
            own.insert("additionalProperties".into(), self.visit(extra, depth + 1).into());
        }
        merge(&mut simple, own);
        simple
    }
}

fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (keyword, value) in from {
        match (keyword.as_str(), into.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(have)), Value::Object(more)) => have.extend(more),
            ("required", Some(Value::Array(have)), Value::Array(more)) => {
                have.retain(|name| !more.contains(name));
                have.extend(more);
            }
            (_, _, value) => drop(into.insert(keyword, value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use crp_policy::schema::check_value;

    use super::*;

    #[test]
    fn a_recursive_union_is_inlined_and_still_tells_good_from_bad() {
        let simple = simplify(&json!({
            "properties": {"shape": {"$ref": "#/$defs/Shape"}, "tag": {"type": "string", "pattern": "^(?!x)"}},
            "required": ["shape"],
            "$defs": {"Shape": {"oneOf": [
                {"type": "object", "properties": {"kind": {"const": "dot"}}, "required": ["kind"]},
                {"type": "object", "properties": {"group": {"type": "array", "items": {"$ref": "#/$defs/Shape"}}}, "required": ["group"]},
            ]}},
        }));
        assert!(!simple.to_string().contains("$ref") && !simple.to_string().contains("pattern"));
        assert_eq!(
            check_value(&simple, &json!({"shape": {"group": [{"kind": "dot"}]}, "tag": "a"})),
            Ok(())
        );
        for bad in [
            json!({"shape": {"kind": "line"}}),
            json!({"shape": {"kind": "dot"}, "invented": 1}),
            json!({}),
        ] {
            assert!(check_value(&simple, &bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_schema_that_doubles_at_each_level_stays_small() {
        let properties: Map<_, _> =
            (0..30).map(|n| (format!("p{n}"), json!({"$ref": "#"}))).collect();
        assert!(simplify(&json!({"properties": properties})).to_string().len() < 100_000);
    }
}
