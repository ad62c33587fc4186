//! What the run has found so far, and which of it a frame shows.

use super::Run;
use crate::frame::evidence::Evidence;
use crp_core::text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Something that later steps and the answer may draw on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Finding {
    Result(Box<Seen>),
    /// What the user answered, or what was said in an earlier turn.
    Said(String),
    /// The turn before. Its answer is dropped once a result could be confused with it.
    Exchange {
        asked: String,
        answered: Option<String>,
    },
    /// What the model wrote in an earlier step. It is not evidence.
    Written(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Seen {
    pub evidence: Evidence,
    /// What it was read for.
    pub question: String,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    Read,
    /// Of a call that made a change which the step asked for.
    Change,
    /// It led to a better result, and has no place in the answer.
    Passing,
    /// The runtime's own account of a list, which is part of the answer as it stands.
    Report,
    /// From the session's store.
    Earlier,
}

impl Finding {
    pub(super) fn seen(&self) -> Option<&Seen> {
        match self {
            Self::Result(seen) => Some(seen),
            _ => None,
        }
    }

    pub(super) fn words(&self) -> String {
        match self {
            Self::Result(seen) => seen.evidence.words(),
            Self::Said(text) | Self::Written(text) => text.clone(),
            Self::Exchange { asked, answered: Some(answered) } => {
                format!("Earlier I asked \"{asked}\" and you said: {answered}")
            }
            Self::Exchange { asked, answered: None } => format!("Earlier I asked \"{asked}\""),
        }
    }

    pub(super) fn show(&self, question: &str, max_bytes: usize) -> String {
        match self {
            Self::Result(seen) => seen.evidence.show(question, max_bytes),
            Self::Said(_) | Self::Exchange { .. } => text::shorten(&self.words(), max_bytes),
            Self::Written(text) => {
                format!("You wrote earlier:\n{}", text::shorten(text, max_bytes))
            }
        }
    }
}

impl Run {
    /// The findings that share the most words with `question`, in the order that they came, each with its rank.
    pub(super) fn relevant_findings(&self, question: &str, most: usize) -> Vec<(usize, &Finding)> {
        let wanted: BTreeSet<_> = text::terms(question).collect();
        let overlap = |finding: &Finding| {
            text::terms(&finding.words()).collect::<BTreeSet<_>>().intersection(&wanted).count()
        };
        let is_shown = |finding: &&Finding| match finding.seen().map(|seen| seen.kind) {
            Some(Kind::Passing) => false,
            Some(Kind::Report) => self.pending() > 0,
            _ => true,
        };
        let mut ranked: Vec<_> = self.findings.iter().filter(is_shown).enumerate().collect();
        let latest = ranked.len().saturating_sub(1);
        // The latest is what "it" means, whatever its words.
        ranked.sort_by_cached_key(|&(index, finding)| {
            std::cmp::Reverse((index == latest, overlap(finding), index))
        });
        let mut ranked: Vec<_> = ranked.into_iter().take(most).enumerate().collect();
        ranked.sort_by_key(|&(_, (index, _))| index);
        ranked.into_iter().map(|(rank, (_, finding))| (rank, finding)).collect()
    }

    pub(super) fn latest_seen(&mut self) -> Option<&mut Seen> {
        self.findings.iter_mut().rev().find_map(|finding| match finding {
            Finding::Result(seen) => Some(&mut **seen),
            _ => None,
        })
    }

    /// The id of the last result of this run, or else of the turn before.
    pub(super) fn latest_result(&self) -> Option<String> {
        let own = self
            .findings
            .iter()
            .rev()
            .find_map(Finding::seen)
            .map(|seen| seen.evidence.scratch_id.clone());
        own.or_else(|| self.cso.last_exchange.as_ref()?.scratch_ref.clone())
    }

    pub(super) fn reports(&self) -> Vec<String> {
        let reports =
            self.findings.iter().filter_map(Finding::seen).filter(|seen| seen.kind == Kind::Report);
        reports.map(|seen| seen.evidence.scratch_id.clone()).collect()
    }
}
