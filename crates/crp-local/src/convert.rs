//! Quantises a safetensors folder into one GGUF file, tokenizer included.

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

use crate::{LocalError, Progress, architecture};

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

/// The same for those that only some families have, with their endings.
const FAMILY_TENSORS: [(&str, &str); 5] = [
    ("self_attn.q_proj.bias", "attn_q.bias"),
    ("self_attn.k_proj.bias", "attn_k.bias"),
    ("self_attn.v_proj.bias", "attn_v.bias"),
    ("self_attn.q_norm.weight", "attn_q_norm.weight"),
    ("self_attn.k_norm.weight", "attn_k_norm.weight"),
];

/// What a model's settings files say.
pub(crate) struct Description {
    metadata: Vec<(String, Entry)>,
    layers: u32,
    head_size: usize,
    rotates_neighbours: bool,
    /// What each rotary frequency is divided by.
    slowing: Option<Vec<f32>>,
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
    let family = config["model_type"].as_str().unwrap_or_default();
    architecture::check_family(family)?;
    if let Some(key) = ["attention_bias", "mlp_bias", "use_sliding_window"]
        .into_iter()
        .find(|key| config[key] == true)
    {
        bail!("the embedded engine runs no model with {key}; serve it with Ollama instead");
    }
    let count = |key: &str| match config[key].as_u64().and_then(|n| u32::try_from(n).ok()) {
        Some(count @ 1..) => Ok(count),
        _ => bail!("config.json has no {key}"),
    };
    let (layers, heads, width) =
        (count("num_hidden_layers")?, count("num_attention_heads")?, count("hidden_size")?);
    let mut rotated = config["no_rope_layers"].as_array().into_iter().flatten().enumerate();
    if rotated.any(|(layer, flag)| (*flag != 0) != architecture::has_positions(family, layer)) {
        bail!("its no_rope_layers are not those of its family; serve it with Ollama instead");
    }
    let head_size = count("head_dim").unwrap_or(width / heads);
    // From its version 5, the transformers library keeps these together.
    let rope = config.get("rope_parameters").unwrap_or(&config["rope_scaling"]);
    let base = rope["rope_theta"].as_f64().or(config["rope_theta"].as_f64()).unwrap_or(1e4) as f32;
    let template = match json("tokenizer_config.json")?["chat_template"].as_str() {
        Some(template) => template.to_owned(),
        None => text("chat_template.jinja")
            .or_else(|_| bail!("it has no chat template; choose an instruction-tuned model"))?,
    };
    let sizes = [
        ("block_count", Entry::U32(layers)),
        ("context_length", Entry::U32(count("max_position_embeddings")?)),
        ("embedding_length", Entry::U32(width)),
        ("attention.head_count", Entry::U32(heads)),
        ("attention.head_count_kv", Entry::U32(count("num_key_value_heads").unwrap_or(heads))),
        ("attention.key_length", Entry::U32(head_size)),
        (
            "attention.layer_norm_rms_epsilon",
            Entry::F32(config["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32),
        ),
        ("rope.freq_base", Entry::F32(base)),
    ];
    let mut metadata = vec![
        ("general.architecture".to_owned(), Entry::String(family.into())),
        ("tokenizer.huggingface.json".into(), Entry::String(text("tokenizer.json")?)),
        ("tokenizer.chat_template".into(), Entry::String(template)),
    ];
    metadata.extend(sizes.map(|(key, value)| (format!("{family}.{key}"), value)));
    for (key, name) in [
        ("bos_token_id", "tokenizer.ggml.bos_token_id"),
        ("eos_token_id", "tokenizer.ggml.eos_token_id"),
    ] {
        // Where several tokens end a reply, the last is the one that ends a chat turn.
        let id = config[key].as_array().and_then(|ids| ids.last()).unwrap_or(&config[key]);
        metadata.extend(id.as_u64().map(|id| (name.into(), Entry::U32(id as u32))));
    }
    let (head_size, rotates_neighbours) =
        (head_size as usize, architecture::rotates_neighbours(family));
    Ok(Description {
        metadata,
        layers,
        head_size,
        rotates_neighbours,
        slowing: slowing(rope, base, head_size)?,
    })
}

/// Llama 3 leaves short waves alone, slows long ones by `factor`, and blends those between.
fn slowing(rope: &Value, base: f32, head_size: usize) -> Result<Option<Vec<f32>>> {
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => return Ok(None),
        Some("llama3") => {}
        Some(other) => bail!(
            "the embedded engine cannot stretch positions by {other:?}; serve it with Ollama instead"
        ),
    }
    let number = |key: &str| {
        rope[key]
            .as_f64()
            .map_or_else(|| bail!("config.json has no {key}"), |number| Ok(number as f32))
    };
    let (factor, low, high) =
        (number("factor")?, number("low_freq_factor")?, number("high_freq_factor")?);
    let trained_length = number("original_max_position_embeddings")?;
    let divisor = |frequency: f32| {
        let turns = trained_length * frequency / std::f32::consts::TAU;
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        1.0 / ((1.0 - kept) / factor + kept)
    };
    Ok(Some(architecture::frequencies(base, head_size).map(divisor).collect()))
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
            description.metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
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
        ("model.embed_tokens.weight".to_owned(), "token_embd.weight".to_owned()),
        ("model.norm.weight".into(), "output_norm.weight".into()),
    ];
    let size = |name: &str| weights.get(name).map(|view| view.data().len() as u64);
    if size("lm_head.weight").is_ok() {
        names.push(("lm_head.weight".into(), "output.weight".into()));
    }
    for layer in 0..description.layers {
        size(&format!("model.layers.{layer}.input_layernorm.weight"))?;
        let named = |(from, to): (&str, &str), ending: &str| {
            (format!("model.layers.{layer}.{from}{ending}"), format!("blk.{layer}.{to}{ending}"))
        };
        names.extend(LAYER_TENSORS.map(|names| named(names, ".weight")));
        names.extend(
            FAMILY_TENSORS
                .map(|names| named(names, ""))
                .into_iter()
                .filter(|(from, _)| size(from).is_ok()),
        );
    }
    let total = names.iter().map(|(from, _)| size(from)).sum::<Result<u64>>()?;
    let done = std::sync::Mutex::new(0);
    let convert = |(from, to): &(String, String)| {
        let mut tensor = weights.load(from, &Device::Cpu)?;
        if description.rotates_neighbours
            && (to.ends_with("attn_q.weight") || to.ends_with("attn_k.weight"))
        {
            tensor = interleave_rotary_halves(&tensor, description.head_size)?;
        }
        let quantised = QTensor::quantize(&tensor, precision(to, &tensor))?;
        if let Ok(mut done) = done.lock() {
            *done += size(from)?;
            progress(Progress { task: "Quantising the model (once)", done: *done, total });
        }
        Ok((to.clone(), quantised))
    };
    let mut tensors: Vec<_> = names.par_iter().map(convert).collect::<Result<_>>()?;
    if let Some(slowing) = &description.slowing {
        let slowing = QTensor::quantize(&Tensor::new(&slowing[..], &Device::Cpu)?, GgmlDType::F32)?;
        tensors.push(("rope_freqs.weight".into(), slowing));
    }
    Ok(tensors)
}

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
