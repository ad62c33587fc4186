//! The seam for models of natural language inference.

/// Judges whether one text follows from another. It may block.
pub trait Entailer: Send + Sync {
    /// Names the model.
    fn id(&self) -> &str;

    /// One judgement for each pair of a premise and a hypothesis, in order.
    fn judge(&self, pairs: &[(&str, &str)]) -> Result<Vec<Inference>, EntailError>;
}

/// Two of the three chances for a pair; the rest is that the premise says nothing either way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Inference {
    /// That the hypothesis follows.
    pub entailment: f64,
    /// That it cannot be true.
    pub contradiction: f64,
}

/// The model failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EntailError(pub String);
