//! For tests: makes the loop's small decisions, so that a scripted model needs only its calls and answers.

use crp_core::{Contract, Effect, ModelReply, ModelRequest};
use crp_output::recovery;
use crp_text as text;
use serde_json::{Value, json};

/// A reply to `request` that leads on to the script's `next` reply; `None` if `request` is for the script itself.
///
/// It goes by English verbs and takes the plainest way, so it suits a test and no real request. To make a decision
/// itself, a script gives the JSON for it, such as `{"for_each": "kilns"}`, as its next reply.
pub fn stand_in(request: &ModelRequest, next: &str) -> Option<ModelReply> {
    let Contract::Json(schema) = &request.contract else { return None };
    let properties = schema["anyOf"].get(0).unwrap_or(schema)["properties"].as_object()?;
    let (key, allowed) = properties.iter().next()?;
    if serde_json::from_str::<Value>(next)
        .is_ok_and(|own| properties.keys().any(|key| own.get(key).is_some()))
    {
        return None;
    }
    let subject = request.messages.last()?.content.as_str();
    let call = recovery::calls(&ModelReply::new(next), &[])
        .ok()
        .and_then(|calls| calls.into_iter().next())
        .map(|call| call.name);
    let has_more_to_do = call.is_some() || next.starts_with(['{', '[']);
    let opens_with_a_change = |clause: &str| {
        text::name_words(clause).first().and_then(|word| Effect::of_verb(word))
            == Some(Effect::Change)
    };
    let changes = |words: &str| {
        words
            .replace(" then ", ",")
            .replace(" and ", ",")
            .split([',', '.', ';', ':', '\n'])
            .any(opens_with_a_change)
    };
    let asked = subject.rsplit("Now I say:").next()?;
    let either = |is_second: bool| allowed["enum"][usize::from(is_second)].clone();
    let choice = match key.as_str() {
        "read" if properties.contains_key("changes") => {
            return Some(ModelReply::new(json!({"changes": [asked.trim()]}).to_string()));
        }
        "wants" => either(changes(asked) && !asked.ends_with('?')),
        "mandate" => either(!changes(asked.split("\nTool:").next()?)),
        "effect" => either(changes(subject.split(':').next()?)),
        "needs" => either(!has_more_to_do),
        "answer" if allowed["type"][1] == "null" => json!((!has_more_to_do).then_some("it")),
        "look_up" => call.as_deref().unwrap_or(asked).into(),
        "result" => either(subject.to_lowercase().contains("error")),
        "rest" | "check" => either(has_more_to_do),
        "scope" if allowed["enum"][1] == "whole" => either(asked.starts_with("Summari")),
        "subject" if allowed["enum"][1] == "same" => {
            either(text::says(asked.rsplit("Now:").next()?, "it that they"))
        }
        "request" => either(asked.contains("clarify")),
        "reply" | "method" | "match" | "choose" | "extent" | "step" | "outcome" | "told" => {
            either(false)
        }
        "loss" | "naming" | "date" if allowed["enum"].is_array() => either(true),
        "app" => {
            let chosen = serde_json::from_str::<Value>(next)
                .ok()
                .and_then(|own| own["tool"].as_str().map(String::from));
            let wanted = text::name_words(&call.or(chosen).unwrap_or_default()).join(" ");
            let wanted = Vec::from_iter(text::terms(&wanted));
            let shared =
                |line: &str| text::terms(line).filter(|term| wanted.contains(term)).count();
            let apps = allowed["enum"].as_array()?.iter().zip(subject.lines());
            apps.min_by_key(|(_, line)| std::cmp::Reverse(shared(line)))?.0.clone()
        }
        "items" => allowed["anyOf"].get(0)?["items"]["enum"].clone(),
        "given" => allowed["items"].get("enum")?.clone(),
        "where" => "TRUE".into(),
        "tool" => allowed["enum"]
            .as_array()?
            .iter()
            .find(|name| name.as_str() == call.as_deref())
            .unwrap_or(&allowed["enum"][0])
            .clone(),
        "records" if properties.contains_key("names") && properties.contains_key("from") => {
            return Some(ModelReply::new(json!({"names": [asked.rsplit(' ').next()]}).to_string()));
        }
        "range" | "for_each" => Value::Null,
        "sum" if allowed["type"][1] == "null" => Value::Null,
        "parts" if allowed["anyOf"][1]["type"] == "null" => Value::Null,
        _ => return None,
    };
    // Do not answer a caller's own schema that happens to use one of these keys.
    let is_ours = properties.keys().all(|own| own == key || own == "columns")
        && !schema["required"].is_null();
    is_ours.then(|| ModelReply::new(json!({key: choice}).to_string()))
}
