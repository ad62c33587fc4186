//! Rows and columns of CSV.

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{MAX_COLUMNS, column_name};

/// A text with a longer line is not CSV. The reader would take 20 times its size.
const MAX_LINE_BYTES: usize = 1024 * 1024;
/// The rows that decide which separator a text has.
const SAMPLE_ROWS: usize = 30;
/// The most rows of titles before the header.
const MAX_TITLE_ROWS: usize = 3;

pub(super) struct Table<'a> {
    text: &'a str,
    separator: u8,
    /// The rows of titles, and the header.
    skipped: usize,
    pub columns: Vec<String>,
    /// Without a spreadsheet's closing total, which is no row of it.
    pub length: usize,
}

impl<'a> Table<'a> {
    /// `None` unless a header and its rows have the same number of cells. Unless the text `is_known`
    /// to be a table, the header must also look like one.
    pub(super) fn from_csv(text: &'a str, is_known: bool) -> Option<Self> {
        // A tab at either end may stand beside an empty cell.
        let text = text.trim_matches(['\u{feff}', '\r', '\n', ' ']);
        if text.split(['\n', '\r']).any(|line| line.len() > MAX_LINE_BYTES) {
            return None;
        }
        let opening = &text[..text.floor_char_boundary(4 * MAX_LINE_BYTES)];
        let fits = b",\t;".iter().filter_map(|&separator| {
            let sample: Vec<_> = records(opening, separator).take(SAMPLE_ROWS).collect();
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
            columns.push(if is_taken {
                format!("column {number}")
            } else {
                column_name(name).into()
            });
        }
        // A separator at the end of each line makes no column.
        let width_of = |row: &StringRecord| {
            (0..header.len()).rfind(|&at| row.get(at).is_some_and(|cell| !cell.is_empty()))
        };
        let (mut last_used, mut length, mut last) = (width_of(&header), 0, None);
        for row in rows {
            (last_used, length) = (last_used.max(width_of(&row)), length + 1);
            last = Some(row);
        }
        columns.truncate(last_used? + 1);
        let label = last?[0].trim_end_matches(':').to_lowercase();
        length -= usize::from(matches!(&*label, "total" | "totals" | "sum" | "grand total"));
        Some(Self { text, separator, skipped: titles + 1, columns, length })
    }

    /// Whether `1,5` is one and a half, as it is where cells are parted by semicolons.
    pub(super) fn has_decimal_commas(&self) -> bool {
        self.separator == b';'
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        let cells = |row: StringRecord| {
            (0..self.columns.len()).map(|at| row.get(at).unwrap_or_default().into()).collect()
        };
        records(self.text, self.separator).skip(self.skipped).take(self.length).map(cells)
    }

    /// Each row and any total, with each cell beside its name, so that a model need not count commas.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        records(self.text, self.separator).skip(self.skipped).map(|row| {
            let mut line = String::new();
            for at in 0..row.len().max(self.columns.len()) {
                let (gap, cell) =
                    (if at == 0 { "" } else { ", " }, row.get(at).unwrap_or_default());
                match self.columns.get(at) {
                    Some(name) => line.extend([gap, name, ": ", cell]),
                    None if cell.is_empty() => {}
                    None => line += &format!("{gap}column {}: {cell}", at + 1),
                }
            }
            line
        })
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    records.filter(|record| record.iter().any(|cell| !cell.is_empty() && !cell.starts_with("```")))
}
