//! What a run needs from its session, and how the session answers. This is the only part of the
//! crate that touches a store, and the driver calls it.

use std::ops::Range;

use crp_core::text;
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
    /// The list's length and id.
    Listed(Result<(u64, String), String>),
    Items(Vec<Item>),
    Text(String),
}

#[derive(Debug)]
pub(crate) enum Recollection {
    Result(Evidence),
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
                    Ok((entry, _)) if entry.tool_name.as_str() == GATHERER => {
                        relist(&entry, &picking)
                    }
                    Ok((entry, text)) => match picking.pick(&entry, &Document::new(&text)) {
                        Ok(items) => Ok((write_list(session, &list, items)?, list)),
                        Err(doubt) => Err(doubt),
                    },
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
            recalled.extend(self.read(session, scratch_id)?.map(Recollection::Result));
        }
        let wanted = Vec::from_iter(question::wanted(&self.question));
        let mut candidates = Vec::new();
        for memory in
            session.store().search(session.id(), &wanted, CANDIDATES * self.searched.min(1))?
        {
            let is_report =
                matches!(&memory, Memory::Result(entry) if entry.tool_name.as_str() == GATHERER);
            let (words, found) = match memory {
                Memory::Result(entry) if !self.results.contains(&entry.scratch_id) => {
                    let Some(evidence) = self.read(session, &entry.scratch_id)? else { continue };
                    (evidence.words(), Recollection::Result(evidence))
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
            candidates.push(((numbers(&missing), missing.len(), is_report), found));
        }
        // What lacks the question's number, or more of its words than the best does, is about
        // something else and would only mislead. A list's report adds nothing to an item's own result.
        let best = candidates.iter().map(|&(lack, _)| lack).min().unwrap_or_default();
        if best.0 < numbers(&wanted) || 2 * best.1 <= wanted.len() {
            let relevant = candidates.into_iter().filter(|&(lack, _)| lack == best);
            recalled.extend(relevant.map(|(_, found)| found).take(self.searched));
        }
        Ok(recalled)
    }

    /// A stale reading of the present moment is left out, so that it is fetched again.
    fn read(&self, session: &Session, scratch_id: &str) -> Result<Option<Evidence>, SessionError> {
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
        Ok((!is_stale || entry.freshness != Freshness::Realtime).then_some(evidence))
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

/// "Each of them", after a step that ran over a list, is that list.
fn relist(gathered: &ScratchEntry, picking: &Picking) -> Result<(u64, String), String> {
    let arguments = &gathered.tool_call_args;
    let list = arguments["total"].as_u64().zip(arguments["list"].as_str().map(String::from));
    list.filter(|_| picking.condition.is_empty())
        .ok_or_else(|| "it is not clear which of them are meant; list them".into())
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
    for start in (0..total).step_by(PAGE as usize) {
        for Item { label, ending, .. } in
            session.store().items(session.id(), list, start..start + PAGE)?
        {
            let (lines, line) = match ending {
                Some(ItemEnding::Done(note)) if with_notes => {
                    (&mut done, format!("{label}: {note}\n"))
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
