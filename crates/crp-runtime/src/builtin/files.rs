//! List, read and search the files under one folder.
//!
//! Every file is opened through a `cap-std` handle, so neither `..` nor a link leads outside.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use crp_core::{FnTool, ServerInfo, limits::MAX_RESULT_BYTES, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::tool;

const SERVER: &str = "dir";
const MAX_MATCHES: usize = 50;
/// A search gives up after this many files or bytes, and says so.
const MAX_SEARCHED_FILES: usize = 50_000;
const MAX_SEARCHED_BYTES: usize = 512 * 1024 * 1024;
const MAX_SEARCH_TERMS: usize = 16;

#[derive(Clone)]
pub(crate) struct Folder {
    root: PathBuf,
    handle: Arc<Dir>,
}

#[derive(Deserialize, JsonSchema)]
struct At {
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// One or two keywords.
    words: String,
}

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let root = path.canonicalize()?;
        Ok(Self { handle: Arc::new(Dir::open_ambient_dir(&root, ambient_authority())?), root })
    }

    pub(crate) fn server(&self) -> ServerInfo {
        let mut server = ServerInfo::new(SERVER);
        server.roots.push(self.root.clone());
        server
    }

    pub(crate) fn tools(self) -> [FnTool; 3] {
        let (lister, reader) = (self.clone(), self.clone());
        let explain = |path: &str, error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
                format!("{path} is outside the folder")
            }
            _ => format!("{path}: {error}"),
        };
        [
            tool(SERVER, "list_directory", "List the files in a directory.", move |At { path }| {
                lister.list(&path).map_err(|error| explain(&path, error))
            }),
            tool(SERVER, "read_file", "Read the text contents of a file.", move |At { path }| {
                reader.read(reader.inside(&path)).map_err(|error| explain(&path, error))
            }),
            tool(
                SERVER,
                "search_files",
                "Search all files for the lines that mention something: a person, a thing, a date.",
                move |Search { words }| Ok(self.search(&words)),
            ),
        ]
    }

    /// `path` relative to the root. It may be absolute, or begin with the folder's own name.
    fn inside<'a>(&self, path: &'a str) -> &'a Path {
        let path = Path::new(path);
        let repeats_root = path
            .ancestors()
            .find(|start| !start.as_os_str().is_empty() && self.root.ends_with(start));
        let relative = repeats_root
            .filter(|_| !self.handle.exists(path))
            .and_then(|start| path.strip_prefix(start).ok());
        Some(relative.unwrap_or(path))
            .filter(|path| !path.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }

    fn list(&self, path: &str) -> io::Result<String> {
        let name = |entry: io::Result<cap_std::fs::DirEntry>| {
            let entry = entry?;
            Ok(format!(
                "{}{}",
                entry.file_name().display(),
                if entry.file_type()?.is_dir() { "/" } else { "" }
            ))
        };
        let mut names =
            self.handle.read_dir(self.inside(path))?.map(name).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names.join("\n"))
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        let about = self.handle.metadata(path)?;
        // Opening a pipe would block.
        if !about.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        if about.len() > MAX_RESULT_BYTES as u64 {
            return Err(io::Error::other(format!(
                "it is larger than the limit of {MAX_RESULT_BYTES} bytes"
            )));
        }
        let mut bytes = Vec::new();
        self.handle.open(path)?.take(MAX_RESULT_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes.contains(&0) {
            return Err(io::Error::other("it is not UTF-8 text"));
        }
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// The lines that, with their file's path, have the most of `words`.
    fn search(&self, words: &str) -> String {
        let mut terms: Vec<_> = text::term_prefixes(words).take(MAX_SEARCH_TERMS).collect();
        if terms.is_empty() {
            terms.push(words.trim().to_lowercase());
        }
        let (mut best, mut matches, mut unlisted, mut searched) = (1, Vec::new(), 0, 0);
        let walk =
            ignore::WalkBuilder::new(&self.root).parents(false).sort_by_file_name(Ord::cmp).build();
        for (count, entry) in walk.flatten().enumerate() {
            if count > MAX_SEARCHED_FILES || searched > MAX_SEARCHED_BYTES {
                matches.push("(the folder is too large to search in full)".into());
                break;
            }
            let path = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
            let Ok(contents) = self.read(path) else { continue };
            searched += contents.len();
            for (line, number) in
                contents.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty())
            {
                let both = format!("{} {line}", path.display()).to_lowercase();
                let found = terms.iter().filter(|term| both.contains(*term)).count();
                if found > best {
                    (best, unlisted) = (found, 0);
                    matches.clear();
                }
                if found == best && matches.len() < MAX_MATCHES {
                    matches.push(format!(
                        "{}:{number}: {}",
                        path.display(),
                        text::one_line(line, 300)
                    ));
                } else if found == best {
                    unlisted += 1;
                }
            }
        }
        matches.extend((unlisted > 0).then(|| format!("(and {unlisted} more lines)")));
        if matches.is_empty() { "No file mentions that.".into() } else { matches.join("\n") }
    }
}
