//! Results that name files.

use crp_core::{mention, text};
use crp_cso::{Document, Item, ScratchEntry};

use crate::bearings::is_path_parameter;

/// The files, or folders, of a result that is a folder's listing or a list of paths.
pub(crate) fn files_in<'a>(
    entry: &'a ScratchEntry,
    result: &'a Document<'_>,
    folders: bool,
) -> Option<impl Iterator<Item = Item> + 'a> {
    let lists =
        text::name_words(entry.tool_name.as_str()).iter().any(|word| text::listed("list ls", word));
    let mut arguments = entry.tool_call_args.as_object().into_iter().flatten();
    let folder = arguments
        .find(|(name, _)| lists && is_path_parameter(name))
        .and_then(|(_, path)| path.as_str());
    let lines = || result.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_path = |line: &str| {
        mention::path(line).is_some_and(|path| path.text == line)
            && (!line.contains(' ') || line.starts_with('/'))
    };
    if (folder.is_some() && !result.columns().is_empty() && result.raw().starts_with(['[', '{']))
        || (folder.is_none() && !(lines().next().is_some() && lines().all(is_path)))
    {
        return None;
    }
    Some(lines().filter_map(move |line| {
        let name =
            ["[FILE] ", "[DIR] "].iter().find_map(|tag| line.strip_prefix(tag)).unwrap_or(line);
        let is_folder = line.starts_with("[DIR] ") || name.ends_with('/');
        let name = name.trim_end_matches('/');
        let path = match folder.map(|folder| folder.trim_end_matches('/')) {
            Some(folder) if folder != "." && !name.contains('/') => format!("{folder}/{name}"),
            _ => name.into(),
        };
        (is_folder == folders && !name.starts_with('.')).then(|| Item::path(&path))
    }))
}
