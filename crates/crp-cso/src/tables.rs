//! Results as SQL tables, so that a count, a sum or a join is worked out exactly and over every row.

use std::time::{Duration, Instant};

use crp_core::limits::MAX_RESULT_BYTES;
use rusqlite::{
    Connection,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    params_from_iter,
    types::{Value, ValueRef},
};

use crate::Document;

/// A join with no condition can take hours.
const MAX_TIME: Duration = Duration::from_secs(20);
/// More digits than a float holds make an id, and no amount.
const MAX_DIGITS: usize = 15;

/// Tables in a private, temporary database. A statement can read them and do nothing else.
pub struct Tables {
    connection: Connection,
    /// Each table and column that has a space in its name.
    spaced: Vec<(String, String)>,
}

/// What a query gave. A missing value is an empty cell.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rows {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The cells of each row.
    pub rows: Vec<Vec<String>>,
}

impl Tables {
    /// With no tables.
    pub fn new() -> Result<Self, String> {
        let open = || {
            let connection = Connection::open("")?;
            // Otherwise a misspelt "column" is silently a text.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_RESULT_BYTES as i32)?;
            Ok(Self { connection, spaced: Vec::new() })
        };
        open().map_err(describe)
    }

    /// Adds the [rows](Document::rows) of `document` as the table `name`. Texts compare in any letter case.
    pub fn add(&mut self, name: &str, document: &Document<'_>) -> Result<(), String> {
        let (names, comma) = (document.row_names(), document.has_decimal_commas());
        let mut tallies = vec![Tally::default(); names.len()];
        for row in document.rows() {
            tallies.iter_mut().zip(row).for_each(|(tally, cell)| tally.add(&cell, comma));
        }
        let numeric: Vec<_> = tallies.iter().map(Tally::is_numeric).collect();
        let column = |(at, name): (usize, &String)| {
            let is_taken = names[..at].iter().any(|other| other.eq_ignore_ascii_case(name));
            let name = if is_taken { format!("{name} {}", at + 1) } else { name.clone() };
            format!(
                "{} {}",
                quoted(&name),
                if numeric[at] { "NUMERIC" } else { "TEXT COLLATE NOCASE" }
            )
        };
        let columns = Vec::from_iter(names.iter().enumerate().map(column)).join(", ");
        self.spaced.extend(
            names
                .iter()
                .filter(|column| column.contains(' '))
                .map(|column| (name.into(), column.clone())),
        );
        let (name, places) = (quoted(name), vec!["?"; names.len()].join(", "));
        let mut load = || {
            let loading = self.connection.transaction()?;
            loading.execute(&format!("CREATE TABLE {name} ({columns})"), [])?;
            let mut insert = loading.prepare(&format!("INSERT INTO {name} VALUES ({places})"))?;
            for row in document.rows() {
                let value = |(cell, &is_numeric): (String, &bool)| match is_numeric {
                    true => number(&cell, comma).map_or(Value::Null, Value::Real),
                    false if matches!(&*cell, "" | "null") => Value::Null,
                    false => Value::Text(cell),
                };
                insert.execute(params_from_iter(row.into_iter().zip(&numeric).map(value)))?;
            }
            drop(insert);
            loading.commit()
        };
        load().map_err(describe)
    }

    /// Runs one `SELECT`, in SQLite's dialect. A column may be spelt with `_` for each space. The error says what to change.
    pub fn query(mut self, sql: &str) -> Result<Rows, String> {
        let written = sql.to_lowercase();
        for (table, column) in &self.spaced {
            let joined = column.replace(' ', "_");
            if written.contains(&joined.to_lowercase()) && !written.contains(&column.to_lowercase())
            {
                let rename = format!(
                    "ALTER TABLE {} RENAME {} TO {}",
                    quoted(table),
                    quoted(column),
                    quoted(&joined)
                );
                // It fails if another column has that name, and then that one is meant.
                self.connection.execute(&rename, []).ok();
            }
        }
        let deadline = Instant::now() + MAX_TIME;
        let reading_only = |context: AuthContext<'_>| match context.action {
            AuthAction::Select
            | AuthAction::Read { .. }
            | AuthAction::Function { .. }
            | AuthAction::Recursive => Authorization::Allow,
            _ => Authorization::Deny,
        };
        self.connection.authorizer(Some(reading_only)).map_err(describe)?;
        self.connection
            .progress_handler(10_000, Some(move || Instant::now() > deadline))
            .map_err(describe)?;
        let mut statement = self.connection.prepare(sql).map_err(describe)?;
        if !statement.readonly() || statement.column_count() == 0 {
            return Err(ONLY_SELECT.into());
        }
        let columns: Vec<_> = statement.column_names().map(String::from).collect();
        let (mut found, mut rows, mut bytes) =
            (statement.query([]).map_err(describe)?, Vec::new(), 0);
        while let Some(row) = found.next().map_err(describe)? {
            let cells: Vec<_> = (0..columns.len()).map(|at| cell(row.get_ref_unwrap(at))).collect();
            bytes += cells.iter().map(|cell| cell.len() + size_of::<String>()).sum::<usize>();
            if bytes > MAX_RESULT_BYTES {
                return Err("it gives too many rows".into());
            }
            rows.push(cells);
        }
        Ok(Rows { columns, rows })
    }
}

