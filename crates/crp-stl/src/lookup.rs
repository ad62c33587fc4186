//! What a run needs from its session, and how the session answers. The driver calls it.

mod lists;
mod recall;

use std::ops::Range;

use crp_cso::{Document, Inquiry, Item, Reading, ScratchEntry, Session, SessionError};

use self::lists::{gather, make_list};
pub(crate) use self::recall::{Recall, Recollection};
use crate::each::Picking;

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
        is_report: bool,
    },
    Texts(Vec<String>),
}

#[derive(Debug)]
pub(crate) enum Supply {
    Recalled(Vec<Recollection>),
    Inspected(Result<Reading, String>),
    Listed(Result<u64, String>),
    Items(Vec<Item>),
    Text(String),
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
            Need::Gather { list, total, with_notes, is_report } => {
                Supply::Text(gather(session, &list, total, with_notes, is_report)?)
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

fn whole(
    session: &Session,
    scratch_id: &str,
) -> Result<Result<(ScratchEntry, String), String>, SessionError> {
    let result = session.store().result(session.id(), scratch_id)?;
    Ok(result
        .and_then(|(entry, text)| Some((entry, text?)))
        .ok_or_else(|| "that result is no longer kept; ask for it again".into()))
}
