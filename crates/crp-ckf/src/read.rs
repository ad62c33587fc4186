//! A file as passages. Its format is known by its name.

mod html;
mod pdf;
mod split;

use std::{fs::File, io::Read, path::Path};

use crp_cso::Document;

use self::split::{markdown, plain};
use crate::Fact;

/// The largest file.
pub const MAX_FILE_BYTES: u64 = 64 * 1024 * 1024;
/// The name of the thread that reads a PDF. A panic there is caught, and a program may keep it quiet.
#[doc(hidden)]
pub const PDF_THREAD: &str = "pdf";

/// The passages of the file at `path`. The error says why it cannot be read.
pub fn read_file(path: &Path) -> Result<Vec<Fact>, String> {
    passages(path, &bytes(path)?)
}

pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| match file.metadata()?.len() {
        ..=MAX_FILE_BYTES => {
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map(|length| length as u64)
        }
        length => Ok(length),
    });
    match read.map_err(|error| error.to_string())? {
        ..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(format!("it is larger than the limit of {MAX_FILE_BYTES} bytes")),
    }
}

pub(crate) fn passages(path: &Path, bytes: &[u8]) -> Result<Vec<Fact>, String> {
    if extension(path) == "pdf" {
        return pdf::pages(bytes);
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(read_text(&path.to_string_lossy(), &text)),
        _ => Err("it is not a PDF or UTF-8 text; if it is text, save it as UTF-8".into()),
    }
}

/// The passages of `text`, in the format that `name` ends in.
pub fn read_text(name: &str, text: &str) -> Vec<Fact> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let rows = |records: Vec<String>| {
        let row = |(record, number): (&String, u64)| plain(record, "", |_| format!("row {number}"));
        records.iter().zip(1..).flat_map(row).collect()
    };
    match &*extension(name.as_ref()) {
        "md" | "markdown" | "mdx" => markdown(&text),
        "html" | "htm" | "xhtml" => markdown(&html::as_markdown(&text))
            .into_iter()
            .map(|fact| Fact { location: String::new(), ..fact })
            .collect(),
        "csv" | "tsv" if let Some(records) = Document::csv_records(&text) => rows(records),
        "json" | "jsonl" | "ndjson" if let Some(records) = Document::new(&text).records() => {
            rows(records)
        }
        _ => plain(&text, "", |line| format!("line {}", line + 1)),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
