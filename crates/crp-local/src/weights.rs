//! Where a transformer gets its tensors, which go by their GGUF names.

use std::sync::Arc;

use candle_core::{Result, quantized::QTensor};

use crate::linear::Linear;

pub(crate) trait Weights {
    /// `None` if there is no such tensor.
    fn rows(&self, name: &str) -> Option<usize>;

    fn tensor(&self, name: &str) -> Result<Arc<QTensor>>;

    fn linear(&self, name: &str) -> Result<Linear>;
}
