//! Codes that a model copied without their prefix.

use std::collections::HashSet;

use crp_core::mention;

/// `answer` with each code that lost its prefix made whole, where `results` have just one such.
pub(crate) fn with_whole_codes(answer: &str, results: &str) -> String {
    let known: HashSet<_> = results.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
    let mend = |word: &str| {
        let tail = mention::bare(word.trim_end());
        let is_cut = |code: &&&str| {
            mention::is_code(code) && code.split_once('-').is_some_and(|(_, rest)| rest == tail)
        };
        match known.iter().filter(is_cut).collect::<Vec<_>>()[..] {
            [code] if tail.len() > 3 && !known.contains(tail) && !answer.contains(*code) => {
                word.replacen(tail, code, 1)
            }
            _ => word.to_owned(),
        }
    };
    answer.split_inclusive(char::is_whitespace).map(mend).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_gets_its_prefix_back_if_there_is_no_doubt() {
        assert_eq!(with_whole_codes("It is 77Q2.", "fault F-77Q2"), "It is F-77Q2.");
        assert_eq!(with_whole_codes("It is 77Q2.", "F-77Q2 and G-77Q2"), "It is 77Q2.");
    }
}
