//! Q4_K matrix products with AVX2.
//!
//! Nearly all of a run's time is spent here. candle's AVX2 kernel widens to 32 bits after every
//! multiply; this one stays in 16 bits for a whole 32-weight sub-block (8 sums of two products of
//! at most 15 × 127 reach 30,480) and applies the sub-block's scale in the one widening step.

use std::arch::x86_64::*;

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut, pod_read_unaligned};
use candle_core::{
    Result, Tensor, bail,
    quantized::{GgmlDType, QTensor},
};
use half::f16;
use memmap2::MmapMut;
use rayon::prelude::*;

/// Weights in a Q4_K block: eight sub-blocks of 32.
const BLOCK: usize = 256;
/// `d`, `dmin`, 12 bytes of 6-bit scales and minimums, 128 bytes of nibbles.
const BLOCK_BYTES: usize = 144;
/// Rows in a tile: two vectors of eight lanes.
const ROWS: usize = 16;
/// Tokens multiplied against a tile at once; with `ROWS`, as many as the registers hold.
const TOKENS: usize = 4;
/// Cache lines in a tile, rounded up to a multiple of four.
const LINES: usize = (size_of::<Tile>() / 64).next_multiple_of(4);

/// One block of sixteen rows, transposed so that a vector lane is a row.
/// A weight is `d * scale * nibble - dmin * minimum`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Tile {
    /// `[pair of sub-blocks][four bytes of the 32][half][row]`. As in GGUF, the low nibbles are
    /// the pair's first sub-block and the high nibbles its second.
    nibbles: [[[[u32; 8]; 2]; 8]; 4],
    /// `[sub-block][half][row]`
    scales: [[[u8; 8]; 2]; 8],
    /// `[pair of sub-blocks][half][row][which of the pair]`
    minimums: [[[[u8; 2]; 8]; 2]; 4],
    d: [[f32; 8]; 2],
    dmin: [[f32; 8]; 2],
}

/// 256 activations of one token, rounded to bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Activations {
    /// `[sub-block][four values]`
    values: [[i32; 8]; 8],
    /// The sum of each sub-block, as pairs of `i16`.
    sums: [i32; 4],
    d: f32,
}

/// A repacked matrix. One exists only on a CPU with AVX2 and FMA.
pub(crate) struct Matrix {
    /// The tiles of each strip of sixteen rows in turn.
    tiles: MmapMut,
    rows: usize,
    blocks: usize,
}

impl Matrix {
    /// `None` where this kernel does not apply.
    pub(super) fn repack(weight: &QTensor) -> Result<Option<Self>> {
        let (rows, columns) = weight.shape().dims2()?;
        let applies = weight.dtype() == GgmlDType::Q4K
            && weight.device().is_cpu()
            && rows % ROWS == 0
            && columns > 0
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma");
        if !applies {
            return Ok(None);
        }
        let (blocks, bytes) = (columns / BLOCK, weight.data()?);
        let mut tiles = MmapMut::map_anon(rows / ROWS * blocks * size_of::<Tile>())?;
        // Every token reads every tile, and huge pages spare it most TLB misses. It is only advice.
        #[cfg(target_os = "linux")]
        tiles.advise(memmap2::Advice::HugePage).ok();
        cast_slice_mut::<u8, Tile>(&mut tiles).par_iter_mut().enumerate().for_each(
            |(index, tile)| {
                let (first_row, block) = (index / blocks * ROWS, index % blocks);
                for row in 0..ROWS {
                    tile.set_row(
                        row,
                        &bytes[((first_row + row) * blocks + block) * BLOCK_BYTES..][..BLOCK_BYTES],
                    );
                }
            },
        );
        Ok(Some(Self { tiles, rows, blocks }))
    }

