//! The default compiler. `symbolic/rules.pl` has the same rules.

use std::collections::HashSet;

use crp_core::{Ledger, LedgerLine, LedgerState};

use crate::{CompileError, ContextCompiler, Input, Rejected, Selection, contract::Kind};

/// Below this a unit is left out, however much room there is.
pub(crate) const RELEVANT: f64 = 0.2;
/// From this a unit is worth going past the target for.
pub(crate) const NEEDED: f64 = 0.6;

/// Takes what is required, and then the most relevant units. One that does not fit is passed over,
/// and the next is tried.
#[derive(Debug, Clone, Copy, Default)]
pub struct BuiltIn;

impl ContextCompiler for BuiltIn {
    fn id(&self) -> String {
        "built-in".into()
    }

    fn select(&self, input: &Input) -> Result<Selection, CompileError> {
        Ok(select(input))
    }
}

pub(crate) fn select(input: &Input) -> Selection {
    let (budget, required) = (input.budget, input.required_tokens());
    let mut units: Vec<_> = input.kinds().collect();
    let rank = |unit: &crate::Unit| if unit.required { 2.0 } else { unit.relevance };
    units.sort_by(|(_, a), (_, b)| rank(b).total_cmp(&rank(a)));

    let (mut total, mut candidates) = (required, 0);
    let (mut texts, mut lines, mut rejected) = (HashSet::new(), Vec::new(), Vec::new());
    for (kind, unit) in units {
        let after = total.saturating_add(unit.tokens);
        let verdict = match () {
            () if unit.required => Ok("required"),
            () if unit.relevance < RELEVANT => Err("irrelevant"),
            () if kind != Kind::Tool && texts.contains(&unit.text) => Err("duplicate"),
            () if kind == Kind::Candidate
                && budget.max_candidates.is_some_and(|most| candidates >= most) =>
            {
                Err("too-many")
            }
            () if after > budget.limit => Err("over-limit"),
            () if after <= budget.target => Ok("within-target"),
            () if unit.relevance >= NEEDED => Ok("needed"),
            () => Err("over-target"),
        };
        match verdict {
            Ok(reason) => {
                total = if unit.required { total } else { after };
                candidates += usize::from(kind == Kind::Candidate);
                texts.insert(&unit.text);
                lines.push(LedgerLine {
                    id: unit.id.clone(),
                    tokens: unit.tokens,
                    reason: reason.into(),
                });
            }
            Err(reason) => rejected.push(Rejected { id: unit.id.clone(), reason: reason.into() }),
        }
    }
    let state = LedgerState::of(required, total, budget.target, budget.limit);
    let (protocol, user) = (input.task.tokens, input.user_message.tokens);
    let ledger =
        Ledger { state, target: budget.target, limit: budget.limit, protocol, user, lines, total };
    let mut selection = Selection::new(input, ledger, rejected);
    selection
        .warnings
        .extend((state == LedgerState::OverLimit).then(|| "what is required does not fit".into()));
    selection
}
