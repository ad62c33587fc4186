//! GGUF's blocks as the kernel takes them: groups of unsigned weights, each group with a whole-number scale.

use bytemuck::{Zeroable, cast, cast_slice, cast_slice_mut};
use half::f16;

use crate::simd::Simd;

const NIBBLES: u32 = 0x0f0f_0f0f;

/// One block of as many rows as there are lanes. It has the bytes that GGUF has, with a row in each lane.
pub(super) struct Tile<'a, S: Simd> {
    pub simd: S,
    pub words: &'a [S::Vector],
    /// The block's 16-bit floats, each for every row in turn.
    pub factors: &'a [f16],
}

/// The sizes of a block.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub columns: usize,
    pub words: usize,
    pub factors: usize,
    /// Whether GGUF has the factors before the words.
    pub has_factors_first: bool,
    /// The sums that are kept with a token's values.
    pub sums: usize,
}

impl Layout {
    pub(super) const fn bytes(self) -> usize {
        4 * self.words + 2 * self.factors
    }

    /// The words of one token's input to a block: its values as bytes, their sums, and their unit.
    pub(super) const fn input_words(self) -> usize {
        self.columns / 4 + self.sums + 1
    }
}

pub(super) trait Format {
    const LAYOUT: Layout;
    /// The words of four weights in a group.
    const GROUP_WORDS: usize;

    #[inline(always)]
    fn groups<S: Simd>() -> usize {
        Self::LAYOUT.columns / 4 / Self::GROUP_WORDS
    }

    /// Whether weights are nibbles that are [multiplied by their scales](quarter_of_product) before they are used.
    #[inline(always)]
    fn is_scaled<S: Simd>() -> bool {
        false
    }

