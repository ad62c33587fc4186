//! The inquiry that a question's own words amount to, so that a small model need not write it.

use std::{collections::BTreeSet, sync::LazyLock};

use crp_core::{mention, text};
use regex::Regex;

use super::{Comparison, Filter, Inquiry, Measure, has_word, number_after};
use crate::{Document, document::table::Table};

/// A table or text with fewer records is simply shown, unless it must be added up.
const FEW: usize = 12;
/// Later words of a long question are ignored.
const MAX_WORDS: usize = 48;
/// Words about the asking, which are no condition even if the data has them.
const FILLER: &str = "all altogether many much number count total sum line lines row rows entry entries record records \
    time times file log got get went go contain contains mention mentions say says show tell list appear occur level \
    spend spent cost altogether";

const LESS: &str = "under below less fewer lower lighter smaller cheaper shorter younger earlier colder cooler slower";
const MONTHS: &str =
    "january february march april may june july august september october november december";

/// Asks for a figure for each group, or for the groups themselves.
static BY_GROUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(per|each|different|distinct|unique|grouped)\b").expect("the pattern is valid")
});
static MEASURES: LazyLock<[(Regex, Measure); 5]> = LazyLock::new(|| {
    [
        (r"\b(average|mean)\b", Measure::Average),
        (r"\b(how many|count|(the|total) number of)\b", Measure::Count),
        (r"\b(highest|largest|biggest|greatest|heaviest|longest|maximum|max|most expensive|dearest)\b", Measure::Max),
        (r"\b(lowest|smallest|lightest|shortest|minimum|min|cheapest|least expensive)\b", Measure::Min),
        (r"\b(total|sum|add up|adds? up to|altogether|in all|combined|come to)\b", Measure::Sum),
    ]
    .map(|(cue, measure)| (Regex::new(cue).expect("the pattern is valid"), measure))
});
static BOUND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\b(no |not )?(over|above|at least|under|below|at most|\w+er than|more than|less than) [$€£]?([0-9][0-9,]*(?:\.[0-9]+)?)",
    )
    .expect("the pattern is valid")
});
static SLICE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:(?:lines?|rows?) ([0-9]+)(?:(?: to | through |-)([0-9]+))?|(first|last) (?:([0-9]+) (?:lines|rows)|line|row))\b")
        .expect("the pattern is valid")
});
static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\bnot|n['’]t|\bexcept|\bother than|\bwithout|\bapart from)(?: \w+){0,2} $")
        .expect("the pattern is valid")
});

impl Inquiry {
    /// `None` if the question asks for nothing that can be computed.
    pub(crate) fn infer(question: &str, document: &Document<'_>) -> Option<Self> {
        let question = question.split_whitespace().take(MAX_WORDS).collect::<Vec<_>>().join(" ");
        let lower = question.to_lowercase();
        let action =
            MEASURES.iter().find(|(cue, _)| cue.is_match(&lower)).map(|(_, measure)| *measure);
        let length =
            document.table.as_ref().map_or_else(|| document.readable.lines().count(), Table::len);
        if let Some(slice) = SLICE.captures(&lower).filter(|_| action.is_none() && length > FEW) {
            let number =
                |group| slice.get(group).and_then(|digits| digits.as_str().parse::<usize>().ok());
            let (from, to) = match (slice.get(3).map(|end| end.as_str()), number(4).unwrap_or(1)) {
                (Some("first"), count) => (1, count),
                (Some(_), count) => (length.saturating_sub(count) + 1, length),
                (None, _) => (number(1)?, number(2).or(number(1))?),
            };
            // "The last line with FATAL" is a search.
            if distinctive(&question).is_empty() {
                return Some(Self { from: Some(from), to: Some(to), ..Self::default() });
            }
        }
        match &document.table {
            Some(table) if length > 1 => Self::of_table(&question, action, table),
            None if length > 1 => Self::of_lines(&question, action?, &document.readable, length),
            _ => None,
        }
    }

