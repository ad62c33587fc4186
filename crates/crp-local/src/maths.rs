//! Sums over slices of floats, on the calling thread, written so that they vectorise.

use multiversion::multiversion;

const LANES: usize = 16;

/// `left × right` on this thread. All are row-major, and `left` has `inner` columns.
#[allow(unsafe_code)]
pub(crate) fn multiply(
    left: &[f32],
    inner: usize,
    right: &[f32],
    is_transposed: bool,
    out: &mut [f32],
) {
    let (rows, columns) = (left.len() / inner, right.len() / inner);
    assert_eq!(out.len(), rows * columns);
    let (to_next_column, to_next_row) = if is_transposed { (inner, 1) } else { (1, columns) };
    // SAFETY: the sizes come from the slices' lengths, so every stride stays inside them.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            inner,
            out.as_mut_ptr(),
            1,
            columns as isize,
            false,
            left.as_ptr(),
            1,
            inner as isize,
            right.as_ptr(),
            to_next_column as isize,
            to_next_row as isize,
            0.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn silu_times(gate: &[f32], up: &[f32], out: &mut [f32]) {
    for ((out, gate), up) in out.iter_mut().zip(gate).zip(up) {
        *out = gate * up / (1.0 + exp(-gate));
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn softmax(scores: &mut [f32]) {
    let highest = fold(scores, f32::MIN, |a, b| if a > b { a } else { b });
    for score in scores.iter_mut() {
        *score = exp(*score - highest);
    }
    let scale = 1.0 / fold(scores, 0.0, |a, b| a + b);
    for score in scores {
        *score *= scale;
    }
}

/// With erf as in Abramowitz and Stegun, 7.1.26.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn gelu(values: &mut [f32]) {
    for value in values {
        let x = value.abs() * std::f32::consts::FRAC_1_SQRT_2;
        let t = 1.0 / (1.0 + 0.327_591_1 * x);
        let series = t
            * (0.254_829_6
                + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
        *value = 0.5 * (*value + value.abs() * (1.0 - series * exp(-x * x)));
    }
}

/// To a mean of 0 and a variance of 1.
pub(crate) fn standardise(values: &mut [f32], epsilon: f32) {
    let mean = fold(values, 0.0, |a, b| a + b) / values.len() as f32;
    values.iter_mut().for_each(|value| *value -= mean);
    let squares: Vec<_> = values.iter().map(|value| value * value).collect();
    let scale = (fold(&squares, 0.0, |a, b| a + b) / values.len() as f32 + epsilon).sqrt().recip();
    values.iter_mut().for_each(|value| *value *= scale);
}

/// A fold in lanes, which the compiler may vectorise.
#[inline(always)]
fn fold(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in whole {
        for (lane, value) in lanes.iter_mut().zip(chunk) {
            *lane = join(*lane, *value);
        }
    }
    lanes.iter().chain(rest).fold(start, |all, &value| join(all, value))
}

/// e to the `x`, to about five digits, with no branch. The limits keep what is made of it from
/// being subnormal, which is slow.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let twos = x.clamp(-50.0, 50.0) * std::f32::consts::LOG2_E;
    let rounded = twos + ROUNDER;
    let r = (twos - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}
