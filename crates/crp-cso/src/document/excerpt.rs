//! The part of a result that bears on a question, chosen without a model.

use std::collections::BTreeSet;

use crp_core::{mention, text};

/// Longer lines are cut into pieces, so that minified JSON can be searched too.
const PIECE_BYTES: usize = 240;
/// A shorter line, such as `port = 80`, means little without those around it.
const RECORD_BYTES: usize = 48;
const GAP: &str = "…\n";
/// Later words of a long question are ignored, which bounds the search.
const MAX_TERMS: usize = 32;
const CODE_WEIGHT: f64 = 3.0;

/// Some or all of a result.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Excerpt {
    /// The lines chosen, in their order, with `…` where lines are left out.
    pub text: String,
    /// Whether anything is left out.
    pub partial: bool,
    /// Whether what is kept is every line that matches best.
    pub matched: bool,
}

/// At most `max_bytes` of `result`: the lines with the rarest words of `question`, and where those
/// are too short to stand alone, the first line and their neighbours. If no line has any, its
/// beginning.
pub fn excerpt(result: &str, question: &str, max_bytes: usize) -> Excerpt {
    choose(result, question, max_bytes, false)
}

/// The same, of lines that each stand alone.
pub(super) fn of_records(records: &str, question: &str, max_bytes: usize) -> Excerpt {
    choose(records, question, max_bytes, true)
}

fn choose(result: &str, question: &str, max_bytes: usize, are_records: bool) -> Excerpt {
    let result = result.trim();
    if result.len() <= max_bytes {
        return Excerpt { text: result.to_owned(), partial: false, matched: true };
    }
    let piece_bytes = (max_bytes / 2).clamp(4, PIECE_BYTES);
    let pieces: Vec<_> = result.lines().flat_map(|line| pieces(line.trim(), piece_bytes)).collect();
    let matches = best_matches(&pieces, question);
    let wanted: Box<dyn Iterator<Item = usize>> = if matches.is_empty() {
        Box::new(0..pieces.len())
    } else if are_records {
        Box::new(matches.iter().copied())
    } else if let Some(header) = header_of(&pieces, matches[0]) {
        Box::new([matches[0], header].into_iter().chain(matches.iter().copied()))
    } else if matches.iter().all(|&index| stands_alone(result, pieces[index])) {
        // A small model takes a value from the line next door as readily as from the right one.
        Box::new(matches.iter().copied())
    } else {
        let around = |&index: &usize| {
            [index + 1, index.saturating_sub(1), index + 2, index.saturating_sub(2)]
        };
        let near = matches.iter().flat_map(around).filter(|&index| index < pieces.len());
        Box::new(matches.iter().take(1).chain(&[0]).chain(&matches).copied().chain(near))
    };

    let (mut chosen, mut size) = (BTreeSet::new(), GAP.len());
    for index in wanted.filter(|&index| index < pieces.len()) {
        if !chosen.contains(&index) {
            size += pieces[index].len() + 1 + GAP.len();
            if size > max_bytes {
                break;
            }
            chosen.insert(index);
        }
    }
    let (mut text, mut next) = (String::new(), 0);
    for &index in &chosen {
        text.extend([if index == next { "" } else { GAP }, pieces[index], "\n"]);
        next = index + 1;
    }
    if next < pieces.len() && max_bytes >= GAP.len() {
        text.push_str(GAP);
    }
    let matched = !matches.is_empty() && matches.iter().all(|index| chosen.contains(index));
    Excerpt { text: text.trim_end().to_owned(), partial: chosen.len() < pieces.len(), matched }
}

/// The header over `row`, if that is a row of a table inside other text, as in a diff.
fn header_of(pieces: &[&str], row: usize) -> Option<usize> {
    let commas = |index: usize| pieces[index].matches(',').count();
    let is_row = commas(row) > 1 && !pieces[row].contains(", ");
    let mut above = (0..row).rev().take_while(|&index| is_row && commas(index) == commas(row));
    above.find(|&index| !pieces[index].contains(|c: char| c.is_ascii_digit()))
}

