//! Makes a list from a result, and a report from a list.

use super::GATHERER;
use crate::each::Picking;
use crp_core::{limits::MAX_RESULT_BYTES, text};
use crp_cso::{
    Document, Durability, Item, ItemEnding, Record, ScratchEntry, Session, SessionError,
};
use std::collections::BTreeSet;

/// The items written or read at a time.
const PAGE: u64 = 512;
/// Past this, a report says how many more items there are.
const MAX_REPORT_BYTES: usize = 1024 * 1024;
/// A longer note loses what it has in common with the rest.
const SHORT_NOTE_BYTES: usize = 150;
/// The length of the new list, or why it is not clear what belongs in it.
pub(super) fn make_list(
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
pub(super) fn gather(
    session: &Session,
    list: &str,
    total: u64,
    with_notes: bool,
    is_report: bool,
) -> Result<String, SessionError> {
    let (mut failed, mut done, mut left_out) = (String::new(), String::new(), 0);
    // What is to be added up must be whole.
    let (sampled, max_bytes) =
        if is_report { (PAGE, MAX_REPORT_BYTES) } else { (0, MAX_RESULT_BYTES) };
    let common = said_of_all(&session.store().items(session.id(), list, 0..sampled)?);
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
            if lines.len() < max_bytes { lines.push_str(&line) } else { left_out += 1 }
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
