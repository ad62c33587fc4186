//! Stage 2: the source that a claim rests on.

use std::collections::BTreeSet;

use crp_core::Grounding;

use crate::{
    claims::Statement,
    fidelity::{Comparer, Faults},
    share,
};

/// The share of a claim's words that must be in the sources or the request, if it has no value.
const GROUNDED: f64 = 0.33;
/// The most passages that a claim is traced to.
const PASSAGES: usize = 3;

pub(crate) struct Attribution {
    pub grounding: Grounding,
    /// The share of its words that the sources or the request have.
    pub support: f64,
    /// Best first.
    pub passages: Vec<usize>,
}

pub(crate) fn attribute(
    statement: &Statement,
    faults: &Faults,
    comparer: &Comparer<'_>,
) -> Attribution {
    let keys: BTreeSet<_> = statement.keys().collect();
    let known =
        keys.iter().filter(|key| comparer.sources.has_key(key) || comparer.given.has_key(key));
    let support = share(known.count(), keys.len()).unwrap_or(0.0);
    let scores = comparer.sources.affinity(&keys.iter().map(|&key| (key, 1.0)).collect()).passages;
    let mut passages: Vec<_> = (0..scores.len()).filter(|&passage| scores[passage] > 0.0).collect();
    passages.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    passages.truncate(PASSAGES);
    let draws_on_them = faults.borne_out > 0 || !passages.is_empty();
    let is_specific =
        statement.tokens().any(|token| token.is_value() && !comparer.given.gives(token));
    let grounding = match (draws_on_them, faults.is_clean()) {
        (true, true) if faults.borne_out > 0 || support >= GROUNDED => Grounding::ContextGrounded,
        (true, _) => Grounding::Mixed,
        (false, _) if is_specific => Grounding::Unverifiable,
        (false, _) => Grounding::Parametric,
    };
    Attribution { grounding, support, passages }
}
