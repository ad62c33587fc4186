//! Values that the request gives and the model miscopied.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, CapabilityProfile, Effect, ToolCall, mention, text};
use regex::Regex;
use serde_json::Value;

use super::{Environment, Run, offering::is_id_parameter, vetting::may_be_an_amount};
use crate::question::pattern;

pub(super) static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"([0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?)(?: ?(%|percent\b|thousand\b|million\b|billion\b))?",
    )
});
static WANTS_FRACTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"decimal|fraction|\b0(\.0)? ?(and|to|-) ?1\b|\b0\.[0-9]"));
static WANTS_PERCENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"percent|%"));
/// Words by which a tenth of an amount, or ten times it, may be meant.
static TAKES_A_PART: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"%|percent|[0-9]k\b|\b(half|tenth|fifth|quarter|double|twice|times|tenfold)\b")
});
/// An argument for which the point is rightly moved.
static IS_SUBUNIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"centi|milli[^o]|deci|(\b|_)(cents?|pence|cm|mm|ml|ms|mg|g|m|grams?|meters?|metres?|basis|minor)\b",
    )
});
/// What a model writes for an option that it should have left out.
static FILLER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(not[ _](used|specified|given|provided)|unspecified|unknown|n/a|null)$")
});

impl Run {
    /// The call's tool, if the runtime may correct calls of it.
    pub(super) fn mendable(
        &self,
        call: &ToolCall,
        env: &Environment<'_>,
    ) -> Option<&CapabilityDescriptor> {
        let is_small = self.cso.capability_profile == CapabilityProfile::SmallLocal;
        self.offered(call).filter(|tool| {
            is_small
                && Effect::of_tool(tool) != Some(Effect::Change)
                && !env.desk.keeps_things(tool)
        })
    }

    pub(super) fn mend_values(&self, call: &mut ToolCall, env: &Environment<'_>) {
        let Some(tool) = self.mendable(call, env) else { return };
        let (Some(arguments), clause) = (call.arguments.as_object_mut(), &self.task().step.clause)
        else {
            return;
        };
        arguments.retain(|name, value| {
            let is_filler = value.as_str().is_some_and(|text| {
                FILLER.is_match(text) && !clause.to_lowercase().contains(&text.to_lowercase())
            });
            let is_made_up = self.task().is_fresh()
                && self.findings.is_empty()
                && is_made_up(name, value, &self.request);
            !(is_filler || is_made_up)
                || tool.required().any(|required| required == name)
                || tool.input_schema["properties"][name].get("enum").is_some()
        });
        for (name, value) in arguments {
            if let Some(path) = value.as_str().and_then(|path| home_path(path, clause)) {
                *value = path.into();
            }
            let schema = &tool.input_schema["properties"][name];
            let about = format!("{name} {}", schema["description"].as_str().unwrap_or_default());
            if let Some(mended) = value.as_f64().and_then(|number| mended(number, &about, clause)) {
                *value = if mended.fract() == 0.0 && mended.abs() < 1e15 {
                    (mended as i64).into()
                } else {
                    mended.into()
                };
            }
        }
    }
}

/// Whether nothing in `request` could have given this id or number.
fn is_made_up(name: &str, value: &Value, request: &str) -> bool {
    match value {
        Value::String(id) if is_id_parameter(name) => {
            !text::words(id).any(|word| request.to_lowercase().contains(&word))
        }
        Value::Number(_) => !request.split_whitespace().map(mention::bare).any(may_be_an_amount),
        _ => false,
    }
}

/// The step's own `~/…` path, where the model made up a home folder for it.
fn home_path<'a>(written: &str, clause: &'a str) -> Option<&'a str> {
    let mut words = clause.split_whitespace().map(mention::bare);
    let path = words.find(|word| word.starts_with("~/") && written.ends_with(&word[1..]))?;
    (!clause.contains(written)).then_some(path)
}

/// The number that `clause` gives, where the model had its digits right and its scale wrong: a
/// zero too many in "50 million", or a percentage in the form that the argument does not take.
fn mended(number: f64, about: &str, clause: &str) -> Option<f64> {
    let is_same = |a: f64, b: f64| (a - b).abs() <= 1e-9 * a.abs().max(b.abs());
    let mut candidates = Vec::new();
    for found in AMOUNT.captures_iter(clause) {
        let digits = found[1].replace(',', "");
        let times = |power: i32| format!("{digits}e{power}").parse::<f64>().ok();
        let unit = found.get(2).map(|unit| unit.as_str().to_lowercase());
        let (meant, slips) = match unit.as_deref() {
            None => (0, &[][..]),
            Some("thousand" | "million" | "billion") if TAKES_A_PART.is_match(clause) => continue,
            Some("thousand") => (3, &[2, 4][..]),
            Some("million") => (6, &[5, 7][..]),
            Some("billion") => (9, &[8, 10][..]),
            _ if WANTS_FRACTION.is_match(about) == WANTS_PERCENT.is_match(about) => continue,
            _ if WANTS_FRACTION.is_match(about) => (-2, &[0][..]),
            _ => (0, &[-2][..]),
        };
        if is_same(number, times(meant)?) {
            return None;
        }
        // Three digits in a row are no coincidence, wherever the point has gone.
        let is_telling = digits.contains('.')
            && digits.replace('.', "").trim_matches('0').len() >= 3
            && !TAKES_A_PART.is_match(clause);
        let pointless = digits.replace('.', "").parse::<f64>().ok()?;
        let has_lost_its_point = digits.contains('.')
            && meant == 0
            && unit.is_none()
            && !IS_SUBUNIT.is_match(about)
            && !TAKES_A_PART.is_match(clause)
            && is_same(number, pointless);
        let is_slip = |&slip: &i32| times(slip).is_some_and(|slipped| is_same(number, slipped));
        let is_too_large =
            is_telling && meant > 0 && (meant + 1..=meant + 6).any(|slip| is_slip(&slip));
        if slips.iter().any(is_slip) || has_lost_its_point || is_too_large {
            candidates.extend(times(meant));
        }
    }
    candidates.dedup();
    <[_; 1]>::try_from(candidates).ok().map(|[only]| only)
}

#[cfg(test)]
mod tests {
    use super::mended;

    #[test]
    fn only_a_slip_of_scale_is_mended() {
        for (number, about, clause, expected) in [
            (7e7, "budget", "Spend 7 million", Some(7e6)),
            (7e7, "budget", "Spend 7 million of 70 million", None),
            (7e5, "deposit", "Pay a tenth of 7 million", None),
            (50.0, "a decimal value, as a percentage", "Dim it to 50%", None),
            (7.0, "budget in millions", "Spend 7 million", None),
            (0.125, "the shrinkage, in percent", "It shrinks by 12.5%", Some(12.5)),
            (12.5, "the shrinkage, as a decimal", "It shrinks by 12.5%", Some(0.125)),
            (1.25e11, "area", "It covers 1.25 million acres", Some(1.25e6)),
            (125.0, "depth", "It is 1.25 fathoms deep", Some(1.25)),
            (125.0, "depth in centimetres", "It is 1.25 metres deep", None),
            (12.5, "the shrinkage", "It shrinks by 12.5%", None),
        ] {
            assert_eq!(mended(number, about, clause), expected, "{number} {about}");
        }
    }
}
