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
pub(crate) fn silu_times(gate: &mut [f32], up: &[f32]) {
    for (gate, up) in gate.iter_mut().zip(up) {
        *gate = *gate * up / (1.0 + exp(-*gate));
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

/// Moves `values` to a mean of 0.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn centre(values: &mut [f32]) {
    let mean = fold(values, 0.0, |a, b| a + b) / values.len() as f32;
    values.iter_mut().for_each(|value| *value -= mean);
}

/// Scales each row to a root mean square of 1, and then by `weights`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn normalise(rows: &mut [f32], weights: &[f32], epsilon: f32) {
    for row in rows.chunks_mut(weights.len()) {
        let ((whole, rest), mut lanes) = (row.as_chunks::<LANES>(), [0.0; LANES]);
        for chunk in whole {
            lanes.iter_mut().zip(chunk).for_each(|(lane, value)| *lane += value * value);
        }
        let squares =
            lanes.iter().sum::<f32>() + rest.iter().map(|value| value * value).sum::<f32>();
        let scale = (squares / row.len() as f32 + epsilon).sqrt().recip();
        row.iter_mut().zip(weights).for_each(|(value, weight)| *value *= scale * weight);
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
pub(crate) fn add(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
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
