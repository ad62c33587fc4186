//! A quantised matrix, multiplied by the fastest kernel that this machine has for it.

mod formats;
mod kernel;
mod matrix;

use std::sync::Arc;

use candle_core::{
    Device, Module, Result, Tensor, bail,
    quantized::{GgmlDType, QMatMul, QTensor, ggml_file::qtensor_from_ggml},
};

pub(crate) use self::matrix::{Matrix, Packing};
use crate::simd::Instructions;

#[derive(Clone)]
pub(crate) struct Linear {
    pub rows: usize,
    pub columns: usize,
    product: Product,
}

#[derive(Clone)]
enum Product {
    Repacked(Matrix),
    Candle(Arc<QMatMul>, Device),
    /// One that is quantised for the first input that it is given.
    Calibrating(Arc<dyn Module + Send + Sync>),
}

/// `None` where candle's kernels are the faster: on a GPU, on other processors and for other types.
pub(crate) fn packing(kind: GgmlDType, shape: &[usize], device: &Device) -> Option<Packing> {
    let instructions = Instructions::chosen();
    let applies = device.is_cpu() && !matches!(instructions, Instructions::Portable);
    Packing::of(kind, shape, instructions).filter(|_| applies)
}

impl From<Matrix> for Linear {
    fn from(matrix: Matrix) -> Self {
        Self {
            rows: matrix.packing.rows,
            columns: matrix.packing.columns,
            product: Product::Repacked(matrix),
        }
    }
}

impl Linear {
    pub(crate) fn new(weight: Arc<QTensor>) -> Result<Self> {
        let ((rows, columns), device) = (weight.shape().dims2()?, weight.device());
        match packing(weight.dtype(), &[rows, columns], &device) {
            Some(packing) => Ok(Matrix::repack(vec![(packing, weight.data()?)])?.remove(0).into()),
            None => Ok(Self {
                rows,
                columns,
                product: Product::Candle(QMatMul::from_arc(weight)?.into(), device),
            }),
        }
    }

    pub(crate) fn calibrating(
        rows: usize,
        columns: usize,
        product: impl Module + Send + Sync + 'static,
    ) -> Self {
        Self { rows, columns, product: Product::Calibrating(Arc::new(product)) }
    }

    /// From `(tokens, columns)` to `(tokens, rows)`.
    pub(crate) fn apply(&self, input: &[f32], out: &mut Vec<f32>) -> Result<()> {
        let tokens = input.len() / self.columns;
        let through = |module: &dyn Module, device: &Device| {
            module
                .forward(&Tensor::from_slice(input, (tokens, self.columns), device)?)?
                .flatten_all()?
                .to_vec1()
        };
        match &self.product {
            _ if tokens == 0 => out.clear(),
            Product::Repacked(matrix) => {
                out.resize(tokens * self.rows, 0.0);
                matrix.multiply(input, out);
            }
            Product::Candle(matrix, device) => *out = through(&**matrix, device)?,
            Product::Calibrating(matrix) => *out = through(&**matrix, &Device::Cpu)?,
        }
        Ok(())
    }

    /// The rows for `tokens`, end to end.
    pub(crate) fn embed(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        if tokens.iter().any(|&token| token as usize >= self.rows) {
            bail!("a token is outside the model's vocabulary");
        }
        let rows = match &self.product {
            Product::Repacked(matrix) => {
                let bytes =
                    Vec::from_iter(tokens.iter().flat_map(|&token| matrix.row(token as usize)));
                let shape = vec![tokens.len(), self.columns];
                qtensor_from_ggml(matrix.packing.kind, &bytes, shape, &Device::Cpu)?
                    .dequantize(&Device::Cpu)?
            }
            Product::Candle(matrix, device) => matrix.embedding(&Tensor::new(tokens, device)?)?,
            Product::Calibrating(_) => bail!("an embedding is not calibrated"),
        };
        rows.flatten_all()?.to_vec1()
    }
}
