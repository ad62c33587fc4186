//! The tool index: embeddings in a SQLite file that processes share, under the hash of their model and text.

use std::{
    error::Error,
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crp_core::EmbedError;
use crp_sqlite::{Layout, Migration};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};

const FILE: &str = "vectors.db";
const TABLE: &str =
    "CREATE TABLE vectors (key BLOB PRIMARY KEY, day_used INTEGER NOT NULL, vector BLOB NOT NULL)";
const DAY_SECONDS: u64 = 86_400;

pub(crate) struct Index {
    pub folder: PathBuf,
}

impl Index {
    /// `model`'s vector for each text. Those that are not stored yet come from `embed`, which runs with no lock held.
    pub(crate) fn get_or_embed(
        &self,
        model: &str,
        texts: &[&str],
        embed: impl FnOnce(&[&str]) -> Result<Vec<Vec<f32>>, EmbedError>,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let key = |text| blake3::hash(format!("{model}\0{text}").as_bytes());
        let keys = Vec::from_iter(texts.iter().map(key));
        let mut vectors = self.get(&keys);
        let missing = Vec::from_iter((0..texts.len()).filter(|&at| vectors[at].is_none()));
        if !missing.is_empty() {
            let fresh = embed(&Vec::from_iter(missing.iter().map(|&at| texts[at])))?;
            self.put(missing.iter().map(|&at| keys[at]).zip(&fresh));
            missing.iter().zip(fresh).for_each(|(&at, vector)| vectors[at] = Some(vector));
        }
        Ok(vectors.into_iter().flatten().collect())
    }

    fn get(&self, keys: &[blake3::Hash]) -> Vec<Option<Vec<f32>>> {
        let (mut vectors, today) = (vec![None; keys.len()], day(SystemTime::now()));
        self.try_to(|index| {
            let mut read = index.prepare("SELECT vector FROM vectors WHERE key = ?")?;
            let mut touch = index
                .prepare("UPDATE vectors SET day_used = ?2 WHERE key = ?1 AND day_used < ?2")?;
            for (vector, key) in vectors.iter_mut().zip(keys) {
                let bytes: Option<Vec<u8>> =
                    read.query_row([key.as_bytes()], |row| row.get(0)).optional()?;
                *vector = bytes.map(|bytes| {
                    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
                });
                touch.execute(params![key.as_bytes(), today])?;
            }
            Ok(())
        });
        vectors
    }

    fn put<'a>(&self, vectors: impl Iterator<Item = (blake3::Hash, &'a Vec<f32>)>) {
        let today = day(SystemTime::now());
        self.try_to(|index| {
            let mut write = index.prepare("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)")?;
            for (key, vector) in vectors {
                let bytes = Vec::from_iter(vector.iter().flat_map(|value| value.to_le_bytes()));
                write.execute(params![key.as_bytes(), today, bytes])?;
            }
            Ok(())
        });
    }

    /// The index is only a cache, so trouble with it costs time but fails nothing.
    fn try_to(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) {
        if let Err(error) = transact(&self.folder, work) {
            tracing::warn!(
                "cannot use the tool index in {}, so tools are embedded afresh: {error}",
                self.folder.display()
            );
        }
    }
}

/// Drops what was last used on a day before this time from the index of tools in `folder`.
pub fn prune_index(folder: &Path, before: SystemTime) -> io::Result<()> {
    if !folder.join(FILE).exists() {
        return Ok(());
    }
    let delete = |index: &Connection| {
        index.execute("DELETE FROM vectors WHERE day_used < ?", [day(before)]).map(drop)
    };
    transact(folder, delete).map_err(io::Error::other)
}

fn transact(
    folder: &Path,
    work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let layout =
        Layout { migrations: &[Migration::up(TABLE)], full_text_table: None, settings: "" };
    let mut index = layout.open(&folder.join(FILE))?;
    // A transaction that began by reading would fail, and not wait, if another process wrote first.
    let transaction = index.transaction_with_behavior(TransactionBehavior::Immediate)?;
    work(&transaction)?;
    Ok(transaction.commit()?)
}

fn day(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / DAY_SECONDS
}
