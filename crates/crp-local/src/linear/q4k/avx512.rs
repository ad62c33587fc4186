//! The kernel for AVX-512, whose registers hold two unpacked sub-blocks while tokens stream by.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Activations, ROWS, Tile};

/// Tokens whose activations and sums stay in the first-level cache together.
const TOKENS: usize = 32;

/// Sixteen rows against every token. `out` starts at zero.
#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn multiply_strip(tiles: &[Tile], activations: &[Activations], out: &mut [[f32; ROWS]]) {
    multiply(tiles, activations, out, |tile, tokens, pair, scaled| {
        add_pair(tile, tokens, pair, scaled)
    });
}

/// The same sums, in about three fifths of the instructions.
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
pub(super) fn multiply_strip_vnni(
    tiles: &[Tile],
    activations: &[Activations],
    out: &mut [[f32; ROWS]],
) {
    multiply(tiles, activations, out, |tile, tokens, pair, scaled| {
        add_pair_vnni(tile, tokens, pair, scaled)
    });
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn multiply(
    tiles: &[Tile],
    activations: &[Activations],
    out: &mut [[f32; ROWS]],
    add_pair: impl Fn(&Tile, &[Activations], usize, &mut [__m512i]),
) {
    let mut scaled = [_mm512_setzero_si512(); TOKENS];
    for (tile, tokens) in tiles.iter().zip(activations.chunks(out.len())) {
        for (tokens, out) in tokens.chunks(TOKENS).zip(out.chunks_mut(TOKENS)) {
            for pair in 0..4 {
                tile.prefetch_next(pair);
                add_pair(tile, tokens, pair, &mut scaled);
            }
            let minimums = tile.minimums.map(|pair| _mm512_cvtepu8_epi16(cast(pair)));
            for ((token, scaled), out) in tokens.iter().zip(&mut scaled).zip(out) {
                let mut offset = _mm512_setzero_si512();
                for (minimum, sums) in minimums.iter().zip(token.sums) {
                    offset = _mm512_add_epi32(
                        offset,
                        _mm512_madd_epi16(*minimum, _mm512_set1_epi32(sums)),
                    );
                }
                let offset = _mm512_mul_ps(_mm512_cvtepi32_ps(offset), floats(tile.dmin));
                let product = _mm512_fmsub_ps(_mm512_cvtepi32_ps(*scaled), floats(tile.d), offset);
                let total = _mm512_fmadd_ps(product, _mm512_set1_ps(token.d), floats(cast(*out)));
                let total = _mm512_castps_si512(total);
                *out = cast([_mm512_castsi512_si256(total), _mm512_extracti64x4_epi64::<1>(total)]);
                *scaled = _mm512_setzero_si512();
            }
        }
    }
}

/// The compiler makes one load of it.
#[inline]
#[target_feature(enable = "avx512f")]
fn joined([low, high]: [__m256i; 2]) -> __m512i {
    _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn floats(halves: [[f32; 8]; 2]) -> __m512 {
    _mm512_castsi512_ps(joined(cast(halves)))
}

/// The weights of a pair of sub-blocks, and their scales.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn unpack(tile: &Tile, pair: usize) -> ([[__m512i; 8]; 2], [__m512i; 2]) {
    let mut weights = [[_mm512_setzero_si512(); 8]; 2];
    for (four, bytes) in tile.nibbles[pair].iter().enumerate() {
        let (bytes, nibble) = (joined(cast(*bytes)), _mm512_set1_epi8(15));
        weights[0][four] = _mm512_and_si512(bytes, nibble);
        weights[1][four] = _mm512_and_si512(_mm512_srli_epi16::<4>(bytes), nibble);
    }
    let scale = |which| _mm512_cvtepu8_epi32(cast(tile.scales[2 * pair + which]));
    (weights, [scale(0usize), scale(1)])
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn add_pair_vnni(tile: &Tile, tokens: &[Activations], pair: usize, scaled: &mut [__m512i]) {
    let (weights, scales) = unpack(tile, pair);
    for (token, scaled) in tokens.iter().zip(scaled) {
        for which in 0..2 {
            let values = &token.values[2 * pair + which];
            // Half of a sub-block fits in the low 16 bits of a lane, which are all that the scale multiplies.
            for half in [0, 4] {
                let mut sum = _mm512_setzero_si512();
                for four in half..half + 4 {
                    sum = _mm512_dpbusd_epi32(
                        sum,
                        weights[which][four],
                        _mm512_set1_epi32(values[four]),
                    );
                }
                *scaled = _mm512_dpwssd_epi32(*scaled, sum, scales[which]);
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn add_pair(tile: &Tile, tokens: &[Activations], pair: usize, scaled: &mut [__m512i]) {
    let (weights, mut scales) = unpack(tile, pair);
    for scale in &mut scales {
        *scale = _mm512_or_si512(*scale, _mm512_slli_epi32::<16>(*scale));
    }
    for (token, scaled) in tokens.iter().zip(scaled) {
        for which in 0..2 {
            let values = &token.values[2 * pair + which];
            let mut sum = _mm512_maddubs_epi16(weights[which][0], _mm512_set1_epi32(values[0]));
            for four in 1..8 {
                sum = _mm512_add_epi16(
                    sum,
                    _mm512_maddubs_epi16(weights[which][four], _mm512_set1_epi32(values[four])),
                );
            }
            *scaled = _mm512_add_epi32(*scaled, _mm512_madd_epi16(sum, scales[which]));
        }
    }
}
