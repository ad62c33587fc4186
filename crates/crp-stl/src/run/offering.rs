//! The selected tools as a frame offers them.

use std::{collections::BTreeSet, sync::LazyLock};

use crp_core::{CapabilityDescriptor, CapabilityId, CapabilityProfile, Effect, mention, text};
use regex::Regex;
use serde_json::{Map, Value};

use super::{Phase, Run, findings::Finding};
use crate::{
    Desk, FrameCapability, FrameConstraints, ToolPositioningFrame,
    demand::only_reads,
    frame::{
        contract::{ASK_USER, NO_TOOL},
        prompt,
    },
    question,
};

/// Words that give a number without digits.
pub(super) const AMOUNTS: &str =
    "two three four five six seven eight nine ten twenty dozen few couple first last latest top";

/// A stated form, or an example that ends in the code of a state or country.
static TWO_PARTS: LazyLock<Regex> = LazyLock::new(|| {
    question::pattern(concat!(
        r#"\b(format|form)( of)?:? ['"]\p{L}+, \p{L}+[^'",]*['"]"#,
        r#"|\b(such as|e\.g\.,?) ['"](?-i:\p{Lu}\p{Ll}[\p{L} ]+, \p{Lu}{2})['"]"#,
    ))
});

impl Run {
    /// The offered tools whose dependencies have run.
    pub(super) fn callable(&self) -> impl Iterator<Item = &CapabilityDescriptor> {
        let has_run = |needed: &CapabilityId| self.tools_run.contains(needed);
        self.task()
            .progress
            .offered
            .iter()
            .filter(move |tool| tool.dependencies.iter().all(has_run))
    }

    pub(super) fn offer(
        &self,
        desk: &Desk,
        tools: &[CapabilityDescriptor],
    ) -> ToolPositioningFrame {
        let capability = |tool: &CapabilityDescriptor| {
            let mut input_schema = crp_core::schema::arguments(&tool.input_schema);
            if let Some(properties) = input_schema
                .get_mut("properties")
                .and_then(Value::as_object_mut)
                .filter(|_| !self.is_reacting())
            {
                self.withhold_unasked_numbers(tool, properties);
                self.withdraw_invented_options(tool, properties);
                self.narrow_to_known_values(desk, tool, properties);
                self.hold_to_described_forms(properties);
            }
            FrameCapability {
                capability_id: tool.capability_id.clone(),
                name: name_among(tool, tools),
                assignment: tool.description().into(),
                input_schema,
                output_contract: tool.output_schema.clone(),
            }
        };
        let capabilities: Vec<_> = tools.iter().map(capability).collect();
        // With every argument settled there is nothing to ask, though a small model would.
        let is_settled = tools.first().zip(capabilities.first()).is_some_and(|(tool, shown)| {
            let is_known = |name| {
                shown.input_schema["properties"][name]["enum"]
                    .as_array()
                    .is_some_and(|values| values.len() == 1)
            };
            only_reads(tool) && tool.required().next().is_some() && tool.required().all(is_known)
        });
        let is_for_a_store = tools.iter().any(|tool| desk.keeps_things(tool));
        let search = self.task().progress.searches + 1;
        ToolPositioningFrame {
            operation_type: self.task().step.operation,
            selection_reason: format!(
                "The best {} for this step, in search {search}.",
                tools.len()
            ),
            capabilities,
            constraints: FrameConstraints {
                max_calls: if matches!(self.phase, Phase::Choosing) {
                    self.max_calls(is_for_a_store)
                } else {
                    1
                },
                may_ask: self.may_ask() && !is_settled,
                is_for_a_store,
                allowed_depth: self.depth,
                structured_output_mode: if self.is_reacting() {
                    prompt::NATIVE
                } else {
                    "json-schema"
                }
                .into(),
            },
        }
    }

    /// A small model fills in `head: 1` unasked, and then answers from one line of a file.
    fn withhold_unasked_numbers(
        &self,
        tool: &CapabilityDescriptor,
        properties: &mut Map<String, Value>,
    ) {
        let is_amount = |word: &str| {
            word.contains(|c: char| c.is_ascii_digit()) && !word.starts_with(char::is_alphabetic)
                || text::listed(AMOUNTS, &word.to_lowercase())
        };
        let may_know_one = self.at > 0 && self.task().is_plain()
            || self.request.split_whitespace().map(mention::bare).any(is_amount);
        let is_small = self.cso.capability_profile == CapabilityProfile::SmallLocal;
        if is_small && !may_know_one && Effect::of_tool(tool) == Some(Effect::Read) {
            let is_number =
                |property: &Value| property["type"] == "number" || property["type"] == "integer";
            properties.retain(|name, property| {
                !is_number(property) || tool.required().any(|required| required == name)
            });
        }
    }

