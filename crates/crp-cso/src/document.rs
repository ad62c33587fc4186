//! A tool's result as something to read: a table, data or lines.

mod data;
mod dated;
mod excerpt;
pub(crate) mod table;

use std::borrow::Cow;

use crp_core::{mention, text};
pub use data::inline;
pub use excerpt::{Excerpt, excerpt};
use serde::{Deserialize, Serialize};
use table::Table;

use crate::{Inquiry, Item};

/// A result, with whatever structure it turns out to have.
pub struct Document<'a> {
    raw: &'a str,
    /// One record to a line, without JSON's punctuation.
    pub(crate) readable: Cow<'a, str>,
    pub(crate) table: Option<Table>,
    /// The length of a JSON array.
    length: Option<usize>,
    /// The plain values of the longest array in a JSON object.
    members: Option<Vec<String>>,
    /// Where each record ends in `readable`, if it is JSON.
    ends: Option<Vec<usize>>,
}

/// What a frame shows of a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// The result, or some of it, or what was worked out from it.
    pub text: String,
    /// What `text` is, if it is not the whole result.
    pub part: Option<String>,
    /// The length of a result that is a list, which a small model cannot count.
    pub items: Option<usize>,
    /// Whether nothing singled out what is shown: lines were left out blindly, or a search found none.
    pub is_guess: bool,
    /// Whether `text` is a figure that was worked out from the whole result.
    pub is_computed: bool,
}

impl<'a> Document<'a> {
    /// Reads JSON, Python's print of it, CSV with a comma, semicolon or tab, or plain text.
    pub fn new(raw: &'a str) -> Self {
        let trimmed = raw.trim_start_matches('\u{feff}').trim();
        match data::parse(trimmed) {
            Some(data::Data { lines, ends, table, length, members }) => {
                Self { raw, readable: lines.into(), table, length, members, ends: Some(ends) }
            }
            None => {
                let readable = if trimmed.contains('\r') {
                    trimmed.replace("\r\n", "\n").into()
                } else {
                    trimmed.into()
                };
                Self {
                    raw,
                    readable,
                    table: Table::from_csv(raw, false),
                    length: None,
                    members: None,
                    ends: None,
                }
            }
        }
    }

    /// The text that the tool returned.
    pub fn raw(&self) -> &'a str {
        self.raw
    }

    /// Each row of a table or record of JSON, with its values beside their names; `None` for plain text.
    pub fn records(&self) -> Option<Vec<String>> {
        let Some(ends) = &self.ends else { return self.table.as_ref().map(Table::lines) };
        let starts = [0].into_iter().chain(ends.iter().map(|end| end + 1));
        Some(starts.zip(ends).map(|(start, &end)| self.readable[start..end].into()).collect())
    }

    /// The [`records`](Self::records) of a text that is known to be CSV, whatever its header has.
    pub fn csv_records(text: &str) -> Option<Vec<String>> {
        Table::from_csv(text, true).as_ref().map(Table::lines)
    }

    /// Whether it holds nothing: no text, or only empty lists.
    pub fn is_empty(&self) -> bool {
        self.length == Some(0) || self.readable.lines().all(|line| line.ends_with(": []"))
    }

    /// The whole result if it is short; or else its shape and beginning.
    pub(crate) fn digest(&self, max_bytes: usize) -> String {
        if self.readable.len() <= max_bytes {
            return self.readable.to_string();
        }
        let shape = text::shorten(&self.shape(), max_bytes / 8);
        let start = &self.readable[..self.readable.floor_char_boundary(2 * max_bytes)];
        format!("({shape})\n{}", excerpt(start, "", max_bytes.saturating_sub(shape.len() + 3)).text)
    }

    /// What bears on `question`, in about `max_bytes`: the figure that it asks for, the latest or
    /// earliest record if it asks for that, or else the lines that have its rarest words.
    pub fn read(&self, question: &str, max_bytes: usize) -> Reading {
        let question = without_paths(question);
        let reading = |text, part, is_guess| Reading {
            text,
            part,
            items: self.length.filter(|&count| count != 1),
            is_guess,
            is_computed: false,
        };
        let inquiry = Inquiry::infer(&question, self);
        if let Some(Ok(mut found)) = inquiry.map(|inquiry| self.inquire(&inquiry, max_bytes))
            && !found.is_guess
        {
            // The figure may not be the one meant, so a result that fits beside it is shown too.
            if found.is_computed && self.readable.len() <= max_bytes / 4 {
                (found.text, found.part) = (format!("{}\n{}", self.readable, found.text), None);
            }
            return found;
        }
        if let Some((which, record)) = dated::extreme(&self.readable, &question) {
            let part = format!("only the {which} entry is shown");
            return reading(excerpt(record, &question, max_bytes).text, Some(part), false);
        }
        let found = excerpt(&self.readable, &question, max_bytes);
        let part = found.partial.then(|| format!("only part is shown of its {}", self.shape()));
        reading(found.text, part, found.partial && !found.matched)
    }

    /// Searches, slices, filters, counts or sums. The error says what to change.
    pub fn inquire(&self, inquiry: &Inquiry, max_bytes: usize) -> Result<Reading, String> {
        inquiry.answer(self, max_bytes)
    }

    /// Its rows that meet the conditions in `wanted`; or else its bullet points, or its lines.
    pub fn items(&self, wanted: &str) -> Box<dyn Iterator<Item = Item> + '_> {
        if let Some(table) = &self.table {
            let rows = Inquiry::of_conditions(wanted, table).rows(table).unwrap_or_default();
            return Box::new(rows.into_iter().map(|row| Item::row(table.fields(row))));
        }
        if let Some(members) = &self.members {
            return Box::new(members.iter().map(|member| Item::line(member)));
        }
        let lines = || self.readable.lines().map(str::trim).filter(|line| !line.is_empty());
        if lines().any(|line| bullet(line).is_some()) {
            return Box::new(lines().filter_map(bullet).map(Item::line));
        }
        let is_heading = |line: &str| line.starts_with('#') || line.ends_with(':');
        Box::new(lines().filter(move |line| !is_heading(line)).map(Item::line))
    }

    /// Whether `wanted` spells out a condition on its rows.
    pub fn has_conditions(&self, wanted: &str) -> bool {
        self.table
            .as_ref()
            .is_some_and(|table| !Inquiry::of_conditions(wanted, table).filters.is_empty())
    }

    /// Its lines, or one for each record.
    pub fn lines(&self) -> std::str::Lines<'_> {
        self.readable.lines()
    }

    /// The names of its columns, if it is a table.
    pub fn columns(&self) -> &[String] {
        self.table.as_ref().map_or(&[], |table| &table.columns)
    }

    fn shape(&self) -> String {
        match &self.table {
            Some(table) => text::shorten(
                &format!("{} rows with {}", table.len(), table.columns.join(", ")),
                160,
            ),
            None => format!("{} lines", self.readable.lines().count()),
        }
    }
}

fn bullet(line: &str) -> Option<&str> {
    let (mark, rest) = line.split_once(' ')?;
    let is_number =
        mark.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u32>().is_ok());
    (is_number || matches!(mark, "-" | "*" | "+" | "•")).then_some(rest.trim_start())
}

/// The name of a file says which result is meant, not which part of it.
fn without_paths(question: &str) -> String {
    let words = question.split_whitespace().map(|word| match mention::path(word) {
        Some(path) => word.replacen(path.text, "", 1),
        None => word.into(),
    });
    words.collect::<Vec<_>>().join(" ")
}
