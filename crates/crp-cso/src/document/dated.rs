//! Finds the latest or earliest of a result's dated records.
//!
//! Asked for "the last" of a list that has the newest first, a small model reads off the bottom.

use std::sync::LazyLock;

use crp_core::text;
use regex::Regex;

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?")
        .expect("the pattern is valid")
});
/// "The last", and the words that say of what.
static SUPERLATIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:the|my|our) (?:(last|latest|newest|most recent)|first|earliest|oldest) (\pL+)(?: (\pL+))?").expect("the pattern is valid")
});
/// "The kiln that we fired last", which is "the last fired kiln".
static TRAILING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(\pL+ed) (last|first|most recent)(?:ly)?\b([?.,]|$)")
        .expect("the pattern is valid")
});
const ANY_RECORD: &str = "entry line record row one item";
const NOT_ONE_RECORD: &str =
    "two three four five six seven eight nine ten few couple several day week month year hour name";

/// `"latest"` or `"earliest"` and that record, if `question` asks for one such. A record is a
/// paragraph, or a line where there are none; if only some have the word asked about, those count.
pub(super) fn extreme<'a>(result: &'a str, question: &str) -> Option<(&'static str, &'a str)> {
    let question = &*TRAILING.replace(question, "the $2 $1$3");
    // A number singles out a record, or asks for several.
    let asked = SUPERLATIVE
        .captures(question)
        .filter(|_| !question.contains(|c: char| c.is_ascii_digit()))?;
    let subject = asked[2].to_lowercase();
    let plural = |word: &str| word.len() > 3 && word.ends_with('s') && !word.ends_with("ss");
    if text::listed(NOT_ONE_RECORD, &subject)
        || asked.iter().skip(2).flatten().any(|word| plural(word.as_str()))
    {
        return None;
    }
    let dated = |separator| {
        result
            .split(separator)
            .filter_map(|record| Some((DATE.find(record)?.as_str(), record)))
            .collect::<Vec<_>>()
    };
    let mut records = [dated("\n\n"), dated("\n")].into_iter().find(|records| records.len() > 1)?;
    // "The last error on Monday" is the last of the records that have those words.
    for word in
        text::words(question).filter(|word| word.len() > 2 && !text::is_stop_word(word)).take(16)
    {
        let has_word = |(_, record): &(&str, &str)| record.to_lowercase().contains(&word);
        if records.iter().any(has_word) {
            records.retain(has_word);
        } else if word == subject && !text::listed(ANY_RECORD, &word) {
            return None;
        }
    }
    records.sort_by_key(|&(date, _)| date);
    if asked.get(1).is_some() {
        records.pop().map(|(_, record)| ("latest", record))
    } else {
        records.first().map(|&(_, record)| ("earliest", record))
    }
}

#[cfg(test)]
mod tests {
    use super::extreme;

    const FIRINGS: &str = "2025-05-09 firing by Ada\n2025-05-11 firing by Bo\n2025-05-12 repair by Bo\n2025-05-02 firing by Ada";

    #[test]
    fn picks_by_date_among_the_records_that_the_question_means() {
        assert_eq!(
            extreme(FIRINGS, "Who did the last firing?"),
            Some(("latest", "2025-05-11 firing by Bo"))
        );
        assert_eq!(
            extreme(FIRINGS, "When was the latest firing by Ada?"),
            Some(("latest", "2025-05-09 firing by Ada"))
        );
        assert_eq!(
            extreme("2025-05-09 fired K-2\n2025-05-02 fired K-7", "Which kiln was fired last?"),
            Some(("latest", "2025-05-09 fired K-2"))
        );
        assert_eq!(
            extreme(FIRINGS, "What is the oldest entry?"),
            Some(("earliest", "2025-05-02 firing by Ada"))
        );
    }

    #[test]
    fn leaves_other_questions_alone() {
        for question in [
            "Show the last three firings",
            "Show the latest firings",
            "Who fired in the last week?",
            "When was the last flood?",
            "Who fired?",
        ] {
            assert_eq!(extreme(FIRINGS, question), None, "{question}");
        }
    }
}
