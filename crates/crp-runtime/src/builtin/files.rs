//! List, read and search the files under one folder.
//!
//! Every file is opened through a `cap-std` handle, so neither `..` nor a link leads outside. A private file is
//! left out of a search, and read only if the user names it.

use std::{
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use crp_core::{
    CapabilityDescriptor, ServerInfo, Tool, ToolError, ToolOutput, async_trait,
    limits::MAX_RESULT_BYTES, text,
};
use crp_files::{Private, has_private_key};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{describe, tool};

const SERVER: &str = "dir";
const MAX_MATCHES: usize = 50;
/// A search gives up after this many files or bytes, and says so.
const MAX_SEARCHED_FILES: usize = 50_000;
const MAX_SEARCHED_BYTES: usize = 512 * 1024 * 1024;
const MAX_SEARCH_TERMS: usize = 16;

#[derive(Clone)]
pub(crate) struct Folder {
    files: crp_files::Folder,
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

struct Reader {
    descriptor: CapabilityDescriptor,
    folder: Folder,
}

#[async_trait]
impl Tool for Reader {
    fn descriptor(&self) -> &CapabilityDescriptor {
        &self.descriptor
    }

    async fn call(&self, arguments: Value) -> Result<ToolOutput, ToolError> {
        self.call_for(arguments, "").await
    }

    async fn call_for(&self, arguments: Value, users_words: &str) -> Result<ToolOutput, ToolError> {
        let (folder, words) = (self.folder.clone(), users_words.to_owned());
        let read = move || folder.read_for(arguments["path"].as_str().unwrap_or_default(), &words);
        let read =
            tokio::task::spawn_blocking(read).await.unwrap_or_else(|crash| Err(crash.to_string()));
        read.map(|text| ToolOutput::json(text.into())).map_err(ToolError::Failed)
    }
}

fn explain(path: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            format!("{path} is outside the folder")
        }
        _ => format!("{path}: {error}"),
    }
}

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let root = path.canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, ambient_authority())?);
        Ok(Self { handle, files: crp_files::Folder::new(root) })
    }

    pub(crate) fn server(&self) -> ServerInfo {
        let mut server = ServerInfo::new(SERVER);
        server.roots.push(self.files.root().into());
        server
    }

    pub(crate) fn tools(self) -> [Arc<dyn Tool>; 3] {
        let (lister, searcher) = (self.clone(), self.clone());
        let list = move |At { path }| lister.list(&path).map_err(|error| explain(&path, &error));
        let about =
            "Search all files for the lines that mention something: a person, a thing, a date.";
        let search = move |Search { words }| Ok(searcher.search(&words));
        let about_reading = "Read the text contents of a file.";
        let reader =
            Reader { descriptor: describe::<At>(SERVER, "read_file", about_reading), folder: self };
        [
            Arc::new(tool(SERVER, "list_directory", "List the files in a directory.", list)),
            Arc::new(reader),
            Arc::new(tool(SERVER, "search_files", about, search)),
        ]
    }

    /// A private file is read only if `users_words` name it.
    fn read_for(&self, path: &str, users_words: &str) -> Result<String, String> {
        let inside = self.inside(path);
        let text = self.read(inside).map_err(|error| explain(path, &error))?;
        let by_contents = || has_private_key(text.as_bytes()).then_some(Private::Keys);
        match self.files.why_private(inside).or_else(by_contents) {
            Some(why) if !self.files.is_named(inside, users_words) => {
                Err(format!("{path} is private, since {why}; it is read only if the user names it"))
            }
            _ => Ok(text),
        }
    }

    /// `path` relative to the root. It may be absolute, or begin with the folder's own name.
    fn inside<'a>(&self, path: &'a str) -> &'a Path {
        let path = Path::new(path);
        let repeats_root = path
            .ancestors()
            .find(|start| !start.as_os_str().is_empty() && self.files.root().ends_with(start));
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
        let files = self.files.files().flatten().filter(|file| file.private.is_none());
        for (count, file) in files.enumerate() {
            if count > MAX_SEARCHED_FILES || searched > MAX_SEARCHED_BYTES {
                matches.push("(the folder is too large to search in full)".into());
                break;
            }
            let path = file.path.strip_prefix(self.files.root()).unwrap_or(&file.path);
            let contents = self.read(path).ok().filter(|text| !has_private_key(text.as_bytes()));
            let Some(contents) = contents else { continue };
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
