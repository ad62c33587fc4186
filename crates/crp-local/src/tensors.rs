//! The named tensors of an encoder's safetensors file.

use std::{fs, path::Path, sync::Arc};

use candle_core::{DType, Device, Result, bail, safetensors::BufferedSafetensors};

/// Each tensor is decoded when it is asked for, so that they are not all in memory twice.
pub(crate) struct Tensors {
    file: Arc<BufferedSafetensors>,
    prefix: String,
}

impl Tensors {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: BufferedSafetensors::new(fs::read(path)?)?.into(), prefix: String::new() })
    }

    /// Those whose names begin with `module` and a dot, under the rest of their names.
    pub(crate) fn of_module(&self, module: &str) -> Self {
        Self { file: self.file.clone(), prefix: format!("{}{module}.", self.prefix) }
    }

    /// A tensor's values, row after row. It must have this shape.
    pub(crate) fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let name = format!("{}{name}", self.prefix);
        let tensor = self.file.load(&name, &Device::Cpu)?;
        if tensor.dims() != shape {
            bail!("{name} has the shape {:?}, and not {shape:?}", tensor.dims());
        }
        tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()
    }
}
