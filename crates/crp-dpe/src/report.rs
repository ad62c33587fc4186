//! Stage 13: what the other stages found.

use std::collections::BTreeMap;

use crp_core::{
    Assessment, EventData, Grounding, QualityTier, RepetitionLevel, RiskLevel, chain::hash_of,
    sensitive::Sensitive,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Regulation;

/// The analysis of one text. Scores are from 0 to 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// Its sentences, in order.
    pub claims: Vec<Claim>,
    /// What it rests on, as a whole.
    pub attribution: Grounding,
    /// The share of its statements of fact that the sources bear out.
    pub grounding: Option<f64>,
    /// What it has invented or changed.
    pub fidelity: Option<Fidelity>,
    /// The chance that the sources entail its weakest statement.
    pub entailment: Option<f64>,
    /// How likely it is to mislead.
    pub risk: Risk,
    /// Where it disagrees with itself or an earlier window.
    pub contradictions: Vec<Contradiction>,
    /// How much of it has been said before.
    pub repetition: Repetition,
    /// How much of the request it answers.
    pub completeness: Option<Completeness>,
    /// How well it goes on from the window that it continues.
    pub flow: Option<f64>,
    /// The important sources that it does not use.
    pub omissions: Option<Vec<Omission>>,
    /// The kinds of personal data in it.
    pub personal_data: Vec<Sensitive>,
    /// Those in the request.
    pub personal_data_in_request: Vec<Sensitive>,
    /// The class of its domain.
    pub regulation: Option<Regulation>,
    /// Repetition, completeness, flow and coherence together.
    pub quality: Quality,
    /// Why each stage that has no result did not run.
    pub not_run: BTreeMap<Stage, String>,
}

/// A stage that needs something which a text may not have.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Needs statements of fact.
    Attribution,
    /// Needs those, and sources.
    Fidelity,
    /// Needs both, and a model.
    Entailment,
    /// Needs a request.
    Completeness,
    /// Needs a window that the text continues.
    Flow,
    /// Needs sources.
    Omission,
    /// Needs a domain.
    Regulation,
}

/// One sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Claim {
    /// The sentence.
    pub text: String,
    /// What it does. Only statements of fact are scored.
    pub kind: ClaimKind,
    /// What it rests on.
    pub attribution: Option<Grounding>,
    /// The share of its words that the sources or the request have.
    pub support: Option<f64>,
    /// The id of the source that matches it best.
    pub source: Option<String>,
}

/// What a sentence does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum ClaimKind {
    /// It states a fact.
    Factual,
    /// It gives a view.
    Opinion,
    /// It says what to do.
    Procedural,
    /// It is about the conversation.
    Meta,
}

/// What a text has invented or changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fidelity {
    /// 1 if it has nothing of the kind.
    pub score: f64,
    /// Names, numbers, dates and codes that are in no source.
    pub fabrications: Vec<String>,
    /// Places where a source says otherwise. A fabrication may also be one of these.
    pub distortions: Vec<Distortion>,
}

/// A place where a source says otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Distortion {
    /// How.
    pub kind: DistortionKind,
    /// What the text has.
    pub claimed: String,
    /// What the source has.
    pub source: String,
}

/// How a text departs from a source.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum DistortionKind {
    /// Another number.
    NumberChanged,
    /// Yes for no, or no for yes.
    NegationFlip,
    /// Another date, day or time.
    DateShifted,
    /// Another name or code.
    EntitySubstituted,
    /// The same digits, at another power of ten.
    MagnitudeAltered,
    /// A condition or a doubt is left out.
    ContextStripped,
}

/// How likely a text is to mislead.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Risk {
    /// The score.
    pub score: f64,
    /// Its level.
    pub level: RiskLevel,
}

/// Two statements that cannot both be true.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Contradiction {
    /// The later one.
    pub claim: String,
    /// The earlier one.
    pub other: String,
    /// Whether that is in an earlier window.
    pub is_cross_window: bool,
    /// Whether they differ in a figure.
    pub is_numeric: bool,
}

/// How much of a text has been said before.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Repetition {
    /// The share of its runs of four words that came earlier, in it or in an earlier window.
    pub overlap: f64,
    /// Its level.
    pub level: RepetitionLevel,
}

/// How much of a request a text answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Completeness {
    /// The share of the sub-queries that it answers.
    pub score: f64,
    /// How many there are.
    pub sub_queries: usize,
    /// The places of the others, from 0.
    pub uncovered: Vec<usize>,
}

/// An important source that a text does not use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Omission {
    /// Its id.
    pub source: String,
    /// How much it matters.
    pub severity: RiskLevel,
}

/// A text's quality.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Quality {
    /// The protocol's RQA score.
    pub score: f64,
    /// The tier for the windows that it took, lowered to what the score allows.
    pub tier: QualityTier,
}

impl Report {
    /// Its statements of fact.
    pub fn factual(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claim.kind == ClaimKind::Factual)
    }

    /// The words of the text that are invented or changed, each once.
    pub fn unsupported(&self) -> Vec<&str> {
        let found = self.fidelity.iter().flat_map(|fidelity| {
            fidelity
                .fabrications
                .iter()
                .chain(fidelity.distortions.iter().map(|distortion| &distortion.claimed))
        });
        let mut seen = std::collections::HashSet::new();
        found.map(String::as_str).filter(|words| seen.insert(*words)).collect()
    }

    /// The same scores and counts with none of the text, for an answer that is withheld.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        self.claims.iter_mut().for_each(|claim| claim.text.clear());
        self.contradictions
            .iter_mut()
            .for_each(|found| (found.claim, found.other) = Default::default());
        if let Some(fidelity) = &mut self.fidelity {
            fidelity.fabrications.iter_mut().for_each(String::clear);
            fidelity
                .distortions
                .iter_mut()
                .for_each(|found| (found.claimed, found.source) = Default::default());
        }
        self
    }

    /// What a window's HMAC covers of it.
    pub fn hash(&self) -> String {
        hash_of(self)
    }

    /// The first few of its [`unsupported`](Self::unsupported) words.
    pub fn first_unsupported(&self) -> Vec<String> {
        self.unsupported()
            .into_iter()
            .filter(|words| !words.is_empty())
            .take(10)
            .map(String::from)
            .collect()
    }

    /// The record of it, for a session's chain.
    pub fn event(&self) -> EventData {
        EventData::AnswerChecked {
            grounding: self.attribution,
            unsupported: self.first_unsupported(),
            risk: self.risk.level,
            report_hash: self.hash(),
        }
    }

    /// What a policy judges it by.
    pub fn assessment(&self) -> Assessment {
        let is_ungrounded = |claim: &&Claim| {
            matches!(claim.attribution, Some(Grounding::Parametric | Grounding::Unverifiable))
        };
        let mut assessment = Assessment::new(self.risk.level, self.attribution);
        assessment.factual_claims = self.factual().count();
        assessment.ungrounded_claims = self.factual().filter(is_ungrounded).count();
        assessment.fabrications =
            self.fidelity.as_ref().map_or(0, |fidelity| fidelity.fabrications.len());
        (assessment.grounding, assessment.entailment, assessment.flow) =
            (self.grounding, self.entailment, self.flow);
        assessment.completeness = self.completeness.as_ref().map(|found| found.score);
        (assessment.repetition, assessment.quality) = (self.repetition.level, self.quality.tier);
        assessment.has_personal_data = !self.personal_data.is_empty();
        assessment
    }
}
