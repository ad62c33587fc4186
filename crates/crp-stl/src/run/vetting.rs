//! Values in a call that nobody gave: an option is dropped, and anything else is looked for or
//! asked about.

use crp_core::{CapabilityDescriptor, CapabilityProfile, Effect, SafetyClass, ToolCall, text};
use serde_json::Value;

use super::{
    Advance, Environment, Phase, Run,
    offering::{AMOUNTS, is_id_parameter},
    tasks::Origin,
};
use crate::{
    bearings::{Errand, is_path_parameter, is_root_parameter},
    wish::{statement, values},
};

/// Words from which a number follows.
const IMPLIED_AMOUNTS: &str = "zero one eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen thirty forty fifty sixty \
    seventy eighty ninety million billion first second third single half twice double hundred thousand next today tonight tomorrow yesterday day week month year hour best highest lowest";

impl Run {
    /// In lower case, all that the user has said and the step's findings show.
    fn given(&self) -> String {
        let findings = self.findings.iter().map(|finding| finding.show("", usize::MAX));
        findings
            .chain([self.instructions.clone(), self.request.clone(), self.cue()])
            .collect::<Vec<_>>()
            .join("\n")
            .to_lowercase()
    }

    /// A small model fills in filters and bases that were never mentioned. Among the user's own
    /// files and rows a true one is always in so many words. An option of a destructive call stays,
    /// since it may be what limits the damage.
    pub(super) fn drop_invented_options(&self, call: &mut ToolCall, env: &Environment<'_>) {
        let is_small = self.cso.capability_profile == CapabilityProfile::SmallLocal;
        let is_gated =
            |class| matches!(class, SafetyClass::Destructive | SafetyClass::HumanOversight);
        let Some(tool) = self.offered(call).filter(|tool| {
            is_small && env.desk.keeps_things(tool) && !is_gated(tool.safety_class())
        }) else {
            return;
        };
        let given = self.given();
        let required: Vec<_> = tool.required().map(|name| call.arguments[name].clone()).collect();
        let is_invented = |name: &str, value: &Value| {
            let is_free = tool.required().all(|required| required != name)
                && tool.input_schema["properties"][name].get("enum").is_none();
            let is_unsaid = |value: &Value| {
                value.as_str().is_some_and(|value| {
                    !text::words(value).any(|word| word.len() > 1 && given.contains(&word))
                })
            };
            is_free
                && !is_root_parameter(name)
                && (values(value).iter().any(is_unsaid)
                    || (value.is_string() && required.contains(value)))
        };
        call.arguments
            .as_object_mut()
            .into_iter()
            .for_each(|arguments| arguments.retain(|name, value| !is_invented(name, value)));
    }

    /// The question to ask about a required argument that says which thing is meant, and whose
    /// value nobody gave.
    pub(super) fn doubt(&self, call: &ToolCall) -> Option<String> {
        let tool = self.offered(call)?;
        let known = format!("{}\n{}", self.given(), self.frame()?.bearings.to_lowercase());
        let is_known = |value: &str| {
            let name = value.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
            text::words(stem).next().is_some()
                && text::words(stem).all(|word| known.contains(&word))
        };
        let changes = Effect::of_tool(tool) != Some(Effect::Read);
        let says_which = |name: &&str| {
            let is_place = is_path_parameter(name)
                || text::listed("files paths source destination to recipient email", name);
            !is_root_parameter(name)
                && if changes {
                    is_place || is_id_parameter(name)
                } else {
                    text::name_words(name).ends_with(&["id".into()])
                }
        };
        let is_invented = |value: &Value| match value {
            Value::String(dot) if dot == "." => !text::says(&known, "all everything"),
            Value::String(text) => !is_known(text),
            Value::Number(number) => !known.contains(&number.to_string()),
            _ => false,
        };
        if let Some(name) = tool
            .required()
            .filter(says_which)
            .find(|name| values(&call.arguments[*name]).iter().any(is_invented))
        {
            return Some(format!("Which {} do you mean?", text::name_words(name).join(" ")));
        }
        if let Some(name) = invented_amount(tool, call, &known) {
            return Some(format!("What {} should I use?", text::name_words(name).join(" ")));
        }
        // "new_branch" is no name that the user gave.
        let is_generic =
            |word: &String| word == "new" || text::name_words(tool.name()).contains(word);
        let is_unnamed = |name: &&str| {
            let is_name = changes && name.ends_with("_name");
            call.arguments[*name].as_str().is_some_and(|value| {
                is_name
                    && text::words(value).all(|word| is_generic(&word) || !known.contains(&word))
                    && !known.contains(&format!("called {value}"))
            })
        };
        if let Some(name) = tool.required().find(is_unnamed) {
            return Some(format!("What {} do you want?", text::name_words(name).join(" ")));
        }
        let statement = statement(call).filter(|_| changes)?;
        let literals: Vec<_> = statement.split('\'').skip(1).step_by(2).collect();
        let is_all_invented =
            literals.len() > 1 && !literals.iter().any(|literal| is_known(literal));
        is_all_invented.then(|| "Which row do you mean, and what should its values be?".into())
    }

