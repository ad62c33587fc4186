//! A list that is written out in the request.

use std::{ops::Range, sync::LazyLock};

use crp_core::{Effect, mention, text};
use crp_cso::{Document, Item};
use regex::Regex;

use super::Shape;
use crate::{bearings::Paths, plan::unquoted, question::pattern};

/// A longer item is prose.
const MAX_ITEM_CHARS: usize = 300;

const MAX_NAME_WORDS: usize = 4;
/// What is done to a list as a whole.
const OF_THE_WHOLE: &str = "append combine compare explain proofread rank remember rewrite save sort sum summarise summarize which write";

/// A series after this is what the step leaves out, or is not all that it covers.
static EXCEPTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(except|apart from|other than|not|excluding|without|leave|keep|skip|between|all|every)\b|n['’]t\b",
    )
});
/// "each of these towns" and so on, before a colon.
static ANNOUNCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:(?<each>each|every|all)(?: one)?(?: of)?(?: these| those| the following| the)?|these|the following)(?: [0-9]+)?(?<noun>(?: (?:[a-z-]+)){0,2}?)(?<rest>(?:,| (?:in|into|to|from|with|and|as|for|below)\b)[^\n]*?)?(?::\s|\r?\n)\s*",
    )
});
/// Paths, codes, numbers or names in a row.
static SERIES: LazyLock<Regex> = LazyLock::new(|| {
    let one = r"(?:[\w~./-]*[0-9./][\w/-]*\w|[0-9]|\p{Lu}[\w-]*(?: \p{Lu}[\w-]*){0,2})";
    Regex::new(&format!(r" (?<series>{one}(?:, ?{one})*(?:,? and |, ?){one})"))
        .expect("the pattern is valid")
});
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*(?:,? and |[,;])\s*"));

pub(crate) struct Listed {
    pub shape: Shape,
    pub items: Vec<Item>,
    /// Where the list is in the clause.
    pub span: Range<usize>,
    /// Whether the user said "each". If not, the list may be the arguments of one call.
    pub is_certain: bool,
}

impl Listed {
    pub(crate) fn of(clause: &str) -> Option<Self> {
        let blanked = unquoted(clause);
        let found =
            Self::announced(clause, &blanked).or_else(|| Self::in_passing(clause, &blanked))?;
        let is_short = |item: &Item| {
            item.fields.iter().all(|(_, value)| value.chars().count() <= MAX_ITEM_CHARS)
        };
        // Without "each", lines of prose are a text, and so is whatever goes into one file.
        let is_name = |item: &Item| item.is_row || item.label.split(' ').count() <= MAX_NAME_WORDS;
        let body = found.shape.body();
        let verb = Effect::opening_word(&body).unwrap_or_default();
        let is_one_text =
            text::listed(OF_THE_WHOLE, &verb) || Paths::of(&body, std::iter::empty()).has_target();
        let is_list = found.is_certain || (!is_one_text && found.items.iter().all(is_name));
        (is_list && found.items.len() > 1 && found.items.iter().all(is_short)).then_some(found)
    }

    fn announced(clause: &str, blanked: &str) -> Option<Self> {
        let found = ANNOUNCED.captures(blanked)?;
        let (intro, rest) =
            (found.get_match(), found.name("rest").map_or("", |rest| &clause[rest.range()]));
        // "Each file in notes:" has its list elsewhere.
        if rest.starts_with(" in ")
            && !["these", "those", "following"].iter().any(|word| intro.as_str().contains(word))
        {
            return None;
        }
        let list = &clause[intro.end()..];
        let (items, length) = if list.trim_end().contains('\n') {
            (lines(list), list.len())
        } else {
            // A full stop ends the list only if an instruction follows: "St. Louis" does not.
            let next = text::sentences(list)
                .skip(1)
                .find(|sentence| Effect::of_request(sentence).is_some());
            let end =
                next.map_or(list.len(), |next| next.as_ptr() as usize - list.as_ptr() as usize);
            let list = list[..end].trim_end().trim_end_matches(['.', '?', '!']);
            (split(list), list.len())
        };
        let span = intro.end()..intro.end() + length;
        let after = format!("{}{}", rest.trim_end_matches(" below"), &clause[span.end..]);
        let shape = Shape::listed(&clause[..intro.start()], &after, found["noun"].trim());
        Some(Self { shape, items, span, is_certain: found.name("each").is_some() })
    }