    fn of_table(question: &str, action: Option<Measure>, table: &Table) -> Option<Self> {
        let mut inquiry = Self::of_conditions(question, table);
        let Some(mut action) = action else {
            return (table.len() > FEW && !inquiry.filters.is_empty()).then_some(inquiry);
        };
        let lower = question.to_lowercase();
        if BY_GROUP.is_match(&lower)
            || (action == Measure::Count && table.len() <= FEW && inquiry.filters.is_empty())
        {
            return None;
        }
        let counted = lower.split_once("how many ").and_then(|(_, rest)| text::terms(rest).next());
        let quantity = counted.and_then(|counted| inquiry.quantity(&counted, table));
        let column = match (action, quantity) {
            (Measure::Count, None) => None,
            (Measure::Count, Some(_)) if inquiry.filters.is_empty() => return None,
            (Measure::Count, Some(column)) => {
                let several = inquiry.rows(table).is_ok_and(|rows| rows.len() > 1);
                action = if several { Measure::Sum } else { Measure::Search };
                Some(column)
            }
            _ => Some(measured(&lower, table)?),
        };
        // A name that no cell has must give nothing, and not everything.
        let is_filtered = |word: &&str| {
            let word = word.to_lowercase();
            let known = inquiry.filters.iter().map(|filter| &filter.value).chain(&table.columns);
            known.map(|known| known.to_lowercase()).any(|known| known.contains(&word))
        };
        inquiry.words = distinctive(question)
            .into_iter()
            .filter(|word| !is_filtered(word))
            .collect::<Vec<_>>()
            .join(" ");
        let is_small_or_dated = table.len() <= FEW || text::says(&inquiry.words, MONTHS);
        if (!inquiry.words.is_empty() && is_small_or_dated)
            || inquiry.leaves_words_out(&lower, table)
        {
            return None;
        }
        inquiry.column = column.map(|column| table.columns[column].clone()).unwrap_or_default();
        Some(Self { action, ..inquiry })
    }

    /// The column that says how many there are of `counted`. "How many days" asks for the column
    /// `days`, and "how many bolts" for the stock in the row of bolts.
    fn quantity(&self, counted: &str, table: &Table) -> Option<usize> {
        let has_it = |words: &str| text::terms(words).any(|term| term == counted);
        let is_stock = |name: &String| {
            text::name_words(name)
                .iter()
                .any(|word| text::listed("stock qty quantity count units", word))
                && self.filters.iter().all(|filter| filter.column != *name)
        };
        let names_a_row = self.filters.iter().any(|filter| has_it(&filter.value));
        numeric(table).find(|&column| has_it(&table.columns[column])).or_else(|| {
            numeric(table).find(|&column| names_a_row && is_stock(&table.columns[column]))
        })
    }

    /// Whether the lower-case `question` may have a condition that this lacks: a number that it does
    /// not use or, if it has no condition at all, any word beside the name of what is measured.
    fn leaves_words_out(&self, question: &str, table: &Table) -> bool {
        let used = self
            .filters
            .iter()
            .map(|filter| &filter.value)
            .chain(&table.columns)
            .chain([&self.words]);
        let used: BTreeSet<_> = used
            .flat_map(|words| text::terms(&words.replace('_', " ")).collect::<Vec<_>>())
            .collect();
        let question = MEASURES
            .iter()
            .fold(question.replace(',', ""), |rest, (cue, _)| cue.replace_all(&rest, "").into());
        let unused = |words: &str, skipped| {
            let words = text::words(words).filter(|word| !text::listed(FILLER, word));
            words
                .filter_map(|word| text::terms(&word).next())
                .skip(skipped)
                .filter(|term| !used.contains(term))
                .collect::<Vec<_>>()
        };
        // The first word, and the one after "of", name what is measured.
        let has_other_words = question.split(" of ").any(|part| !unused(part, 1).is_empty());
        let has_number =
            unused(&question, 0).iter().any(|term| term.starts_with(|c: char| c.is_ascii_digit()));
        has_number || (self.filters.is_empty() && self.words.is_empty() && has_other_words)
    }

    /// The cell values that `question` spells out, and its bounds on numbers.
    pub(crate) fn of_conditions(question: &str, table: &Table) -> Self {
        let lower = question.to_lowercase();
        let (mut filters, mut from) = (Vec::new(), 0);
        for bound in BOUND.captures_iter(&lower).take(4) {
            let is_less = text::listed(LESS, bound[2].trim_end_matches(" than"));
            let test = match (&bound[2], is_less, bound.get(1).is_some()) {
                ("at least", ..) | (_, true, true) => Comparison::AtLeast,
                ("at most", ..) | (_, false, true) => Comparison::AtMost,
                (_, true, _) => Comparison::Below,
                _ => Comparison::Above,
            };
            // The column is named between this bound and the one before, if there are several.
            let own_words = &lower[std::mem::replace(&mut from, bound.get_match().end())..from];
            let column = measured(own_words, table)
                .or_else(|| measured(&lower, table))
                .map(|column| table.columns[column].clone());
            filters.extend(column.map(|column| Filter {
                column,
                test,
                value: bound[3].replace(',', ""),
            }));
        }
        let unbounded = BOUND.replace_all(&lower, "");
        let openings: BTreeSet<_> =
            text::words(&unbounded).filter_map(|word| word.chars().next()).collect();
        let mut seen = BTreeSet::new();
        for (column, name) in table.columns.iter().enumerate() {
            // A number is only this column's if it stands by the column's name.
            let lead = if table.is_numeric(column) {
                text::name_words(name).join(" ").trim_end_matches(" id").to_owned() + " "
            } else {
                String::new()
            };
            for cell in (0..table.len()).map(|row| table.cell(row, column)) {
                let opening = cell.chars().flat_map(char::to_lowercase).next();
                if cell.len() > unbounded.len()
                    || !opening.is_some_and(|opening| openings.contains(&opening))
                {
                    continue;
                }
                let value = cell.to_lowercase();
                let Some(at) = phrase(&unbounded, &format!("{lead}{value}")) else { continue };
                if !text::is_stop_word(&value)
                    && !text::listed(FILLER, &value)
                    && seen.insert(value)
                {
                    let test = if NEGATION.is_match(&unbounded[..at]) {
                        Comparison::IsNot
                    } else {
                        Comparison::Is
                    };
                    filters.push(Filter { column: name.clone(), test, value: cell.into() });
                }
            }
        }
        Self { filters, ..Self::default() }
    }

