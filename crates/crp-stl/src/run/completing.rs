//! What a step spells out and a small model's reply left out: the second of a pair, or an option.
//!
//! Nothing is added for a step or a tool that changes things, and each call still passes the gate.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, ToolCall, text};
use regex::Regex;
use serde_json::Value;

use super::{Environment, Run};
use crate::question::pattern;

/// Two names or two years: "Oban and Port Ember", "1900 and 1950".
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    const ONE: &str = r"\p{Lu}\p{L}+(?: \p{Lu}\p{L}+)*|[0-9]{4}";
    Regex::new(&format!(r"(?<span>(?:between|from|,) )?\b(?<first>{ONE}) and (?<second>{ONE})\b"))
        .expect("the pattern is valid")
});
static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(no|not|never|without|except|unless|if|whether|only|omit|skip|exclud\w+|ignor\w+)\b|n['’]t\b",
    )
});

impl Run {
    pub(super) fn complete_calls(&self, calls: &mut Vec<ToolCall>, env: &Environment<'_>) {
        let clause = &self.task().step.clause;
        let Some(tool) = calls.first().and_then(|call| self.mendable(call, env)) else { return };
        if !self.task().is_fresh()
            || self.demand().wants_change()
            || calls.iter().any(|call| call.tool != tool.capability_id)
        {
            return;
        }
        switch_on_asked_options(calls, tool, clause);
        if let [only] = &mut calls[..] {
            tick_named_choices(only, tool, clause);
            pick_named_choice(only, tool, clause);
            let others =
                if self.may_be_several() { siblings(only, tool, clause) } else { Vec::new() };
            calls.extend(others);
        }
    }
}

/// Sets an option that the step asks for in the words of its name, if no call has it on.
fn switch_on_asked_options(calls: &mut [ToolCall], tool: &CapabilityDescriptor, clause: &str) {
    if NEGATION.is_match(clause) {
        return;
    }
    let said: Vec<_> = text::terms(clause).collect();
    for (name, _) in tool.parameters().filter(|(_, schema)| schema["type"] == "boolean") {
        let words = text::name_words(name).join(" ");
        // One word is too easily there by chance.
        let is_asked = text::terms(&words).nth(1).is_some()
            && text::terms(&words).all(|term| said.contains(&term))
            && !NEGATION.is_match(&words);
        if is_asked && calls.iter().all(|call| call.arguments[name] != true) {
            for arguments in calls.iter_mut().filter_map(|call| call.arguments.as_object_mut()) {
                arguments.insert(name.into(), true.into());
            }
        }
    }
}

/// Sets an option that was left out, where the step names just one of its allowed values.
fn pick_named_choice(call: &mut ToolCall, tool: &CapabilityDescriptor, clause: &str) {
    let spaced = |text: &str| format!(" {} ", text::words(text).collect::<Vec<_>>().join(" "));
    // A word that the call or the tool's name already has was said for that.
    let (said, used) = (spaced(clause), spaced(&format!("{} {}", tool.name(), call.arguments)));
    let Some(arguments) = call.arguments.as_object_mut().filter(|_| !NEGATION.is_match(clause))
    else {
        return;
    };
    let is_named = |choice: &&Value| {
        choice.as_str().map(spaced).is_some_and(|words| words.len() > 5 && said.contains(&words))
    };
    for (name, schema) in tool.parameters() {
        let named: Vec<_> =
            schema["enum"].as_array().into_iter().flatten().filter(is_named).collect();
        if let [only] = named[..]
            && !used.contains(&spaced(&only.to_string()))
        {
            arguments.entry(name).or_insert(only.clone());
        }
    }
}

/// Where the step names several of a list's allowed values, the list has them all.
fn tick_named_choices(call: &mut ToolCall, tool: &CapabilityDescriptor, clause: &str) {
    if NEGATION.is_match(clause) {
        return;
    }
    let said: Vec<_> = text::terms(clause).collect();
    let is_named = |choice: &&Value| {
        let terms: Vec<_> = text::terms(choice.as_str().unwrap_or_default()).collect();
        !terms.is_empty() && terms.iter().all(|term| said.contains(term))
    };
    for (name, schema) in tool.parameters() {
        let allowed = schema["items"]["enum"].as_array().into_iter().flatten();
        let named: Vec<_> = allowed.filter(is_named).collect();
        if named.len() > 1
            && let Some(arguments) = call.arguments.as_object_mut()
            && let Some(list) =
                arguments.entry(name).or_insert(Value::Array(Vec::new())).as_array_mut()
        {
            let lacking: Vec<_> =
                named.into_iter().filter(|choice| !list.contains(choice)).collect();
            list.extend(lacking.into_iter().cloned());
        }
    }
}

/// The same call for each value that the step lists beside one of its own.
fn siblings(call: &ToolCall, tool: &CapabilityDescriptor, clause: &str) -> Vec<ToolCall> {
    let written = call.arguments.to_string().to_lowercase();
    for (name, value) in call.arguments.as_object().into_iter().flatten() {
        let others = match tool.input_schema["properties"][name]["enum"].as_array() {
            Some(allowed) => listed_choices(allowed, value, clause, &call.arguments),
            None => Vec::from_iter(partner(value, clause, &written)),
        };
        if !others.is_empty() {
            let with = |other| {
                let mut sibling = call.clone();
                sibling.arguments[name] = other;
                sibling
            };
            return others.into_iter().map(with).collect();
        }
    }
    Vec::new()
}

/// The second of a pair whose first is `value`, unless the call has it somewhere.
fn partner(value: &Value, clause: &str, written: &str) -> Option<Value> {
    let own = value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut pairs = PAIR.captures_iter(clause).filter(|pair| pair.name("span").is_none());
    let pair = pairs.find(|pair| pair["first"] == own)?;
    let second = &pair["second"];
    let is_year = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    if is_year(second) != is_year(&own) || text::words(second).any(|word| written.contains(&word)) {
        return None;
    }
    if value.is_number() {
        second.parse::<u16>().ok().map(Value::from)
    } else {
        Some(second.into())
    }
}

/// The other allowed values that one sentence lists with `value`, and that the call lacks.
fn listed_choices(allowed: &[Value], value: &Value, clause: &str, arguments: &Value) -> Vec<Value> {
    let is_used = |choice: &Value| {
        arguments.as_object().is_some_and(|arguments| arguments.values().any(|used| used == choice))
    };
    let in_sentence = |sentence: &str| {
        let words: Vec<_> = sentence.split(|c: char| !c.is_alphanumeric()).collect();
        let place = |choice: &Value| words.iter().position(|word| choice == word);
        let own = place(value)?;
        let others = allowed.iter().filter(|choice| !is_used(choice) && place(choice) > Some(own));
        let last = others.clone().filter_map(place).max()?;
        words[own..last].contains(&"and").then(|| others.cloned().collect())
    };
    let mut sentences = text::sentences(clause).filter(|sentence| !NEGATION.is_match(sentence));
    sentences.find_map(in_sentence).unwrap_or_default()
}