    /// A small model gives only the first half of a value that is described as "City, Country".
    fn hold_to_described_forms(&self, properties: &mut Map<String, Value>) {
        let is_small = self.cso.capability_profile == CapabilityProfile::SmallLocal;
        for property in properties.values_mut().filter(|_| is_small) {
            let is_free = property["type"] == "string" && property.get("enum").is_none();
            if is_free
                && property["description"].as_str().is_some_and(|about| TWO_PARTS.is_match(about))
            {
                property["pattern"] = r#"^[^,"]{1,60}, [^"]{1,60}$"#.into();
            }
        }
    }

    /// A failure may have come from an option that the model made up. An option may also be what
    /// limits a change, so there the error has to point at it.
    fn withdraw_invented_options(
        &self,
        tool: &CapabilityDescriptor,
        properties: &mut Map<String, Value>,
    ) {
        let reads = Effect::of_tool(tool) == Some(Effect::Read);
        let given: BTreeSet<_> = text::words(&self.request).collect();
        let this_step = self.task().progress.tried.iter();
        for call in this_step.filter(|call| call.tool == tool.capability_id) {
            let (Some(arguments), Some(error)) = (call.arguments.as_object(), &call.error) else {
                continue;
            };
            for (name, value) in arguments {
                let optional = tool.required().all(|required| required != name);
                let invented = !text::words(&value.to_string()).any(|word| given.contains(&word));
                let blamed = value.as_str().is_some_and(|value| error.contains(value));
                if optional && invented && (reads || blamed) {
                    properties.shift_remove(name);
                }
            }
        }
    }

    fn narrow_to_known_values(
        &self,
        desk: &Desk,
        tool: &CapabilityDescriptor,
        properties: &mut Map<String, Value>,
    ) {
        // The runtime's guess may have been what failed, so a tool that reads then gets a free hand.
        if self.task().progress.setback.is_some() && Effect::of_tool(tool) == Some(Effect::Read) {
            return;
        }
        let clause = &self.task().step.clause;
        // A change is made to what the step itself names.
        let clause = if self.demand().wants_change() || question::file_in(clause).is_some() {
            clause.clone()
        } else {
            self.cue()
        };
        let stands_alone = self.findings.is_empty();
        let latest = self.findings.iter().rev().find_map(Finding::seen).filter(|_| {
            self.task().walk.is_none() && (self.at > 0 || self.task().progress.has_result)
        });
        let with_findings = format!(
            "{}\n{}",
            self.task().step.clause,
            latest.map_or("", |seen| &seen.evidence.reading.text)
        );
        for (name, property) in properties {
            let mut values = self.bearings.known_values(desk, &clause, tool, name, stands_alone);
            if values.is_empty() && is_id_parameter(name) {
                values = self.leads();
            }
            values.extend(desk.zone_for(name, &with_findings));
            if values.is_empty() && tool.required().any(|required| required == name) {
                values.extend(self.value_from_item(
                    tool,
                    name,
                    &self.bearings.folders(desk, tool, &clause),
                ));
            }
            if !values.is_empty() && property["type"] == "string" && property.get("enum").is_none()
            {
                property["enum"] = values.into();
            }
        }
    }
}

/// An argument that says which one.
pub(super) fn is_id_parameter(name: &str) -> bool {
    text::name_words(name)
        .last()
        .is_some_and(|word| text::listed("id ref revision sha hash commit", word))
}

/// A model does best with the name that the tool's own author gave it, if that is unique.
fn name_among(tool: &CapabilityDescriptor, frame: &[CapabilityDescriptor]) -> String {
    let (id, own) = (tool.capability_id.as_str(), tool.name());
    let mut others = frame.iter().filter(|other| other.capability_id != tool.capability_id);
    let clashes = others.any(|other| other.name() == own || other.capability_id.as_str() == own);
    let plain = own.len() <= id.len() && own.chars().all(CapabilityId::allows);
    match if plain && !clashes { own } else { id } {
        // A colon is in no id, so this cannot clash in turn.
        ASK_USER | NO_TOOL | prompt::FIND_TOOLS => format!("tool:{id}"),
        name => name.into(),
    }
}
