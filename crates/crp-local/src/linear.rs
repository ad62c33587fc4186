//! A quantised matrix, multiplied by the fastest kernel that this machine has for it.

#[cfg(target_arch = "x86_64")]
mod q4k;

use std::sync::Arc;

use candle_core::{
    Module, Result, Tensor,
    quantized::{QMatMul, QTensor},
};

pub(crate) enum Linear {
    Candle(QMatMul),
    #[cfg(target_arch = "x86_64")]
    Repacked(q4k::Matrix),
    /// One that is quantised for the first input that it is given.
    Calibrating(Box<dyn Module + Send + Sync>),
}

impl Linear {
    pub(crate) fn new(weight: Arc<QTensor>) -> Result<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(matrix) = q4k::Matrix::repack(&weight)? {
            return Ok(Self::Repacked(matrix));
        }
        QMatMul::from_arc(weight).map(Self::Candle)
    }

    /// `(tokens, inputs)` to `(tokens, outputs)`.
    pub(crate) fn forward(&self, input: &Tensor) -> Result<Tensor> {
        match self {
            Self::Candle(matrix) => matrix.forward(input),
            Self::Calibrating(matrix) => matrix.forward(input),
            #[cfg(target_arch = "x86_64")]
            Self::Repacked(matrix) => matrix.forward(input),
        }
    }
}
