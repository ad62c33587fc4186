//! Rows and columns, in little more memory than their text.

use csv::{ReaderBuilder, StringRecord, Trim};

/// Further fields of a record are left out of its row.
const MAX_COLUMNS: usize = 128;
/// The rows that decide which separator a text has.
const SAMPLE_ROWS: usize = 30;
/// The most rows of titles before the header.
const MAX_TITLE_ROWS: usize = 3;

#[derive(Default)]
pub(crate) struct Table {
    pub columns: Vec<String>,
    /// Every cell, end to end.
    text: String,
    cell_ends: Vec<usize>,
    /// Each row's end in `cell_ends`. A row may be shorter than the header.
    row_ends: Vec<usize>,
    /// Whether `1,5` is one and a half, as it is where cells are parted by semicolons.
    pub decimal_comma: bool,
    /// The line of a spreadsheet's closing total, which is no row of it.
    pub total: Option<String>,
}

impl Table {
    /// `None` unless a header and its rows have the same number of cells. Unless the text `is_known`
    /// to be a table, the header must also look like one.
    pub(super) fn from_csv(text: &str, is_known: bool) -> Option<Self> {
        // A tab at either end may stand beside an empty cell.
        let text = text.trim_matches(['\u{feff}', '\r', '\n', ' ']);
        let fits = b",\t;".iter().filter_map(|&separator| {
            let sample: Vec<_> = records(text, separator).take(SAMPLE_ROWS).collect();
            let filled =
                |record: &StringRecord| record.iter().filter(|cell| !cell.is_empty()).count();
            let titles =
                sample.iter().take(MAX_TITLE_ROWS).take_while(|record| filled(record) < 2).count();
            let (header, rows) = sample[titles..].split_first()?;
            let is_name = |cell: &str| {
                cell.len() <= 40 && cell.parse::<f64>().is_err() && !cell.contains(['=', '{', '#'])
            };
            let is_table = (2..=MAX_COLUMNS).contains(&header.len())
                && (is_known || header.iter().all(is_name))
                && !rows.is_empty()
                && 10 * rows.iter().filter(|row| row.len() == header.len()).count()
                    >= if is_known { 5 } else { 9 } * rows.len();
            is_table.then_some((header.len(), separator, titles))
        });
        let (_, separator, titles) = fits.max_by_key(|&(width, ..)| width)?;
        let mut rows = records(text, separator).skip(titles);
        let (header, mut columns) = (rows.next()?, Vec::<String>::new());
        for (name, number) in header.iter().zip(1..) {
            // A condition finds its column by name.
            let is_taken = name.is_empty() || columns.iter().any(|known| known == name);
            columns.push(if is_taken { format!("column {number}") } else { name.into() });
        }
        let mut table = Self { columns, decimal_comma: separator == b';', ..Self::default() };
        rows.for_each(|row| table.push(row.iter()));
        // A separator at the end of each line makes no column.
        let is_used = |&column: &usize| {
            !header[column].is_empty()
                || (0..table.len()).any(|row| !table.cell(row, column).is_empty())
        };
        let width = (0..header.len()).rfind(is_used)? + 1;
        table.columns.truncate(width);
        let label = table.cell(table.len().checked_sub(1)?, 0).trim_end_matches(':').to_lowercase();
        if matches!(&*label, "total" | "totals" | "sum" | "grand total") {
            table.total = Some(table.line(table.len() - 1));
            table.row_ends.pop();
        }
        Some(table)
    }

    pub(super) fn push_named<'a>(&mut self, fields: impl Iterator<Item = (&'a str, String)>) {
        let mut cells = Vec::new();
        for (name, value) in fields {
            let column =
                self.columns.iter().position(|known| known == name).unwrap_or(self.columns.len());
            if column < MAX_COLUMNS {
                self.columns.extend((column == self.columns.len()).then(|| name.to_owned()));
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = value;
            }
        }
        self.push(cells.iter().map(String::as_str));
    }

    fn push<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        for cell in cells {
            self.text.push_str(cell);
            self.cell_ends.push(self.text.len());
        }
        self.row_ends.push(self.cell_ends.len());
    }

    pub(crate) fn len(&self) -> usize {
        self.row_ends.len()
    }

    pub(crate) fn cell(&self, row: usize, column: usize) -> &str {
        let before =
            |ends: &[usize], index: usize| index.checked_sub(1).map_or(0, |index| ends[index]);
        let index = before(&self.row_ends, row) + column;
        if index >= self.row_ends[row] {
            return "";
        }
        &self.text[before(&self.cell_ends, index)..self.cell_ends[index]]
    }

    fn fields(&self, row: usize) -> Vec<(String, String)> {
        let width = self.row_ends[row] - row.checked_sub(1).map_or(0, |row| self.row_ends[row]);
        let unnamed =
            (self.columns.len()..width).filter(|&column| !self.cell(row, column).is_empty());
        let unnamed = unnamed.map(|column| (column, format!("column {}", column + 1)));
        let names = self.columns.iter().cloned().enumerate().chain(unnamed);
        names.map(|(column, name)| (name, self.cell(row, column).to_owned())).collect()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        (0..self.len()).map(|row| self.line(row)).chain(self.total.clone()).collect()
    }

    /// A row with each cell beside its name, so that a model need not count commas.
    pub(crate) fn line(&self, row: usize) -> String {
        let named = self.fields(row).into_iter().map(|(name, value)| format!("{name}: {value}"));
        named.collect::<Vec<_>>().join(", ")
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    records.filter(|record| record.iter().any(|cell| !cell.is_empty() && !cell.starts_with("```")))
}
