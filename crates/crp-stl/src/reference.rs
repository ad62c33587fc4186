//! What "her", "it" and "that file" stand for.

use std::sync::LazyLock;

use crp_core::{mention, text};
use regex::Regex;

use crate::{
    plan::unquoted,
    question::{self, pattern},
};

static PERSON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:(his|their|her)|him|she|he|they|that person)\b( \w+)?"));
static FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:that|this|the same) file\b|\b(?:move|rename|delete|remove|read|open|copy|overwrite|stage) (it|that)(?: to| into| as|\W*$)",
    )
});
static BACKWARD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\W*(and|also|that|what about|how about)\b|\b(it|its|them|they|those|their|her|his|him|she|he|there|same|instead|too|(that|first|second|third|last) one|th(e|at) (result|number))\b|\bthat\W*$|\b(is|was|does|did|do|of|for|to|on|in|save|write|put|change) that\b",
    )
});
static ELLIPSIS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:and|now|what about|how about|(?:do the )?same),? )+(?:in |for |at |of |on |with )?(?<new>\S+?(?: \S+?){0,2}?)(?: too)?[?.]?$",
    )
});
static ORDINAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bthe (first|second|third|last) one\b"));
static KEPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:remember|note|record) (it)\b"));
/// Uses of those words that point at nothing.
static IDLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(time is it|is it in|when it(['’]s| is)|(is|are) there|there(['’]s| is| are))\b")
});
static VAGUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\W*(?:\w+ ){1,4}?((?:that|those|the (?:other|old|usual|same))(?: (?:\w+ )?(?:one|ones|file|files|folder|thing|row|rows|branch|table|entry))|(?:it|them|that|this)(?:\W*$| to\b| for\b| into\b))|\b((?:the|that) \w+(?: that)? (?:we|i) (?:talked about|discussed|mentioned|agreed))",
    )
});

/// Whether `clause` leans on something said or found before it.
pub(crate) fn refers_back(clause: &str) -> bool {
    BACKWARD.is_match(&IDLE.replace_all(&unquoted(clause), ""))
}

/// `clause` with its first pronoun for a person replaced by `name`, unless it names someone itself.
pub(crate) fn with_person(clause: &str, name: &str) -> Option<String> {
    let blanked = unquoted(clause);
    let found = PERSON.captures(&blanked)?;
    let (start, next) = (found.get_match().start(), found.get(2));
    // "The products and their prices".
    let has_own_plural = found[0].starts_with("the")
        && text::words(&clause[..start])
            .any(|word| word.len() > 3 && word.ends_with('s') && !text::is_stop_word(&word));
    if has_own_plural || question::new_name(&clause[..start], "").is_some() {
        return None;
    }
    let owns = found.get(1).is_some()
        && next.is_some_and(|next| !text::is_stop_word(&next.as_str().trim().to_lowercase()));
    let end = next.map_or(found.get_match().end(), |next| next.start());
    Some(format!("{}{name}{}{}", &clause[..start], if owns { "'s" } else { "" }, &clause[end..]))
}

/// `clause` with "that file", or the "it" of a verb for files, replaced by `path`.
pub(crate) fn with_file(clause: &str, path: &str) -> Option<String> {
    let blanked = unquoted(clause);
    let found = FILE.captures(&blanked)?;
    let span = found.get(1).unwrap_or(found.get_match());
    Some(format!("{}{path}{}", &clause[..span.start()], &clause[span.end()..]))
}

/// `clause` with the "it" of "remember it" replaced by the line that was found.
pub(crate) fn with_finding(clause: &str, line: &str) -> Option<String> {
    let it = KEPT.captures(clause)?.get(1)?;
    let quoted = text::one_line(&line.replace('"', ""), 200);
    Some(format!("{}\"{quoted}\"{}", &clause[..it.start()], &clause[it.end()..]))
}

/// `clause` with "the second one" replaced by that file or code of an answer.
pub(crate) fn with_ordinal(clause: &str, asked: &str, answered: &str) -> Option<String> {
    let found = ORDINAL.captures(clause)?;
    let is_file = |word: &str| question::file_in(word).is_some();
    let mut things = answered
        .split_whitespace()
        .map(mention::bare)
        .filter(|word| (is_file(word) || mention::is_code(word)) && !asked.contains(word));
    let place =
        ["first", "second", "third"].iter().position(|word| found[1].eq_ignore_ascii_case(word));
    let thing = match place {
        Some(place) => things.nth(place),
        None => things.next_back(),
    }?;
    let folder = asked.split_whitespace().find_map(mention::path).filter(|path| {
        path.kind == mention::MentionKind::Folder && is_file(thing) && !thing.contains('/')
    });
    let thing = folder
        .map_or(thing.into(), |folder| format!("{}/{thing}", folder.text.trim_end_matches('/')));
    Some(clause.replacen(&found[0], &thing, 1))
}

