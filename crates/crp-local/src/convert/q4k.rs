//! Rounds 256 weights to one block of GGUF's Q4_K, in which each sub-block of 32 has sixteen evenly
//! spaced levels: `d * scale * nibble - dmin * minimum`.

use std::array::from_fn;

use half::f16;
use multiversion::multiversion;

pub(super) const BLOCK: usize = 256;
/// `d`, `dmin`, 12 bytes of 6-bit scales and minimums, 128 bytes of nibbles.
pub(super) const BLOCK_BYTES: usize = 144;

/// One value for each sub-block, so that all eight are fitted at once.
type Lanes = [f32; 8];

/// The steps that a sub-block's range is tried with. Past 15, an extreme weight is clipped.
const STEPS: [f32; 5] = [14.6, 15.05, 15.5, 15.95, 16.4];

/// Leaves in `values` what the block stands for. An error counts by its column's `importance`.
#[multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn round(values: &mut [f32; BLOCK], importance: &[f32]) -> [u8; BLOCK_BYTES] {
    let by_lane = |values: &[f32]| from_fn(|at| from_fn(|sub| values[32 * sub + at]));
    let (steps, lows) = fit(&by_lane(values), &by_lane(importance));
    let ((d, scales), (dmin, minimums)) = (six_bits(steps), six_bits(lows.map(|low| -low)));
    let mut block = [0; BLOCK_BYTES];
    block[..4].copy_from_slice([d, dmin].map(f16::to_le_bytes).as_flattened());
    for sub in 0..4 {
        block[4 + sub] = scales[sub] | (scales[sub + 4] >> 4 << 6);
        block[8 + sub] = minimums[sub] | (minimums[sub + 4] >> 4 << 6);
        block[12 + sub] = (scales[sub + 4] & 15) | (minimums[sub + 4] << 4);
    }
    for (sub, values) in values.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let step = d.to_f32() * f32::from(scales[sub]);
        let low = -dmin.to_f32() * f32::from(minimums[sub]);
        let per_step = if step > 0.0 { step.recip() } else { 0.0 };
        for (value, byte) in values.iter_mut().zip(&mut block[16 + 32 * (sub / 2)..]) {
            let level = nearest((*value - low) * per_step, 15.0);
            *value = step * level + low;
            *byte |= ((level + ROUNDER).to_bits() as u8) << (4 * (sub % 2));
        }
    }
    block
}

/// Each sub-block's step and lowest level. Several ways to assign the levels are tried, and a line is
/// fitted to each by weighted least squares. The format's lowest level is never above zero.
#[inline(always)]
fn fit(values: &[Lanes; 32], weights: &[Lanes; 32]) -> (Lanes, Lanes) {
    let (mut least, mut most, mut total, mut sum) = ([0f32; 8], values[0], [0f32; 8], [0f32; 8]);
    for (x, weight) in values.iter().zip(weights) {
        for sub in 0..8 {
            least[sub] = if x[sub] < least[sub] { x[sub] } else { least[sub] };
            most[sub] = if x[sub] > most[sub] { x[sub] } else { most[sub] };
            total[sub] += weight[sub];
            sum[sub] += weight[sub] * x[sub];
        }
    }
    let (mut steps, mut lows, mut best): (Lanes, _, _) =
        (from_fn(|sub| (most[sub] - least[sub]) / 15.0), least, [0f32; 8]);
    for count in STEPS {
        let per_step: Lanes = from_fn(|sub| count / (most[sub] - least[sub] + 1e-20));
        for clipped_below in [0.0, 0.5, 1.0] {
            let shift = (15.0 - count) * clipped_below;
            let [mut levels, mut squares, mut products] = [[0f32; 8]; 3];
            for (x, weight) in values.iter().zip(weights) {
                for sub in 0..8 {
                    let level = nearest((x[sub] - least[sub]) * per_step[sub] + shift, 15.0);
                    let weighted = weight[sub] * level;
                    levels[sub] += weighted;
                    squares[sub] += weighted * level;
                    products[sub] += weighted * x[sub];
                }
            }
            for sub in 0..8 {
                let spread = total[sub] * squares[sub] - levels[sub] * levels[sub];
                let low = (squares[sub] * sum[sub] - levels[sub] * products[sub]) / spread;
                let low = if low < 0.0 { low } else { 0.0 };
                let step = (products[sub] - low * levels[sub]) / squares[sub];
                let explained = step * products[sub] + low * sum[sub];
                let is_better = (spread > 0.0) & (step > 0.0) & (explained > best[sub]);
                best[sub] = if is_better { explained } else { best[sub] };
                steps[sub] = if is_better { step } else { steps[sub] };
                lows[sub] = if is_better { low } else { lows[sub] };
            }
        }
    }
    (steps, lows)
}

/// A unit, and each of `values` as a multiple of it.
#[inline(always)]
fn six_bits(values: Lanes) -> (f16, [u8; 8]) {
    let unit = f16::from_f32(values.iter().fold(0f32, |most, value| most.max(*value)) / 63.0);
    (unit, values.map(|value| nearest(value / unit.to_f32(), 63.0) as u8))
}

/// Adding this leaves the nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// The nearest whole number from 0 to `most`; 0 for what is not a number.
#[inline(always)]
fn nearest(value: f32, most: f32) -> f32 {
    let value = if value > 0.0 { value } else { 0.0 };
    (if value < most { value } else { most }) + ROUNDER - ROUNDER
}

#[cfg(test)]
mod tests {
    use candle_core::{
        Device,
        quantized::{GgmlDType, ggml_file::qtensor_from_ggml},
    };

    use super::*;
    use crate::tiny_model::noise;

    #[test]
    fn candle_reads_a_block_as_the_values_that_were_left() {
        let random = noise(1, BLOCK, 1).flatten_all().unwrap().to_vec1::<f32>().unwrap();
        let uneven: [f32; BLOCK] = from_fn(|at| random[at] * (at / 32 + 1) as f32 / 8.0);
        for exact in [uneven, [0.0; BLOCK], [-0.5; BLOCK], [0.5; BLOCK], uneven.map(f32::abs)] {
            let mut values = exact;
            let block = round(&mut values, &[1.0; BLOCK]);
            let read =
                qtensor_from_ggml(GgmlDType::Q4K, &block, vec![BLOCK], &Device::Cpu).unwrap();
            let read = read.dequantize(&Device::Cpu).unwrap().to_vec1::<f32>().unwrap();
            assert!(read.iter().zip(values).all(|(read, left)| (read - left).abs() < 1e-6));
            assert!(read.iter().zip(exact).all(|(read, exact)| (read - exact).abs() < 0.15));
        }
    }
}
