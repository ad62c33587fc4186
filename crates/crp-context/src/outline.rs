//! The sections that a task asks for.

use std::sync::LazyLock;

use crp_core::text;
use regex::Regex;

use crate::pattern;

pub(crate) const MAX_SECTIONS: usize = 200;
const MIN_SECTIONS: usize = 3;

static WRITING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?is)\b(?:write|draft|compose|create|produce|generate|prepare|make)\b.*?\b(?:sections?|chapters?|headings)\b",
    )
});
static COUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b([a-z]+|[0-9]{1,3})[- ](?:[a-z]+ )?(?:section|chapter)s?\b"));
static ITEM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^[ \t]*(?:[0-9]{1,3}[.)]|[-*•])[ \t]+(\S.*)$"));
static INLINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)\(?[0-9]{1,3}[.)]\s+"));
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[#*\s]*(?:(?:section|chapter)\s+)?(?:[0-9]{1,3}[.:)]\s+)?"));
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen \
    seventeen eighteen nineteen twenty";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outline {
    /// The task, without its list.
    pub brief: String,
    pub titles: Vec<String>,
    /// How many sections there are to be. The model names those that the task does not.
    pub count: usize,
}

impl Outline {
    /// `None` unless the task is to write several sections.
    pub(crate) fn of(task: &str) -> Option<Self> {
        let asked = WRITING.find(task)?.end();
        let (brief, titles) = match items(&task[asked..]) {
            titles if titles.len() >= MIN_SECTIONS => {
                (ITEM.replace_all(task, "").into_owned(), titles)
            }
            _ => inline(task, asked).unwrap_or((task.into(), Vec::new())),
        };
        let stated = COUNT.captures_iter(task).find_map(|found| {
            let word = found[1].to_lowercase();
            word.parse().ok().or_else(|| NUMBERS.split(' ').position(|number| number == word))
        });
        let count = if titles.is_empty() { stated? } else { titles.len() };
        let brief = brief.split_whitespace().collect::<Vec<_>>().join(" ");
        (MIN_SECTIONS..=MAX_SECTIONS).contains(&count).then_some(Self { brief, titles, count })
    }
}

/// "…these sections: Clay, Wedging and Firing." A list in the same sentence.
fn inline(task: &str, asked: usize) -> Option<(String, Vec<String>)> {
    let colon =
        asked + task[asked..].find(':').filter(|&at| !task[asked..asked + at].contains(". "))?;
    let list = task[colon + 1..].trim_start();
    let (end, titles): (_, Vec<_>) =
        if INLINE_NUMBER.is_match_at(list, 0) && list.starts_with(['1', '(']) {
            let line = list.lines().next()?;
            (line.len(), INLINE_NUMBER.split(line).collect())
        } else {
            let sentence = text::sentences(list).next()?;
            let mut titles: Vec<_> =
                sentence.split(if sentence.contains(';') { ';' } else { ',' }).collect();
            let last = titles.pop()?;
            titles.extend(last.split_once(" and ").map_or(vec![last], |(a, b)| vec![a, b]));
            (sentence.len(), titles)
        };
    let titles: Vec<_> = titles.into_iter().map(title).filter(|title| !title.is_empty()).collect();
    (titles.len() >= MIN_SECTIONS).then(|| (format!("{}.{}", &task[..colon], &list[end..]), titles))
}

/// The titles of a numbered or bulleted list.
pub(crate) fn items(text: &str) -> Vec<String> {
    ITEM.captures_iter(text).map(|item| title(&item[1])).filter(|title| !title.is_empty()).collect()
}

/// A line without its numbering and marks.
pub(crate) fn title(line: &str) -> String {
    text::one_line(
        LABEL
            .replace(line, "")
            .replace("**", "")
            .trim_end_matches([' ', '\r', '#', '.', ',', ';', ':']),
        200,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_alike_however_it_is_typed() {
        for list in [
            "\n1. Clay\n2. Wedging\n3. Firing",
            "\r\n\r\n- Clay\r\n- Wedging\r\n- Firing\r\n",
            " Clay, Wedging and Firing.",
            " Clay; Wedging; and Firing",
            " 1) Clay 2) Wedging 3) Firing",
        ] {
            let outline =
                Outline::of(&format!("Write a pottery guide with these SECTIONS:{list}")).unwrap();
            assert_eq!(outline.titles, ["Clay", "Wedging", "Firing"], "{list}");
            assert!(!outline.brief.contains("Clay"));
        }
    }

    #[test]
    fn a_count_alone_is_an_outline_and_a_question_is_not() {
        assert_eq!(Outline::of("Draft a twelve-chapter book on bees.").unwrap().count, 12);
        assert_eq!(Outline::of("Write a guide to bees in 20 short sections.").unwrap().count, 20);
        assert_eq!(Outline::of("Which section is right?\n1. One\n2. Two\n3. Three"), None);
        assert_eq!(Outline::of("Write a summary of section 4."), None);
    }
}
