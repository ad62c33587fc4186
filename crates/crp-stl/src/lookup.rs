//! What a run needs from its session, and how the session answers. This is the only part of the
//! crate that touches a store, and the driver calls it.

use std::{collections::BTreeSet, ops::Range};

use crp_core::{ToolCall, text};
use crp_cso::{
    Document, Durability, Freshness, Inquiry, Item, ItemEnding, Memory, Provenance, Reading,
    Record, ScratchEntry, Session, SessionError,
};

use crate::{each::Picking, frame::evidence::Evidence, question};

/// The candidates that a search of the session weighs.
const CANDIDATES: usize = 6;
/// The items written or read at a time.
const PAGE: u64 = 512;
/// Past this, a report says how many more items there are.
const MAX_REPORT_BYTES: usize = 1024 * 1024;

/// A longer note loses what it has in common with the rest.
const SHORT_NOTE_BYTES: usize = 150;
/// The name under which what was gathered from a list is kept, as if a tool had returned it.
pub(crate) const GATHERER: &str = "each";

/// A question to the session's store.
#[derive(Debug)]
pub struct Lookup(pub(crate) Need);

/// The answer to a [`Lookup`].
#[derive(Debug)]
pub struct Found(pub(crate) Supply);

#[derive(Debug)]
pub(crate) enum Need {
    Recall(Recall),
    Inspect {
        scratch_id: String,
        inquiry: Inquiry,
        max_bytes: usize,
    },
    /// Makes a list of the items of a result.
    List {
        list: String,
        scratch_id: String,
        picking: Picking,
    },
    Items {
        list: String,
        range: Range<u64>,
    },
    /// Writes out how each item of a list ended.
    Gather {
        list: String,
        total: u64,
        with_notes: bool,
    },
    Texts(Vec<String>),
}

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
pub(crate) enum Supply {
    Recalled(Vec<Recollection>),
    Inspected(Result<Reading, String>),
    Listed(Result<u64, String>),
    Items(Vec<Item>),
    Text(String),
}

#[derive(Debug)]
pub(crate) enum Recollection {
    Result(Evidence, ToolCall),
    Fact { id: String, statement: String, is_users: bool },
}

impl Lookup {
    /// Reads the session. This may block, and for a large result may take seconds.
    pub fn answer(self, session: &Session) -> Result<Found, SessionError> {
        let (store, id) = (session.store(), session.id());
        Ok(Found(match self.0 {
            Need::Recall(recall) => Supply::Recalled(recall.answer(session)?),
            Need::Inspect { scratch_id, inquiry, max_bytes } => Supply::Inspected(
                whole(session, &scratch_id)?
                    .and_then(|(_, text)| Document::new(&text).inquire(&inquiry, max_bytes)),
            ),
            Need::List { list, scratch_id, picking } => {
                Supply::Listed(match whole(session, &scratch_id)? {
                    Ok((entry, text)) => make_list(session, &list, &entry, &text, &picking)?,
                    Err(gone) => Err(gone),
                })
            }
            Need::Items { list, range } => Supply::Items(store.items(id, &list, range)?),
            Need::Gather { list, total, with_notes } => {
                Supply::Text(gather(session, &list, total, with_notes)?)
            }
            Need::Texts(ids) => {
                let texts = ids.iter().map(|scratch_id| {
                    Ok(whole(session, scratch_id)?.map_or_else(|gone| gone, |(_, text)| text))
                });
                Supply::Text(texts.collect::<Result<Vec<_>, SessionError>>()?.join("\n\n"))
            }
        }))
    }
}

