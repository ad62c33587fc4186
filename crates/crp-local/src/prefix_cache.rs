//! Keeps what the model has already read, so that a shared prefix is read once.

use crate::transformer::Sequence;

/// A run alternates between choosing calls and writing text, whose prompts begin differently.
const SEQUENCES: usize = 2;
/// Fewer shared tokens than this are just the chat template's opening.
const WORTH_SHARING: usize = 16;

/// The most recently used sequence is last.
#[derive(Default)]
pub(crate) struct PrefixCache(Vec<Sequence>);

impl PrefixCache {
    /// A sequence that holds as much of `prefix` as any does, and nothing else.
    pub(crate) fn sequence_for(&mut self, prefix: &[u32]) -> &mut Sequence {
        let shared = |sequence: &Sequence| {
            sequence.tokens.iter().zip(prefix).take_while(|(a, b)| a == b).count()
        };
        let best = (0..self.0.len()).max_by_key(|&index| shared(&self.0[index]));
        let mut sequence = match best {
            Some(index) if shared(&self.0[index]) >= WORTH_SHARING => self.0.remove(index),
            _ if self.0.len() < SEQUENCES => Sequence::default(),
            _ => self.0.remove(0),
        };
        sequence.tokens.truncate(shared(&sequence));
        self.0.push_mut(sequence)
    }
}
