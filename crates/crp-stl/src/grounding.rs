//! Checks the values in an answer against the evidence that the model was shown.
//!
//! This finds numbers, codes, paths and names that came from nowhere. It does not judge whether
//! true values were put together truly.

use std::{collections::HashSet, sync::LazyLock};

use crp_core::{Grounding, mention, text};
use regex::Regex;
use serde::{Deserialize, Serialize};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9]{1,3}(?:,[0-9]{3})+\b(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?")
        .expect("the pattern is valid")
});
static LIST_MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*[0-9]{1,2}[.)]\s").expect("the pattern is valid"));
const MAX_REPORTED: usize = 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub grounding: Grounding,
    pub unsupported: Vec<String>,
}

/// `results` is what tools returned, if any ran; `given` is what the user said.
pub(crate) fn check(answer: &str, results: Option<&str>, given: &str) -> Check {
    let Some(results) = results else {
        return Check { grounding: Grounding::Parametric, unsupported: Vec::new() };
    };
    let evidence = format!("{results}\n{given}").to_lowercase();
    let words: HashSet<_> = text::words(&evidence).collect();
    // "1,250" is one number in prose and two in a CSV row.
    let numbers: HashSet<_> =
        numbers(&evidence).chain(numbers(&evidence.replace(',', " "))).collect();

    let answer = LIST_MARK.replace_all(answer, "");
    let value_is_absent = |word: &&str| match word.chars().next() {
        _ if !word.contains(|c: char| c.is_ascii_digit()) || evidence_has_code(&evidence, word) => {
            false
        }
        Some(first) if first.is_alphabetic() => true,
        _ => !self::numbers(word).all(|number| numbers.contains(&number)),
    };
    let values = answer.split_whitespace().map(mention::bare).filter(value_is_absent);
    let named = mention::mentions(&answer)
        .into_iter()
        .map(|mention| mention.text)
        .chain(text::sentences(&answer).filter_map(opening_name));
    let named = named.filter(|name| {
        !text::words(name).all(|word| words.contains(&word) || word == "pm" || word == "am")
    });
    let mut seen = HashSet::new();
    let unsupported = values.chain(named).filter(|value| seen.insert(*value));
    let unsupported: Vec<_> =
        unsupported.take(MAX_REPORTED).map(|value| text::shorten(value, 60)).collect();

    let returned: HashSet<_> = text::terms(results).chain(self::numbers(results)).collect();
    let draws_on_results =
        text::terms(&answer).chain(self::numbers(&answer)).any(|term| returned.contains(&term));
    let grounding = match (unsupported.is_empty(), draws_on_results) {
        (false, _) => Grounding::Mixed,
        (true, true) => Grounding::ContextGrounded,
        (true, false) => Grounding::Unverifiable,
    };
    Check { grounding, unsupported }
}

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

/// A capital says nothing at the start of a sentence, so a name there is known by its verb.
fn opening_name(sentence: &str) -> Option<&str> {
    let mut words = sentence.split(' ');
    let (first, second) = (words.next()?, words.next()?);
    let common = |word: &str| {
        text::is_stop_word(word)
            || text::listed("all each everything neither none nothing one today", word)
    };
    let is_name = first.starts_with(char::is_uppercase)
        && first.chars().all(char::is_alphabetic)
        && !common(&first.to_lowercase());
    (is_name && text::listed("is was has did does will made wrote", second)).then_some(first)
}

/// Whether a word with letters in it occurs whole.
fn evidence_has_code(evidence: &str, word: &str) -> bool {
    let word = word.to_lowercase();
    let stands_alone = |(at, _): (usize, &str)| {
        !evidence[..at].ends_with(char::is_alphanumeric)
            && !evidence[at + word.len()..].starts_with(char::is_alphanumeric)
    };
    word.contains(char::is_alphabetic) && evidence.match_indices(&word).any(stands_alone)
}

/// Each number in one spelling: `007`, `7` and `7.00` are the same.
fn numbers(text: &str) -> impl Iterator<Item = String> {
    NUMBER.find_iter(text).map(|number| {
        let digits = number.as_str().replace(',', "");
        let digits = if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            &digits
        };
        digits.trim_start_matches('0').to_owned()
    })
}

#[cfg(test)]
mod tests {
    use Grounding::*;

    use super::*;

    #[test]
    fn finds_the_values_that_the_evidence_lacks() {
        let results = "kiln,temp,owner,fired\nK-204,1250.0,Ada Quill,2025-03-09T07:05:00";
        for (answer, grounding, unsupported) in [
            ("K-204 ran at 1,250 for Ada Quill at 7:05.", ContextGrounded, &[][..]),
            ("1. The kiln in bay 6 is Ada's.", ContextGrounded, &[]),
            ("K-20 ran at 125 for Ida Quill.", Mixed, &["K-20", "125", "Ida Quill"]),
            ("The kiln's log is in old/kilns.csv.", Mixed, &["old/kilns.csv"]),
            ("Ida is the owner.", Mixed, &["Ida"]),
            ("Sorry, no idea.", Unverifiable, &[]),
        ] {
            let found = check(answer, Some(results), "What is in bay 6?");
            assert_eq!(found.unsupported, unsupported, "{answer}");
            assert_eq!(found.grounding, grounding, "{answer}");
        }
    }

    #[test]
    fn a_code_gets_its_prefix_back_if_there_is_no_doubt() {
        assert_eq!(with_whole_codes("It is 77Q2.", "fault F-77Q2"), "It is F-77Q2.");
        assert_eq!(with_whole_codes("It is 77Q2.", "F-77Q2 and G-77Q2"), "It is 77Q2.");
    }

    #[test]
    fn an_answer_with_no_results_is_never_grounded() {
        assert_eq!(check("Bay 6.", None, "What is in bay 6?").grounding, Parametric);
    }
}
