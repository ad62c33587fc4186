//! The seam for named entities.

/// Finds the people, places and organisations in a text. It may block.
pub trait Recogniser: Send + Sync {
    /// In the order that they come.
    fn recognise(&self, text: &str) -> Result<Vec<Entity>, RecogniseError>;
}

/// A name in a text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entity {
    /// The model's own label, such as `PER`, `ORG` or `LOC`.
    pub kind: String,
    /// As it is written.
    pub name: String,
}

/// A recogniser failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RecogniseError(pub String);
