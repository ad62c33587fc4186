//! Search, slice, filter, count and sum over a result, computed without a model.

mod infer;

use crp_core::text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Document, Reading, document::table::Table, excerpt};

/// Something to find out from a result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Inquiry {
    /// What to give for the rows or lines that match.
    pub action: Measure,
    /// Words that a row or line must have.
    pub words: String,
    /// The column, or the word before the number, to measure.
    pub column: String,
    /// Conditions on columns.
    pub filters: Vec<Filter>,
    /// The first row or line to look at, from 1.
    pub from: Option<usize>,
    /// The last row or line to look at.
    pub to: Option<usize>,
}

/// What an inquiry gives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    /// The rows or lines themselves.
    #[default]
    Search,
    /// How many there are.
    Count,
    /// The total of a column.
    Sum,
    /// Its mean.
    Average,
    /// The row with its least value.
    Min,
    /// The row with its greatest.
    Max,
}

/// A condition on a column. Several that a column `is` are alternatives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    /// The column's name.
    pub column: String,
    /// How its cell compares with the value.
    pub test: Comparison,
    /// The value.
    pub value: String,
}

/// How a cell compares with a value. Letter case is ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Comparison {
    /// Equal.
    Is,
    /// Not equal.
    IsNot,
    /// Greater.
    Above,
    /// Greater or equal.
    AtLeast,
    /// Less.
    Below,
    /// Less or equal.
    AtMost,
}

impl Inquiry {
    pub(crate) fn answer(
        &self,
        document: &Document<'_>,
        max_bytes: usize,
    ) -> Result<Reading, String> {
        match &document.table {
            Some(table) => {
                let column =
                    self.measures_numbers().then(|| column(table, &self.column)).transpose()?;
                let number = |row| table.number(row, column?);
                self.measure(
                    "rows",
                    table.len(),
                    &self.rows(table)?,
                    |row| table.line(row),
                    number,
                    max_bytes,
                )
            }
            None if !self.filters.is_empty() => {
                Err("the output has no columns, so use words".into())
            }
            None => {
                let lines: Vec<_> = document.readable.lines().collect();
                let (words, label) = (self.wanted_words(), self.column.to_lowercase());
                let has_words = |line: &str| !line.trim().is_empty() && has_all(line, &words);
                let matching: Vec<_> =
                    self.span(lines.len()).filter(|&line| has_words(lines[line])).collect();
                let number = |line: usize| number_after(lines[line], &label);
                self.measure(
                    "lines",
                    lines.len(),
                    &matching,
                    |line| lines[line].into(),
                    number,
                    max_bytes,
                )
            }
        }
    }

    /// The rows that meet every condition.
    pub(crate) fn rows(&self, table: &Table) -> Result<Vec<usize>, String> {
        let filters =
            self.filters.iter().map(|filter| Ok((column(table, &filter.column)?, filter)));
        let filters = filters.collect::<Result<Vec<_>, String>>()?;
        let words = self.wanted_words();
        let meets = |row: &usize| {
            let alternative = |column| {
                filters.iter().any(|&(other, filter)| {
                    other == column
                        && filter.test == Comparison::Is
                        && filter.holds(table, *row, column)
                })
            };
            filters.iter().all(|&(column, filter)| match filter.test {
                Comparison::Is => alternative(column),
                _ => filter.holds(table, *row, column),
            }) && (words.is_empty() || has_all(&table.line(*row), &words))
        };
        Ok(self.span(table.len()).filter(meets).collect())
    }

