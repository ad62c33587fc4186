//! The product of quantised weights with inputs that are rounded to bytes. Nearly all of a run's time is spent here.
//!
//! A token's sums are made in one order whatever it is batched with, so batching never changes a reply.

use std::marker::PhantomData;

use bytemuck::{cast_slice, cast_slice_mut};

use super::formats::{Format, Tile};
use crate::simd::{Kernel, Simd};

/// Writing is bound by memory, so weights are fetched this many bytes before they are used.
const PREFETCH_AHEAD: usize = 4096;
const CACHE_LINE: usize = 64;

/// Rounds one block of columns of every token.
pub(super) struct Round<'a, F> {
    pub format: PhantomData<F>,
    /// From the first token's part of the block on.
    pub input: &'a [f32],
    pub width: usize,
    pub rounded: &'a mut [u32],
}

impl<F: Format> Kernel for Round<'_, F> {
    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let tokens = self.rounded.chunks_exact_mut(F::LAYOUT.input_words());
        for (rounded, token) in tokens.zip(self.input.chunks(self.width)) {
            let exact = &token[..F::LAYOUT.columns];
            // Magnitudes order as their bits do, and an integer maximum vectorises.
            let largest =
                f32::from_bits(exact.iter().fold(0, |most, value| most.max(value.abs().to_bits())));
            let to_byte = if largest > f32::MIN_POSITIVE * 127.0 { 127.0 / largest } else { 0.0 };
            let (values, rest) = rounded.split_at_mut(F::LAYOUT.columns / 4);
            for (byte, value) in cast_slice_mut::<_, i8>(values).iter_mut().zip(exact) {
                // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
                *byte = (value * to_byte + 12_582_912.0).to_bits() as i8;
            }
            F::sum::<S>(values, &mut rest[..F::LAYOUT.sums]);
            rest[F::LAYOUT.sums] = (largest / 127.0).to_bits();
        }
    }
}

/// Multiplies some strips of rows by every token.
pub(super) struct Multiply<'a, 'b, F> {
    pub format: PhantomData<F>,
    /// From the first strip on: each strip's tiles in turn.
    pub tiles: &'a [u8],
    /// Each block of every token in turn.
    pub rounded: &'a [u32],
    /// Each token's outputs for these rows.
    pub out: &'a mut [&'b mut [f32]],
}

impl<F: Format> Kernel for Multiply<'_, '_, F> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (tokens, input_words) = (self.out.len(), F::LAYOUT.input_words());
        // As many as have room for their sums in registers.
        let together = if S::IS_WIDE { 6 } else { 4 };
        let mut tiles = self.tiles.chunks_exact(S::LANES * F::LAYOUT.bytes());
        let mut sums = vec![simd.splat(0); tokens];
        let mut unpacked =
            Unpacked::<S> { weights: [simd.splat(0); 64], scales: [simd.splat(0); 16] };
        for first_row in (0..self.out[0].len()).step_by(S::LANES) {
            for (mut inputs, bytes) in
                self.rounded.chunks_exact(tokens * input_words).zip(&mut tiles)
            {
                let (words, factors) = bytes.split_at(S::LANES * 4 * F::LAYOUT.words);
                let tile = Tile { simd, words: cast_slice(words), factors: cast_slice(factors) };
                let (packed, mut sums) = (Packed::<S, F>(&tile, PhantomData), &mut sums[..]);
                if tokens >= 2 * together {
                    unpacked.fill::<F>(&packed);
                    while sums.len() >= together {
                        match S::IS_WIDE {
                            true => add_block::<S, F, 6>(&tile, &unpacked, inputs, sums),
                            false => add_block::<S, F, 4>(&tile, &unpacked, inputs, sums),
                        }
                        (inputs, sums) = (&inputs[together * input_words..], &mut sums[together..]);
                    }
                }
                for (inputs, sums) in
                    inputs.chunks(together * input_words).zip(sums.chunks_mut(together))
                {
                    match sums.len() {
                        1 => add_block::<S, F, 1>(&tile, &packed, inputs, sums),
                        2 => add_block::<S, F, 2>(&tile, &packed, inputs, sums),
                        3 => add_block::<S, F, 3>(&tile, &packed, inputs, sums),
                        5 if S::IS_WIDE => add_block::<S, F, 5>(&tile, &packed, inputs, sums),
                        6 if S::IS_WIDE => add_block::<S, F, 6>(&tile, &packed, inputs, sums),
                        _ => add_block::<S, F, 4>(&tile, &packed, inputs, sums),
                    }
                }
            }
            for (out, sums) in self.out.iter_mut().zip(&mut sums) {
                let (out, floats) = (&mut out[first_row..], cast_slice(std::slice::from_ref(sums)));
                match out.get_mut(..S::LANES) {
                    Some(whole) => whole.copy_from_slice(floats),
                    None => out.copy_from_slice(&floats[..out.len()]),
                }
                *sums = simd.splat(0);
            }
        }
    }
}

