//! Which members of a result a step means.

use std::sync::LazyLock;

use crp_core::{mention, text};
use crp_cso::{Document, Item, ScratchEntry};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::{
    bearings::is_path_parameter,
    question::{self, pattern},
};

/// Nouns that rule nothing out.
const ANYTHING: &str = "document entry entries file folder subfolder directory directories item line name one record row single thing";
const TO_DO: &str = "open unchecked unticked unfinished outstanding pending remaining";
const DONE: &str = "done checked ticked finished completed";

static BY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:(?<start>start|begin)|(?<end>end))\w* (?:with|in) ["']?(?<edge>[^\s"']+)|with ["']?(?<part>[^\s"']+)["']? in \w+ name|(?:named|called) ["']?(?<like>[^\s"']+)"#,
    )
});
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:(?<firm>except|apart from|other than|but not|excluding|unless|only if|only when)|leave|keep|skip|don['’]t touch)\b(?<what>.*?)(?:\. |$)",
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
    /// The question that the list was got for, whose words may pick out some of its files.
    pub about: String,
    /// Whether the step changes things, so that doubt about the items is a reason not to start.
    pub is_strict: bool,
}

type Test = Box<dyn Fn(&str) -> bool>;

impl Picking {
    /// The items of a result. The error says why it is not clear which are meant.
    pub(crate) fn pick<'a>(
        &'a self,
        entry: &'a ScratchEntry,
        result: &'a Document<'_>,
    ) -> Result<impl Iterator<Item = Item> + 'a, String> {
        let wants_folders = self.noun.contains("folder") || self.noun.contains("director");
        let conditions = format!("{} {}", self.noun, self.condition);
        let all = move || -> Box<dyn Iterator<Item = Item> + 'a> {
            match files_in(entry, result, wants_folders) {
                Some(files) => Box::new(files),
                None => result.items(&format!("{} {}", self.noun, self.condition)),
            }
        };
        let first = all().next();
        let is_rows = first.as_ref().is_some_and(|item| item.is_row);
        let some = |test: &dyn Fn(&str) -> bool| all().any(|item| test(&key(&item)));
        let unclear = |words: &str| {
            Err(format!(
                "it is not clear which are meant by \"{}\"; list them, or pick them by name",
                words.trim()
            ))
        };
        let mut tests: Vec<Test> = Vec::new();

        if is_rows {
            if self.is_strict && !self.condition.is_empty() && !result.has_conditions(&conditions) {
                return unclear(&self.condition);
            }
        } else {
            let is_file = first.is_some_and(|item| item.field("path").is_some());
            let kinds = self.noun.split(' ').map(str::to_lowercase).filter(|word| {
                !word.is_empty()
                    && !text::listed(ANYTHING, word.trim_end_matches('s'))
                    && !text::listed(ANYTHING, word)
            });
            for kind in kinds {
                let test = of_kind(&kind);
                let is_the_folders = crp_cso::inline(&entry.tool_call_args)
                    .to_lowercase()
                    .contains(kind.trim_end_matches('s'));
                if some(&test) && (is_file || key_is_mark(&kind)) {
                    tests.push(test);
                } else if self.is_strict && is_file && !is_the_folders {
                    return unclear(&self.noun);
                }
            }
            let subjects =
                question::wanted(&self.about).into_iter().filter(|term| is_file && term.len() > 2);
            tests.extend(subjects.map(|term| of_kind(&term)).filter(|test| some(test)));
            match by_name(&self.condition) {
                Some(test) => tests.push(test),
                None if self.is_strict && !self.condition.is_empty() => {
                    return unclear(&self.condition);
                }
                None => {}
            }
        }
        for exception in EXCEPTION.captures_iter(&self.hints) {
            let words =
                exception["what"].split_whitespace().map(|word| mention::bare(word).to_lowercase());
            let words = words.filter(|word| {
                word.len() > 1
                    && !text::is_stop_word(word)
                    && !self.noun.contains(word.trim_end_matches('s'))
                    && !text::listed(ANYTHING, word)
            });
            let excluded: Vec<_> = words
                .map(|word| of_kind(word.rsplit('/').next().unwrap_or_default()))
                .filter(|test| some(test))
                .collect();
            let is_condition = exception.name("firm").is_some_and(|word| {
                word.as_str().starts_with(['u', 'U']) || word.as_str().contains("nly")
            });
            if self.is_strict
                && (is_condition || (excluded.is_empty() && exception.name("firm").is_some()))
            {
                return unclear(&exception[0]);
            }
            tests.push(Box::new(move |key| !excluded.iter().any(|test| test(key))));
        }
        let meant = all().filter(move |item| tests.iter().all(|test| test(&key(item))));
        Ok(meant.map(|item| {
            match ["[ ] ", "[x] ", "[X] "]
                .iter()
                .find_map(|mark| item.field("item")?.strip_prefix(mark))
            {
                Some(task) => Item::line(task),
                None => item,
            }
        }))
    }
}

