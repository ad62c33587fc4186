//! Files and folders into the store. Facts are stored as files are read and embedded afterwards, so
//! work that is cut short is searchable as far as it came, and goes on from there.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{self, MAIN_SEPARATOR, Path, PathBuf},
};

use ignore::WalkBuilder;
use serde::Serialize;

use crate::{Knowledge, KnowledgeError, batch::Batch, read};

const EMBEDDED_AT_ONCE: usize = 64;

/// What ingesting did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Ingested {
    /// Files that were new or had changed.
    pub read: u64,
    /// The facts in those.
    pub facts: u64,
    /// Files that had not changed.
    pub unchanged: u64,
    /// Files that are gone or now ignored, whose facts were dropped.
    pub removed: u64,
    /// Facts that were given a vector.
    pub embedded: u64,
    /// Facts that were dropped to stay under the cap.
    pub evicted: u64,
    /// What could not be read. Its earlier facts are kept.
    pub skipped: Vec<Skipped>,
}

/// A file or folder that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path.
    pub path: String,
    /// Why.
    pub reason: String,
}

/// How far ingesting has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// `reading` files, `embedding` facts or `indexing`.
    pub task: &'static str,
    /// How many are done.
    pub done: u64,
    /// How many there are.
    pub total: u64,
}

impl Knowledge {
    /// Makes the store agree with these files and folders. Hidden files, and those that `.gitignore`,
    /// `.ignore` or `.crpignore` names, are left out of a folder.
    pub fn ingest(
        &self,
        paths: &[impl AsRef<Path>],
        mut report: impl FnMut(Progress),
    ) -> Result<Ingested, KnowledgeError> {
        let (mut done, mut skipped) = (Ingested::default(), Vec::new());
        let (mut files, mut stored) = (BTreeSet::new(), BTreeSet::new());
        for path in paths {
            stored.extend(self.survey(path.as_ref(), &mut files, &mut skipped)?);
        }
        for file in &files {
            stored.remove(&*file.to_string_lossy());
        }
        stored.iter().try_for_each(|source| self.store.remove(source))?;
        done.removed = stored.len() as u64;
        let mut batch = Batch::new(self, &mut done);
        for (file, number) in files.iter().zip(0..) {
            report(Progress { task: "reading", done: number, total: files.len() as u64 });
            let name = file.to_string_lossy();
            let put = match read::bytes(file) {
                Ok(bytes) => batch.add(&name, &bytes, || read::passages(file, &bytes))?,
                Err(reason) => Err(reason),
            };
            skipped.extend(put.err().map(|reason| Skipped { path: name.into(), reason }));
        }
        batch.store()?;
        done.skipped = skipped;
        self.embed_facts(|_| true, &mut done, &mut report)?;
        report(Progress { task: "indexing", done: 0, total: 1 });
        self.store.reindex(false).map(|()| done)
    }

    /// Keeps `text` under the name `source`, in the format that the name ends in. Only its own facts are
    /// embedded, and not if the store has another model's vectors.
    pub fn add_text(&self, source: &str, text: &str) -> Result<Ingested, KnowledgeError> {
        self.add_texts([(source, text)])
    }

    /// The same for many, with one update of the index.
    pub fn add_texts<T: AsRef<str>>(
        &self,
        texts: impl IntoIterator<Item = (T, T)>,
    ) -> Result<Ingested, KnowledgeError> {
        let (mut done, mut own) = (Ingested::default(), BTreeSet::new());
        // Of two texts with one name, the later is kept.
        let texts: Vec<_> = texts.into_iter().collect();
        let texts: BTreeMap<_, _> =
            texts.iter().map(|(source, text)| (source.as_ref(), text.as_ref())).collect();
        let mut batch = Batch::new(self, &mut done);
        for (source, text) in &texts {
            batch.add(source, text.as_bytes(), || Ok(read::read_text(source, text)))?.ok();
        }
        batch.store()?;
        for source in texts.keys() {
            own.extend(self.store.facts_of(source)?.iter().map(|fact| fact.id));
        }
        let embedder = self.embedder.as_ref().map(|embedder| embedder.id());
        if self.store.stats()?.model.is_none_or(|model| Some(&*model) == embedder) {
            self.embed_facts(|id| own.contains(id), &mut done, |_| {})?;
        }
        self.store.reindex(false).map(|()| done)
    }

    /// Adds the files under `path` to `files`. Gives the sources that are stored from there, but for
    /// those in a folder that cannot be read.
    fn survey(
        &self,
        path: &Path,
        files: &mut BTreeSet<PathBuf>,
        skipped: &mut Vec<Skipped>,
    ) -> Result<Vec<String>, KnowledgeError> {
        let root = resolved(path);
        let name = root.to_string_lossy();
        let folder = format!("{}{MAIN_SEPARATOR}", name.trim_end_matches(MAIN_SEPARATOR));
        let mut known = self.store.sources(&name)?;
        known.retain(|known| known.source == name || known.source.starts_with(&folder));
        let (mut found, mut unread) = (Vec::new(), Vec::new());
        let is_gone = matches!(root.try_exists(), Ok(false)) && !known.is_empty();
        let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let walk = WalkBuilder::new(&root)
            .require_git(is_in_repository)
            .parents(is_in_repository)
            .git_global(false)
            .add_custom_ignore_filename(".crpignore")
            .build();
        for entry in walk.filter(|_| !is_gone) {
            match entry {
                Ok(entry) if entry.path().is_file() => found.push(entry.into_path()),
                Ok(_) => {}
                Err(error) => {
                    let at = path_of(&error).unwrap_or(&root);
                    let reason = error
                        .io_error()
                        .map_or_else(|| error.to_string(), |error| error.kind().to_string());
                    skipped.push(Skipped { path: at.to_string_lossy().into(), reason });
                    unread.push(at.to_owned());
                }
            }
        }
        if found.is_empty() && unread.is_empty() && !is_gone {
            let reason = "it has no file that is not hidden or ignored".into();
            skipped.push(Skipped { path: name.into(), reason });
        }
        files.extend(found);
        known.retain(|known| {
            !unread.iter().any(|unread| Path::new(&known.source).starts_with(unread))
        });
        Ok(known.into_iter().map(|known| known.source).collect())
    }

    fn embed_facts(
        &self,
        is_wanted: impl Fn(&u64) -> bool,
        done: &mut Ingested,
        mut report: impl FnMut(Progress),
    ) -> Result<(), KnowledgeError> {
        if let Some(embedder) = &self.embedder {
            let mut wanted = self.store.switch_model(embedder.id())?;
            wanted.retain(is_wanted);
            for ids in wanted.chunks(EMBEDDED_AT_ONCE) {
                report(Progress {
                    task: "embedding",
                    done: done.embedded,
                    total: wanted.len() as u64,
                });
                let (ids, contents): (Vec<_>, Vec<_>) = self
                    .store
                    .facts(ids)?
                    .iter()
                    .map(|(fact, _)| (fact.id, fact.content()))
                    .unzip();
                let vectors =
                    embedder.embed(&Vec::from_iter(contents.iter().map(String::as_str)))?;
                done.embedded += ids.len() as u64;
                self.store
                    .put_vectors(embedder.id(), &Vec::from_iter(ids.into_iter().zip(vectors)))?;
            }
        }
        Ok(())
    }
}

/// The one name of a path, even if its last part is gone.
fn resolved(path: &Path) -> PathBuf {
    let absolute = path::absolute(path).unwrap_or_else(|_| path.into());
    let beside = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    absolute.canonicalize().ok().or_else(beside).unwrap_or(absolute)
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}
