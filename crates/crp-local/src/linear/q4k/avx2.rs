//! The kernel for AVX2. Its sixteen registers cannot hold a tile's weights, so each tile is unpacked once into the
//! first-level cache, and the registers hold the sums of four tokens.

use std::arch::{asm, x86_64::*};

use bytemuck::{Zeroable, cast};

use super::{Activations, ROWS, Tile};

const TOKENS: usize = 4;

/// A tile as the instructions take it. The last index is the half.
#[derive(Zeroable)]
struct Unpacked {
    /// `[sub-block][four weights]`
    weights: [[[__m256i; 2]; 8]; 8],
    scales: [[__m256i; 2]; 8],
    minimums: [[__m256i; 2]; 4],
    d: [__m256; 2],
    dmin: [__m256; 2],
}

/// Sixteen rows against every token. `out` starts at zero.
#[target_feature(enable = "avx2,fma")]
pub(super) fn multiply_strip(tiles: &[Tile], activations: &[Activations], out: &mut [[f32; ROWS]]) {
    let mut unpacked = Unpacked::zeroed();
    for (tile, tokens) in tiles.iter().zip(activations.chunks(out.len())) {
        unpack(tile, &mut unpacked);
        for (tokens, out) in tokens.chunks(TOKENS).zip(out.chunks_mut(TOKENS)) {
            match tokens.len() {
                1 => multiply::<1>(tile, &unpacked, tokens, out),
                2 => multiply::<2>(tile, &unpacked, tokens, out),
                3 => multiply::<3>(tile, &unpacked, tokens, out),
                _ => multiply::<TOKENS>(tile, &unpacked, tokens, out),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn unpack(tile: &Tile, unpacked: &mut Unpacked) {
    let nibble = _mm256_set1_epi8(15);
    for pair in 0..4 {
        for half in 0..2 {
            for four in 0..8 {
                let bytes: __m256i = cast(tile.nibbles[pair][four][half]);
                unpacked.weights[2 * pair][four][half] = _mm256_and_si256(bytes, nibble);
                unpacked.weights[2 * pair + 1][four][half] =
                    _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), nibble);
            }
            for sub in [2 * pair, 2 * pair + 1] {
                let scale = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(tile.scales[sub][half])));
                unpacked.scales[sub][half] = _mm256_or_si256(scale, _mm256_slli_epi32::<16>(scale));
            }
            unpacked.minimums[pair][half] = _mm256_cvtepu8_epi16(cast(tile.minimums[pair][half]));
        }
    }
    (unpacked.d, unpacked.dmin) = (cast(tile.d), cast(tile.dmin));
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn multiply<const N: usize>(
    packed: &Tile,
    tile: &Unpacked,
    tokens: &[Activations],
    out: &mut [[f32; ROWS]],
) {
    let (tokens, out) = (&tokens[..N], &mut out[..N]);
    let mut scaled = [[_mm256_setzero_si256(); 2]; N];
    for sub in 0..8 {
        if sub % 2 == 0 {
            packed.prefetch_next(sub / 2);
        }
        let mut sums = [[_mm256_setzero_si256(); 2]; N];
        for (four, &weights) in tile.weights[sub].iter().enumerate() {
            for token in 0..N {
                let values = _mm256_set1_epi32(tokens[token].values[sub][four]);
                for (sum, weights) in sums[token].iter_mut().zip(weights) {
                    let product = _mm256_maddubs_epi16(weights, values);
                    *sum =
                        if four == 0 { product } else { in_order(_mm256_add_epi16(*sum, product)) };
                }
            }
        }
        for half in 0..2 {
            for token in 0..N {
                let product = _mm256_madd_epi16(sums[token][half], tile.scales[sub][half]);
                scaled[token][half] = _mm256_add_epi32(scaled[token][half], product);
            }
        }
    }
    for ((token, scaled), out) in tokens.iter().zip(scaled).zip(out) {
        let mut totals: [__m256; 2] = cast(*out);
        for half in 0..2 {
            let mut offset = _mm256_setzero_si256();
            for (minimums, sums) in tile.minimums.iter().zip(token.sums) {
                offset = _mm256_add_epi32(
                    offset,
                    _mm256_madd_epi16(minimums[half], _mm256_set1_epi32(sums)),
                );
            }
            let offset = _mm256_mul_ps(_mm256_cvtepi32_ps(offset), tile.dmin[half]);
            let product = _mm256_fmsub_ps(_mm256_cvtepi32_ps(scaled[half]), tile.d[half], offset);
            totals[half] = _mm256_fmadd_ps(product, _mm256_set1_ps(token.d), totals[half]);
        }
        *out = cast(totals);
    }
}

/// Keeps the compiler from regrouping a chain of additions, which spills the sums from their registers.
#[allow(unsafe_code)]
#[inline]
#[target_feature(enable = "avx2,fma")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: it has no instructions.
    unsafe { asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}
