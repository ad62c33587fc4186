//! A model's weights as the hub has them, under the names and in the order that GGUF has them.

use std::{collections::BTreeMap, path::Path};

use candle_core::{DType, Device, Result, Tensor, bail, safetensors::MmapedSafetensors};

use super::{Description, weight_files};

/// Hub name and GGUF name of each tensor in a layer.
const LAYER_TENSORS: [(&str, &str); 9] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// The same for those that only some families have, with their endings.
const FAMILY_TENSORS: [(&str, &str); 5] = [
    ("self_attn.q_proj.bias", "attn_q.bias"),
    ("self_attn.k_proj.bias", "attn_k.bias"),
    ("self_attn.v_proj.bias", "attn_v.bias"),
    ("self_attn.q_norm.weight", "attn_q_norm.weight"),
    ("self_attn.k_norm.weight", "attn_k_norm.weight"),
];

pub(super) struct Safetensors {
    files: MmapedSafetensors,
    /// From GGUF's name to the hub's.
    names: BTreeMap<String, String>,
    /// The size of a head, if its halves are to be interleaved.
    interleaved_head: Option<usize>,
}

impl Safetensors {
    pub(super) fn open(folder: &Path, description: &Description) -> Result<Self> {
        let paths = weight_files(folder)?;
        if paths.is_empty() {
            bail!("it has no model.safetensors");
        }
        // SAFETY: the files are only read, and mapping keeps gigabytes out of the heap. A download
        // gets this name only once it is whole.
        #[allow(unsafe_code)]
        let files = unsafe { MmapedSafetensors::multi(&paths)? };
        let mut names = vec![
            ("token_embd.weight".to_owned(), "model.embed_tokens.weight".to_owned()),
            ("output_norm.weight".into(), "model.norm.weight".into()),
            ("output.weight".into(), "lm_head.weight".into()),
        ];
        for layer in 0..description.layers {
            files.get(&format!("model.layers.{layer}.input_layernorm.weight"))?;
            let named = |(hub, gguf): (&str, &str), ending: &str| {
                (
                    format!("blk.{layer}.{gguf}{ending}"),
                    format!("model.layers.{layer}.{hub}{ending}"),
                )
            };
            names.extend(LAYER_TENSORS.map(|names| named(names, ".weight")));
            names.extend(FAMILY_TENSORS.map(|names| named(names, "")));
        }
        let names = names.into_iter().filter(|(_, hub)| files.get(hub).is_ok()).collect();
        let interleaved_head = description.rotates_neighbours.then_some(description.head_size);
        Ok(Self { files, names, interleaved_head })
    }

    /// Empty if there is no such tensor.
    pub(super) fn shape(&self, name: &str) -> Vec<usize> {
        let view = self.names.get(name).and_then(|name| self.files.get(name).ok());
        view.map(|view| view.shape().to_vec()).unwrap_or_default()
    }

    pub(super) fn bytes(&self, name: &str) -> u64 {
        let view = self.names.get(name).and_then(|name| self.files.get(name).ok());
        view.map_or(0, |view| view.data().len() as u64)
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.names.keys().map(|name| self.bytes(name)).sum()
    }

    pub(super) fn load(&self, name: &str) -> Result<Tensor> {
        let Some(hub_name) = self.names.get(name) else { bail!("its weights have no {name}") };
        let tensor = self.files.load(hub_name, &Device::Cpu)?.to_dtype(DType::F32)?;
        let is_rotated = name.ends_with("attn_q.weight") || name.ends_with("attn_k.weight");
        match self.interleaved_head.filter(|_| is_rotated) {
            Some(head_size) => interleave_rotary_halves(&tensor, head_size),
            None => Ok(tensor),
        }
    }
}

fn interleave_rotary_halves(weight: &Tensor, head_size: usize) -> Result<Tensor> {
    let (rows, columns) = weight.dims2()?;
    weight.reshape(((), 2, head_size / 2, columns))?.transpose(1, 2)?.reshape((rows, columns))
}