/// Whether `piece`, a slice of `result`, is a whole line that is long enough to be a whole record.
fn stands_alone(result: &str, piece: &str) -> bool {
    let start = piece.as_ptr() as usize - result.as_ptr() as usize;
    let (before, after) = (result[..start].trim_end_matches(' '), &result[start + piece.len()..]);
    piece.len() >= RECORD_BYTES
        && (before.is_empty() || before.ends_with('\n'))
        && (after.is_empty() || after.starts_with(['\r', '\n']))
}

fn pieces(mut line: &str, max_bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let limit = line.floor_char_boundary(max_bytes);
        // Cutting inside a word would hide it, or show half a number.
        let at_word = line[..limit].rfind([' ', ',']).filter(|_| limit < line.len());
        let (piece, rest) = line.split_at(at_word.map_or(limit, |at| at + 1));
        line = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

/// Whether a word of the lower-case `line` begins with `word`. A number must match whole.
fn has_word(line: &str, word: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    line.contains(word)
        && line.match_indices(word).any(|(at, _)| {
            let continues = if word.starts_with(digit) {
                line[..at].ends_with(digit)
            } else {
                line[..at].ends_with(|c: char| c.is_ascii_alphabetic())
            };
            !(continues || (word.ends_with(digit) && line[at + word.len()..].starts_with(digit)))
        })
}

/// The indices of the pieces that match nearly as well as the best one, best first.
fn best_matches(pieces: &[&str], question: &str) -> Vec<usize> {
    let codes =
        question.split_whitespace().map(mention::bare).filter(|word| mention::is_code(word));
    let stems = text::term_prefixes(question);
    let terms: BTreeSet<_> = codes.map(str::to_lowercase).chain(stems).take(MAX_TERMS).collect();
    if terms.is_empty() {
        return Vec::new();
    }
    let mut pieces_with = vec![Vec::new(); terms.len()];
    for (index, piece) in pieces.iter().enumerate() {
        let piece = piece.to_lowercase();
        for (found, term) in pieces_with.iter_mut().zip(&terms) {
            found.extend(has_word(&piece, term).then_some(index));
        }
    }
    let mut scores = vec![0.0; pieces.len()];
    for (found, term) in pieces_with.into_iter().zip(&terms) {
        // A code says which record, and a word only which part of it.
        let weight = if mention::is_code(term) { CODE_WEIGHT } else { 1.0 };
        let rarity = weight * (pieces.len() as f64 / found.len() as f64).ln();
        found.into_iter().for_each(|index| scores[index] += rarity);
    }
    let best = scores.iter().copied().fold(0.0, f64::max);
    let mut matches: Vec<_> =
        (0..pieces.len()).filter(|&index| scores[index] > 0.7 * best).collect();
    matches.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_row_in_the_middle_and_keeps_the_header() {
        let rows: String = (0..5000)
            .map(|n| format!("kiln {n},{}\n", if n == 3133 { "cracked" } else { "sound" }))
            .collect();
        let found = excerpt(&format!("kiln,state\n{rows}"), "Which kiln has a crack?", 200);
        assert_eq!(
            found.text,
            "kiln,state\n…\nkiln 3131,sound\nkiln 3132,sound\nkiln 3133,cracked\nkiln 3134,sound\nkiln 3135,sound\n…"
        );
        assert!(found.partial);
    }

    #[test]
    fn a_row_inside_other_text_comes_with_its_header_alone() {
        let rows: String = (0..900).map(|n| format!("+K-{n},{n}0,clay\n")).collect();
        let found = excerpt(
            &format!("A diff\n+kiln,heat,load\n{rows}"),
            "What heat and load has K-77?",
            200,
        );
        assert_eq!(found.text, "…\n+kiln,heat,load\n…\n+K-77,770,clay\n…");
    }

    #[test]
    fn searches_inside_one_long_line() {
        let line = format!("{}needle=42,{}", "hay,".repeat(9000), "hay,".repeat(9000));
        assert!(excerpt(&line, "needle", 600).text.contains("needle=42"));
    }

    #[test]
    fn never_exceeds_its_budget() {
        let result = "é😀 words, more\n".repeat(40) + &"😀".repeat(300);
        for max_bytes in 0..400 {
            for question in ["", "words"] {
                assert!(excerpt(&result, question, max_bytes).text.len() <= max_bytes);
            }
        }
    }
}
