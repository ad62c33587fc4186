//! A tool's result as something to read: a table, data or lines.

mod data;
mod excerpt;
mod table;

use std::borrow::Cow;

use crp_core::{mention, text};
pub use data::inline;
pub use excerpt::{Excerpt, excerpt};
use serde::{Deserialize, Serialize};
pub(crate) use table::Table;

/// A result, with whatever structure it turns out to have.
pub struct Document<'a> {
    raw: &'a str,
    /// One record to a line, without JSON's punctuation.
    readable: Cow<'a, str>,
    table: Option<Table>,
    /// The length of a JSON array.
    length: Option<usize>,
    /// The plain values of a JSON array, or of the longest array in a JSON object.
    members: Option<Vec<String>>,
    /// Where each record ends in `readable`, if it is JSON.
    ends: Option<Vec<usize>>,
}

/// What a frame shows of a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// The result, or some of it.
    pub text: String,
    /// What `text` is, if it is not the whole result.
    pub part: Option<String>,
    /// The length of a result that is a list, which a small model cannot count.
    pub items: Option<usize>,
}

impl<'a> Document<'a> {
    /// Reads JSON, Python's print of it, CSV with a comma, semicolon or tab, or plain text.
    pub fn new(raw: &'a str) -> Self {
        let trimmed = raw.trim_start_matches('\u{feff}').trim();
        match data::parse(trimmed) {
            Some(data::Data { lines, ends, table, length, members }) => {
                Self { raw, readable: lines.into(), table, length, members, ends: Some(ends) }
            }
            None => Self { table: Table::from_csv(raw, false), ..Self::plain(raw) },
        }
    }

    /// Lines of text, whatever they look like.
    pub fn plain(raw: &'a str) -> Self {
        let trimmed = raw.trim_start_matches('\u{feff}').trim();
        let readable = if trimmed.contains('\r') {
            trimmed.replace("\r\n", "\n").into()
        } else {
            trimmed.into()
        };
        Self { raw, readable, table: None, length: None, members: None, ends: None }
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

    /// All of it, if that fits in `max_bytes`. Otherwise the rows or lines that have the rarest words of
    /// `question`. To count or add up, use [`Tables`](crate::Tables).
    pub fn read(&self, question: &str, max_bytes: usize) -> Reading {
        let question = without_paths(question);
        // Far from its header, a cell needs its column's name beside it.
        let named =
            self.table.as_ref().filter(|_| self.ends.is_none() && self.readable.len() > max_bytes);
        let named = named.map(|table| table.lines().join("\n"));
        let found = match named {
            Some(rows) => excerpt::of_records(&rows, &question, max_bytes),
            None => excerpt(&self.readable, &question, max_bytes),
        };
        Reading {
            part: found.partial.then(|| format!("only part is shown of its {}", self.shape())),
            text: found.text,
            items: self.length.filter(|&count| count > 1),
        }
    }

    /// Its lines, or one for each record.
    pub fn lines(&self) -> std::str::Lines<'_> {
        self.readable.lines()
    }

    /// The names of its columns, if it is a table.
    pub fn columns(&self) -> &[String] {
        self.table.as_ref().map_or(&[], |table| &table.columns)
    }

    /// The columns of [`rows`](Self::rows): a table's own, `item` for a list of plain values, or else `line`.
    pub fn row_names(&self) -> Vec<String> {
        match (&self.table, &self.members) {
            (Some(table), _) => table.columns.clone(),
            (None, Some(_)) => vec!["item".into()],
            (None, None) => vec!["line".into()],
        }
    }

    /// Its rows, its plain values, or else its lines that are not blank.
    pub fn rows(&self) -> Box<dyn Iterator<Item = Vec<&str>> + '_> {
        match (&self.table, &self.members) {
            (Some(table), _) => {
                let cells =
                    |row| (0..table.columns.len()).map(|column| table.cell(row, column)).collect();
                Box::new((0..table.len()).map(cells))
            }
            (None, Some(members)) => Box::new(members.iter().map(|member| vec![member.as_str()])),
            (None, None) => {
                Box::new(self.lines().filter(|line| !line.trim().is_empty()).map(|line| vec![line]))
            }
        }
    }

    pub(crate) fn has_decimal_commas(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.decimal_comma)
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

/// The name of a file says which result is meant, not which part of it.
fn without_paths(question: &str) -> String {
    let words = question.split_whitespace().map(|word| match mention::path(word) {
        Some(path) => word.replacen(path.text, "", 1),
        None => word.into(),
    });
    words.collect::<Vec<_>>().join(" ")
}
