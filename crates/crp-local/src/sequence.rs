//! The tokens that have been read, with their keys and values.
//!
//! Those are kept in pages that are copied on write, so sequences with one beginning share its memory.

use std::sync::Arc;

use half::{f16, slice::HalfFloatSliceExt};

use crate::simd::MAX_LANES;

/// The tokens in a page.
pub(crate) const PAGE: usize = MAX_LANES;

pub(crate) type Line = [f16; PAGE];

/// A page has each head of each layer in turn. A head has a line for each dimension of its keys, across the
/// tokens. Then, for each `PAGE` dimensions of its values, it has a line for each token.
#[derive(Clone, Copy)]
pub(crate) struct PageLayout {
    /// Of all layers together.
    pub heads: usize,
    pub head_size: usize,
}

impl PageLayout {
    pub(crate) fn blank_page(self) -> Arc<[Line]> {
        std::iter::repeat_n([f16::ZERO; PAGE], self.keys(self.heads)).collect()
    }

    /// The first line of a head's keys.
    pub(crate) fn keys(self, head: usize) -> usize {
        head * (self.head_size + self.head_size.next_multiple_of(PAGE))
    }

    pub(crate) fn values(self, head: usize) -> usize {
        self.keys(head) + self.head_size
    }
}

#[derive(Clone, Default)]
pub(crate) struct Sequence {
    pub tokens: Vec<u32>,
    /// Positions past the last token are stale.
    pub pages: Vec<Arc<[Line]>>,
}

/// How many tokens two texts begin with alike.
pub(crate) fn shared(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Sequence {
    pub(crate) fn truncate(&mut self, tokens: usize) {
        self.tokens.truncate(tokens);
        self.pages.truncate(tokens.div_ceil(PAGE));
    }

    /// The first `tokens`, with nothing left in their last page of what came after them.
    pub(crate) fn clean_prefix(&self, tokens: usize, layout: PageLayout) -> Self {
        let (mut prefix, zeros) = (self.clone(), vec![0.0; layout.head_size]);
        prefix.truncate(tokens);
        for position in tokens..tokens.next_multiple_of(PAGE) {
            (0..layout.heads).for_each(|head| prefix.store(layout, head, position, &zeros, &zeros));
        }
        prefix
    }

    pub(crate) fn store(
        &mut self,
        layout: PageLayout,
        head: usize,
        position: usize,
        key: &[f32],
        value: &[f32],
    ) {
        while self.pages.len() <= position / PAGE {
            self.pages.push(layout.blank_page());
        }
        let (page, slot) = (Arc::make_mut(&mut self.pages[position / PAGE]), position % PAGE);
        let mut halves = [f16::ZERO; PAGE];
        for (lines, key) in page[layout.keys(head)..].chunks_mut(PAGE).zip(key.chunks(PAGE)) {
            halves[..key.len()].convert_from_f32_slice(key);
            lines.iter_mut().zip(&halves[..key.len()]).for_each(|(line, half)| line[slot] = *half);
        }
        for (lines, value) in page[layout.values(head)..].chunks_mut(PAGE).zip(value.chunks(PAGE)) {
            lines[slot][..value.len()].convert_from_f32_slice(value);
        }
    }
}