impl Recall {
    fn answer(&self, session: &Session) -> Result<Vec<Recollection>, SessionError> {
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

fn whole(
    session: &Session,
    scratch_id: &str,
) -> Result<Result<(ScratchEntry, String), String>, SessionError> {
    let result = session.store().result(session.id(), scratch_id)?;
    Ok(result
        .and_then(|(entry, text)| Some((entry, text?)))
        .ok_or_else(|| "that result is no longer kept; ask for it again".into()))
}

/// The length of the new list, or why it is not clear what belongs in it.
fn make_list(
    session: &Session,
    list: &str,
    entry: &ScratchEntry,
    text: &str,
    picking: &Picking,
) -> Result<Result<u64, String>, SessionError> {
    let (document, mut earlier) = (Document::new(text), Vec::new());
    let items = match (
        entry.tool_name.as_str(),
        entry.tool_call_args["list"].as_str().zip(entry.tool_call_args["total"].as_u64()),
    ) {
        // After a step that ran over a list, "each of them" is what that step did.
        (GATHERER, Some((done, total))) => {
            earlier.extend(session.store().items(session.id(), done, 0..total)?);
            earlier.retain(|item| matches!(item.ending, Some(ItemEnding::Done(_))));
            picking.pick_again(&earlier)
        }
        (GATHERER, None) => Err("it is not clear which of them are meant; list them".into()),
        _ => picking.pick(entry, &document),
    };
    match items {
        Ok(items) => write_list(session, list, items).map(Ok),
        Err(doubt) => Ok(Err(doubt)),
    }
}

fn write_list(
    session: &Session,
    list: &str,
    items: impl Iterator<Item = Item>,
) -> Result<u64, SessionError> {
    let mut records =
        items.zip(0..).map(|(item, position)| Record::Item { list: list.into(), position, item });
    let mut total = 0;
    loop {
        let page: Vec<_> = records.by_ref().take(PAGE as usize).collect();
        if page.is_empty() {
            return Ok(total);
        }
        total += page.len() as u64;
        session.commit(page, Durability::Process)?;
    }
}

/// A line for each item, with the failures first so that they are never among those left out.
fn gather(
    session: &Session,
    list: &str,
    total: u64,
    with_notes: bool,
) -> Result<String, SessionError> {
    let (mut failed, mut done, mut left_out) = (String::new(), String::new(), 0);
    let common = said_of_all(&session.store().items(session.id(), list, 0..total.min(PAGE))?);
    for start in (0..total).step_by(PAGE as usize) {
        for Item { label, ending, .. } in
            session.store().items(session.id(), list, start..start + PAGE)?
        {
            let (lines, line) = match ending {
                Some(ItemEnding::Done(note)) if with_notes => {
                    (&mut done, format!("{label}: {}\n", without(&note, &common)))
                }
                Some(ItemEnding::Done(_)) => (&mut done, format!("{label}: done\n")),
                Some(ItemEnding::Failed(error)) => {
                    (&mut failed, format!("{label}: FAILED: {}\n", text::one_line(&error, 200)))
                }
                Some(ItemEnding::Unknown) => {
                    (&mut failed, format!("{label}: cut off, and not repeated\n"))
                }
                None => (&mut failed, format!("{label}: not done\n")),
            };
            if lines.len() < MAX_REPORT_BYTES { lines.push_str(&line) } else { left_out += 1 }
        }
    }
    let more = if left_out > 0 {
        format!("(and {left_out} more, which are among the session's calls)")
    } else {
        String::new()
    };
    Ok((failed + &done + &more).trim_end().into())
}

/// The parts of a long note: its lines, and the fields in them.
fn parts(note: &str) -> impl Iterator<Item = &str> {
    note.split_inclusive([',', ';']).filter(|_| note.len() > SHORT_NOTE_BYTES)
}

/// What several long notes all have, which tells no item from another.
fn said_of_all(items: &[Item]) -> BTreeSet<String> {
    let notes = items.iter().filter_map(|item| match &item.ending {
        Some(ItemEnding::Done(note)) => {
            Some(parts(note).map(String::from).collect::<BTreeSet<_>>())
        }
        _ => None,
    });
    let notes: Vec<_> = notes.collect();
    let common = notes
        .iter()
        .skip(1)
        .fold(notes.first().cloned().unwrap_or_default(), |common, note| &common & note);
    if notes.len() > 2 && notes.iter().all(|note| note.len() > common.len()) {
        common
    } else {
        BTreeSet::new()
    }
}

fn without(note: &str, common: &BTreeSet<String>) -> String {
    let rest: String = parts(note).filter(|part| !common.contains(*part)).collect();
    if rest.is_empty() { note.into() } else { rest.trim().trim_end_matches([',', ';']).into() }
}