/// The files, or folders, of a result that is a folder's listing or a list of paths.
pub(crate) fn files_in<'a>(
    entry: &'a ScratchEntry,
    result: &'a Document<'_>,
    folders: bool,
) -> Option<impl Iterator<Item = Item> + 'a> {
    let lists =
        text::name_words(entry.tool_name.as_str()).iter().any(|word| text::listed("list ls", word));
    let mut arguments = entry.tool_call_args.as_object().into_iter().flatten();
    let folder = arguments
        .find(|(name, _)| lists && is_path_parameter(name))
        .and_then(|(_, path)| path.as_str());
    let lines = || result.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_path = |line: &str| {
        mention::path(line).is_some_and(|path| path.text == line)
            && (!line.contains(' ') || line.starts_with('/'))
    };
    if (folder.is_some() && !result.columns().is_empty() && result.raw().starts_with(['[', '{']))
        || (folder.is_none() && !(lines().next().is_some() && lines().all(is_path)))
    {
        return None;
    }
    Some(lines().filter_map(move |line| {
        let name =
            ["[FILE] ", "[DIR] "].iter().find_map(|tag| line.strip_prefix(tag)).unwrap_or(line);
        let is_folder = line.starts_with("[DIR] ") || name.ends_with('/');
        let name = name.trim_end_matches('/');
        let path = match folder.map(|folder| folder.trim_end_matches('/')) {
            Some(folder) if folder != "." && !name.contains('/') => format!("{folder}/{name}"),
            _ => name.into(),
        };
        (is_folder == folders && !name.starts_with('.')).then(|| Item::path(&path))
    }))
}

/// The text that an item is picked by.
fn key(item: &Item) -> String {
    let cells =
        || item.fields.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>().join(" ");
    if item.is_row { cells() } else { item.label.clone() }.to_lowercase()
}

fn key_is_mark(kind: &str) -> bool {
    text::listed(TO_DO, kind) || text::listed(DONE, kind)
}

fn of_kind(kind: &str) -> Test {
    let part = match kind {
        _ if text::listed(TO_DO, kind) => "[ ]",
        _ if text::listed(DONE, kind) => "[x]",
        "text" => ".txt",
        "markdown" => ".md",
        "python" => ".py",
        _ => kind
            .trim_matches('*')
            .strip_suffix('s')
            .filter(|_| !kind.contains('.'))
            .unwrap_or(kind.trim_matches('*')),
    }
    .to_owned();
    // "log" is in "app.log" and "log-3", and not in "catalogue".
    Box::new(move |key| {
        key.match_indices(&part).any(|(at, _)| {
            !part.starts_with(char::is_alphabetic) || !key[..at].ends_with(char::is_alphabetic)
        })
    })
}

fn by_name(condition: &str) -> Option<Test> {
    let found = BY_NAME.captures(condition)?;
    let part = ["edge", "part", "like"]
        .iter()
        .find_map(|name| found.name(name))?
        .as_str()
        .trim_matches('*')
        .to_lowercase();
    Some(match (found.name("start"), found.name("end")) {
        (Some(_), _) => Box::new(move |key| key.starts_with(&part)),
        (_, Some(_)) => Box::new(move |key| key.ends_with(&part)),
        _ => Box::new(move |key| key.contains(&part)),
    })
}
