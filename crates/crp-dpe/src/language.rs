//! What differs when a text is not in English.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    pattern,
    tokens::{Token, tokens},
};

/// The bytes of a text that tell its language.
const SAMPLE_BYTES: usize = 2000;

/// `1.250,50`, `1 250` or `12,5`.
static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[0-9]{1,3}(?:[.\u{a0}\u{202f} '][0-9]{3})+(?:,[0-9]+)?|[0-9]+,[0-9]+")
});

/// False only if the text and its request, taken together, are clearly in another language.
pub(crate) fn may_be_english(text: &str, request: &str) -> bool {
    let start = |text: &str| text[..text.floor_char_boundary(SAMPLE_BYTES)].to_owned();
    let sample = format!("{} {}", start(text), start(request));
    let Some(best) = whatlang::detect(&sample)
        .map(|found| found.lang())
        .filter(|lang| *lang != whatlang::Lang::Eng)
    else {
        return true;
    };
    // Which other language it is does not matter, so that one is set against English alone.
    let detector = whatlang::Detector::with_allowlist(vec![best, whatlang::Lang::Eng]);
    !detector.detect(&sample).is_some_and(|found| found.lang() == best && found.is_reliable())
}

/// Each figure that may have a decimal comma or other marks between its thousands, and its value if it has.
pub(crate) fn figures(text: &str) -> impl Iterator<Item = (&str, Token)> {
    FIGURE.find_iter(text).filter_map(|found| {
        let digits: String =
            found.as_str().chars().filter(|c| c.is_ascii_digit() || *c == ',').collect();
        Some((found.as_str(), tokens(&digits.replace(',', "."), false).pop()?))
    })
}
