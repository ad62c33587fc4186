//! Quantises a Llama-architecture safetensors folder into one GGUF file, tokenizer included.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use candle_core::{
    Device, Result, Tensor, bail,
    quantized::{GgmlDType, QTensor, gguf_file, gguf_file::Value as Entry},
    safetensors::MmapedSafetensors,
};
use rayon::prelude::*;
use serde_json::Value;

use crate::{LocalError, Progress};

pub(crate) const SETTINGS_FILES: [&str; 4] =
    ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];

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

/// What a model's settings files say.
pub(crate) struct Description {
    metadata: Vec<(&'static str, Entry)>,
    layers: u32,
    head_size: usize,
}

pub(crate) fn is_weight_file(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

pub(crate) fn weight_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_weight_file(&entry.file_name().to_string_lossy()) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

pub(crate) fn describe(folder: &Path) -> Result<Description> {
    let text = |name: &str| {
        fs::read_to_string(folder.join(name)).or_else(|error| bail!("{name}: {error}"))
    };
    let json = |name: &str| {
        serde_json::from_str::<Value>(&text(name)?).or_else(|error| bail!("{name}: {error}"))
    };
    let config = json("config.json")?;
    if config["model_type"] != "llama"
        || !config["rope_scaling"].is_null()
        || config["attention_bias"] == true
    {
        bail!(
            "the embedded engine runs plain Llama models, and this is {}; serve it with Ollama instead",
            config["model_type"]
        );
    }
    let count = |key: &str| match config[key].as_u64().and_then(|n| u32::try_from(n).ok()) {
        Some(count @ 1..) => Ok(count),
        _ => bail!("config.json has no {key}"),
    };
    let (layers, heads, width) =
        (count("num_hidden_layers")?, count("num_attention_heads")?, count("hidden_size")?);
    let real = |key: &str, default: f64| Entry::F32(config[key].as_f64().unwrap_or(default) as f32);
    let template = match json("tokenizer_config.json")?["chat_template"].as_str() {
        Some(template) => template.to_owned(),
        None => text("chat_template.jinja")
            .or_else(|_| bail!("it has no chat template; choose an instruction-tuned model"))?,
    };
    let mut metadata = vec![
        ("general.architecture", Entry::String("llama".into())),
        ("llama.block_count", Entry::U32(layers)),
        ("llama.context_length", Entry::U32(count("max_position_embeddings")?)),
        ("llama.embedding_length", Entry::U32(width)),
        ("llama.attention.head_count", Entry::U32(heads)),
        (
            "llama.attention.head_count_kv",
            Entry::U32(count("num_key_value_heads").unwrap_or(heads)),
        ),
        ("llama.attention.layer_norm_rms_epsilon", real("rms_norm_eps", 1e-6)),
        ("llama.rope.freq_base", real("rope_theta", 1e4)),
        ("tokenizer.huggingface.json", Entry::String(text("tokenizer.json")?)),
        ("tokenizer.chat_template", Entry::String(template)),
    ];
    for (key, name) in [
        ("bos_token_id", "tokenizer.ggml.bos_token_id"),
        ("eos_token_id", "tokenizer.ggml.eos_token_id"),
    ] {
        // Where several tokens end a reply, the last is the one that ends a chat turn.
        let id = config[key].as_array().and_then(|ids| ids.last()).unwrap_or(&config[key]);
        metadata.extend(id.as_u64().map(|id| (name, Entry::U32(id as u32))));
    }
    Ok(Description { metadata, layers, head_size: (width / heads) as usize })
}

pub(crate) fn to_gguf(
    folder: &Path,
    target: &Path,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> std::result::Result<(), LocalError> {
    let unusable = |error| LocalError::unusable(folder.display(), error);
    let description = describe(folder).map_err(unusable)?;
    let tensors = quantise_all(folder, &description, progress).map_err(unusable)?;
    let partial = target.with_added_extension("part");
    let write = || {
        let metadata: Vec<_> =
            description.metadata.iter().map(|(key, value)| (*key, value)).collect();
        let tensors: Vec<_> =
            tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let mut file = BufWriter::new(File::create(&partial)?);
        gguf_file::write(&mut file, &metadata, &tensors).map_err(io::Error::other)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&partial, target)
    };
    write().map_err(|cause| {
        // Half a file is of no use, and the disk may be full.
        let _ = fs::remove_file(&partial);
        LocalError::disk(target)(cause)
    })
}

fn quantise_all(
    folder: &Path,
    description: &Description,
    progress: &(dyn Fn(Progress<'_>) + Sync),
) -> Result<Vec<(String, QTensor)>> {
    let files = weight_files(folder)?;
    if files.is_empty() {
        bail!("it has no model.safetensors");
    }
    // SAFETY: the files are only read, and mapping keeps gigabytes out of the heap. A download
    // gets this name only once it is whole.
    #[allow(unsafe_code)]
    let weights = unsafe { MmapedSafetensors::multi(&files)? };
    let mut names = vec![
        ("model.embed_tokens".to_owned(), "token_embd".to_owned()),
        ("model.norm".into(), "output_norm".into()),
    ];
    if weights.get("lm_head.weight").is_ok() {
        names.push(("lm_head".into(), "output".into()));
    }
    let size =
        |name: &str| weights.get(&format!("{name}.weight")).map(|view| view.data().len() as u64);
    for layer in 0..description.layers {
        size(&format!("model.layers.{layer}.input_layernorm"))?;
        names.extend(LAYER_TENSORS.map(|(from, to)| {
            (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"))
        }));
    }
    let total = names.iter().map(|(from, _)| size(from)).sum::<Result<u64>>()?;
    let done = std::sync::Mutex::new(0);
    let convert = |(from, to): &(String, String)| {
        let mut tensor = weights.load(&format!("{from}.weight"), &Device::Cpu)?;
        if to.ends_with("attn_q") || to.ends_with("attn_k") {
            tensor = interleave_rotary_halves(&tensor, description.head_size)?;
        }
        let quantised = QTensor::quantize(&tensor, precision(to, &tensor))?;
        if let Ok(mut done) = done.lock() {
            *done += size(from)?;
            progress(Progress { task: "Quantising the model (once)", done: *done, total });
        }
        Ok((format!("{to}.weight"), quantised))
    };
    names.par_iter().map(convert).collect()
}

/// The hub rotates the two halves of a head against each other; GGUF rotates neighbours.
fn interleave_rotary_halves(weight: &Tensor, head_size: usize) -> Result<Tensor> {
    let (rows, columns) = weight.dims2()?;
    weight.reshape(((), 2, head_size / 2, columns))?.transpose(1, 2)?.reshape((rows, columns))
}

fn precision(name: &str, tensor: &Tensor) -> GgmlDType {
    match *tensor.dims() {
        // The vocabulary's matrices lose the most from rounding.
        [_, columns] if columns % 256 == 0 && !name.starts_with("blk.") => GgmlDType::Q6K,
        [_, columns] if columns % 256 == 0 => GgmlDType::Q4K,
        [_, columns] if columns % 32 == 0 => GgmlDType::Q8_0,
        _ => GgmlDType::F32,
    }
}
