//! Envelopes, the graph of windows, and the compiler.

use crp::{
    context::{Budget, BuiltIn, Dag, Input, Part, Unit, compile, envelope},
    protocol::{
        SessionId,
        chain::{Chain, MasterKey, Window},
    },
};
use serde_json::{Value, json};

pub(super) fn budget(
    window: usize,
    system: usize,
    task: usize,
    max_output_tokens: Option<usize>,
) -> Value {
    let reserve = envelope::reserve(window, max_output_tokens);
    json!({"reserve": reserve, "room": envelope::room(window, system, task, reserve)})
}

pub(super) fn pack(room: usize, facts: Vec<(String, usize, f64)>) -> Value {
    let mut input = Input::new(Part::new("", 0), Part::new("", 0), Budget::filling(room));
    input.project_context_candidates =
        facts.into_iter().map(|(id, tokens, score)| Unit::new(&id, &id, tokens, score)).collect();
    let selection = compile(&BuiltIn, &input).selection;
    json!({"saturation": selection.ledger.saturation(), "packed": envelope::best_at_the_ends(selection.selected_context_units)})
}

pub(super) fn graph(parents: &[Vec<usize>]) -> Value {
    let (chain, mut dag) =
        (Chain::new(&MasterKey::random().into(), SessionId::random()), Dag::default());
    let root = Window { window_number: 1, ..Window::default() };
    match parents
        .iter()
        .try_for_each(|parents| dag.add(&chain, parents, root.clone(), 0, String::new()).map(drop))
    {
        Ok(()) => json!({"valid": true, "nodes": dag}),
        Err(_) => json!({"valid": false}),
    }
}