    /// Whether a change would store an empty text, when the step is to store what was found.
    pub(super) fn stores_nothing(&self, call: &ToolCall) -> bool {
        let is_blank = |(name, value): (&String, &Value)| {
            name.starts_with("content") && values(value).iter().any(|text| text == "")
        };
        let nested = call
            .arguments
            .as_object()
            .into_iter()
            .flat_map(|arguments| arguments.values())
            .flat_map(values);
        let mut objects = nested.chain([&call.arguments]).filter_map(Value::as_object);
        let wants_it = text::says(&self.request, "empty blank clear nothing");
        !wants_it
            && !self.findings.is_empty()
            && self.task().progress.refusals.is_empty()
            && objects.any(|object| object.iter().any(is_blank))
    }

    /// Whether an SQL statement adds or removes a row, when the step is to alter one.
    pub(super) fn misses_the_update(&self, call: &ToolCall) -> bool {
        let opening = statement(call).and_then(|statement| text::words(statement).next());
        opening.is_some_and(|word| text::listed("insert delete", &word))
            && self
                .demand()
                .verb()
                .is_some_and(|verb| text::listed("change update correct amend", &verb))
    }

    /// Looks once, where the step describes what it means, and otherwise asks.
    pub(super) fn find_or_ask(&mut self, question: &str, env: &Environment<'_>) -> Advance {
        let clause = self.task().step.clause.clone();
        let has_somewhere_to_look = !self.bearings.favoured_servers(env.desk, &clause).is_empty()
            || clause.contains(" file");
        let is_described =
            self.demand().verb().is_some_and(|verb| !text::listed("write create make save", &verb));
        if has_somewhere_to_look
            && self.task().walk.is_none()
            && is_described
            && !std::mem::replace(&mut self.progress().has_looked, true)
        {
            self.close_pass()?;
            self.phase = Phase::Preparing;
            let object = clause.split_once(' ').map_or(&*clause, |(_, object)| object);
            return self.add(Errand::retrieve(format!("Find {object}")), Origin::Hunch).map(drop);
        }
        self.ask(question)
    }
}

/// A required number, where `known` has none at all, or none of the several that the call has.
/// One alone may have been worked out: "two hours" as 120 minutes.
fn invented_amount<'a>(
    tool: &'a CapabilityDescriptor,
    call: &ToolCall,
    known: &str,
) -> Option<&'a str> {
    let is_free = |name: &&str| {
        ["enum", "default"]
            .iter()
            .all(|key| tool.input_schema["properties"][*name].get(key).is_none())
    };
    let names: Vec<_> =
        tool.required().filter(|name| call.arguments[*name].is_number()).filter(is_free).collect();
    let is_given = |name: &&str| {
        let number = call.arguments[*name].to_string().replace(['.', '-'], "");
        known.replace([',', '.'], "").contains(number.trim_matches('0'))
    };
    let is_spelt =
        text::words(known).any(|word| !word.contains(char::is_numeric) && may_be_an_amount(&word));
    let has_digits = known.contains(|c: char| c.is_ascii_digit());
    let is_invented = !is_spelt && !names.iter().any(is_given) && (names.len() > 1 || !has_digits);
    names.first().copied().filter(|_| is_invented)
}

pub(super) fn may_be_an_amount(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
        || text::words(word)
            .any(|word| text::listed(AMOUNTS, &word) || text::listed(IMPLIED_AMOUNTS, &word))
}
