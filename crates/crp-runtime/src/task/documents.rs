//! The stored documents that a task needs whole, as a summary does.

use std::ops::Range;

use crp_ckf::Fact;
use crp_stl::DispatchChoice;
use crp_text as text;

use super::job::{Job, JobError};

/// The most passages in a document that is read whole although the task does not name it.
const UNNAMED_PASSAGES: u64 = 2000;

impl Job {
    /// Their passages; none if a search will do. They are the documents that the task names, or the only one there is.
    pub(super) async fn documents_to_read(&mut self) -> Result<Vec<Fact>, JobError> {
        let Some(knowledge) = self.knowledge.clone() else { return Ok(Vec::new()) };
        let (store, task) = (knowledge.store(), self.intent.description.to_lowercase());
        let is_small = store.stats()?.facts <= UNNAMED_PASSAGES;
        // Listing the sources of a large store takes longer than a search.
        let may_name_a_file = task.split('.').skip(1).any(|rest| rest.starts_with(is_in_a_name));
        let sources = if is_small || may_name_a_file { store.sources("")? } else { Vec::new() };
        let mut named: Vec<_> = sources
            .iter()
            .filter_map(|known| Some((mention(&task, &known.source)?, &known.source)))
            .collect();
        if let ([only], []) = (&sources[..], &named[..])
            && is_small
        {
            named.push((0..0, &only.source));
        }
        let choice = DispatchChoice::needs_whole_document(&self.intent.description);
        if named.is_empty() || !self.decide(choice).await? {
            return Ok(Vec::new());
        }
        named.sort_by_key(|(span, _)| (span.end, span.start));
        let mut facts = Vec::new();
        for rivals in named.chunk_by(|a, b| a.0.end == b.0.end) {
            if let [(span, first), (same, second), ..] = rivals
                && span == same
            {
                return Err(JobError::Failed(format!(
                    "That could be {first} or {second}; give more of its path."
                )));
            }
            facts.extend(store.facts_of(rivals[0].1)?);
        }
        Ok(facts)
    }
}

/// Where `task`, which is in lower case, names the file `source`, by as much of its path as it gives.
fn mention(task: &str, source: &str) -> Option<Range<usize>> {
    let source = format!("/{}", source.to_lowercase().replace('\\', "/"));
    let paths = source.match_indices('/').map(|(at, _)| &source[at + 1..]);
    paths.filter(|path| path.contains('.')).find_map(|path| {
        let mut spans = task.match_indices(path).map(|(at, _)| at..at + path.len());
        spans.find(|span| {
            !task[..span.start].ends_with(is_in_a_name)
                && !task[span.end..].starts_with(is_in_a_name)
        })
    })
}

/// In a script without spaces, a name may begin or end at any letter.
fn is_in_a_name(c: char) -> bool {
    (c.is_alphanumeric() || matches!(c, '-' | '_')) && !text::is_unspaced(&c.to_string())
}
