//! JSON as lines and tables: fewer tokens, and records that can be searched.

use std::{borrow::Cow, sync::LazyLock};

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
    let mut builder = Builder::default();
    for record in records {
        builder.push(&serde_json::from_str(record.get()).ok()?);
    }
    Some(builder.finish(Some(records.len())))
}

/// An object's longest list is taken to be what it is about.
fn fields(object: Map<String, Value>) -> Option<Data> {
    let (mut builder, mut table) = (Builder::default(), None::<Table>);
    for (name, value) in &object {
        let is_long = |items: &&Vec<Value>| items.len() > 8 || items.iter().any(Value::is_object);
        let Some(records) = value.as_array().filter(is_long) else {
            builder.add_line(&format!("{name}: {}", inline(value)));
            continue;
        };
        builder.add_line(&format!("{name}:"));
        records.iter().for_each(|record| builder.push(record));
        table = builder.take_table().into_iter().chain(table).max_by_key(Table::len);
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
