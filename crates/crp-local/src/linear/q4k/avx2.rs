//! The kernel for AVX2, whose sixteen registers hold the sums of four tokens.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Activations, ROWS, Tile};

const TOKENS: usize = 4;

/// Sixteen rows against every token.
#[target_feature(enable = "avx2,fma")]
pub(super) fn multiply_strip(tiles: &[Tile], activations: &[Activations], out: &mut [[f32; ROWS]]) {
    for (out, first) in out.chunks_mut(TOKENS).zip((0..).step_by(TOKENS)) {
        match out.len() {
            1 => multiply::<1>(tiles, activations, first, out),
            2 => multiply::<2>(tiles, activations, first, out),
            3 => multiply::<3>(tiles, activations, first, out),
            _ => multiply::<TOKENS>(tiles, activations, first, out),
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn multiply<const N: usize>(
    tiles: &[Tile],
    activations: &[Activations],
    first: usize,
    out: &mut [[f32; ROWS]],
) {
    let all = activations.len() / tiles.len();
    let mut totals = [[_mm256_setzero_ps(); 2]; N];
    for (block, tile) in tiles.iter().enumerate() {
        let tokens: [&Activations; N] =
            std::array::from_fn(|token| &activations[block * all + first + token]);
        let mut scaled = [[_mm256_setzero_si256(); 2]; N];
        for pair in 0..4 {
            tile.prefetch_next(pair);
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
