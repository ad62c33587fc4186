//! A report as the protocol's headers.

use crp_core::{RiskLevel, headers::*};

use crate::report::*;

impl Report {
    /// Its risk and quality headers. A stage that did not run has none, and none has any of the text.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let score = |score: f64| format!("{score:.2}");
        let supports: Vec<_> = self.factual().filter_map(|claim| claim.support).collect();
        let fidelity = self.fidelity.as_ref();
        let has_personal_data =
            !self.personal_data.is_empty() || !self.personal_data_in_request.is_empty();
        let values = [
            (CLAIM_COUNT, Some(self.claims.len().to_string())),
            (ATTRIBUTION, Some(self.attribution.to_string())),
            (
                ATTRIBUTION_SCORE,
                (!supports.is_empty())
                    .then(|| score(supports.iter().sum::<f64>() / supports.len() as f64)),
            ),
            (GROUNDING, self.grounding.map(score)),
            (FIDELITY_SCORE, fidelity.map(|fidelity| score(fidelity.score))),
            (FABRICATIONS, fidelity.map(|fidelity| fidelity.fabrications.len().to_string())),
            (DISTORTIONS, fidelity.map(|fidelity| distortions(&fidelity.distortions))),
            (ENTAILMENT_SCORE, self.entailment.map(score)),
            (RISK, Some(self.risk.level.to_string())),
            (RISK_SCORE, Some(score(self.risk.score))),
            (CONTRADICTIONS, Some(contradictions(&self.contradictions))),
            (
                REPETITION,
                Some(format!(
                    "{}; overlap={}",
                    self.repetition.level,
                    score(self.repetition.overlap)
                )),
            ),
            (COMPLETENESS, self.completeness.as_ref().map(completeness)),
            (FLOW, self.flow.map(score)),
            (OMISSIONS, self.omissions.as_deref().map(omissions)),
            (PERSONAL_DATA, Some(has_personal_data.to_string())),
            (EU_AI_ACT, Some(self.regulation.map_or("UNKNOWN".into(), |class| class.to_string()))),
            (QUALITY_SCORE, Some(score(self.quality.score))),
            (QUALITY_TIER, Some(self.quality.tier.to_string())),
        ];
        values.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

fn distortions(found: &[Distortion]) -> String {
    let kinds: std::collections::BTreeSet<_> =
        found.iter().map(|distortion| distortion.kind.to_string()).collect();
    if found.is_empty() {
        "0".into()
    } else {
        format!("{}; types={}", found.len(), Vec::from_iter(kinds).join(","))
    }
}

fn contradictions(found: &[Contradiction]) -> String {
    match found.iter().filter(|found| found.is_cross_window).count() {
        _ if found.is_empty() => "0".into(),
        0 => format!("{}; scope=intra", found.len()),
        all if all == found.len() => format!("{all}; scope=cross-window"),
        _ => format!("{}; scope=both", found.len()),
    }
}

fn completeness(found: &Completeness) -> String {
    let uncovered: Vec<_> = found.uncovered.iter().map(|place| (place + 1).to_string()).collect();
    let value = format!(
        "{}; sub-queries={}/{}",
        found.level(),
        found.sub_queries - uncovered.len(),
        found.sub_queries
    );
    if uncovered.is_empty() { value } else { format!("{value}; uncovered={}", uncovered.join(",")) }
}

fn omissions(found: &[Omission]) -> String {
    let count = |level| {
        format!("{level}:{}", found.iter().filter(|omission| omission.severity == level).count())
    };
    [RiskLevel::Critical, RiskLevel::High, RiskLevel::Medium].map(count).join(", ")
}

impl Completeness {
    /// The protocol's word for the score.
    fn level(&self) -> &'static str {
        match self.score {
            0.90.. => "COMPLETE",
            0.70.. => "MOSTLY_COMPLETE",
            0.40.. => "PARTIAL",
            _ => "INCOMPLETE",
        }
    }
}