const ONLY_SELECT: &str = "it must be one SELECT statement";

impl Rows {
    /// Rows of as many cells as there are columns.
    pub fn new(columns: Vec<String>, rows: Vec<Vec<String>>) -> Self {
        Self { columns, rows }
    }

    /// As a JSON array of objects, which [`Document`] reads back as the same table.
    pub fn to_json(&self) -> String {
        let mut names = Vec::<String>::new();
        for (name, number) in self.columns.iter().zip(1..) {
            names.push(if names.contains(name) {
                format!("{name} {number}")
            } else {
                name.clone()
            });
        }
        let record = |row: &Vec<String>| {
            serde_json::Value::from_iter(names.iter().cloned().zip(row.iter().cloned())).to_string()
        };
        format!("[{}]", Vec::from_iter(self.rows.iter().map(record)).join(",\n"))
    }

    /// As a file would have them: one column as lines, and several as CSV under a header.
    pub fn to_text(&self) -> String {
        if let [_] = self.columns[..] {
            return self.rows.iter().flatten().flat_map(|cell| [cell, "\n"]).collect();
        }
        let mut csv = csv::Writer::from_writer(Vec::new());
        // Writing to memory cannot fail.
        [&self.columns].into_iter().chain(&self.rows).for_each(|row| drop(csv.write_record(row)));
        String::from_utf8_lossy(&csv.into_inner().unwrap_or_default()).into_owned()
    }
}

/// What the cells of a column are.
#[derive(Clone, Default)]
struct Tally {
    numbers: usize,
    /// Such as "n/a", or a unit.
    words: usize,
    codes: usize,
}

impl Tally {
    fn add(&mut self, cell: &str, decimal_comma: bool) {
        match number(cell, decimal_comma) {
            _ if matches!(cell, "" | "null") => {}
            Some(_) => self.numbers += 1,
            None if cell.contains(|c: char| c.is_ascii_digit()) => self.codes += 1,
            None => self.words += 1,
        }
    }

    fn is_numeric(&self) -> bool {
        self.codes == 0 && self.numbers > self.words
    }
}

/// A cell as a number, without its currency sign or thousands' marks. An id is none: `007`, `+4720`, or 19 digits.
fn number(cell: &str, decimal_comma: bool) -> Option<f64> {
    let cell = cell
        .replace(['$', '€', '£', '%', ')', ' ', '\u{a0}', '\u{202f}'], "")
        .replace(['(', '−'], "-");
    let has_decimal_comma =
        cell.rfind(',') > cell.rfind('.') && (decimal_comma || cell.contains('.'));
    let plain = if has_decimal_comma {
        cell.replace('.', "").replace(',', ".")
    } else {
        cell.replace(',', "")
    };
    let whole = plain.split('.').next().unwrap_or_default();
    let is_id = whole.len() > MAX_DIGITS
        || (whole.len() > 1 && whole.starts_with(['0', '+']) && whole == plain);
    plain.parse().ok().filter(|_| !is_id && !plain.contains(char::is_alphabetic))
}

fn cell(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        // The last digits of a float are noise: 0.1 + 0.2.
        ValueRef::Real(number) => {
            format!("{number:.*e}", MAX_DIGITS - 1).parse().unwrap_or(number).to_string()
        }
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            String::from_utf8_lossy(bytes).into_owned()
        }
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn describe(error: rusqlite::Error) -> String {
    use rusqlite::{Error, ErrorCode};
    match (error.sqlite_error_code(), error) {
        (Some(ErrorCode::OperationInterrupted), _) => format!("it took more than {MAX_TIME:?}"),
        (Some(ErrorCode::AuthorizationForStatementDenied), _) | (_, Error::MultipleStatement) => {
            ONLY_SELECT.into()
        }
        (_, Error::SqlInputError { msg, .. }) => msg,
        (_, error) => error.to_string(),
    }
}