    #[allow(unsafe_code)]
    pub(super) fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let (tokens, columns) = input.dims2()?;
        if tokens == 0 || columns != self.blocks * BLOCK {
            bail!(
                "cannot multiply {:?} by a matrix of {} columns",
                input.shape(),
                self.blocks * BLOCK
            );
        }
        let values = input.flatten_all()?.to_vec1::<f32>()?;
        // SAFETY (both blocks): `repack` saw AVX2 and FMA before it made `self`.
        let activations: Vec<_> = values
            .par_chunks(BLOCK)
            .with_min_len(64)
            .map(|block| unsafe { round(block) })
            .collect();
        let mut strips = vec![[0f32; ROWS]; self.rows / ROWS * tokens];
        strips
            .par_chunks_mut(tokens)
            .zip(cast_slice::<u8, Tile>(&self.tiles).par_chunks(self.blocks))
            .for_each(|(out, tiles)| unsafe { multiply_strip(tiles, &activations, out) });

        let mut output = Vec::with_capacity(tokens * self.rows);
        for token in 0..tokens {
            strips[token..]
                .iter()
                .step_by(tokens)
                .for_each(|strip| output.extend_from_slice(strip));
        }
        Tensor::from_vec(output, (tokens, self.rows), input.device())
    }
}

impl Tile {
    fn set_row(&mut self, row: usize, block: &[u8]) {
        let (half, lane) = (row / 8, row % 8);
        self.d[half][lane] = f16::from_le_bytes([block[0], block[1]]).to_f32();
        self.dmin[half][lane] = f16::from_le_bytes([block[2], block[3]]).to_f32();
        let packed = &block[4..16];
        for sub in 0..8 {
            let (scale, minimum) = match sub {
                ..4 => (packed[sub] & 63, packed[sub + 4] & 63),
                _ => (
                    (packed[sub + 4] & 15) | (packed[sub - 4] >> 6 << 4),
                    (packed[sub + 4] >> 4) | (packed[sub] >> 6 << 4),
                ),
            };
            self.scales[sub][half][lane] = scale;
            self.minimums[sub / 2][half][lane][sub % 2] = minimum;
        }
        for (index, four) in block[16..].chunks_exact(4).enumerate() {
            self.nibbles[index / 8][index % 8][half][lane] = pod_read_unaligned(four);
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn round(block: &[f32]) -> Activations {
    // Magnitudes order as their bits do, and an integer maximum vectorises.
    let largest =
        f32::from_bits(block.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())));
    let to_byte = if largest > 0.0 { 127.0 / largest } else { 0.0 };
    let mut rounded = Activations { d: largest / 127.0, ..Activations::zeroed() };
    let bytes: &mut [i8] = cast_slice_mut(&mut rounded.values);
    for (byte, value) in bytes.iter_mut().zip(block) {
        // Adding 1.5 × 2²³ leaves the nearest integer in the low bits.
        *byte = (value * to_byte + 12_582_912.0).to_bits() as i8;
    }
    let sums: &mut [i16] = cast_slice_mut(&mut rounded.sums);
    for (sum, sub_block) in sums.iter_mut().zip(bytes.chunks_exact(32)) {
        *sum = sub_block.iter().map(|&byte| i16::from(byte)).sum();
    }
    rounded
}

/// Sixteen rows against every token.
#[target_feature(enable = "avx2,fma")]
fn multiply_strip(tiles: &[Tile], activations: &[Activations], out: &mut [[f32; ROWS]]) {
    for (out, activations) in out.chunks_mut(TOKENS).zip(activations.chunks(TOKENS * tiles.len())) {
        match out.len() {
            1 => multiply::<1>(tiles, activations, out),
            2 => multiply::<2>(tiles, activations, out),
            3 => multiply::<3>(tiles, activations, out),
            _ => multiply::<TOKENS>(tiles, activations, out),
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn multiply<const N: usize>(tiles: &[Tile], activations: &[Activations], out: &mut [[f32; ROWS]]) {
    let mut totals = [[_mm256_setzero_ps(); 2]; N];
    for (block, tile) in tiles.iter().enumerate() {
        let tokens: [&Activations; N] =
            std::array::from_fn(|token| &activations[token * tiles.len() + block]);
        let mut scaled = [[_mm256_setzero_si256(); 2]; N];
        for pair in 0..4 {
            // Writing is bound by memory, so the next tile is fetched while this one is used.
            let ahead = std::ptr::from_ref(tile).wrapping_add(1).cast::<[i8; 64]>();
            for line in 0..LINES / 4 {
                _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(pair * (LINES / 4) + line).cast());
            }
            add_sub_block::<N, 0>(tile, &tokens, 2 * pair, &mut scaled);
            add_sub_block::<N, 4>(tile, &tokens, 2 * pair + 1, &mut scaled);
        }
        for half in 0..2 {
            let minimums =
                [0, 1, 2, 3].map(|pair| _mm256_cvtepu8_epi16(cast(tile.minimums[pair][half])));
            for (index, token) in tokens.iter().enumerate() {
                let mut offset = _mm256_setzero_si256();
                for (minimum, sums) in minimums.iter().zip(token.sums) {
                    offset = _mm256_add_epi32(
                        offset,
                        _mm256_madd_epi16(*minimum, _mm256_set1_epi32(sums)),
                    );
                }
                let offset = _mm256_mul_ps(_mm256_cvtepi32_ps(offset), cast(tile.dmin[half]));
                let product = _mm256_fmsub_ps(
                    _mm256_cvtepi32_ps(scaled[index][half]),
                    cast(tile.d[half]),
                    offset,
                );
                totals[index][half] =
                    _mm256_fmadd_ps(product, _mm256_set1_ps(token.d), totals[index][half]);
            }
        }
    }
    for (out, total) in out.iter_mut().zip(totals) {
        *out = cast(total);
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_sub_block<const N: usize, const SHIFT: i32>(
    tile: &Tile,
    tokens: &[&Activations; N],
    sub: usize,
    scaled: &mut [[__m256i; 2]; N],
) {
    let mut sums = [[_mm256_setzero_si256(); 2]; N];
    for (four, halves) in tile.nibbles[sub / 2].iter().enumerate() {
        let weights = halves.map(|bytes| {
            _mm256_and_si256(_mm256_srli_epi16::<SHIFT>(cast(bytes)), _mm256_set1_epi8(15))
        });
        for (sums, token) in sums.iter_mut().zip(tokens) {
            let values = _mm256_set1_epi32(token.values[sub][four]);
            for (sum, weights) in sums.iter_mut().zip(weights) {
                // The add cannot saturate. Unlike a plain one, the compiler may not reorder it,
                // which would spill the sums from their registers.
                *sum = _mm256_adds_epi16(*sum, _mm256_maddubs_epi16(weights, values));
            }
        }
    }
    for half in 0..2 {
        let scale = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(tile.scales[sub][half])));
        let scale = _mm256_or_si256(scale, _mm256_slli_epi32::<16>(scale));
        for (scaled, sums) in scaled.iter_mut().zip(&sums) {
            scaled[half] = _mm256_add_epi32(scaled[half], _mm256_madd_epi16(sums[half], scale));
        }
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::tiny_model::noise;

    fn assert_close_to_float_product(weight: &Tensor, input: &Tensor) {
        let weight = QTensor::quantize(weight, GgmlDType::Q4K).unwrap();
        let Some(matrix) = Matrix::repack(&weight).unwrap() else {
            assert!(!is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma"));
            return;
        };
        let expected =
            input.matmul(&weight.dequantize(&Device::Cpu).unwrap().t().unwrap()).unwrap();
        let largest =
            |tensor: Tensor| tensor.abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
        let error = largest((matrix.forward(input).unwrap() - &expected).unwrap());
        assert!(error < 0.01 * largest(expected), "off by {error}");
    }

    #[test]
    fn agrees_with_the_float_product_for_every_batch_remainder() {
        for tokens in 1..=9 {
            assert_close_to_float_product(&noise(48, 512, 1), &noise(tokens, 512, 2));
        }
    }

    #[test]
    fn the_largest_values_do_not_overflow() {
        let ones = Tensor::ones((16, 256), candle_core::DType::F32, &Device::Cpu).unwrap();
        // All at the top of their range but for one in each sub-block, which sets the bottom.
        let highest =
            Tensor::from_iter((0..16 * 256).map(|at| f32::from(at % 32 > 0)), &Device::Cpu)
                .unwrap()
                .reshape((16, 256))
                .unwrap();
        assert_close_to_float_product(&highest, &ones);
        assert_close_to_float_product(&highest, &ones.neg().unwrap());
    }
}
