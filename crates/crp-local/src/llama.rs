//! The Llama transformer over GGUF weights.
//!
//! candle's own `quantized_llama` keeps its KV cache private and stops at 4,096 tokens. Here the
//! cache is the caller's, so it can be cut back to any shared prefix.

use std::{collections::HashMap, fs::File, sync::Arc};

use candle_core::{
    DType, Device, Module, Result, Tensor, bail,
    quantized::{
        QTensor,
        gguf_file::{Content, Value},
    },
};
use candle_nn::{RmsNorm, ops, rotary_emb::rope_i};

use crate::linear::Linear;

pub(crate) struct Llama {
    embedding: Arc<QTensor>,
    layers: Vec<Layer>,
    output_norm: RmsNorm,
    output: Linear,
    heads: usize,
    kv_heads: usize,
    head_size: usize,
    /// `(1, head_size / 2)`: the angle that each pair turns by for one position.
    frequencies: Tensor,
    pub context_length: usize,
    pub vocabulary_size: usize,
}

struct Layer {
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    attention_output: Linear,
    feed_forward_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

/// The tokens that have been read, with each layer's keys and values for them.
#[derive(Default)]
pub(crate) struct Sequence {
    pub tokens: Vec<u32>,
    /// `(kv_heads, capacity, head_size)` each. Positions past `tokens.len()` are stale.
    layers: Vec<[Tensor; 2]>,
}

impl Llama {
    pub(crate) fn load(gguf: &Content, file: &mut File, device: &Device) -> Result<Self> {
        let architecture = entry(&gguf.metadata, "general.architecture")?.to_string()?;
        if architecture != "llama" || gguf.tensor_infos.contains_key("rope_freqs.weight") {
            bail!(
                "the embedded engine runs plain Llama models, and this is {architecture:?} or has scaled positions; serve it with Ollama instead"
            );
        }
        let setting = |key: &str| entry(&gguf.metadata, &format!("llama.{key}"));
        let count = |key: &str| match setting(key)?.to_u32()? {
            0 => bail!("llama.{key} is 0"),
            count => Ok(count as usize),
        };
        let heads = count("attention.head_count")?;
        let head_size = count("embedding_length")? / heads;
        let epsilon = f64::from(setting("attention.layer_norm_rms_epsilon")?.to_f32()?);
        let base = setting("rope.freq_base").and_then(Value::to_f32).unwrap_or(1e4);
        let frequencies =
            (0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f32 / head_size as f32));

        let tensor =
            |name: &str| gguf.tensor(&mut &*file, &format!("{name}.weight"), device).map(Arc::new);
        let linear = |name: &str| Linear::new(tensor(name)?);
        let norm = |name: &str| {
            tensor(name)?.dequantize(device).map(|weight| RmsNorm::new(weight, epsilon))
        };
        let layer = |index| {
            let linear = |name| linear(&format!("blk.{index}.{name}"));
            Ok(Layer {
                attention_norm: norm(&format!("blk.{index}.attn_norm"))?,
                query: linear("attn_q")?,
                key: linear("attn_k")?,
                value: linear("attn_v")?,
                attention_output: linear("attn_output")?,
                feed_forward_norm: norm(&format!("blk.{index}.ffn_norm"))?,
                gate: linear("ffn_gate")?,
                up: linear("ffn_up")?,
                down: linear("ffn_down")?,
            })
        };
        let embedding = tensor("token_embd")?;
        let tied = !gguf.tensor_infos.contains_key("output.weight");
        Ok(Self {
            layers: (0..count("block_count")?).map(layer).collect::<Result<_>>()?,
            output_norm: norm("output_norm")?,
            output: if tied { Linear::new(embedding.clone())? } else { linear("output")? },
            heads,
            kv_heads: count("attention.head_count_kv").unwrap_or(heads),
            head_size,
            frequencies: Tensor::from_iter(frequencies, device)?.unsqueeze(0)?,
            context_length: count("context_length")?,
            vocabulary_size: embedding.shape().dims2()?.0,
            embedding,
        })
    }

    /// Appends `tokens` to `sequence` in one pass, and returns the last one's hidden state.
    pub(crate) fn read(&self, sequence: &mut Sequence, tokens: &[u32]) -> Result<Tensor> {
        let device = self.frequencies.device();
        let (start, end) = (sequence.tokens.len(), sequence.tokens.len() + tokens.len());
        self.reserve(sequence, end)?;
        let positions = Tensor::arange(start as f32, end as f32, device)?.unsqueeze(1)?;
        let angles = positions.broadcast_mul(&self.frequencies)?;
        let rotation = [angles.cos()?, angles.sin()?];
        let future = (start..end).flat_map(|query| {
            (0..end).map(move |key| if key > query { f32::NEG_INFINITY } else { 0.0 })
        });
        let mask = Tensor::from_iter(future, device)?.reshape((tokens.len(), end))?;

        let mut hidden = self.embedding.embedding(&Tensor::new(tokens, device)?)?;
        for (layer, cache) in self.layers.iter().zip(&sequence.layers) {
            let attended = self.attend(
                layer,
                &layer.attention_norm.forward(&hidden)?,
                cache,
                &rotation,
                &mask,
            )?;
            hidden = (hidden + attended)?;
            let normed = layer.feed_forward_norm.forward(&hidden)?;
            let gated = (layer.gate.forward(&normed)?.silu()? * layer.up.forward(&normed)?)?;
            hidden = (hidden + layer.down.forward(&gated)?)?;
        }
        sequence.tokens.extend_from_slice(tokens);
        hidden.narrow(0, tokens.len().saturating_sub(1), 1)
    }