    fn measure(
        &self,
        unit: &str,
        all: usize,
        matching: &[usize],
        line: impl Fn(usize) -> String,
        number: impl Fn(usize) -> Option<f64>,
        max_bytes: usize,
    ) -> Result<Reading, String> {
        let (conditions, name) = (self.conditions(), &self.column);
        let numbers = || matching.iter().filter_map(|&index| Some((number(index)?, index)));
        let counted = if self.measures_numbers() { numbers().count() } else { matching.len() };
        if self.measures_numbers() && counted == 0 && !matching.is_empty() {
            return Err(format!("there are no numbers for {name:?}"));
        }
        let sum = || numbers().map(|(number, _)| number).sum::<f64>();
        let by_value = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0);
        let extreme = |which, found: Option<(f64, usize)>| {
            format!(
                "The {which} {name} among {unit}{conditions} is in:\n{}",
                found.map(|(_, index)| line(index)).unwrap_or_default()
            )
        };
        let finding = match self.action {
            Measure::Count => format!("The number of {unit}{conditions} is {counted}."),
            _ if counted == 0 => format!("There are no {unit}{conditions}."),
            Measure::Sum => {
                format!("The total {name} of {unit}{conditions} is {}.", rounded(sum()))
            }
            Measure::Average => format!(
                "The average {name} of {unit}{conditions} is {}.",
                rounded(sum() / counted as f64)
            ),
            Measure::Min => extreme("lowest", numbers().min_by(by_value)),
            Measure::Max => extreme("highest", numbers().max_by(by_value)),
            Measure::Search => {
                let mut room = max_bytes;
                let fits = |line: &String| {
                    let is_first = room == max_bytes;
                    room = room.saturating_sub(line.len() + 1);
                    is_first || room > 0
                };
                let shown: Vec<_> =
                    matching.iter().map(|&index| line(index)).take_while(fits).collect();
                let which = if shown.len() < counted {
                    format!("first {} of the {counted}", shown.len())
                } else {
                    String::new()
                };
                let part =
                    format!("only the {which} {unit}{conditions} are shown").replace("  ", " ");
                let text = excerpt(&shown.join("\n"), &self.words, max_bytes).text;
                return Ok(Reading { text, part: Some(part), ..Reading::default() });
            }
        };
        Ok(Reading {
            text: text::shorten(&finding, max_bytes),
            part: Some(match matching.len() - counted {
                0 => format!("worked out from all {all} {unit}"),
                others => {
                    format!("worked out from all {all} {unit}, of which {others} have no number")
                }
            }),
            items: None,
            is_guess: counted == 0 && self.action == Measure::Search,
            is_computed: true,
        })
    }

    fn measures_numbers(&self) -> bool {
        !matches!(self.action, Measure::Search | Measure::Count)
    }

    fn span(&self, length: usize) -> std::ops::Range<usize> {
        self.from.unwrap_or(1).saturating_sub(1)..self.to.unwrap_or(length).min(length)
    }

    fn wanted_words(&self) -> Vec<String> {
        self.words.split_whitespace().take(32).map(str::to_lowercase).collect()
    }

    /// In words, so that a reader can see what a figure covers.
    fn conditions(&self) -> String {
        let filters = self.filters.iter().map(|Filter { column, test, value }| {
            format!("{column} {} {value}", test.to_string().replace('_', " "))
        });
        let filters = filters.collect::<Vec<_>>().join(" and ");
        let parts = [
            (self.from.is_some() || self.to.is_some()).then(|| {
                format!(
                    " from {} to {}",
                    self.from.unwrap_or(1),
                    self.to.map_or("the end".into(), |to| to.to_string())
                )
            }),
            (!self.words.trim().is_empty()).then(|| format!(" with {}", self.words.trim())),
            (!filters.is_empty()).then(|| format!(" where {filters}")),
        ];
        text::one_line(&format!(".{}", parts.into_iter().flatten().collect::<String>()), 200)[1..]
            .into()
    }
}

impl Filter {
    fn holds(&self, table: &Table, row: usize, column: usize) -> bool {
        let cell = table.cell(row, column);
        let numbers = self
            .value
            .parse::<f64>()
            .ok()
            .and_then(|value| Some((table.number(row, column)?, value)));
        let is_ordering = !matches!(self.test, Comparison::Is | Comparison::IsNot);
        let order = match numbers {
            Some((cell, value)) => cell.total_cmp(&value),
            None if is_ordering && (cell.is_empty() || self.value.parse::<f64>().is_ok()) => {
                return false;
            }
            None => cell
                .chars()
                .flat_map(char::to_lowercase)
                .cmp(self.value.chars().flat_map(char::to_lowercase)),
        };
        match self.test {
            Comparison::Is => order.is_eq(),
            Comparison::IsNot => order.is_ne(),
            Comparison::Above => order.is_gt(),
            Comparison::AtLeast => order.is_ge(),
            Comparison::Below => order.is_lt(),
            Comparison::AtMost => order.is_le(),
        }
    }
}

fn column(table: &Table, name: &str) -> Result<usize, String> {
    let found =
        table.columns.iter().position(|column| text::name_words(column) == text::name_words(name));
    found.ok_or_else(|| {
        format!("there is no column {name:?}; there are {}", table.columns.join(", "))
    })
}

fn has_all(line: &str, words: &[String]) -> bool {
    words.is_empty() || {
        let line = line.to_lowercase();
        words.iter().all(|word| has_word(&line, word))
    }
}

/// Whether a word of the lower-case `line` begins with `word`. A number must match whole.
pub(crate) fn has_word(line: &str, word: &str) -> bool {
    let is_number = word.ends_with(|c: char| c.is_ascii_digit());
    line.contains(word)
        && line.match_indices(word).any(|(at, _)| {
            let digit = |c: char| c.is_ascii_digit();
            let continues = if word.starts_with(digit) {
                line[..at].ends_with(digit)
            } else {
                line[..at].ends_with(|c: char| c.is_ascii_alphabetic())
            };
            !(continues || (is_number && line[at + word.len()..].starts_with(digit)))
        })
}

/// The number that follows the lower-case `label`, as in `Total: 12.50` or `port = 80`.
fn number_after(line: &str, label: &str) -> Option<f64> {
    let line = line.to_lowercase();
    line.match_indices(label).find_map(|(at, _)| {
        let rest = line[at + label.len()..].trim_start_matches(char::is_alphabetic);
        let rest = rest.trim_start_matches([' ', ':', '=', '"', '$', '€', '£']);
        let digits = rest.split(|c: char| !c.is_ascii_digit() && !".,-".contains(c)).next()?;
        digits.trim_end_matches(['.', ',']).replace(',', "").parse().ok()
    })
}

/// Without the noise of binary fractions.
fn rounded(number: f64) -> String {
    format!("{number:.4}").trim_end_matches('0').trim_end_matches('.').into()
}