/// The question `asked`, about the file, code or name that "And in b.txt?" gives in place of its own.
pub(crate) fn repeated(asked: &str, clause: &str) -> Option<String> {
    let new = ELLIPSIS.captures(clause)?.name("new")?.as_str();
    let last = |is_alike: fn(&str) -> bool| {
        asked.split_whitespace().map(mention::bare).rfind(|word| is_alike(word))
    };
    let is_number = |word: &str| word.parse::<f64>().is_ok();
    let (old, new) = if mention::path(new).is_some() {
        // Which of two paths a new one replaces is anyone's guess.
        let mut paths = asked.split_whitespace().filter_map(mention::path);
        let old = paths.next().filter(|_| paths.next().is_none() && !new.contains(' '))?.text;
        (
            old,
            old.rsplit_once('/')
                .filter(|_| !new.contains('/'))
                .map_or(new.into(), |(folder, _)| format!("{folder}/{new}")),
        )
    } else if mention::is_code(new) || is_number(new) {
        (last(if is_number(new) { is_number } else { mention::is_code })?, new.into())
    } else {
        let mut names = mention::mentions(asked)
            .into_iter()
            .filter(|old| old.kind == mention::MentionKind::Name);
        (
            names
                .next_back()
                .filter(|_| new.split(' ').all(|word| word.starts_with(char::is_uppercase)))?
                .text,
            new.into(),
        )
    };
    let at = asked.rfind(old)?;
    Some(format!("{}{new}{}", &asked[..at], &asked[at + old.len()..]))
}

/// The words of a lone instruction that stand for something it never names.
pub(crate) fn dangling(clause: &str) -> Option<&str> {
    let found = VAGUE
        .captures(clause)
        .filter(|_| text::sentences(clause).nth(1).is_none() && !clause.contains([':', '"']))?;
    let words = found.get(1).or(found.get(2))?;
    // In "Read a.txt, move it", or "the file we discussed, a.txt", the thing is named after all.
    let names = |text: &str| {
        !mention::mentions(text).is_empty() || text.contains(|c: char| c.is_ascii_digit())
    };
    let is_named = names(&clause[..words.start()])
        || clause[words.end()..]
            .split([' ', ','])
            .find(|word| !word.is_empty())
            .is_some_and(|word| mention::path(word).is_some() || mention::is_code(word));
    let words = words.as_str();
    (!is_named).then(|| {
        [" to", " for", " into"]
            .iter()
            .find_map(|tail| words.strip_suffix(tail))
            .unwrap_or(mention::bare(words))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pronouns_give_way_to_what_they_stand_for() {
        assert_eq!(
            with_person("And her extension?", "Ada Quill").unwrap(),
            "And Ada Quill's extension?"
        );
        assert_eq!(with_person("Ring her at noon", "Ada Quill").unwrap(), "Ring Ada Quill at noon");
        assert_eq!(with_person("Does Bo Marsh like his desk?", "Ada Quill"), None);
        assert_eq!(with_file("Move it to old", "a/b.txt").unwrap(), "Move a/b.txt to old");
        assert_eq!(
            repeated("What is the size in etc/a.ini?", "And in b.ini?").unwrap(),
            "What is the size in etc/b.ini?"
        );
        assert_eq!(repeated("Where is Ada Quill?", "What about Bo?").unwrap(), "Where is Bo?");
        assert_eq!(repeated("Where is Ada Quill?", "And her desk?"), None);
        assert_eq!(repeated("Delete a.txt", "Now read b.txt"), None);
        assert_eq!(
            with_ordinal("Read the last one", "List etc/old", "a.ini and b.ini.").unwrap(),
            "Read etc/old/b.ini"
        );
        assert!(
            refers_back("That is wrong, change it to 9")
                && !refers_back("What time is it in Oslo?")
        );
    }

    #[test]
    fn only_a_thing_that_is_never_named_dangles() {
        for (clause, expected) in [
            ("Delete the old one.", Some("the old one")),
            ("Please move it to the attic", Some("it")),
            ("Set the price to the figure we discussed", Some("the figure we discussed")),
            ("Remember that the kiln is hot", None),
            ("Delete the rows that failed", None),
            ("Delete the old file a/b.txt", None),
            ("Take a.txt, move it to old", None),
        ] {
            assert_eq!(dangling(clause), expected, "{clause}");
        }
    }
}
