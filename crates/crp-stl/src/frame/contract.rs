//! The schema that constrains a reply: a choice between the offered tools and the ways out.
//!
//! Of a tool's schema it keeps only the keywords that every decoder handles,
//! so it may allow more than the tool does. The gate checks the reply against the whole.

use crp_core::{
    Contract,
    schema::{call, closed},
};
use serde_json::{Value, json};

use super::ToolPositioningFrame;

/// The way out when no offered tool fits.
pub(crate) const NO_TOOL: &str = "no_tool";
/// The way out when the request leaves something out.
pub(crate) const ASK_USER: &str = "ask_user";

pub(crate) fn of(frame: &ToolPositioningFrame) -> Contract {
    match (call_schema(frame), frame.constraints.max_calls) {
        (call, ..=1) => Contract::ToolCall(call),
        (call, most) => Contract::ToolCalls(
            json!({"type": "array", "items": call, "minItems": 1, "maxItems": most}),
        ),
    }
}

fn call_schema(frame: &ToolPositioningFrame) -> Value {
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

#[cfg(test)]
mod tests {
    use crp_core::schema::arguments as simplify;
    use crp_policy::schema::check_value;
    use serde_json::Map;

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
        for schema in [&simple, &closed(json!({}))] {
            assert_eq!(&crp_core::schema::simplify(schema), schema);
        }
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
