//! A two-layer Llama with random weights and a byte vocabulary, so that tests download nothing.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use serde_json::{Map, json};
use tempfile::TempDir;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

/// Values spread over -1 to 1 that depend only on the seed.
pub(crate) fn noise(rows: usize, columns: usize, seed: usize) -> Tensor {
    let mut bytes = vec![0; rows * columns];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    let values = bytes.into_iter().map(|byte| f32::from(byte) / 127.5 - 1.0).collect();
    Tensor::from_vec(values, (rows, columns), &Device::Cpu).unwrap()
}

pub(crate) fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, json: serde_json::Value| {
        std::fs::write(folder.path().join(name), json.to_string()).unwrap()
    };
    write(
        "config.json",
        json!({
            "model_type": "llama", "hidden_size": 256, "intermediate_size": 256, "vocab_size": 257,
            "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
            "rms_norm_eps": 1e-5, "rope_theta": 100.0, "max_position_embeddings": 1024, "eos_token_id": 256,
        }),
    );
    let template =
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}assistant:";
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

    let mut matrices = vec![("model.embed_tokens".to_owned(), 257), ("lm_head".into(), 257)];
    let mut norms = vec!["model.norm".to_owned()];
    for layer in ["model.layers.0", "model.layers.1"] {
        matrices.extend(
            [("q", 256), ("k", 128), ("v", 128), ("o", 256)]
                .map(|(name, rows)| (format!("{layer}.self_attn.{name}_proj"), rows)),
        );
        matrices
            .extend(["gate", "up", "down"].map(|name| (format!("{layer}.mlp.{name}_proj"), 256)));
        norms.extend(["input", "post_attention"].map(|name| format!("{layer}.{name}_layernorm")));
    }
    let matrices = matrices
        .into_iter()
        .enumerate()
        .map(|(seed, (name, rows))| (name, (noise(rows, 256, seed) / 8.0).unwrap()));
    let norms =
        norms.into_iter().map(|name| (name, Tensor::ones(256, DType::F32, &Device::Cpu).unwrap()));
    let tensors: HashMap<_, _> =
        matrices.chain(norms).map(|(name, tensor)| (format!("{name}.weight"), tensor)).collect();
    candle_core::safetensors::save(&tensors, folder.path().join("model.safetensors")).unwrap();
    folder
}
