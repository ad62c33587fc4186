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
