//! The results and facts of a session that bear on a question.

use super::GATHERER;
use crate::{frame::evidence::Evidence, question};
use crp_core::ToolCall;
use crp_cso::{Document, Freshness, Memory, Provenance, Session, SessionError};

/// The candidates that a search of the session weighs.
const CANDIDATES: usize = 6;
#[derive(Debug)]
pub(crate) struct Recall {
    pub question: String,
    /// Results to read for the question, whatever their words.
    pub results: Vec<String>,
    /// The most to add by searching the session.
    pub searched: usize,
    pub max_bytes: usize,
    pub now: f64,
    pub changed_at: Option<f64>,
}

#[derive(Debug)]
pub(crate) enum Recollection {
    Result(Evidence, ToolCall),
    Fact { id: String, statement: String, is_users: bool },
}

impl Recall {
    pub(super) fn answer(&self, session: &Session) -> Result<Vec<Recollection>, SessionError> {
        let mut recalled = Vec::new();
        for scratch_id in &self.results {
            recalled.extend(
                self.read(session, scratch_id)?
                    .map(|(evidence, call)| Recollection::Result(evidence, call)),
            );
        }
        let wanted = Vec::from_iter(question::wanted(&self.question));
        let mut candidates = Vec::new();
        for memory in self.search(session, &wanted)? {
            let is_report =
                matches!(&memory, Memory::Result(entry) if entry.tool_name.as_str() == GATHERER);
            let mut asked = String::new();
            let (words, found) = match memory {
                Memory::Result(entry) if !self.results.contains(&entry.scratch_id) => {
                    let Some((evidence, call)) = self.read(session, &entry.scratch_id)? else {
                        continue;
                    };
                    asked.clone_from(&evidence.call);
                    (evidence.words(), Recollection::Result(evidence, call))
                }
                Memory::Fact(fact) if fact.provenance != Provenance::Derived => {
                    let is_users = fact.provenance == Provenance::User;
                    (
                        fact.statement.clone(),
                        Recollection::Fact {
                            id: fact.fact_id,
                            statement: fact.statement,
                            is_users,
                        },
                    )
                }
                _ => continue,
            };
            let missing = question::missing(&self.question, &words);
            let unasked = numbers(&question::missing(&self.question, &asked));
            candidates.push(((numbers(&missing), unasked, missing.len(), is_report), found));
        }
        // Best is a call that was made for the question's ids, and has most of its words. The rest
        // are about something else, and a list's report adds nothing to an item's own result.
        let best = candidates.iter().map(|&(lack, _)| lack).min().unwrap_or_default();
        if best.0 < numbers(&wanted) || 2 * best.2 <= wanted.len() {
            let relevant = candidates.into_iter().filter(|&(lack, _)| lack == best);
            recalled.extend(relevant.map(|(_, found)| found).take(self.searched));
        }
        Ok(recalled)
    }

    /// An id says most about which result is meant, so it is searched for alone first: other words
    /// may be rarer, and crowd it out.
    fn search(&self, session: &Session, wanted: &[String]) -> Result<Vec<Memory>, SessionError> {
        let ids: Vec<_> = wanted.iter().filter(|&term| numbers([term]) > 0).cloned().collect();
        let mut found = Vec::new();
        for terms in [&ids, wanted].into_iter().filter(|_| self.searched > 0) {
            for memory in session.store().search(session.id(), terms, CANDIDATES)? {
                found.extend((!found.contains(&memory)).then_some(memory));
            }
        }
        Ok(found)
    }

    /// A stale reading of the present moment is left out, so that it is fetched again.
    fn read(
        &self,
        session: &Session,
        scratch_id: &str,
    ) -> Result<Option<(Evidence, ToolCall)>, SessionError> {
        let Some((entry, text)) = session.store().result(session.id(), scratch_id)? else {
            return Ok(None);
        };
        let is_stale = entry.is_stale(self.now, self.changed_at);
        let document = Document::new(text.as_deref().unwrap_or(&entry.summary));
        let mut evidence = Evidence {
            is_stale,
            ..Evidence::of(&entry, &document, &self.question, self.max_bytes)
        };
        if text.is_none() {
            // Nothing may be counted or summed from a summary.
            evidence.reading = Document::new(&entry.summary).read("", self.max_bytes);
            (evidence.reading.part, evidence.is_stale) =
                (Some("only a summary is left".into()), true);
        }
        let call = ToolCall { tool: entry.tool_name, arguments: entry.tool_call_args };
        Ok((!is_stale || entry.freshness != Freshness::Realtime).then_some((evidence, call)))
    }
}

fn numbers<'a>(terms: impl IntoIterator<Item = &'a String>) -> usize {
    terms.into_iter().filter(|term| term.contains(|c: char| c.is_ascii_digit())).count()
}
