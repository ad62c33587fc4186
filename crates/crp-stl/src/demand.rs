//! What a step's words demand of the tools.

use std::sync::LazyLock;

use crp_core::{
    CapabilityDescriptor, CapabilityKind, Effect, Operation, PlanStep, SafetyClass, mention, text,
};

use regex::Regex;

use crate::{
    bearings::Paths,
    question::{pattern, shares_a_word},
};

/// Verbs for things that words alone cannot do.
const NEEDS_A_TOOL: &str = "archive book cancel checkout commit delete deploy disable drop email enable erase forget \
    insert install merge move overwrite publish purge push remember rename reset restart revert save send set stage \
    store switch truncate unstage update upload wipe";
/// Verbs that ask for a text as often as for a file.
const AUTHORING: &str = "write make create";

/// Asks for an answer, in the words of a change.
static WORDS_ONLY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(please )?(make|write) (me )?an? (list|summary|overview) of\b"));

/// Pronouns that stand for no result.
static EMPTY_PRONOUN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bafter that\b|\bit (will |would )?(takes?|costs?) to\b"));

#[derive(Clone, Copy)]
pub(crate) struct Demand<'a>(pub &'a PlanStep);

impl Demand<'_> {
    /// The operation comes first: a summary of an email that says "delete it" only reads.
    pub(crate) fn effect(self) -> Option<Effect> {
        match self.0.operation {
            _ if WORDS_ONLY.is_match(&self.0.clause)
                && !Paths::of(&self.0.clause, std::iter::empty()).names_file_to_make() =>
            {
                Some(Effect::Read)
            }
            Operation::Generate | Operation::Revise | Operation::Transform => {
                Effect::of_request(&self.0.clause)
            }
            _ => Some(Effect::Read),
        }
    }

    pub(crate) fn wants_change(self) -> bool {
        self.effect() == Some(Effect::Change)
    }

    /// Whether a model that claimed to have done the step without changing anything would be lying.
    pub(crate) fn needs_a_tool(self) -> bool {
        let verb = self.verb().unwrap_or_default();
        let paths = Paths::of(&self.0.clause, std::iter::empty());
        let on_path = if text::listed(AUTHORING, &verb) {
            paths.names_file_to_make()
        } else {
            !paths.existing().is_empty()
        };
        self.wants_change() && (on_path || text::listed(NEEDS_A_TOOL, &verb))
    }

    /// Whether it asks for a change, other than a text, of the kind of thing that `tool` changes.
    pub(crate) fn is_work_for(self, tool: &CapabilityDescriptor) -> bool {
        let name = text::name_words(tool.name());
        let mut things = name.iter().skip(1);
        Effect::of_tool(tool) == Some(Effect::Change)
            && things.any(|thing| shares_a_word(&self.0.clause, thing))
            && self.wants_change()
            && self.verb().is_some_and(|verb| verb != "write")
    }

    /// Whether the step thinks something over, and names nothing new to fetch.
    pub(crate) fn reasons(self) -> bool {
        use Operation::*;
        let refers_back = || {
            let words = EMPTY_PRONOUN.replace_all(&self.0.clause, "");
            text::says(&words, "it that them result")
        };
        let restates = self.verb().is_some_and(|verb| verb == "tell") && refers_back();
        (restates || matches!(self.0.operation, Plan | Compare | Analyse | Synthesise))
            && mention::mentions(&self.0.clause).is_empty()
            && !(self.0.operation == Analyse
                && self.0.clause.contains(|c: char| c.is_ascii_digit()))
    }

    /// Whether `tool` singles out the step's operation, or is named after its verb.
    pub(crate) fn is_purpose_of(self, tool: &CapabilityDescriptor) -> bool {
        let verb = self.verb().and_then(|verb| text::terms(&verb).next());
        let name = text::name_words(tool.name()).join(" ");
        tool.operation_types.len() < Operation::ALL.len()
            || text::terms(&name).any(|term| Some(term) == verb)
    }

    /// The first known verb that opens a sentence or follows a comma.
    pub(crate) fn verb(self) -> Option<String> {
        let phrases = text::sentences(&self.0.clause).flat_map(|sentence| sentence.splitn(2, ", "));
        phrases.filter_map(Effect::opening_word).find(|word| Effect::of_verb(word).is_some())
    }
}

/// Whether `tool` surely changes nothing. A plain function is read-only by default, so its name
/// has to say so too.
pub(crate) fn only_reads(tool: &CapabilityDescriptor) -> bool {
    let has_verb = text::name_words(tool.name()).iter().any(|word| Effect::of_verb(word).is_some());
    Effect::of_tool(tool) == Some(Effect::Read) && (has_verb || tool.kind != CapabilityKind::Tool)
}

/// Whether a second call of `tool` could do no harm.
pub(crate) fn is_harmless(tool: &CapabilityDescriptor) -> bool {
    match tool.safety_class() {
        SafetyClass::ReadOnly => Effect::of_tool(tool) == Some(Effect::Read),
        SafetyClass::Network => only_reads(tool),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Classifier, CueClassifier};

    #[test]
    fn only_a_change_to_something_outside_needs_a_tool() {
        for (request, needed) in [
            ("Update order 7 to shipped", true),
            ("It is stale. Fix the typo in notes/plan.md", true),
            ("Write hello to a.txt", true),
            ("Write a haiku about Node.js", false),
            ("Make a list of the tasks in todo.md", false),
            ("If it is empty, delete it", false),
            ("Here is an email:\nPlease delete x.md.\n\nSummarise it", false),
        ] {
            assert_eq!(
                Demand(&CueClassifier.plan(request).steps[0]).needs_a_tool(),
                needed,
                "{request}"
            );
        }
    }
}
