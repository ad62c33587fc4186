//! The seam for sentence embeddings.

/// Turns text into vectors. It may block, so async callers use a blocking thread.
pub trait Embedder: Send + Sync {
    /// Names the model and its revision. Stored vectors are reused only under the same id.
    fn id(&self) -> &str;

    /// One vector for each text, in order.
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError>;
}

/// An embedder failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EmbedError(pub String);

/// The cosine of the angle between two vectors; 0 if either is empty.
pub fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| f64::from(a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>());
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::MIN_POSITIVE)
}
