//! JSON as lines and tables: fewer tokens, and records that can be searched.

use std::{borrow::Cow, collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, value::RawValue};

use super::table::Table;

/// Strings are matched too, so that a `None` inside one is left alone.
static PYTHON_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|True|False"#)
        .expect("the pattern is valid")
});

pub(super) struct Data {
    pub lines: String,
    /// Where each record ends in `lines`: a value may have line ends of its own.
    pub ends: Vec<usize>,
    pub table: Option<Table>,
    pub length: Option<usize>,
    pub members: Option<Vec<String>>,
}

/// A JSON object or array, JSON Lines, or Python's print of either, which many servers return.
pub(super) fn parse(result: &str) -> Option<Data> {
    if !result.starts_with(['[', '{']) {
        return None;
    }
    let values = |text| serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let json =
        if values(result).all(|value| value.is_ok()) { result.into() } else { from_python(result) };
    // One record is parsed at a time: a whole tree takes many times the memory of its text.
    let values = serde_json::Deserializer::from_str(&json).into_iter::<&RawValue>();
    match values.collect::<Result<Vec<_>, _>>().ok()?[..] {
        [array]
            if json.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('[')) =>
        {
            let rows = serde_json::from_str::<Vec<Value>>(array.get()).ok()?;
            let mut builder = Builder::default();
            match builder.push_grid(&rows, None) {
                true => Some(builder.finish(Some(rows.len() - 1))),
                false => list(&serde_json::from_str::<Vec<_>>(array.get()).ok()?),
            }
        }
        [array] if json.starts_with('[') => {
            list(&serde_json::from_str::<Vec<_>>(array.get()).ok()?)
        }
        [object] => fields(serde_json::from_str(object.get()).ok()?),
        ref records => list(records),
    }
}

fn from_python(result: &str) -> Cow<'_, str> {
    PYTHON_TOKEN.replace_all(result, |token: &Captures<'_>| match &token[0] {
        "None" => "null".into(),
        "True" | "False" => token[0].to_lowercase(),
        quoted if quoted.starts_with('\'') => {
            format!("\"{}\"", quoted[1..quoted.len() - 1].replace('"', "\\\"").replace("\\'", "'"))
        }
        quoted => quoted.into(),
    })
}

fn list(records: &[&RawValue]) -> Option<Data> {
    let (mut builder, mut members) = (Builder::default(), Vec::new());
    for record in records {
        let record: Value = serde_json::from_str(record.get()).ok()?;
        builder.push(&record);
        members.extend((!record.is_object()).then(|| inline(&record)));
    }
    Some(Data { members: Some(members), ..builder.finish(Some(records.len())) })
}

/// An object's longest list is taken to be what it is about.
fn fields(object: Map<String, Value>) -> Option<Data> {
    let (mut builder, mut table) = (Builder::default(), None::<Table>);
    for (name, value) in &object {
        if let Some(rows) = value.as_array()
            && builder.push_grid(rows, Some(&object))
        {
            table = builder.take_table().into_iter().chain(table).max_by_key(Table::len);
            continue;
        }
        let is_long = |items: &&Vec<Value>| items.len() > 8 || items.iter().any(Value::is_object);
        let Some(records) = value.as_array().filter(is_long) else {
            builder.add_line(&format!("{name}: {}", inline(value)));
            continue;
        };
        builder.add_line(&format!("{name}:"));
        records.iter().for_each(|record| builder.push(record));
        table = builder.take_table().into_iter().chain(table).max_by_key(Table::len);
    }
    // Numbers by date or by name are a series.
    if object.len() > 1 && object.values().all(Value::is_number) {
        let series = table.insert(Table::default());
        for (name, value) in &object {
            series.push_named([("key", name.clone()), ("value", value.to_string())].into_iter());
        }
    }
    let longest = object.values().filter_map(Value::as_array).max_by_key(|members| members.len());
    let members =
        longest.filter(|_| table.is_none()).map(|members| members.iter().map(inline).collect());
    Some(Data { table, members, ..builder.finish(None) })
}

#[derive(Default)]
struct Builder {
    lines: String,
    ends: Vec<usize>,
    table: Table,
}

