//! The named tensors of an encoder's safetensors file.

use std::{collections::HashMap, sync::Arc};

use candle_core::{DType, Result, Tensor, bail};

pub(crate) struct Tensors {
    by_name: Arc<HashMap<String, Tensor>>,
    prefix: String,
}

impl Tensors {
    pub(crate) fn new(by_name: HashMap<String, Tensor>) -> Self {
        Self { by_name: by_name.into(), prefix: String::new() }
    }

    /// Those whose names begin with `module` and a dot, under the rest of their names.
    pub(crate) fn of_module(&self, module: &str) -> Self {
        Self { by_name: self.by_name.clone(), prefix: format!("{}{module}.", self.prefix) }
    }

    /// A tensor's values, row after row. It must have this shape.
    pub(crate) fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let name = format!("{}{name}", self.prefix);
        let Some(tensor) = self.by_name.get(&name).filter(|tensor| tensor.dims() == shape) else {
            bail!("there is no tensor {name} of shape {shape:?}")
        };
        tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
    }
}
