//! Keeps what the model has already read, so that a prefix which comes back is not read again.
//!
//! A run goes between several kinds of decision, each with its own worked examples. What each prompt
//! adds is kept once, as a stretch, and a later prompt is put together from the stretches that it shares.

use candle_core::Result;

use crate::transformer::{Sequence, Stretch, Transformer};

/// About 10,000 tokens of SmolLM3.
const MAX_BYTES: usize = 1536 << 20;

/// A stretch that begins later than this is what one prompt added to worked examples, and seldom comes back. Those
/// go first, apart from the latest few.
const SHORT_START: usize = 64;
const LATEST_KEPT: usize = 8;

#[derive(Default)]
pub(crate) struct PrefixCache {
    sequence: Sequence,
    /// The most recently used is last.
    entries: Vec<Entry>,
}

struct Entry {
    /// From the beginning of the prompt. The stretch is for those from `start` on.
    tokens: Vec<u32>,
    start: usize,
    stretch: Stretch,
}

fn shared(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl PrefixCache {
    /// A sequence that holds as much of `prefix` as is kept, and nothing else.
    pub(crate) fn sequence_for(
        &mut self,
        prefix: &[u32],
        model: &Transformer,
    ) -> Result<&mut Sequence> {
        self.sequence.tokens.truncate(shared(&self.sequence.tokens, prefix));
        for (index, end) in self.path(prefix) {
            let (entry, read) = (&self.entries[index], self.sequence.tokens.len());
            if read < end {
                model.splice(
                    &mut self.sequence,
                    &prefix[read..end],
                    &entry.stretch,
                    read - entry.start,
                )?;
            }
        }
        Ok(&mut self.sequence)
    }

    /// Keeps what the sequence has of `prompt`, beyond what is kept already.
    pub(crate) fn keep(&mut self, prompt: &[u32]) -> Result<()> {
        let length = shared(&self.sequence.tokens, prompt);
        let path = self.path(&prompt[..length]);
        let start = path.last().map_or(0, |&(_, end)| end);
        let mut used: Vec<_> = path.into_iter().map(|(index, _)| index).collect();
        if start < length {
            let stretch = self.sequence.copy(start..length)?;
            used.push(self.entries.len());
            self.entries.push(Entry { tokens: prompt[..length].to_vec(), start, stretch });
        }
        // A stretch is of no use without those before it, so the first is the last to go.
        let mut entries: Vec<_> = self.entries.drain(..).enumerate().collect();
        entries.sort_by_key(|(index, _)| used.iter().rev().position(|used| used == index));
        self.entries.extend(entries.into_iter().map(|(_, entry)| entry));
        while self.entries.iter().map(|entry| entry.stretch.bytes()).sum::<usize>() > MAX_BYTES {
            let older = &self.entries[..self.entries.len().saturating_sub(LATEST_KEPT)];
            self.entries
                .remove(older.iter().position(|entry| entry.start > SHORT_START).unwrap_or(0));
        }
        Ok(())
    }

    /// The entries that make up the longest start of `prefix`, each with how far it goes.
    fn path(&self, prefix: &[u32]) -> Vec<(usize, usize)> {
        let reach: Vec<_> =
            self.entries.iter().map(|entry| shared(&entry.tokens, prefix)).collect();
        let next = |covered: usize| {
            let joining = (0..reach.len()).filter(|&index| self.entries[index].start <= covered);
            joining
                .map(|index| (index, reach[index]))
                .filter(|&(_, end)| end > covered)
                .max_by_key(|&(_, end)| end)
        };
        std::iter::successors(next(0), |&(_, end)| next(end)).collect()
    }
}
