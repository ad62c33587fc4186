//! A BERT encoder over slices. candle's spends most of its time outside the matrix products, and
//! cannot run texts of different lengths together without padding.

use candle_core::{
    Device, Result, Tensor,
    quantized::{GgmlDType, QTensor},
};
use serde::Deserialize;

use crate::{
    linear::{self, Matrix},
    maths::{add, centre, gelu, multiply, normalise, softmax},
    tensors::Tensors,
};

#[derive(Deserialize)]
pub(crate) struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

pub(crate) struct Bert {
    config: Config,
    words: Vec<f32>,
    positions: Vec<f32>,
    kinds: Vec<f32>,
    norm: Affine,
    layers: Vec<Layer>,
}

struct Layer {
    query_key_value: [Affine; 3],
    attention_output: Affine,
    attention_norm: Affine,
    up: Affine,
    down: Affine,
    norm: Affine,
}

/// A linear layer or a layer norm.
pub(crate) struct Affine {
    weight: Vec<f32>,
    bias: Vec<f32>,
    /// Takes the place of `weight`.
    quantised: Option<Matrix>,
}

impl Affine {
    pub(crate) fn load(weights: &Tensors, name: &str, shape: &[usize]) -> Result<Self> {
        Ok(Self {
            weight: weights.floats(&format!("{name}.weight"), shape)?,
            bias: weights.floats(&format!("{name}.bias"), &shape[..1])?,
            quantised: None,
        })
    }

    fn quantise(&mut self) -> Result<()> {
        let shape = [self.bias.len(), self.weight.len() / self.bias.len()];
        if let Some(packing) = linear::packing(GgmlDType::Q8_0, &shape, &Device::Cpu) {
            let exact =
                Tensor::from_vec(std::mem::take(&mut self.weight), &shape[..], &Device::Cpu)?;
            self.quantised =
                Matrix::repack(vec![(packing, QTensor::quantize(&exact, packing.kind)?.data()?)])?
                    .pop();
        }
        Ok(())
    }

    pub(crate) fn linear(&self, input: &[f32]) -> Vec<f32> {
        let inner = self
            .quantised
            .as_ref()
            .map_or(self.weight.len() / self.bias.len(), |matrix| matrix.packing.columns);
        let mut output = vec![0.0; input.len() / inner * self.bias.len()];
        match &self.quantised {
            Some(matrix) => matrix.multiply(input, &mut output),
            None => multiply(input, inner, &self.weight, true, &mut output),
        }
        output.chunks_mut(self.bias.len()).for_each(|row| add(row, &self.bias));
        output
    }

    fn normalise(&self, rows: &mut [f32], epsilon: f32) {
        for row in rows.chunks_mut(self.bias.len()) {
            centre(row);
            normalise(row, &self.weight, epsilon);
            add(row, &self.bias);
        }
    }
}