    fn in_passing(clause: &str, blanked: &str) -> Option<Self> {
        let series = SERIES
            .captures_iter(blanked)
            .filter_map(|found| found.name("series"))
            .max_by_key(|series| series.len())?;
        let items = split(series.as_str());
        let is_path = |item: &Item| item.field("path").is_some();
        // "1,250" is a number, and "Portland, Oregon" a place.
        let is_list = series.as_str().contains(" and ")
            || (series.as_str().contains(", ") && items.len() > 3);
        if !is_list || (items.len() < 3 && !items.iter().all(is_path)) {
            return None;
        }
        let before =
            Some(&clause[..series.start()]).filter(|before| !EXCEPTING.is_match(before))?;
        let (before, is_certain) =
            before.strip_suffix("each of ").map_or((before, false), |before| (before, true));
        let shape = Shape::listed(before, &clause[series.end()..], "");
        Some(Self { shape, items, span: series.range(), is_certain })
    }
}

/// One item to a line, unless the lines only wrap a list with commas.
fn lines(list: &str) -> Vec<Item> {
    let document = Document::new(list);
    // "Portland, Oregon" is no header.
    let has_header = document.columns().iter().all(|name| name.starts_with(char::is_lowercase));
    match list.lines().next() {
        Some(first) if first.trim_end().ends_with(',') => split(list),
        _ if has_header => document
            .items("")
            .map(|item| if item.is_row { item } else { item_of(&item.fields[0].1) })
            .collect(),
        _ => list
            .lines()
            .map(|line| line.trim().trim_start_matches(['-', '*', ' ']))
            .filter(|line| !line.is_empty())
            .map(item_of)
            .collect(),
    }
}

fn split(list: &str) -> Vec<Item> {
    let parts: Vec<_> = SEPARATOR.split(list.trim().trim_end_matches('.')).collect();
    // A list of codes or numbers needs no commas.
    let parts = match parts[..] {
        [only]
            if only
                .split_whitespace()
                .all(|word| word.contains(|c: char| c.is_ascii_digit() || c == '.')) =>
        {
            only.split_whitespace().collect()
        }
        _ => parts,
    };
    parts
        .into_iter()
        .map(|part| part.trim_matches(['"', '\'', '`']))
        .filter(|part| !part.is_empty())
        .map(item_of)
        .collect()
}

fn item_of(text: &str) -> Item {
    if !text.contains(' ') && mention::path(text).is_some() {
        Item::path(text)
    } else {
        Item::line(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_the_same_items_however_it_is_typed() {
        for clause in [
            "Fire each of these kilns: K-1, K-2 and K-3.",
            "Fire each of these kilns: K-1; K-2; K-3",
            "Fire each of these kilns: K-1 K-2 K-3",
            "Fire EACH of the following kilns:\r\n- K-1\r\n\r\n- K-2\r\n- K-3\r\n",
            "Fire these kilns:\n1. K-1\n2. K-2\n3. K-3",
            "Fire K-1, K-2, and K-3",
        ] {
            let listed = Listed::of(clause).expect(clause);
            assert_eq!(
                listed.items.iter().map(|item| &item.label).collect::<Vec<_>>(),
                ["K-1", "K-2", "K-3"],
                "{clause}"
            );
            assert!(
                listed.shape.word(&listed.items[1]).replace("kiln ", "").starts_with("Fire K-2"),
                "{clause}"
            );
        }
    }

    #[test]
    fn commas_alone_make_no_list() {
        for clause in [
            "Pay 1,250,000 to Bo",
            "Weather in Portland, Oregon",
            "Write \"A, B and C\" to a.txt",
            "Add columns id, name and age",
            "Delete all files in tmp except a.txt and b.txt",
            "Put the following in a.txt:\nthe kiln was fired at noon\nit held",
            "Add Ada, Bo and Cy to team.txt",
        ] {
            assert!(Listed::of(clause).is_none(), "{clause}");
        }
    }
}
