//! Splits work over candle's own pool. Its threads spin between jobs, so a second pool would
//! fight them for the cores.

use std::{
    cell::Cell,
    sync::{Mutex, PoisonError},
};

use candle_core::utils::barrier_pool;

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// The threads that work from this one is split over.
pub(crate) fn threads() -> usize {
    if IS_ALONE.get() { 1 } else { barrier_pool().n_workers() + 1 }
}

/// Keeps all of `work` on this thread, as it must be if that is one of the pool's.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    let was_alone = IS_ALONE.replace(true);
    let done = work();
    IS_ALONE.set(was_alone);
    done
}

/// Calls `work` with the number and contents of each chunk of `size`. `work` may split only if [`alone`].
pub(crate) fn for_each_chunk<T: Send>(
    items: &mut [T],
    size: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if items.len() <= size || IS_ALONE.get() {
        return items
            .chunks_mut(size.max(1))
            .enumerate()
            .for_each(|(number, chunk)| work(number, chunk));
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