    fn weights<S: Simd>(tile: &Tile<'_, S>, group: usize, word: usize) -> S::Vector;

    fn scale<S: Simd>(tile: &Tile<'_, S>, group: usize) -> S::Vector;

    /// Fills in the sums of a token's `values`.
    fn sum<S: Simd>(values: &[u32], sums: &mut [u32]);

    /// What a group's sum starts from, which makes up for its weights' being unsigned.
    #[inline(always)]
    fn start(sums: &[u32], group: usize) -> u32 {
        sums[group]
    }

    /// What `finish` needs of a tile.
    #[inline(always)]
    fn finishing<S: Simd>(tile: &Tile<'_, S>) -> Finishing<S> {
        Finishing { unit: tile.simd.widen(tile.factors), ..Finishing::zeroed() }
    }

    /// A token's product with the block, from the `total` of its scaled groups.
    #[inline(always)]
    fn finish<S: Simd>(simd: S, with: &Finishing<S>, total: S::Vector, _sums: &[u32]) -> S::Vector {
        simd.multiply(total, with.unit)
    }
}

#[derive(Clone, Copy, Zeroable)]
#[zeroable(bound = "")]
pub(super) struct Finishing<S: Simd> {
    unit: S::Vector,
    /// Two groups' in each.
    minimums: [S::Vector; 4],
    minimums_unit: S::Vector,
}

/// A weight is `d * scale * nibble - dmin * minimum`. Without VNNI, 16 products of at most 15 × 127 fit in 16 bits.
pub(super) struct Q4K;

impl Q4K {
    /// The six-bit scales (0) or minimums (1) of four groups, as bytes.
    #[inline(always)]
    fn six_bits<S: Simd>(tile: &Tile<'_, S>, which: usize, is_upper: bool) -> S::Vector {
        let (simd, words) = (tile.simd, tile.words);
        match is_upper {
            false => simd.field(words[which], 0, 0x3f3f_3f3f),
            true => simd.xor(
                simd.field(words[2], 4 * which, NIBBLES),
                simd.field(words[which], 2, 0x3030_3030),
            ),
        }
    }
}

impl Format for Q4K {
    const LAYOUT: Layout =
        Layout { columns: 256, words: 35, factors: 2, has_factors_first: true, sums: 4 };
    const GROUP_WORDS: usize = 8;

    #[inline(always)]
    fn weights<S: Simd>(tile: &Tile<'_, S>, group: usize, word: usize) -> S::Vector {
        tile.simd.field(tile.words[3 + group / 2 * 8 + word], group % 2 * 4, NIBBLES)
    }

    #[inline(always)]
    fn is_scaled<S: Simd>() -> bool {
        S::HAS_VNNI && S::IS_WIDE
    }

    #[inline(always)]
    fn scale<S: Simd>(tile: &Tile<'_, S>, group: usize) -> S::Vector {
        tile.simd.field(Self::six_bits(tile, 0, group >= 4), group % 4 * 8, 0xff)
    }

    /// Negated, and paired as `finish` takes the minimums.
    #[inline(always)]
    fn sum<S: Simd>(values: &[u32], sums: &mut [u32]) {
        let (groups, sums) = (cast_slice::<_, [i8; 32]>(values), cast_slice_mut::<_, i16>(sums));
        for (sum, group) in sums.iter_mut().zip([0, 2, 1, 3, 4, 6, 5, 7]) {
            *sum = -groups[group].iter().map(|&value| i16::from(value)).sum::<i16>();
        }
    }

    #[inline(always)]
    fn start(_: &[u32], _: usize) -> u32 {
        0
    }

    #[inline(always)]
    fn finishing<S: Simd>(tile: &Tile<'_, S>) -> Finishing<S> {
        const EVEN: u32 = 0x00ff_00ff;
        let (simd, lower, upper) =
            (tile.simd, Self::six_bits(tile, 1, false), Self::six_bits(tile, 1, true));
        let times = if Self::is_scaled::<S>() { 4f32 } else { 1f32 };
        Finishing {
            unit: simd.multiply(simd.widen(tile.factors), simd.splat(times.to_bits())),
            minimums: [
                simd.field(lower, 0, EVEN),
                simd.field(lower, 8, EVEN),
                simd.field(upper, 0, EVEN),
                simd.field(upper, 8, EVEN),
            ],
            minimums_unit: simd.widen(&tile.factors[S::LANES..]),
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(simd: S, with: &Finishing<S>, total: S::Vector, sums: &[u32]) -> S::Vector {
        let mut offset = simd.splat(0);
        for (&minimums, &sums) in with.minimums.iter().zip(&sums[..4]) {
            offset = simd.add(offset, simd.dot_halves(minimums, simd.splat(sums)));
        }
        simd.multiply_add(
            total,
            with.unit,
            simd.multiply(simd.to_floats(offset), with.minimums_unit),
        )
    }
}

/// A weight is `d * scale * (six bits - 32)`. Without VNNI, 8 products of at most 32 × 127 fit in 16 bits.
pub(super) struct Q6K;

impl Format for Q6K {
    const LAYOUT: Layout =
        Layout { columns: 256, words: 52, factors: 1, has_factors_first: false, sums: 16 };
    const GROUP_WORDS: usize = 4;

    #[inline(always)]
    fn weights<S: Simd>(tile: &Tile<'_, S>, group: usize, word: usize) -> S::Vector {
        let (simd, half, quarter, word) =
            (tile.simd, group / 8, group / 2 % 4, group % 2 * 4 + word);
        let low =
            simd.field(tile.words[16 * half + quarter % 2 * 8 + word], quarter / 2 * 4, NIBBLES);
        let high = simd.field(tile.words[32 + 8 * half + word], 2 * quarter, 0x0303_0303);
        simd.xor(low, simd.shift_left(high, 4))
    }

    #[inline(always)]
    fn scale<S: Simd>(tile: &Tile<'_, S>, group: usize) -> S::Vector {
        let (simd, byte) =
            (tile.simd, tile.simd.field(tile.words[48 + group / 4], group % 4 * 8, 0xff));
        simd.add(simd.xor(byte, simd.splat(128)), simd.splat(128u32.wrapping_neg()))
    }

    #[inline(always)]
    fn sum<S: Simd>(values: &[u32], sums: &mut [u32]) {
        for (sum, group) in sums.iter_mut().zip(values.as_chunks::<4>().0) {
            *sum = multiple_of_sum::<S>(-32, group);
        }
    }
}

/// A weight is `d * byte`. Without VNNI that is too much for 16 bits, so its two nibbles are two groups.
pub(super) struct Q8;

impl Format for Q8 {
    const LAYOUT: Layout =
        Layout { columns: 32, words: 8, factors: 1, has_factors_first: true, sums: 1 };
    const GROUP_WORDS: usize = 8;

    #[inline(always)]
    fn groups<S: Simd>() -> usize {
        if S::HAS_VNNI { 1 } else { 2 }
    }

    #[inline(always)]
    fn weights<S: Simd>(tile: &Tile<'_, S>, group: usize, word: usize) -> S::Vector {
        let unsigned = tile.simd.xor(tile.words[word], tile.simd.splat(0x8080_8080));
        if S::HAS_VNNI { unsigned } else { tile.simd.field(unsigned, 4 - 4 * group, NIBBLES) }
    }

    #[inline(always)]
    fn scale<S: Simd>(tile: &Tile<'_, S>, group: usize) -> S::Vector {
        tile.simd.splat(if S::HAS_VNNI || group == 1 { 1 } else { 16 })
    }

    #[inline(always)]
    fn sum<S: Simd>(values: &[u32], sums: &mut [u32]) {
        sums[0] = multiple_of_sum::<S>(if S::HAS_VNNI { -128 } else { -8 }, values);
    }

    #[inline(always)]
    fn start(sums: &[u32], group: usize) -> u32 {
        if group == 0 { sums[0] } else { 0 }
    }
}

/// The bytes nearest to `nibbles * scale / 4`, for a scale of six bits.
///
/// Scaling each group's sum would take a sixth of the multipliers' time. This rounding instead adds about 1% to
/// the variance of the error that a nibble already has. With AVX2 it would be slower than memory.
#[inline(always)]
pub(super) fn quarter_of_product<S: Simd>(
    simd: S,
    nibbles: S::Vector,
    scale: S::Vector,
) -> S::Vector {
    // In two parts, so that no product overflows its byte. Ties go up and down in turn.
    let whole = simd.multiply_halves(nibbles, simd.field(scale, 2, 0x000f_000f));
    let quarters = simd.multiply_halves(nibbles, simd.field(scale, 0, 0x0003_0003));
    simd.add(whole, simd.field(simd.add(quarters, simd.splat(0x0102_0102)), 2, NIBBLES))
}

/// What [`Simd::dot`] would add up for `values`, if every weight were `factor`.
#[inline(always)]
fn multiple_of_sum<S: Simd>(factor: i16, values: &[u32]) -> u32 {
    let mut halves = [0i16; 2];
    for &word in values {
        let bytes: [i8; 4] = cast(word);
        halves[0] += i16::from(bytes[0]) + i16::from(bytes[1]);
        halves[1] += i16::from(bytes[2]) + i16::from(bytes[3]);
    }
    match S::HAS_VNNI {
        true => (i32::from(factor) * i32::from(halves[0] + halves[1])).cast_unsigned(),
        false => cast([factor * halves[0], factor * halves[1]]),
    }
}