/// Adds a tile's product with each of the first `N` tokens to `out`.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "the loops must unroll, to keep their arrays in registers"
)]
fn add_block<S: Simd, F: Format, const N: usize>(
    tile: &Tile<'_, S>,
    groups: &impl Groups<S>,
    inputs: &[u32],
    out: &mut [S::Vector],
) {
    let (simd, stride, values) = (tile.simd, F::LAYOUT.input_words(), F::LAYOUT.columns / 4);
    let (inputs, out) = (&inputs[..N * stride], &mut out[..N]);
    let mut totals = [simd.splat(0); N];
    for group in 0..F::groups::<S>() {
        groups.prefetch(group);
        let mut sums = [simd.splat(0); N];
        for token in 0..N {
            sums[token] = simd.splat(F::start(&inputs[token * stride + values..], group));
        }
        for word in 0..F::GROUP_WORDS {
            let (weights, at) = (
                groups.weights(group, word, F::GROUP_WORDS),
                group * F::GROUP_WORDS % values + word,
            );
            for token in 0..N {
                sums[token] =
                    simd.dot(sums[token], weights, simd.splat(inputs[token * stride + at]));
            }
        }
        let scale = groups.scale(group);
        for token in 0..N {
            // With VNNI the integer multipliers are the bottleneck, so scaling is left to those for floats.
            totals[token] = match S::HAS_VNNI {
                true => simd.multiply_add(simd.to_floats(sums[token]), scale, totals[token]),
                false => simd.add(totals[token], simd.dot_halves(sums[token], scale)),
            };
        }
    }
    for token in 0..N {
        let total = if S::HAS_VNNI { totals[token] } else { simd.to_floats(totals[token]) };
        let product = F::finish(tile, total, &inputs[token * stride + values..]);
        out[token] =
            simd.multiply_add(product, simd.splat(inputs[token * stride + stride - 1]), out[token]);
    }
}

/// A tile's groups as the instructions take them.
trait Groups<S: Simd> {
    fn weights(&self, group: usize, word: usize, group_words: usize) -> S::Vector;
    fn scale(&self, group: usize) -> S::Vector;
    fn prefetch(&self, _group: usize) {}
}

/// For a few tokens, weights are unpacked as they are used.
struct Packed<'a, S: Simd, F>(&'a Tile<'a, S>, PhantomData<F>);

impl<S: Simd, F: Format> Groups<S> for Packed<'_, S, F> {
    #[inline(always)]
    fn weights(&self, group: usize, word: usize, _: usize) -> S::Vector {
        F::weights(self.0, group, word)
    }

    #[inline(always)]
    fn scale(&self, group: usize) -> S::Vector {
        let (simd, scale) = (self.0.simd, F::scale(self.0, group));
        match S::HAS_VNNI {
            true => simd.to_floats(scale),
            false => simd.xor(simd.field(scale, 0, 0xffff), simd.shift_left(scale, 16)),
        }
    }

    #[inline(always)]
    fn prefetch(&self, group: usize) {
        let lines = (S::LANES * F::LAYOUT.bytes()).div_ceil(CACHE_LINE * F::groups::<S>());
        let ahead = self.0.words.as_ptr().cast::<u8>().wrapping_add(PREFETCH_AHEAD);
        for line in 0..lines {
            self.0.simd.prefetch(ahead.wrapping_add((group * lines + line) * CACHE_LINE));
        }
    }
}

/// For many, they are unpacked once, into the first-level cache.
struct Unpacked<S: Simd> {
    weights: [S::Vector; 64],
    scales: [S::Vector; 16],
}

impl<S: Simd> Unpacked<S> {
    #[inline(always)]
    fn fill<F: Format>(&mut self, packed: &Packed<'_, S, F>) {
        for group in 0..F::groups::<S>() {
            packed.prefetch(group);
            for word in 0..F::GROUP_WORDS {
                self.weights[group * F::GROUP_WORDS + word] =
                    packed.weights(group, word, F::GROUP_WORDS);
            }
            self.scales[group] = packed.scale(group);
        }
    }
}

impl<S: Simd> Groups<S> for Unpacked<S> {
    #[inline(always)]
    fn weights(&self, group: usize, word: usize, group_words: usize) -> S::Vector {
        self.weights[group * group_words + word]
    }

    #[inline(always)]
    fn scale(&self, group: usize) -> S::Vector {
        self.scales[group]
    }
}
