//! A PDF's text. The library panics on some files, and follows a loop of references without end.

use std::thread;

use pdf_extract::{Dictionary, Document, content::Content};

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
    let (pages, mut left) = (Vec::from_iter(document.page_iter()), MAX_DRAWN);
    for &page in &pages {
        let own = document.get_dictionary(page).ok();
        let mut lineage = std::iter::successors(own, |node| dictionary(&document, node, b"Parent"));
        let content = document.get_page_content(page).unwrap_or_default();
        if lineage.clone().nth(MAX_DEPTH).is_some()
            || !ends(
                &document,
                &content,
                lineage.find_map(|node| dictionary(&document, node, b"Resources")),
                0,
                &mut left,
            )
        {
            return Err("its parts refer to each other too deeply".into());
        }
    }
    // It stops without a word at a page that it cannot read.
    match pdf_extract::extract_text_from_mem_by_pages(bytes).map_err(|error| error.to_string())? {
        texts if texts.len() < pages.len() => {
            Err(format!("page {} cannot be read", texts.len() + 1))
        }
        texts => Ok(texts),
    }
}

/// Whether drawing `content` comes to an end. As in the library, whatever is drawn is taken for a form.
fn ends(
    document: &Document,
    content: &[u8],
    resources: Option<&Dictionary>,
    depth: usize,
    left: &mut usize,
) -> bool {
    let named = resources.and_then(|all| dictionary(document, all, b"XObject"));
    let operations = Content::decode(content).into_iter().flat_map(|content| content.operations);
    let mut drawn =
        operations.filter(|operation| operation.operator == "Do").filter_map(|operation| {
            named?
                .get_deref(operation.operands.first()?.as_name().ok()?, document)
                .ok()?
                .as_stream()
                .ok()
        });
    drawn.all(|form| {
        let content = form.get_plain_content().unwrap_or_else(|_| form.content.clone());
        let resources = dictionary(document, &form.dict, b"Resources").or(resources);
        *left = left.saturating_sub(usize::from(depth > 0));
        depth < MAX_DEPTH && *left > 0 && ends(document, &content, resources, depth + 1, left)
    })
}

fn dictionary<'a>(
    document: &'a Document,
    holder: &'a Dictionary,
    key: &[u8],
) -> Option<&'a Dictionary> {
    holder.get_deref(key, document).ok()?.as_dict().ok()
}
