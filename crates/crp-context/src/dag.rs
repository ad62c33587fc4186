//! Which window came from which (CRP-SPEC-004).

use crp_core::{
    chain::{Chain, SignedWindow, Window},
    random_id,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The windows of one dispatch, parents first. A node can only name earlier ones, so it has one
/// root, is connected and has no cycle.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Dag {
    nodes: Vec<Node>,
}

/// One window.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Node {
    /// `crp_win_` and 16 hex digits.
    pub window_id: String,
    /// What it came from.
    pub parent_ids: Vec<String>,
    /// What came from it.
    pub child_ids: Vec<String>,
    /// Its place among them.
    pub pattern: Pattern,
    /// The tokens of its prompt; 0 if it only parts the work.
    pub token_count: usize,
    /// What the model wrote, exactly.
    pub output: String,
    /// Its link in the session's chain. Siblings share a window number.
    #[serde(flatten)]
    pub signed: SignedWindow,
}

/// A window's place among its parents and children.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Pattern {
    /// At most one of each.
    Linear,
    /// Several children.
    FanOut,
    /// Several parents.
    FanIn,
}

/// A node cannot be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DagError {
    /// It has no parent, and there is a root.
    #[error("only the first window may have no parent")]
    SecondRoot,
    /// A parent is not there, or is named twice.
    #[error("a window's parents must be different earlier windows")]
    UnknownParent,
    /// A parent has all the children that it may.
    #[error("a window may have at most {} children", Dag::MAX_CHILDREN)]
    TooManyChildren,
}

impl Dag {
    /// The most children of one window.
    pub const MAX_CHILDREN: usize = 10;

    /// Its nodes, parents first.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Drops what the model wrote, for a text that is withheld.
    pub fn redact(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.output.clear());
    }

    /// Signs `window` as the child of the nodes at these positions, and gives its own. The root keeps
    /// the number and parent that `window` has, which link it to the session's last turn.
    pub fn add(
        &mut self,
        chain: &Chain,
        parents: &[usize],
        mut window: Window,
        token_count: usize,
        output: String,
    ) -> Result<usize, DagError> {
        if parents.is_empty() && !self.nodes.is_empty() {
            return Err(DagError::SecondRoot);
        }
        let node = |(index, at): (usize, &usize)| {
            self.nodes.get(*at).filter(|_| !parents[..index].contains(at))
        };
        let nodes: Vec<_> = parents
            .iter()
            .enumerate()
            .map(node)
            .collect::<Option<_>>()
            .ok_or(DagError::UnknownParent)?;
        if nodes.iter().any(|parent| parent.child_ids.len() >= Self::MAX_CHILDREN) {
            return Err(DagError::TooManyChildren);
        }
        if let Some(deepest) = nodes.iter().map(|parent| parent.signed.window.window_number).max() {
            window.window_number = deepest.saturating_add(1);
            window.parents = nodes.iter().map(|parent| parent.signed.hmac.clone()).collect();
        }
        let (window_id, parent_ids) = (
            random_id("crp_win_", 8),
            nodes.iter().map(|parent| parent.window_id.clone()).collect(),
        );
        for &at in parents {
            let parent = &mut self.nodes[at];
            parent.child_ids.push(window_id.clone());
            if parent.child_ids.len() > 1 && parent.pattern == Pattern::Linear {
                parent.pattern = Pattern::FanOut;
            }
        }
        let pattern = if parents.len() > 1 { Pattern::FanIn } else { Pattern::Linear };
        let signed = chain.sign_window(window);
        self.nodes.push(Node {
            window_id,
            parent_ids,
            child_ids: Vec::new(),
            pattern,
            token_count,
            output,
            signed,
        });
        Ok(self.nodes.len() - 1)
    }
}
