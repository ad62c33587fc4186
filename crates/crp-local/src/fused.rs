//! Attention and the feed-forward gate. On a CPU each is one vectorised pass, because candle takes
//! its exponentials one at a time. Any other device gets the same sums from candle's operations.

use candle_core::{CpuStorage, CustomOp2, CustomOp3, Layout, Result, Shape, Tensor, bail};
use candle_nn::ops;

use crate::{
    maths::{multiply, silu_times, softmax},
    parallel::for_each_chunk,
};

/// Causal attention for the last tokens before `end`. `queries` is `(heads, tokens, head_size)` and
/// already scaled, as is the result; the caches are `(kv_heads, capacity, head_size)`.
pub(crate) fn attention(
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    end: usize,
) -> Result<Tensor> {
    match queries.device().is_cpu() {
        true => queries.apply_op3_no_bwd(keys, values, &Attention { end }),
        false => portable_attention(queries, keys, values, end),
    }
}

/// `silu(gate) * up`.
pub(crate) fn gated(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    if gate.device().is_cpu() { gate.apply_op2_no_bwd(up, &Gated) } else { gate.silu()? * up }
}

fn portable_attention(
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    end: usize,
) -> Result<Tensor> {
    let (heads, tokens, head_size) = queries.dims3()?;
    let future = (end - tokens..end).flat_map(|query| {
        (0..end).map(move |key| if key > query { f32::NEG_INFINITY } else { 0.0 })
    });
    let mask = Tensor::from_iter(future, queries.device())?.reshape((tokens, end))?;
    // Query heads that share a key head are stacked, so the cache is never copied.
    let stacked = queries.reshape((keys.dim(0)?, (), head_size))?;
    let scores = stacked.matmul(&keys.narrow(1, 0, end)?.t()?)?.reshape((heads, tokens, end))?;
    let weights =
        ops::softmax_last_dim(&scores.broadcast_add(&mask)?)?.reshape((keys.dim(0)?, (), end))?;
    weights.matmul(&values.narrow(1, 0, end)?)?.reshape((heads, tokens, head_size))
}

pub(crate) fn floats<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else {
        bail!("a tensor is not contiguous")
    };
    Ok(&storage.as_slice()?[start..end])
}

struct Attention {
    end: usize,
}

impl CustomOp3 for Attention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn cpu_fwd(
        &self,
        queries: &CpuStorage,
        layout: &Layout,
        keys: &CpuStorage,
        key_layout: &Layout,
        values: &CpuStorage,
        value_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let ((heads, tokens, size), end) = (layout.shape().dims3()?, self.end);
        let (kv_heads, capacity, _) = key_layout.shape().dims3()?;
        let (queries, keys, values) =
            (floats(queries, layout)?, floats(keys, key_layout)?, floats(values, value_layout)?);
        let rows = heads / kv_heads * tokens;
        let mut mixed = vec![0.0; queries.len()];
        for_each_chunk(&mut mixed, rows * size, |head, mixed| {
            let cached = head * capacity * size..(head * capacity + end) * size;
            let mut scores = vec![0.0; rows * end];
            multiply(
                &queries[head * rows * size..][..rows * size],
                size,
                &keys[cached.clone()],
                true,
                &mut scores,
            );
            for (row, scores) in scores.chunks_mut(end).enumerate() {
                let (past, future) = scores.split_at_mut(end - tokens + row % tokens + 1);
                softmax(past);
                future.fill(0.0);
            }
            multiply(&scores, end, &values[cached], false, mixed);
        });
        Ok((CpuStorage::F32(mixed), layout.shape().clone()))
    }
}

struct Gated;

impl CustomOp2 for Gated {
    fn name(&self) -> &'static str {
        "gated"
    }

    fn cpu_fwd(
        &self,
        gate: &CpuStorage,
        layout: &Layout,
        up: &CpuStorage,
        up_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        const CHUNK: usize = 16_384;
        let (gate, up) = (floats(gate, layout)?, floats(up, up_layout)?);
        if gate.len() != up.len() {
            bail!("the feed-forward matrices differ in size");
        }
        let mut out = vec![0.0; gate.len()];
        for_each_chunk(&mut out, CHUNK, |number, out| {
            silu_times(&gate[number * CHUNK..], &up[number * CHUNK..], out)
        });
        Ok((CpuStorage::F32(out), layout.shape().clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tiny_model::noise;

    fn assert_close(a: Tensor, b: Tensor) {
        let error = (a - b).unwrap().abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
        assert!(error < 1e-4, "off by {error}");
    }

    #[test]
    fn the_fused_operations_agree_with_candles() {
        let cache = |seed| noise(2 * 50, 32, seed).reshape((2, 50, 32)).unwrap();
        for tokens in [1, 7] {
            let queries = noise(4 * tokens, 32, 3).reshape((4, tokens, 32)).unwrap();
            assert_close(
                attention(&queries, &cache(1), &cache(2), 41).unwrap(),
                portable_attention(&queries, &cache(1), &cache(2), 41).unwrap(),
            );
        }
        let (gate, up) = ((noise(3, 9000, 4) * 100.0).unwrap(), noise(3, 9000, 5));
        assert_close(gated(&gate, &up).unwrap(), (gate.silu().unwrap() * up).unwrap());
    }
}