impl Builder {
    fn add_line(&mut self, line: &str) {
        self.lines.extend([line, "\n"]);
        self.ends.push(self.lines.len() - 1);
    }

    fn take_table(&mut self) -> Option<Table> {
        Some(std::mem::take(&mut self.table)).filter(|table| table.len() > 0)
    }

    fn push(&mut self, record: &Value) {
        self.add_line(&inline(record));
        if let Some(fields) = record.as_object() {
            self.table
                .push_named(fields.iter().map(|(name, value)| (name.as_str(), inline(value))));
        }
    }

    /// Adds rows of cells, if their columns have names: in a list `beside` them, or else in the first row.
    fn push_grid(&mut self, rows: &[Value], beside: Option<&Map<String, Value>>) -> bool {
        let Some(rows) = rows.iter().map(Value::as_array).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let Some(width) = rows.iter().map(|row| row.len()).max().filter(|width| *width > 0) else {
            return false;
        };
        let as_names = |cells: &'_ Vec<Value>| {
            let names = cells
                .iter()
                .map(|cell| cell.as_str().filter(|name| !name.is_empty()).map(String::from))
                .collect::<Option<Vec<_>>>()?;
            (BTreeSet::from_iter(&names).len() == width && names.len() == width).then_some(names)
        };
        let given =
            beside.into_iter().flat_map(Map::values).filter_map(Value::as_array).find_map(as_names);
        let first = usize::from(given.is_none());
        let Some(names) = given.or_else(|| as_names(rows[0]).filter(|_| rows.len() > 1)) else {
            return false;
        };
        for (row, number) in rows.iter().zip(1..).skip(first) {
            let cell = |cell: &Value| if cell.is_null() { String::new() } else { inline(cell) };
            let cells = names.iter().map(String::as_str).zip(row.iter().map(cell));
            let named = Vec::from_iter(cells.clone().map(|(name, cell)| format!("{name}: {cell}")));
            self.add_line(&format!("row {number}: {}", named.join(", ")));
            self.table.push_named(cells);
        }
        true
    }

    fn finish(mut self, length: Option<usize>) -> Data {
        self.lines.pop();
        Data { table: self.take_table(), lines: self.lines, ends: self.ends, length, members: None }
    }
}

/// A JSON value on one line, without quotes or braces.
pub fn inline(value: &Value) -> String {
    let nested = |value: &Value| match value {
        Value::Object(_) => format!("({})", inline(value)),
        _ => inline(value),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(nested).collect::<Vec<_>>().join("; "))
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", nested(value)))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rows_of_cells_are_a_table_if_their_columns_have_names() {
        for result in [
            r#"[["tent", "beds"], ["Fox", 2], ["Owl", null]]"#,
            r#"{"at": "A1", "cells": [["tent", "beds"], ["Fox", 2], ["Owl"]]}"#,
            r#"{"columns": ["tent", "beds"], "rows": [["Fox", 2], ["Owl", null]]}"#,
        ] {
            let table = super::parse(result).unwrap().table.unwrap();
            assert_eq!(table.lines(), ["tent: Fox, beds: 2", "tent: Owl, beds: "], "{result}");
        }
        assert!(super::parse("[[1, 2], [3, 4]]").unwrap().table.is_none());
    }

    #[test]
    fn json_its_lines_and_printed_python_read_alike() {
        for result in [
            r#"[{"name": "None's \"Jam\"", "lid": null}, {"name": "O'Neil", "tags": [true]}]"#,
            r#"[{'name': 'None\'s "Jam"', 'lid': None}, {'name': "O'Neil", 'tags': [True]}]"#,
            "{\"name\": \"None's \\\"Jam\\\"\", \"lid\": null}\r\n{\"name\": \"O'Neil\", \"tags\": [true]}",
        ] {
            let data = super::parse(result).unwrap();
            assert_eq!(data.lines, "name: None's \"Jam\", lid: null\nname: O'Neil, tags: [true]");
            assert_eq!(data.table.unwrap().columns, ["name", "lid", "tags"]);
        }
        assert!(super::parse("[FILE] a.txt").is_none());
    }
}
