//! Splits work over candle's own pool. Its threads spin between jobs, so a second pool would
//! fight them for the cores.

use std::sync::{Mutex, PoisonError};

use candle_core::utils::barrier_pool;

/// Calls `work` with the number and contents of each chunk of `size`. `work` must not use the pool.
pub(crate) fn for_each_chunk<T: Send>(
    items: &mut [T],
    size: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if items.is_empty() {
        return;
    } else if items.len() <= size {
        return work(0, items);
    }
    let chunks = Mutex::new(items.chunks_mut(size).enumerate());
    let next = || chunks.lock().unwrap_or_else(PoisonError::into_inner).next();
    barrier_pool()
        .execute(|_| std::iter::from_fn(next).for_each(|(number, chunk)| work(number, chunk)));
}

/// The same for bands of `size` columns of a matrix that is `width` wide. `work` gets the band's part of each row.
pub(crate) fn for_each_band<T: Send>(
    matrix: &mut [T],
    width: usize,
    size: usize,
    work: impl Fn(usize, &mut [&mut [T]]) + Sync,
) {
    let mut rows = Vec::from_iter(matrix.chunks_mut(width).map(|row| row.chunks_mut(size)));
    let mut parts = Vec::with_capacity(rows.len() * width.div_ceil(size));
    for _ in 0..width.div_ceil(size) {
        parts.extend(rows.iter_mut().filter_map(Iterator::next));
    }
    for_each_chunk(&mut parts, rows.len(), work);
}
