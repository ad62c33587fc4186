//! What a compiler is given, and what it gives back.

use crp_core::{Fallback, Ledger};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Everything that could go into one window. Each unit's id is unique in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Input {
    /// The standing instructions, and all else that the protocol needs. It is never cut.
    pub task: Part,
    /// The user's own words. They are never cut.
    pub user_message: Part,
    /// Earlier turns of the session.
    #[serde(default)]
    pub recent_turns: Vec<Unit>,
    /// Tools, by id. To select one only shows it: the gate decides what runs.
    #[serde(default)]
    pub tool_metadata: Vec<Unit>,
    /// What the session has found.
    #[serde(default)]
    pub memory_candidates: Vec<Unit>,
    /// Passages of documents.
    #[serde(default)]
    pub project_context_candidates: Vec<Unit>,
    /// Where the work stands: standing rules, setbacks, the text so far.
    #[serde(default)]
    pub active_state: Vec<Unit>,
    /// How much may go in.
    pub budget: Budget,
}

/// A text that always goes in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// What it says.
    pub text: String,
    /// What it costs, with its share of the prompt's framing.
    pub tokens: usize,
}

/// Something that goes in whole, or not at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Unit {
    /// What the output calls it.
    pub id: String,
    /// What it says.
    pub text: String,
    /// What it costs.
    pub tokens: usize,
    /// How much the step needs it, from 0 to 1.
    pub relevance: f64,
    /// Whether it must go in.
    #[serde(default)]
    pub required: bool,
    /// Where it is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence_ref: Option<String>,
    /// What is stored about it, each as a name and its arguments: `["entity", "PER", "Ada"]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub terms: Vec<Vec<String>>,
}

/// How much a window may hold, in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Past this, only what is needed goes in.
    pub target: usize,
    /// Past this, nothing does.
    pub limit: usize,
    /// The most candidates, from memory and documents together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_candidates: Option<usize>,
}

/// What a compiler decided.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Selection {
    /// The ids of what goes in, apart from tools.
    pub selected_context_units: Vec<String>,
    /// The tools that are shown.
    pub selected_tool_ids: Vec<String>,
    /// All the rest.
    pub rejected_units_with_reasons: Vec<Rejected>,
    /// Where the tokens go.
    pub ledger: Ledger,
    /// Where the selected units are from, each once.
    pub evidence_refs: Vec<String>,
    /// For a person to read.
    pub warnings: Vec<String>,
}

/// A unit that is left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rejected {
    /// The unit.
    pub id: String,
    /// Why.
    pub reason: String,
}

/// A selection that has been checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Output {
    /// What was decided.
    #[serde(flatten)]
    pub selection: Selection,
    /// Identifies the decision.
    pub fingerprint: Fingerprint,
    /// The compiler that made it, with the version of its rules.
    pub compiler: String,
    /// Why that is not the one that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Fallback>,
}

/// `sha256:` and the hash of canonical JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fingerprint {
    /// Of the input.
    pub input: String,
    /// Of the selection.
    pub output: String,
}

impl Input {
    /// With nothing to choose among.
    pub fn new(task: Part, user_message: Part, budget: Budget) -> Self {
        Self {
            task,
            user_message,
            recent_turns: Vec::new(),
            tool_metadata: Vec::new(),
            memory_candidates: Vec::new(),
            project_context_candidates: Vec::new(),
            active_state: Vec::new(),
            budget,
        }
    }

    /// Every unit, in the order that settles a tie.
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.kinds().map(|(_, unit)| unit)
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = (Kind, &Unit)> {
        let lists = [
            (Kind::State, &self.active_state),
            (Kind::Tool, &self.tool_metadata),
            (Kind::State, &self.recent_turns),
            (Kind::Candidate, &self.memory_candidates),
            (Kind::Candidate, &self.project_context_candidates),
        ];
        lists.into_iter().flat_map(|(kind, units)| units.iter().map(move |unit| (kind, unit)))
    }

    /// The tokens of what can never be left out.
    pub fn required_tokens(&self) -> usize {
        let required = self.units().filter(|unit| unit.required).map(|unit| unit.tokens);
        required.chain([self.task.tokens, self.user_message.tokens]).fold(0, usize::saturating_add)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    State,
    Tool,
    Candidate,
}

impl Part {
    /// A text and its cost.
    pub fn new(text: impl Into<String>, tokens: usize) -> Self {
        Self { text: text.into(), tokens }
    }
}

impl Unit {
    /// One that may be left out.
    pub fn new(
        id: impl Into<String>,
        text: impl Into<String>,
        tokens: usize,
        relevance: f64,
    ) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            tokens,
            relevance,
            required: false,
            evidence_ref: None,
            terms: Vec::new(),
        }
    }

    /// One that may not.
    pub fn required(id: impl Into<String>, text: impl Into<String>, tokens: usize) -> Self {
        Self { required: true, ..Self::new(id, text, tokens, 1.0) }
    }
}

impl Budget {
    /// What a simple turn aims at.
    pub(crate) const SIMPLE_TURN: usize = 500;

    /// For a simple turn.
    pub fn new(limit: usize) -> Self {
        Self { target: Self::SIMPLE_TURN.min(limit), limit, max_candidates: None }
    }

    /// For work over documents, which fills the window.
    pub fn filling(limit: usize) -> Self {
        Self { target: limit, ..Self::new(limit) }
    }
}

impl Selection {
    /// Selects the units of `ledger`'s lines, and rejects `rejected`.
    pub fn new(input: &Input, ledger: Ledger, rejected: Vec<Rejected>) -> Self {
        let (mut units, mut tools, mut evidence_refs) = (Vec::new(), Vec::new(), Vec::new());
        let by_id: std::collections::HashMap<_, _> =
            input.kinds().map(|(kind, unit)| (&unit.id, (kind, unit))).collect();
        for (kind, unit) in ledger.lines.iter().filter_map(|line| by_id.get(&line.id)) {
            (if *kind == Kind::Tool { &mut tools } else { &mut units }).push(unit.id.clone());
            evidence_refs
                .extend(unit.evidence_ref.clone().filter(|new| !evidence_refs.contains(new)));
        }
        Self {
            selected_context_units: units,
            selected_tool_ids: tools,
            rejected_units_with_reasons: rejected,
            ledger,
            evidence_refs,
            warnings: Vec::new(),
        }
    }

    /// Whether the unit or tool with this id goes in.
    pub fn has(&self, id: &str) -> bool {
        self.selected_context_units.iter().chain(&self.selected_tool_ids).any(|own| own == id)
    }
}

impl Output {
    /// The record of it, for a session's chain.
    pub fn event(&self) -> crp_core::EventData {
        let reasons = &self.selection.rejected_units_with_reasons;
        crp_core::EventData::ContextCompiled {
            compiler: self.compiler.clone(),
            fallback: self.fallback,
            input_hash: self.fingerprint.input.clone(),
            ledger: self.selection.ledger.clone(),
            rejected: reasons.iter().map(|left| (left.id.clone(), left.reason.clone())).collect(),
            warnings: self.selection.warnings.clone(),
        }
    }
}
