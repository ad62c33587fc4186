//! One member of a list that a step runs over.

use std::path::Path;

use crp_core::{mention, text};
use serde::{Deserialize, Serialize};

const LABEL_CHARS: usize = 120;

/// One member of a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// What to call it.
    pub label: String,
    /// Its named values: a row's cells, or the parts of a line.
    pub fields: Vec<(String, String)>,
    /// Whether it is a row, whose label is only one of its cells.
    pub is_row: bool,
    /// How it was dealt with, once it has been.
    pub ending: Option<ItemEnding>,
}

/// How an item was dealt with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemEnding {
    /// Its call succeeded, with this much of a result.
    Done(String),
    /// It did not, for this reason.
    Failed(String),
    /// Its call was cut off, and the user chose not to repeat it.
    Unknown,
}

impl Item {
    /// A row, named by its first cell.
    pub fn row(fields: Vec<(String, String)>) -> Self {
        let label = fields.first().map(|(_, value)| text::one_line(value, LABEL_CHARS));
        Self { label: label.unwrap_or_default(), fields, is_row: true, ending: None }
    }

    /// A line, with the code in it and the rest of it as fields of their own.
    pub fn line(line: &str) -> Self {
        let mut fields = vec![("item".to_owned(), line.to_owned())];
        let code = line.split_whitespace().map(mention::bare).find(|word| mention::is_code(word));
        if let Some(code) = code.filter(|code| *code != line) {
            let rest = line.replacen(code, "", 1);
            fields.push(("id".into(), code.into()));
            fields.push(("title".into(), rest.trim_matches([' ', ':', '-']).into()));
        }
        Self { label: text::one_line(line, LABEL_CHARS), fields, is_row: false, ending: None }
    }

    /// A file or folder, with its name and the stem of that as fields of their own.
    pub fn path(path: &str) -> Self {
        let part = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().display().to_string();
        let (name, stem) = (part(Path::new(path).file_name()), part(Path::new(path).file_stem()));
        Self {
            label: text::one_line(&name, LABEL_CHARS),
            fields: vec![
                ("path".into(), path.into()),
                ("name".into(), name),
                ("stem".into(), stem),
            ],
            is_row: false,
            ending: None,
        }
    }

    /// The same item, for another step to deal with.
    #[must_use]
    pub fn unfinished(self) -> Self {
        Self { ending: None, ..self }
    }

    /// The value of the field with this name, in any letter case.
    pub fn field(&self, name: &str) -> Option<&str> {
        let found = self.fields.iter().find(|(field, _)| field.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }
}
