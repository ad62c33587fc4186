//! Where a transformer gets its tensors, which go by their GGUF names.

use std::{fs::File, sync::Arc};

use candle_core::{
    Device, Result,
    quantized::{QTensor, gguf_file::Content},
};

use crate::linear::Linear;

pub(crate) trait Weights {
    /// `None` if there is no such tensor.
    fn rows(&self, name: &str) -> Option<usize>;

    fn tensor(&self, name: &str) -> Result<Arc<QTensor>>;

    fn linear(&self, name: &str) -> Result<Linear> {
        Linear::new(self.tensor(name)?)
    }
}

pub(crate) struct GgufWeights<'a> {
    pub content: &'a Content,
    pub file: &'a File,
    pub device: &'a Device,
}

impl Weights for GgufWeights<'_> {
    fn rows(&self, name: &str) -> Option<usize> {
        self.content.tensor_infos.get(name)?.shape.dims().first().copied()
    }

    fn tensor(&self, name: &str) -> Result<Arc<QTensor>> {
        self.content.tensor(&mut &*self.file, name, self.device).map(Arc::new)
    }
}