    /// The score of each possible next token.
    pub(crate) fn logits(&self, hidden: &Tensor) -> Result<Vec<f32>> {
        self.output.forward(&self.output_norm.forward(hidden)?)?.flatten_all()?.to_vec1()
    }

    fn attend(
        &self,
        layer: &Layer,
        input: &Tensor,
        [keys, values]: &[Tensor; 2],
        [cos, sin]: &[Tensor; 2],
        mask: &Tensor,
    ) -> Result<Tensor> {
        let (tokens, end) = mask.dims2()?;
        let by_head = |linear: &Linear| {
            linear
                .forward(input)?
                .reshape((tokens, (), self.head_size))?
                .transpose(0, 1)?
                .contiguous()
        };
        let rotated = |linear| rope_i(&by_head(linear)?.unsqueeze(0)?, cos, sin)?.squeeze(0);
        keys.slice_set(&rotated(&layer.key)?, 1, end - tokens)?;
        values.slice_set(&by_head(&layer.value)?, 1, end - tokens)?;

        // Query heads that share a key head are stacked, so the cache is never copied.
        let queries = (rotated(&layer.query)? / (self.head_size as f64).sqrt())?;
        let queries = queries.reshape((self.kv_heads, (), self.head_size))?;
        let scores =
            queries.matmul(&keys.narrow(1, 0, end)?.t()?)?.reshape((self.heads, tokens, end))?;
        let weights = ops::softmax_last_dim(&scores.broadcast_add(mask)?)?.reshape((
            self.kv_heads,
            (),
            end,
        ))?;
        let mixed = weights.matmul(&values.narrow(1, 0, end)?)?.reshape((
            self.heads,
            tokens,
            self.head_size,
        ))?;
        layer.attention_output.forward(&mixed.transpose(0, 1)?.reshape((tokens, ()))?)
    }

    fn reserve(&self, sequence: &mut Sequence, length: usize) -> Result<()> {
        if sequence.layers.first().is_some_and(|[keys, _]| keys.dims()[1] >= length) {
            return Ok(());
        }
        let shape = (self.kv_heads, length.next_power_of_two().max(512), self.head_size);
        let grow = |layer: usize, which: usize| {
            let grown = Tensor::zeros(shape, DType::F32, self.frequencies.device())?;
            sequence.layers.get(layer).map_or(Ok(()), |old| grown.slice_set(&old[which], 1, 0))?;
            Ok::<_, candle_core::Error>(grown)
        };
        sequence.layers = (0..self.layers.len())
            .map(|layer| Ok([grow(layer, 0)?, grow(layer, 1)?]))
            .collect::<Result<_>>()?;
        Ok(())
    }
}

pub(crate) fn entry<'a>(metadata: &'a HashMap<String, Value>, key: &str) -> Result<&'a Value> {
    metadata.get(key).map_or_else(|| bail!("the GGUF file has no {key}"), Ok)
}

#[cfg(test)]
mod tests {
    use candle_transformers::models::llama as reference;

    use super::*;
    use crate::{convert, tiny_model};

    fn cosine(a: &[f32], b: &[f32]) -> f32 {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
    }

    fn load(folder: &std::path::Path) -> Llama {
        let path = folder.join("tiny.gguf");
        convert::to_gguf(folder, &path, &|_| {}).unwrap();
        let mut file = File::open(path).unwrap();
        Llama::load(&Content::read(&mut file).unwrap(), &mut file, &Device::Cpu).unwrap()
    }

    #[test]
    fn a_converted_model_agrees_with_candles_unquantised_llama() {
        let folder = tiny_model::folder();
        let config: reference::LlamaConfig =
            serde_json::from_slice(&std::fs::read(folder.path().join("config.json")).unwrap())
                .unwrap();
        let config = config.into_config(false);
        let weights = std::fs::read(folder.path().join("model.safetensors")).unwrap();
        let weights =
            candle_nn::VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)
                .unwrap();
        let mut cache = reference::Cache::new(false, DType::F32, &config, &Device::Cpu).unwrap();
        let tokens = [5u32, 80, 17, 200, 33, 9, 120];
        let input = Tensor::new(&[tokens], &Device::Cpu).unwrap();
        let expected = reference::Llama::load(weights, &config)
            .unwrap()
            .forward(&input, 0, &mut cache)
            .unwrap();

        let llama = load(folder.path());
        let found = llama.logits(&llama.read(&mut Sequence::default(), &tokens).unwrap()).unwrap();
        let agreement = cosine(&found, &expected.flatten_all().unwrap().to_vec1().unwrap());
        assert!(agreement > 0.95, "{agreement}");
    }

    #[test]
    fn a_cache_that_was_cut_back_and_has_grown_gives_the_same_logits() {
        let llama = load(tiny_model::folder().path());
        let tokens: Vec<u32> = (0..520).map(|n| n * 7 % 250).collect();
        let at_once =
            llama.logits(&llama.read(&mut Sequence::default(), &tokens).unwrap()).unwrap();

        let mut sequence = Sequence::default();
        llama.read(&mut sequence, &[&tokens[..500], &[1, 2, 3]].concat()).unwrap();
        sequence.tokens.truncate(500);
        llama.read(&mut sequence, &tokens[500..519]).unwrap();
        let in_parts = llama.logits(&llama.read(&mut sequence, &tokens[519..]).unwrap()).unwrap();
        assert!(cosine(&at_once, &in_parts) > 0.999);
    }
}
