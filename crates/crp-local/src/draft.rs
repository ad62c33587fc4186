//! Guesses what the model will write next, from where its last tokens came before.
//!
//! A call copies its keys and values from the prompt. A pass over a few tokens costs little more
//! than a pass over one, so guesses are checked in the same pass, and the reply stays the same.

/// The longest match that is looked for. A longer match earns a longer guess.
const MAX_MATCH: usize = 4;

/// What followed the longest, and then the latest, earlier match for the end of `text`.
pub(crate) fn guess(text: &[u32]) -> &[u32] {
    let matched = |end: usize| {
        let pairs = text[..end].iter().rev().zip(text.iter().rev());
        pairs.take(MAX_MATCH).take_while(|(earlier, last)| earlier == last).count()
    };
    let (length, end) = (1..text.len()).map(|end| (matched(end), end)).max().unwrap_or_default();
    &text[end..text.len().min(end + (2 * length).saturating_sub(1))]
}

#[cfg(test)]
mod tests {
    use super::guess;

    #[test]
    fn the_longest_match_wins_and_no_match_guesses_nothing() {
        assert_eq!(guess(&[1, 2, 3, 4, 5, 6, 9, 2, 7, 1, 2]), [3, 4, 5]);
        assert!(guess(&[1, 2, 3]).is_empty() && guess(&[]).is_empty());
    }
}
