//! Which findings a frame shows, and how.

use std::collections::BTreeSet;

use crp_core::text;

use super::{Finding, Run};
use crate::frame::evidence::Evidence;

impl Run {
    /// The findings that share the most words with `question`, in the order that they came.
    pub(super) fn relevant_findings(&self, question: &str, most: usize) -> Vec<&Finding> {
        let wanted: BTreeSet<_> = text::terms(question).collect();
        let overlap = |finding: &Finding| {
            let gist = match finding {
                Finding::Result { scratch_id, .. } => self
                    .scratch
                    .get(scratch_id)
                    .map(|entry| format!("{} {}", entry.tool_call_args, entry.summary)),
                Finding::Said(text) | Finding::Written(text) => Some(text.clone()),
            };
            text::terms(&gist.unwrap_or_default())
                .collect::<BTreeSet<_>>()
                .intersection(&wanted)
                .count()
        };
        let mut ranked: Vec<_> = self.findings.iter().enumerate().collect();
        // The latest is what "it" means, whatever its words.
        ranked.sort_by_cached_key(|&(index, finding)| {
            std::cmp::Reverse((index + 1 == self.findings.len(), overlap(finding), index))
        });
        ranked.truncate(most);
        ranked.sort_by_key(|&(index, _)| index);
        ranked.into_iter().map(|(_, finding)| finding).collect()
    }

    pub(super) fn show(
        &self,
        finding: &Finding,
        question: &str,
        max_bytes: usize,
    ) -> Option<String> {
        match finding {
            Finding::Result { scratch_id, .. } => {
                Some(Evidence::of(self.scratch.get(scratch_id)?, question, max_bytes).to_string())
            }
            Finding::Said(text) => Some(text::shorten(text, max_bytes)),
            Finding::Written(text) => {
                Some(format!("You wrote earlier:\n{}", text::shorten(text, max_bytes)))
            }
        }
    }
}
