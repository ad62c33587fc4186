//! Opens and migrates a store's SQLite file. A file's `user_version` is its format.

pub mod erasure;

use std::{error::Error, fs, io, path::Path, time::Duration};

use rusqlite::Connection;
pub use rusqlite_migration::M as Migration;
use rusqlite_migration::Migrations;

/// How long a write waits for another process's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// What a store's file holds.
pub struct Layout<'a> {
    /// The first makes format 1, and each of the others makes the next format.
    pub migrations: &'a [Migration<'a>],
    /// The FTS5 table, which keeps deleted words until an [`erasure`]. A file with none has no erasures.
    pub full_text_table: Option<&'a str>,
    /// SQL to run on each new connection, after any migration.
    pub settings: &'a str,
}

/// Why a file was not opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// A later release wrote it, in this format. It was left as it is.
    #[error("it is in format {0}, which is newer than this program")]
    Newer(u32),
    /// The file system or SQLite refused.
    #[error("{0}")]
    Failed(String),
}

impl Layout<'_> {
    /// Opens the file, making it and its folder if need be.
    pub fn open(&self, path: &Path) -> Result<Connection, OpenError> {
        let failed = |error: &dyn Error| OpenError::Failed(format!("{}: {error}", path.display()));
        let _lock = lock_and_create(path).map_err(|error| failed(&error))?;
        self.connect(path).map_err(|error| failed(&*error))?
    }

    /// A database that is deleted when it is dropped. It spills to a temporary file as it grows.
    pub fn temporary(&self) -> Result<Connection, OpenError> {
        self.connect(Path::new("")).map_err(|error| OpenError::Failed(error.to_string()))?
    }

    fn connect(&self, path: &Path) -> Result<Result<Connection, OpenError>, Box<dyn Error>> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format as usize > self.migrations.len() {
            return Ok(Err(OpenError::Newer(format)));
        } else if format == 0 {
            connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
        }
        Migrations::from_slice(self.migrations).to_latest(&mut connection)?;
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        connection.execute_batch(self.settings)?;
        if let Some(table) = self.full_text_table {
            erasure::prepare(&connection, table, format == 0)?;
        }
        Ok(Ok(connection))
    }
}

/// Opening is done under a lock, since switching a new file to WAL does not wait for another process that does the same.
fn lock_and_create(path: &Path) -> io::Result<fs::File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let lock = fs::File::create(path.with_extension("lock"))?;
    lock.lock()?;
    // Closing a file that SQLite has open in this process would release its locks.
    if !path.exists() {
        let mut options = fs::OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.append(true).create(true).open(path)?;
    }
    Ok(lock)
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