    fn of_lines(question: &str, action: Measure, lines: &str, length: usize) -> Option<Self> {
        let lower = lines.to_lowercase();
        let mut words: Vec<_> = distinctive(question).into_iter().map(str::to_lowercase).collect();
        let stems = text::words(question).filter(|word| !text::is_stop_word(word));
        let stems: Vec<_> = stems.map(|word| (prefix(&word), word)).collect();
        let mut column = String::new();
        if action == Measure::Count {
            if length <= FEW
                || NEGATION.is_match(&format!("{} ", question.to_lowercase()))
                || question.contains(" not ")
            {
                return None;
            }
            for (stem, word) in stems.into_iter().filter(|(_, word)| !text::listed(FILLER, word)) {
                let is_new = words.iter().all(|known| !known.contains(&stem));
                if is_new && !word.contains(|c: char| c.is_ascii_digit()) && has_word(&lower, &stem)
                {
                    words.push(stem);
                }
            }
            // In prose, "how many days' notice" is in one line, and not a count of lines.
            let counts_lines = text::says(question, "lines times entries records rows");
            if !counts_lines && lines.contains("\n\n") {
                return None;
            }
        } else {
            let labels = |(stem, _): &(String, String)| {
                lower.lines().filter_map(|line| number_after(line, stem)).nth(1).is_some()
            };
            column = stems.into_iter().find(labels)?.0;
        }
        Some(Self { action, words: words.join(" "), column, ..Self::default() })
    }
}

/// A word's stem where that begins the word: "battery" has the stem "batteri".
fn prefix(word: &str) -> String {
    let stem = text::terms(word).next().unwrap_or_default();
    word.chars().zip(stem.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c).collect()
}

/// The names and codes in a question.
fn distinctive(question: &str) -> Vec<&str> {
    let names = mention::mentions(question).into_iter().flat_map(|name| name.text.split(' '));
    let codes =
        question.split_whitespace().map(mention::bare).filter(|word| mention::is_code(word));
    let mut seen = BTreeSet::new();
    names
        .chain(codes)
        .filter(|word| !text::listed("CSV JSON", word) && seen.insert(*word))
        .collect()
}

/// Where `words` stand whole in `text`, in the singular or the plural.
fn phrase(text: &str, words: &str) -> Option<usize> {
    let joins = |c: char| c.is_alphanumeric() || c == '-';
    text.contains(words).then_some(())?;
    text.match_indices(words).map(|(at, _)| at).find(|&at| {
        let rest = &text[at + words.len()..];
        !text[..at].ends_with(joins) && !rest.strip_prefix('s').unwrap_or(rest).starts_with(joins)
    })
}

fn numeric(table: &Table) -> impl Iterator<Item = usize> {
    (0..table.columns.len()).filter(|&column| table.is_numeric(column))
}

/// The column of numbers that a lower-case question names, or the only one that is not an id.
fn measured(question: &str, table: &Table) -> Option<usize> {
    let priced =
        ["cheap", "expensive", "dear", "cost", "spen"].iter().any(|cue| question.contains(cue));
    let question = if priced { format!("{question} price cost amount") } else { question.into() };
    let words = |column: usize| text::name_words(&table.columns[column]);
    let quantities: Vec<_> =
        numeric(table).filter(|&column| words(column).iter().all(|word| word != "id")).collect();
    let is_named = |column: &usize| {
        words(*column).iter().any(|word| word.len() > 2 && has_word(&question, &prefix(word)))
    };
    quantities
        .iter()
        .copied()
        .find(is_named)
        .or(quantities.first().copied().filter(|_| quantities.len() == 1))
}
