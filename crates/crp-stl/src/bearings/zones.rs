//! The time zones that a clause names. A small model mistypes them, and swaps "from" and "to".

use std::sync::LazyLock;

use crp_core::{CapabilityId, text};
use regex::Regex;

use super::Desk;
use crate::question::pattern;

/// A time of day, and the words that lead to its place.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:[0-9]:[0-9]{2}(?: ?[ap]m)?|[0-9] ?[ap]m|noon|midnight)(?: in| at| from)? $")
});

impl Desk {
    /// The tools that tell the time now, if `words` give a time and place of their own.
    pub(crate) fn needless_clocks(&self, words: &str) -> impl Iterator<Item = CapabilityId> {
        let has_time = !self.clocks.is_empty() && self.zone_for("source_timezone", words).is_some();
        self.clocks.iter().filter(move |_| has_time).cloned()
    }

    /// The zone for the argument `parameter`, if `words` leave no doubt. The source of a conversion
    /// is the place beside the time of day, and any other zone is the one other place.
    pub(crate) fn zone_for(&self, parameter: &str, words: &str) -> Option<String> {
        let name = text::name_words(parameter);
        name.last().filter(|word| text::listed("timezone zone tz", word))?;
        let mut named: Vec<_> =
            self.zones.iter().filter_map(|zone| Some((place_of(zone, words)?, zone))).collect();
        // Some cities have several names: the longest match, in the shortest name, is the usual one.
        named.sort_by_key(|&((start, end), zone)| (std::cmp::Reverse(end), start, zone.len()));
        named.dedup_by_key(|((_, end), _)| *end);
        let is_source = |((start, _), _): &((usize, usize), _)| CLOCK.is_match(&words[..*start]);
        let (sources, others): (Vec<_>, Vec<_>) = named.into_iter().partition(is_source);
        let wanted = match name[0].as_str() {
            "source" | "from" => sources,
            "target" | "to" | "destination" if sources.is_empty() => return None,
            _ => others,
        };
        <[_; 1]>::try_from(wanted).ok().map(|[(_, zone)]| zone.clone())
    }
}

/// Where `words` have the zone's whole name, or its city's.
fn place_of(zone: &str, words: &str) -> Option<(usize, usize)> {
    let city = zone.rsplit('/').next()?.replace('_', " ");
    [zone, &city].into_iter().find_map(|name| {
        let spans = words.match_indices(name).map(|(start, _)| (start, start + name.len()));
        let joins = |c: char| c.is_alphanumeric() || "/+".contains(c);
        spans.into_iter().find(|&(start, end)| {
            !words[..start].ends_with(joins) && !words[end..].starts_with(joins)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::Desk;

    #[test]
    fn the_source_is_the_place_beside_the_time() {
        let desk = Desk::default()
            .with_time_zones(["America/New_York", "Europe/Oslo", "UTC"].map(String::from));
        for (words, source, target) in [
            (
                "What time is it in Oslo when it is 9:30 in New York?",
                Some("America/New_York"),
                Some("Europe/Oslo"),
            ),
            ("Convert 12:00 UTC to Europe/Oslo", Some("UTC"), Some("Europe/Oslo")),
            ("Convert 3pm in Boston to Oslo time", None, None),
        ] {
            let found =
                ["source_timezone", "target_timezone"].map(|name| desk.zone_for(name, words));
            assert_eq!((found[0].as_deref(), found[1].as_deref()), (source, target), "{words}");
        }
    }
}
