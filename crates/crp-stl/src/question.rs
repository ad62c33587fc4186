//! What a question's words ask for, and whether a text has it.

use std::{collections::BTreeSet, sync::LazyLock};

use crp_core::{
    mention::{self, MentionKind},
    text,
};
use regex::Regex;

use crate::plan::PASTED;

/// Words of the asking, and of where to look, which no answer need contain.
const FILLER: &str = "according again ago all also back check database directory each earlier every file files find \
    folder folders get give go got know let list look many mention much need now ok okay once one out read remind \
    repo repository right row rows said say says see show somewhere still table tell through told want while";
const MAX_TERMS: usize = 24;

static SUMS_UP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(how many|total|sum|add up|altogether|average|highest|lowest|largest|smallest|biggest|most|least)\b",
    )
});
static WANTS_NAMES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\W*(list|where|is there|are there|do i have|how many)\b|\b(what|which) (\w+ )?(files|folders)\b|\bwhat(['’]s| is| are)( there)? (in|inside|under)\b|\b(called|named|names?|path)\W*$",
    )
});
static GENERAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^\W*(if|suppose|say|imagine) .*[0-9].* [0-9]|[0-9] ?([+*×÷^]|% of| percent of| times| plus| minus| divided by| multiplied by| x| [-/]) ?[0-9(]",
        r"|\bstands? for\b|\bwhat does .* mean\b|\bdifference between\b|\bhow (do|can|would) (i|you)\b|\bwhat(['’]s| is) an? \w+( \w+){0,2}\?",
        r"|\b(in general|generally|in plain (words|english)|from memory|off the top)\b|\bcapital of\b|^\W*(hi|hello|hey|thanks|thank you|cheers)\b\W*(\w+ ?){0,2}\W*(that['’]s all.*)?$",
        r"|\bwhat does an? \w+( \w+)? do\b|\bwhat does (git|the) [a-z-]+( command)? do\b|\bhow many (seconds|minutes|hours|days|weeks|(kilo|centi|milli)?(grams|metres|meters|litres|liters|bytes)|inches|feet|ounces)( are| is)?( there)? in\b",
        r"|\bwhich is (bigger|larger|greater|smaller|more|less)\W+[0-9]",
        r"|^\W*(translate|reword|rephrase|define)\b|\b(poem|haiku|joke|limerick|slogan)\b|\b(don['’]t|do not|without|no need to) (use|using|look|looking|call|calling)\b",
    ))
});

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

/// The stems that an answer to `clause` is likely to stand beside.
pub(crate) fn wanted(clause: &str) -> BTreeSet<String> {
    let own = &clause[..PASTED.find(clause).map_or(clause.len(), |mark| mark.start())];
    let asked = text::sentences(own)
        .find(|sentence| sentence.ends_with('?'))
        .or(text::sentences(own).next());
    let words =
        asked.unwrap_or_default().split_whitespace().filter(|word| mention::path(word).is_none());
    let words = words.flat_map(text::words).filter(|word| !text::listed(FILLER, word));
    words.flat_map(|word| text::terms(&word).next()).take(MAX_TERMS).collect()
}

/// Those of them that `evidence` lacks.
pub(crate) fn missing(clause: &str, evidence: &str) -> BTreeSet<String> {
    let mut wanted = wanted(clause);
    for term in text::terms(evidence) {
        wanted.remove(&term);
    }
    wanted
}

/// Whether `evidence` has any of them.
pub(crate) fn shares_a_word(clause: &str, evidence: &str) -> bool {
    let wanted = wanted(clause);
    text::terms(evidence).any(|term| wanted.contains(&term))
}

/// Whether the answer is one figure or one winner out of many things.
pub(crate) fn sums_up(clause: &str) -> bool {
    SUMS_UP.is_match(clause)
}

/// Whether the names of files would answer it, without their contents.
pub(crate) fn wants_names(clause: &str) -> bool {
    WANTS_NAMES.is_match(
        text::sentences(clause).find(|sentence| sentence.ends_with('?')).unwrap_or(clause),
    )
}

/// Whether it is about sums, words or the world, and not about the user's own things.
pub(crate) fn is_general(clause: &str) -> bool {
    let is_own = |word: &str| {
        mention::path(word).is_some()
            || text::listed("my our we save", &mention::bare(word).to_lowercase())
    };
    let names_store =
        [" the database", " table", " repo"].iter().any(|store| clause.contains(store))
            && clause.contains(" the ");
    GENERAL.is_match(clause)
        && !clause.split_whitespace().any(is_own)
        && (!names_store || clause.contains("difference between"))
}

/// Whether it only tells the model something about the user, and asks for nothing.
pub(crate) fn is_remark(request: &str) -> bool {
    let mut words = text::words(request);
    let is_about_user = words.next().is_some_and(|word| text::listed("my our", &word))
        && words.any(|word| text::listed("is are", &word));
    is_about_user
        && text::sentences(request).nth(1).is_none()
        && !request.contains([',', '?'])
        && file_in(request).is_none()
}

/// The one line of `evidence` among those that `has` something that is most like `question`.
pub(crate) fn focus<'a>(
    evidence: &'a str,
    question: &str,
    has: impl Fn(&'a str) -> Option<&'a str>,
) -> Option<&'a str> {
    // Small words count here: "this week" is not "last week".
    let grams = |text: &str| {
        let words: Vec<_> = text::words(text).collect();
        words
            .windows(2)
            .map(|pair| pair.join(" "))
            .chain(text::terms(text))
            .collect::<BTreeSet<_>>()
    };
    let asked = grams(question);
    let scored: Vec<_> = evidence
        .lines()
        .filter_map(|line| Some((grams(line).intersection(&asked).count(), has(line)?)))
        .collect();
    let &(best, found) = scored.iter().max_by_key(|(score, _)| *score)?;
    scored.iter().all(|&(score, other)| score < best || other == found).then_some(found)
}

/// The first name of two or more words in `line` that `known` does not have.
pub(crate) fn new_name<'a>(line: &'a str, known: &str) -> Option<&'a str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\p{Lu}[\p{Ll}'’-]+(?: \p{Lu}[\pL'’-]+)+").expect("the pattern is valid")
    });
    let names = NAME.find_iter(line).map(|name| {
        let name = mention::bare(name.as_str());
        // A sentence may open with "The" or "And".
        name.split_once(' ')
            .filter(|(first, _)| text::is_stop_word(&first.to_lowercase()))
            .map_or(name, |(_, rest)| rest)
    });
    names.filter(|name| name.contains(' ')).find(|name| !known.contains(name))
}

/// The first file in `line`.
pub(crate) fn file_in(line: &str) -> Option<&str> {
    let paths = line.split_whitespace().filter_map(mention::path);
    paths.filter(|path| path.kind == MentionKind::File).map(|path| path.text).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_general_question_is_not_about_the_users_things() {
        for (clause, general) in [
            ("If 3 crates hold 12 jars each, how many jars is that?", true),
            ("What does CSV stand for?", true),
            ("What is the difference between a table and a view?", true),
            ("What does the code in kiln.log mean?", false),
            ("How many kilns do we have?", false),
        ] {
            assert_eq!(is_general(clause), general, "{clause}");
        }
    }

    #[test]
    fn the_focus_is_a_line_that_clearly_wins() {
        let rota = "Last shift: Ada Quill\nThis shift: Bo Marsh";
        let name = |line| new_name(line, "");
        assert_eq!(focus(rota, "Who has this shift?", name), Some("Bo Marsh"));
        assert_eq!(focus(rota, "Who has a shift?", name), None);
    }
}