impl Bert {
    pub(crate) fn load(config: Config, weights: &Tensors) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let affine = |name: String, shape: &[usize]| Affine::load(weights, &name, shape);
        let table = |name: &str, rows| {
            weights.floats(&format!("embeddings.{name}_embeddings.weight"), &[rows, width])
        };
        let layer = |index| {
            let part = |name: &str, shape: &[usize]| {
                affine(format!("encoder.layer.{index}.{name}"), shape)
            };
            let [query, key, value] = ["query", "key", "value"]
                .map(|name| part(&format!("attention.self.{name}"), &[width, width]));
            Ok(Layer {
                query_key_value: [query?, key?, value?],
                attention_output: part("attention.output.dense", &[width, width])?,
                attention_norm: part("attention.output.LayerNorm", &[width])?,
                up: part("intermediate.dense", &[inner, width])?,
                down: part("output.dense", &[width, inner])?,
                norm: part("output.LayerNorm", &[width])?,
            })
        };
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            kinds: table("token_type", config.type_vocab_size)?,
            norm: affine("embeddings.LayerNorm".into(), &[width])?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            config,
        })
    }

    /// With its layers in eight bits, where there is a kernel for that.
    pub(crate) fn quantised(mut self) -> Result<Self> {
        for Layer { query_key_value, attention_output, up, down, .. } in &mut self.layers {
            query_key_value
                .iter_mut()
                .chain([attention_output, up, down])
                .try_for_each(Affine::quantise)?;
        }
        Ok(self)
    }

    /// For a model whose first token is not at position 0.
    pub(crate) fn counting_from(mut self, position: usize) -> Self {
        self.positions.drain(..position * self.config.hidden_size);
        self
    }

    /// The last hidden state of a text's first token.
    pub(crate) fn first(&self, tokens: &[u32]) -> Vec<f32> {
        let mut hidden = self.states(tokens);
        hidden.truncate(self.config.hidden_size);
        hidden
    }

    /// The last hidden state of each token, end to end.
    pub(crate) fn states(&self, tokens: &[u32]) -> Vec<f32> {
        self.encode(&[tokens.to_vec()]).0
    }

    /// The mean of each text's last hidden states. No text may be empty.
    pub(crate) fn means(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let (width, (hidden, spans)) = (self.config.hidden_size, self.encode(texts));
        let mean = |rows: &[f32]| {
            let mut sum = vec![0.0; width];
            rows.chunks(width).for_each(|row| add(&mut sum, row));
            sum.into_iter().map(|sum| sum * width as f32 / rows.len() as f32).collect()
        };
        spans.into_iter().map(|span| mean(&hidden[span])).collect()
    }

    /// The last hidden states, and where each text's are.
    fn encode(&self, texts: &[Vec<u32>]) -> (Vec<f32>, Vec<std::ops::Range<usize>>) {
        let (width, epsilon) = (self.config.hidden_size, self.config.layer_norm_eps);
        let (mut hidden, mut spans) = (Vec::new(), Vec::new());
        for tokens in texts {
            let start = hidden.len();
            for (&token, position) in tokens.iter().zip(self.positions.chunks(width)) {
                let mut row = position.to_vec();
                add(&mut row, self.words.chunks(width).nth(token as usize).unwrap_or_default());
                add(&mut row, &self.kinds);
                hidden.extend(row);
            }
            spans.push(start..hidden.len());
        }
        self.norm.normalise(&mut hidden, epsilon);
        for layer in &self.layers {
            let projected = layer.query_key_value.each_ref().map(|part| part.linear(&hidden));
            let mut mixed = vec![0.0; hidden.len()];
            for span in &spans {
                self.attend(
                    projected.each_ref().map(|part| &part[span.clone()]),
                    &mut mixed[span.clone()],
                );
            }
            add(&mut hidden, &layer.attention_output.linear(&mixed));
            layer.attention_norm.normalise(&mut hidden, epsilon);
            let mut inner = layer.up.linear(&hidden);
            gelu(&mut inner);
            add(&mut hidden, &layer.down.linear(&inner));
            layer.norm.normalise(&mut hidden, epsilon);
        }
        (hidden, spans)
    }

    /// One text's attention. Each slice is `(tokens, width)`.
    fn attend(&self, query_key_value: [&[f32]; 3], mixed: &mut [f32]) {
        let width = self.config.hidden_size;
        let (tokens, size) = (mixed.len() / width, width / self.config.num_attention_heads);
        let (mut scores, mut out) = (vec![0.0; tokens * tokens], vec![0.0; tokens * size]);
        for head in (0..width).step_by(size) {
            let [mut queries, keys, values] = query_key_value.map(|all| {
                all.chunks(width).map(|row| &row[head..head + size]).collect::<Vec<_>>().concat()
            });
            queries.iter_mut().for_each(|value| *value /= (size as f32).sqrt());
            multiply(&queries, size, &keys, true, &mut scores);
            scores.chunks_mut(tokens).for_each(softmax);
            multiply(&scores, tokens, &values, false, &mut out);
            for (row, out) in mixed.chunks_mut(width).zip(out.chunks(size)) {
                row[head..head + size].copy_from_slice(out);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::DType;
    use candle_nn::{VarBuilder, VarMap};
    use candle_transformers::models::bert::BertModel;
    use serde_json::{from_value, json};

    use super::*;
    use crate::tiny_model::{distance, noise};

    #[test]
    fn texts_run_together_agree_with_candles_bert() {
        let config = json!({
            "vocab_size": 20, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4,
            "max_position_embeddings": 16, "type_vocab_size": 2, "layer_norm_eps": 1e-12,
            "hidden_act": "gelu", "hidden_dropout_prob": 0.0, "initializer_range": 0.02, "pad_token_id": 0,
        });
        let variables = VarMap::new();
        let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
        let reference = BertModel::load(weights, &from_value(config.clone()).unwrap()).unwrap();
        for (name, variable) in variables.data().lock().unwrap().iter() {
            let seed = name.bytes().map(usize::from).sum();
            variable
                .set(&noise(1, variable.elem_count(), seed).reshape(variable.shape()).unwrap())
                .unwrap();
        }
        let texts = [vec![1, 7, 19, 3, 2], vec![1, 2]];
        let file = tempfile::NamedTempFile::new().unwrap();
        variables.save(file.path()).unwrap();
        let weights = Tensors::open(file.path()).unwrap();
        let model = Bert::load(from_value(config).unwrap(), &weights).unwrap();
        let found = model.means(&texts);
        assert!(
            distance(&model.quantised().unwrap().means(&texts).concat(), &found.concat()) < 0.05
        );
        for (text, found) in texts.iter().zip(found) {
            let tokens = Tensor::new(&text[..], &Device::Cpu).unwrap().unsqueeze(0).unwrap();
            let hidden = reference.forward(&tokens, &tokens.zeros_like().unwrap(), None).unwrap();
            let expected: Vec<f32> = hidden.mean(1).unwrap().squeeze(0).unwrap().to_vec1().unwrap();
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3),
                "{found:?} {expected:?}"
            );
        }
    }
}
