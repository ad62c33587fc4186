//! Which members of a result a step means. A step that may change things does not start unless
//! every word that narrows its list is understood.

use std::sync::LazyLock;

use crp_core::{mention, text};
use crp_cso::{Document, Item, ScratchEntry};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::files_in;
use crate::question::{self, pattern};

/// Nouns that rule nothing out.
const ANYTHING: &str = "document entry entrie file folder subfolder directory directorie item line name one record row single thing";
/// What "leave" and "keep" say of things that are not items.
const NO_EXCEPTION: &str = "alone anything everything else rest other others original originals same where unchanged untouched extension";
const TO_DO: &str = "open unchecked unticked unfinished outstanding pending remaining";
const DONE: &str = "done checked ticked finished completed";

static BY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^\s*(?:that |which |whose names? )?(?:are )?(?<not>(?:don['’]t|do not|doesn['’]t|does not|not) )?"#,
        r#"(?:(?:(?<start>start|begin)|(?<end>end))\w* (?:with|in)|with|named|called|matching|match|matches) "#,
        r#"["'`]?(?<part>[^\s"'`]+)["'`]?(?<inside> in \w+ names?)?\s*$"#,
    ))
});
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)\b(?:(?<firm>except|apart from|other than|but not|excluding|without)|leave|keep|skip|(?:don['’]t|do not) \w+)\b(?<what>.*?)(?:\. |;|$)",
    )
});
static RESTRICTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(if|unless|only|whose|older|newer|larger|smaller|bigger|newest|oldest|since|(from|before|after) ([0-9]+|last|this|yesterday|today))\b[^,.]*",
    )
});

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Picking {
    /// What the items are called: "open invoices".
    pub noun: String,
    /// What follows that to narrow it: "whose total is over 9".
    pub condition: String,
    /// The rest of the clause, which may have exceptions.
    pub hints: String,
    /// The question that the list was got for, which may have picked out some of it.
    pub about: String,
    /// Whether the step may change things.
    pub is_strict: bool,
}

type Test = Box<dyn Fn(&str) -> bool>;
type Items<'a> = Box<dyn Iterator<Item = Item> + 'a>;

impl Picking {
    /// The items of a result. The error says why it is not clear which are meant.
    pub(crate) fn pick<'a>(
        &'a self,
        entry: &'a ScratchEntry,
        result: &'a Document<'_>,
    ) -> Result<Items<'a>, String> {
        let wants_folders = self.noun.contains("folder") || self.noun.contains("director");
        let asked_for = crp_cso::inline(&entry.tool_call_args).to_lowercase();
        let has_lone_header = asked_for.contains(".csv") && result.columns().is_empty();
        let conditions = format!("{} {} {}", self.noun, self.condition, self.about);
        if self.is_strict && !result.columns().is_empty() {
            let modifiers = self.noun.rsplit_once(' ').map_or("", |(modifiers, _)| modifiers);
            let earlier = if self.is_selective() && !asked_for.contains(" where ") {
                &self.about
            } else {
                ""
            };
            let doubtful = [modifiers, &self.condition, earlier]
                .into_iter()
                .find(|words| !words.is_empty() && !result.has_conditions(words));
            doubtful.map_or(Ok(()), unclear)?;
        }
        let all = move || -> Items<'a> {
            match files_in(entry, result, wants_folders) {
                Some(files) => Box::new(files),
                None => Box::new(result.items(&conditions).skip(has_lone_header.into())),
            }
        };
        self.narrow(all, &asked_for, !result.columns().is_empty())
    }

    /// Those of an earlier list's items that are meant now.
    pub(crate) fn pick_again<'a>(&self, items: &'a [Item]) -> Result<Items<'a>, String> {
        let all = || -> Items<'a> { Box::new(items.iter().cloned().map(Item::unfinished)) };
        Self { about: String::new(), ..self.clone() }.narrow(all, "", false)
    }

    /// Whether the earlier question chose among what it was shown.
    fn is_selective(&self) -> bool {
        text::says(&self.about, "which who whose that")
    }

    fn narrow<'a>(
        &self,
        all: impl Fn() -> Items<'a>,
        asked_for: &str,
        is_filtered: bool,
    ) -> Result<Items<'a>, String> {
        let some = |test: &Test| all().any(|item| test(&key(&item)));
        let doubt = |words: &str| if self.is_strict { unclear(words) } else { Ok(()) };
        let Some(first) = all().next() else { return Ok(all()) };
        let is_file = first.field("path").is_some() && !first.is_row;
        let mut tests: Vec<Test> = Vec::new();
        if !is_filtered {
            let words: Vec<_> = self.noun.split_whitespace().map(str::to_lowercase).collect();
            for (index, kind) in words.iter().enumerate().filter(|(_, word)| !is_anything(word)) {
                let is_modifier = index + 1 < words.len();
                let is_mark = (text::listed(TO_DO, kind) || text::listed(DONE, kind))
                    && all().any(|item| item.label.starts_with('['));
                if is_mark || ((is_file || is_modifier) && some(&of_kind(kind))) {
                    tests.push(of_kind(kind));
                } else if (is_file || is_modifier)
                    && !asked_for.contains(kind.trim_end_matches('s'))
                {
                    doubt(&self.noun)?;
                }
            }
            let subjects = text::words(&self.about).filter(|word| {
                is_file && word.len() > 2 && !is_anything(word) && !text::is_stop_word(word)
            });
            let subjects: Vec<_> = subjects
                .filter(|word| !asked_for.contains(word))
                .map(|word| of_kind(&word))
                .filter(some)
                .collect();
            if subjects.is_empty()
                && self.is_selective()
                && !question::wanted(&self.about).iter().all(|term| asked_for.contains(term))
            {
                doubt(&self.about)?;
            }
            tests.extend(subjects);
            match by_name(&self.condition) {
                Some(test) => tests.push(test),
                None if !self.condition.is_empty() => doubt(&self.condition)?,
                None => {}
            }
        }
        for exception in EXCEPTION.captures_iter(&self.hints) {
            let words =
                exception["what"].split_whitespace().map(|word| mention::bare(word).to_lowercase());
            let is_telling = |word: &String| {
                word.len() > 1
                    && !text::is_stop_word(word)
                    && !is_anything(word)
                    && !text::listed(NO_EXCEPTION, word)
                    && !self.noun.contains(word.trim_end_matches('s'))
            };
            let words: Vec<_> = words.filter(is_telling).collect();
            let excluded: Vec<_> = words
                .iter()
                .map(|word| of_kind(word.rsplit('/').next().unwrap_or_default()))
                .filter(some)
                .collect();
            if excluded.is_empty() && (exception.name("firm").is_some() || !words.is_empty()) {
                doubt(&exception[0])?;
            }
            tests.push(Box::new(move |key| !excluded.iter().any(|test| test(key))));
        }
        RESTRICTION.find(&self.hints).map_or(Ok(()), |words| doubt(words.as_str()))?;

        let unmarked = |item: Item| match ["[ ] ", "[x] ", "[X] "]
            .iter()
            .find_map(|mark| item.field("item")?.strip_prefix(mark))
        {
            Some(task) => Item::line(task),
            None => item,
        };
        Ok(Box::new(
            all().filter(move |item| tests.iter().all(|test| test(&key(item)))).map(unmarked),
        ))
    }
}

