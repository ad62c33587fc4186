//! The knowledge base as a tool.

use crp_ckf::{Found, Knowledge};
use crp_core::FnTool;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool;

/// Its server's name.
pub(crate) const KNOWLEDGE: &str = "knowledge";
const PASSAGES: usize = 3;

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// The question, or the words to look for.
    query: String,
}

pub(crate) fn knowledge(knowledge: Knowledge) -> FnTool {
    let description = "Search the user's documents, notes and earlier findings for passages that answer a question.";
    tool(KNOWLEDGE, "search", description, move |Search { query }| {
        let found = knowledge.search(&query, PASSAGES).map_err(|error| error.to_string())?;
        let passage = |Found { fact, .. }: &Found| format!("From {}: {}", fact.label(), fact.text);
        Ok(found.iter().map(passage).collect::<Vec<_>>().join("\n\n"))
    })
}
