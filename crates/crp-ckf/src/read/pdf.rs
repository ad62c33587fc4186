//! A PDF's text. The library panics on some files, and follows a loop of references without end.

use std::thread;

use pdf_extract::{Dictionary, Document, Stream, content::Content};

use super::{PDF_THREAD, split::plain};
use crate::Fact;

const MAX_DEPTH: usize = 32;
/// The most times that forms may draw forms.
const MAX_DRAWN: usize = 100_000;

pub(super) fn pages(bytes: &[u8]) -> Result<Vec<Fact>, String> {
    let pages = thread::scope(|scope| {
        let reading =
            thread::Builder::new().name(PDF_THREAD.into()).spawn_scoped(scope, || texts(bytes));
        reading
            .map_err(|error| error.to_string())?
            .join()
            .map_err(|_| "it has something that cannot be read")?
    });
    let pages = pages.map_err(|problem| format!("it is not a readable PDF: {problem}"))?;
    let page = |(text, number): (&String, u64)| plain(text, "", |_| format!("page {number}"));
    let facts: Vec<_> = pages.iter().zip(1..).flat_map(page).collect();
    if facts.is_empty() { Err("the PDF has no text; it may be a scan".into()) } else { Ok(facts) }
}

fn texts(bytes: &[u8]) -> Result<Vec<String>, String> {
    let document = Document::load_mem(bytes).map_err(|error| error.to_string())?;
    let pages: Vec<_> =
        document.page_iter().filter_map(|page| document.get_dictionary(page).ok()).collect();
    let has_root = |&page: &&Dictionary| {
        std::iter::successors(Some(page), |node| dictionary(&document, node, b"Parent"))
            .nth(MAX_DEPTH)
            .is_none()
    };
    let (mut streams, mut left) =
        (document.objects.values().filter_map(|object| object.as_stream().ok()), MAX_DRAWN);
    if !pages.iter().all(has_root) || !streams.all(|stream| ends(&document, stream, 0, &mut left)) {
        return Err("its parts refer to each other too deeply".into());
    }
    // It stops without a word at a page that it cannot read.
    match pdf_extract::extract_text_from_mem_by_pages(bytes).map_err(|error| error.to_string())? {
        texts if texts.len() < pages.len() => {
            Err(format!("page {} cannot be read", texts.len() + 1))
        }
        texts => Ok(texts),
    }
}

/// Whether drawing `stream` comes to an end. A form that draws others must say where they are.
fn ends(document: &Document, stream: &Stream, depth: usize, left: &mut usize) -> bool {
    if stream.dict.get(b"Subtype").and_then(|name| name.as_name()).ok() != Some(b"Form") {
        return true;
    }
    let content = stream.get_plain_content().and_then(|content| Content::decode(&content));
    let named = dictionary(document, &stream.dict, b"Resources")
        .and_then(|all| dictionary(document, all, b"XObject"));
    let operations = content.iter().flat_map(|content| &content.operations);
    operations.filter(|operation| operation.operator == "Do").all(|operation| {
        let drawn = || {
            named?
                .get_deref(operation.operands.first()?.as_name().ok()?, document)
                .ok()?
                .as_stream()
                .ok()
        };
        *left = left.saturating_sub(1);
        depth < MAX_DEPTH
            && *left > 0
            && drawn().is_some_and(|drawn| ends(document, drawn, depth + 1, left))
    })
}

fn dictionary<'a>(
    document: &'a Document,
    holder: &'a Dictionary,
    key: &[u8],
) -> Option<&'a Dictionary> {
    holder.get_deref(key, document).ok()?.as_dict().ok()
}