fn unclear(words: &str) -> Result<(), String> {
    Err(format!(
        "it is not clear which are meant by \"{}\"; list them, or pick them by name",
        text::one_line(words, 120)
    ))
}

fn is_anything(word: &str) -> bool {
    text::listed(ANYTHING, word.trim_end_matches('s'))
}

/// The text that an item is picked by.
fn key(item: &Item) -> String {
    let cells =
        || item.fields.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>().join(" ");
    if item.is_row { cells() } else { item.label.clone() }.to_lowercase()
}

/// Whole words only: "log" is in "app.log" and "log-3", and not in "logo.png".
fn of_kind(kind: &str) -> Test {
    let kind = match kind {
        _ if text::listed(TO_DO, kind) => return Box::new(|key| key.starts_with("[ ]")),
        _ if text::listed(DONE, kind) => return Box::new(|key| key.starts_with("[x]")),
        "text" => ".txt",
        "markdown" => ".md",
        "python" => ".py",
        _ => kind.trim_start_matches('*'),
    };
    let forms = [
        kind,
        kind.strip_suffix('s').filter(|stem| stem.len() > 2 && !kind.contains('.')).unwrap_or(kind),
    ]
    .map(String::from);
    let stands_whole = |key: &str, form: &String| {
        key.match_indices(form).any(|(at, _)| {
            let rest = &key[at + form.len()..];
            let runs_on = rest.starts_with(char::is_alphabetic)
                || (form.ends_with(|c: char| c.is_ascii_digit())
                    && rest.starts_with(|c: char| c.is_ascii_digit()));
            !runs_on && (form.starts_with('.') || !key[..at].ends_with(char::is_alphabetic))
        })
    };
    Box::new(move |key| forms.iter().any(|form| stands_whole(key, form)))
}

/// `None` unless the whole condition is about the name.
fn by_name(condition: &str) -> Option<Test> {
    let found = BY_NAME.captures(condition)?;
    let part = regex::escape(&found["part"].to_lowercase()).replace(r"\*", ".*");
    let is_glob = part.contains(".*");
    let (start, end) = (found.name("start").is_some(), found.name("end").is_some());
    if condition.trim_start().starts_with("with ") && found.name("inside").is_none() {
        return None;
    }
    let anchor = |is_anchored, mark| if is_anchored { mark } else { "" };
    let name = Regex::new(&format!(
        "{}{part}{}",
        anchor(start || (is_glob && !end), "^"),
        anchor(end || (is_glob && !start), "$")
    ))
    .ok()?;
    let is_negated = found.name("not").is_some();
    Some(Box::new(move |key| name.is_match(key) != is_negated))
}
