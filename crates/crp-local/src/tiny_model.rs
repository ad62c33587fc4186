//! Four-layer models with random weights and a byte vocabulary, so that tests download nothing.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use candle_core::{Device, Tensor};
use serde_json::{Map, json};
use tempfile::TempDir;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use crate::{
    convert::{self, Precision},
    gguf::Gguf,
    sequence::Sequence,
    transformer::{Reading, Transformer},
};

/// Values spread over -1 to 1 that depend only on the seed.
pub(crate) fn noise(rows: usize, columns: usize, seed: usize) -> Tensor {
    let mut bytes = vec![0; rows * columns];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    let values = bytes.into_iter().map(|byte| f32::from(byte) / 127.5 - 1.0).collect();
    Tensor::from_vec(values, (rows, columns), &Device::Cpu).unwrap()
}

pub(crate) fn flat(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// The largest difference, as a share of the largest value that is expected.
pub(crate) fn distance(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let differences = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
    differences.max_by(f32::total_cmp).unwrap()
        / expected.iter().fold(0f32, |most, value| most.max(value.abs()))
}

/// The model in `folder`, quantised into a file of another.
pub(crate) fn quantised(folder: &Path) -> (TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("model.gguf");
    convert::to_gguf(folder, &path, Precision::Q4K, &|_| {}).unwrap();
    (scratch, path)
}

pub(crate) fn load(folder: &Path) -> Transformer {
    let (_scratch, path) = quantised(folder);
    let gguf = Gguf::open(&path).unwrap();
    Transformer::new(&gguf.header().metadata, &gguf.weights(&Device::Cpu).unwrap()).unwrap()
}

/// The logits of what follows `tokens`.
pub(crate) fn after(model: &Transformer, sequence: &mut Sequence, tokens: &[u32]) -> Vec<f32> {
    model.read(&mut [Reading { sequence, tokens: tokens.into(), scored: 1 }]).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Llama,
    Llama3,
    SmolLm3,
    Qwen2,
    Qwen3,
}

pub(crate) fn folder() -> TempDir {
    of(Family::Llama, 256)
}

pub(crate) fn of(family: Family, width: usize) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, json: serde_json::Value| {
        std::fs::write(folder.path().join(name), json.to_string()).unwrap()
    };
    // Qwen3's heads are wider than their share.
    let head = if family == Family::Qwen3 { width / 2 } else { width / 4 };
    // Only every fourth layer of SmolLM3 lacks positions.
    let layers = if family == Family::SmolLm3 { 4 } else { 2 };
    let mut config = json!({
        "model_type": format!("{family:?}").to_lowercase().replace("llama3", "llama"),
        "hidden_size": width, "intermediate_size": width, "vocab_size": 257, "head_dim": head,
        "num_hidden_layers": layers, "num_attention_heads": 4, "num_key_value_heads": 2,
        "rms_norm_eps": 1e-5, "rope_theta": 100.0, "max_position_embeddings": 1024, "eos_token_id": 256,
        "sliding_window": 1024, "use_sliding_window": false, "max_window_layers": 2,
        "tie_word_embeddings": false, "attention_bias": false, "hidden_act": "silu",
    });
    if family == Family::Llama3 {
        config["rope_scaling"] = json!({
            "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        });
    }
    if family == Family::SmolLm3 {
        config["no_rope_layers"] = json!([1, 1, 1, 0]);
    }
    write("config.json", config);
    let template = "{# SmolLM #}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant:";
    write("tokenizer_config.json", json!({"chat_template": template}));
    let mut alphabet: Vec<_> = ByteLevel::alphabet().into_iter().collect();
    alphabet.sort();
    let vocabulary: Map<_, _> =
        alphabet.iter().zip(0..).map(|(byte, id)| (byte.to_string(), json!(id))).collect();
    let byte_level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true});
    write(
        "tokenizer.json",
        json!({
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
            "pre_tokenizer": byte_level, "decoder": byte_level,
            "added_tokens": [{
                "id": 256, "content": "<|end|>", "special": true,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            }],
        }),
    );

    let mut tensors = HashMap::new();
    let mut add = |name: String, shape: &[usize]| {
        let values = noise(1, shape.iter().product(), tensors.len()).reshape(shape).unwrap();
        let (spread, middle) = match shape {
            [_, _] => (2.0 / (width as f64).sqrt(), 0.0),
            _ => (0.5, f64::from(name.contains("norm"))),
        };
        tensors.insert(name, values.affine(spread, middle).unwrap());
    };
    add("model.embed_tokens.weight".into(), &[257, width]);
    add("lm_head.weight".into(), &[257, width]);
    add("model.norm.weight".into(), &[width]);
    for layer in (0..layers).map(|layer| format!("model.layers.{layer}")) {
        for (name, heads) in [("q", 4), ("k", 2), ("v", 2)] {
            add(format!("{layer}.self_attn.{name}_proj.weight"), &[heads * head, width]);
            match family {
                Family::Qwen2 => {
                    add(format!("{layer}.self_attn.{name}_proj.bias"), &[heads * head])
                }
                Family::Qwen3 if name != "v" => {
                    add(format!("{layer}.self_attn.{name}_norm.weight"), &[head])
                }
                _ => {}
            }
        }
        add(format!("{layer}.self_attn.o_proj.weight"), &[width, 4 * head]);
        for name in ["gate", "up", "down"] {
            add(format!("{layer}.mlp.{name}_proj.weight"), &[width, width]);
        }
        for name in ["input", "post_attention"] {
            add(format!("{layer}.{name}_layernorm.weight"), &[width]);
        }
    }
    candle_core::safetensors::save(&tensors, folder.path().join("model.safetensors")).unwrap();
    folder
}
