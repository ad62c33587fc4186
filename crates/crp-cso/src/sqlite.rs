//! Sessions in one SQLite file, which several processes may share.

mod claims;
mod commits;
mod deletion;
mod write;

use std::{
    ops::Range,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crp_core::SessionId;
use crp_sqlite::{Layout, Migration, OpenError};
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;

use self::{claims::Claims, commits::Commits};
use crate::{
    Claim, Durability, Item, Log, Memory, Record, ScratchEntry, SessionError, SessionInfo,
    SessionStore, Slot,
};

/// The full-text table.
const INDEX: &str = "memories";

/// A WAL checkpoint syncs to disk and blocks every session, so one is run only every 32 MiB.
const SETTINGS: &str = "PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 41943040;
    CREATE INDEX IF NOT EXISTS owners ON slots (body) WHERE slot = 'owner'";

const INFO: &str = "SELECT json_object('session_id', session_id, 'name', name, 'updated_at', updated_at, 'last_turn',
    json((SELECT body FROM entries WHERE session = sessions.id AND log = 'turns' ORDER BY position DESC LIMIT 1)))
    FROM sessions";

/// Migration: format 1 recorded a sub-agent's parent only in the session's first events.
const OWNERS_OF_FORMAT_1: &str = "INSERT OR IGNORE INTO slots
    SELECT session, 'owner', body ->> '$.data.parent_session' FROM entries
    WHERE log = 'events' AND position < 100 AND body ->> '$.data.type' = 'delegated_by'";

/// The default [`SessionStore`].
pub struct SqliteSessions {
    connection: Mutex<Connection>,
    claims: Claims,
    commits: Commits,
}

impl SqliteSessions {
    /// The version of the stored format, which covers the tables and the JSON in them.
    pub const FORMAT: u32 = 2;

    /// Opens `sessions.db` in `folder`, making both if need be. Only its owner can read the file.
    pub fn open_in(folder: &Path) -> Result<Self, SessionError> {
        let locks = folder.join("locks");
        let claims = Claims::in_folder(locks)
            .map_err(|error| SessionError::Storage(format!("{}: {error}", folder.display())))?;
        Self::start(|layout| layout.open(&folder.join("sessions.db")), claims)
    }

    /// A store that is deleted when it is dropped. It spills to a temporary file as it grows.
    pub fn temporary() -> Result<Self, SessionError> {
        let store = Self::start(|layout| layout.temporary(), Claims::default())?;
        // Nothing of it outlives a crash, so a commit need touch no file.
        store.connection().pragma_update(None, "journal_mode", "MEMORY").map_err(storage)?;
        Ok(store)
    }

    fn start(
        open: impl FnOnce(Layout<'_>) -> Result<Connection, OpenError>,
        claims: Claims,
    ) -> Result<Self, SessionError> {
        let migrations: [_; Self::FORMAT as usize] = [
            Migration::up(include_str!("sqlite/schema.sql")),
            // A run of format 1 is converted when it is read.
            Migration::up_with_hook(OWNERS_OF_FORMAT_1, |store| Ok(write::stem_again(store)?)),
        ];
        let layout =
            Layout { migrations: &migrations, full_text_table: Some(INDEX), settings: SETTINGS };
        let connection = open(layout).map_err(|error| match error {
            OpenError::Newer(found) => SessionError::Format { found, known: Self::FORMAT },
            OpenError::Failed(problem) => SessionError::Storage(problem),
        })?;
        Ok(Self { connection: Mutex::new(connection), claims, commits: Commits::default() })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn key(&self, session: &SessionId) -> Result<i64, SessionError> {
        if let Some(key) = self.claims.key_of(session) {
            return Ok(key);
        }
        let key =
            self.column("SELECT id FROM sessions WHERE session_id = ?", [session.as_str()])?.pop();
        key.ok_or_else(|| SessionError::NotFound(session.to_string()))
    }

    fn column<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>, SessionError> {
        let connection = self.connection();
        let rows = || {
            connection
                .prepare_cached(sql)?
                .query_map(params, |row| row.get(0))?
                .collect::<Result<_, _>>()
        };
        rows().map_err(storage)
    }

    fn parsed<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>, SessionError> {
        self.column::<String>(sql, params)?
            .iter()
            .map(|body| Ok(serde_json::from_str(body)?))
            .collect()
    }
}

impl SessionStore for SqliteSessions {
    fn open(&self, name: Option<&str>, now: f64) -> Result<SessionInfo, SessionError> {
        if let Some(found) = name.map(|name| self.find(name)).transpose()?.flatten() {
            return Ok(found);
        }
        name.map_or(Ok(()), SessionInfo::check_name)?;
        let id = SessionId::random();
        // If another process has just created a session with this name, use that one.
        self.connection()
            .prepare_cached(
                "INSERT OR IGNORE INTO sessions (session_id, name, updated_at) VALUES (?, ?, ?)",
            )
            .and_then(|mut insert| insert.execute(params![id.as_str(), name, now]))
            .map_err(storage)?;
        let name = name.unwrap_or(id.as_str());
        self.find(name)?.ok_or_else(|| SessionError::NotFound(name.into()))
    }

    fn find(&self, name: &str) -> Result<Option<SessionInfo>, SessionError> {
        Ok(self.parsed(&format!("{INFO} WHERE session_id = ?1 OR name = ?1"), [name])?.pop())
    }

    fn bookmarked(&self, bookmark: &str) -> Result<Option<SessionInfo>, SessionError> {
        let marked = "SELECT session FROM slots WHERE slot = 'bookmark' AND body = ?";
        let sql = format!("{INFO} WHERE id IN ({marked}) ORDER BY updated_at DESC LIMIT 1");
        Ok(self.parsed(&sql, [bookmark])?.pop())
    }

    fn list(&self, range: Range<u64>) -> Result<Vec<SessionInfo>, SessionError> {
        let [count, skipped] = [range.end.saturating_sub(range.start), range.start]
            .map(|number| number.min(i64::MAX as u64));
        let sql = format!(
            "{INFO} WHERE instr(name, ?) IS NOT 1 ORDER BY updated_at DESC, id DESC LIMIT ? OFFSET ?"
        );
        self.parsed(&sql, params![SessionInfo::RECEIPT_PREFIX, count, skipped])
    }

    fn delete(&self, session: &SessionId) -> Result<(), SessionError> {
        self.delete_all(std::slice::from_ref(session))
    }

    fn delete_all(&self, sessions: &[SessionId]) -> Result<(), SessionError> {
        deletion::named(self, sessions)
    }

    fn prune(&self, before: f64) -> Result<u64, SessionError> {
        deletion::older(self, before)
    }

    fn claim(&self, session: &SessionId) -> Result<Claim, SessionError> {
        self.claims.claim(session, self.key(session)?)
    }

    fn is_claimed(&self, session: &SessionId) -> Result<bool, SessionError> {
        Ok(self.claims.is_claimed(session))
    }

    fn commit(
        &self,
        session: &SessionId,
        records: &[Record],
        durability: Durability,
    ) -> Result<(), SessionError> {
        commits::commit(self, self.key(session)?, records, durability)
    }

    fn slot(&self, session: &SessionId, slot: Slot) -> Result<Option<String>, SessionError> {
        let sql = "SELECT body FROM slots WHERE session = ? AND slot = ?";
        Ok(self.column(sql, params![self.key(session)?, <&str>::from(slot)])?.pop())
    }

    fn length(&self, session: &SessionId, log: Log) -> Result<u64, SessionError> {
        let sql =
            "SELECT coalesce(max(position) + 1, 0) FROM entries WHERE session = ? AND log = ?";
        Ok(self.column(sql, params![self.key(session)?, <&str>::from(log)])?.pop().unwrap_or(0))
    }

    fn read(
        &self,
        session: &SessionId,
        log: Log,
        range: Range<u64>,
    ) -> Result<Vec<String>, SessionError> {
        self.column(
            "SELECT body FROM entries WHERE session = ? AND log = ? AND position >= ? AND position < ? ORDER BY position",
            params![self.key(session)?, <&str>::from(log), range.start, range.end],
        )
    }

    fn has_fact_or_decision(&self, session: &SessionId, id: &str) -> Result<bool, SessionError> {
        let sql = "SELECT id FROM entries WHERE session = ? AND subject = ? AND log IN ('facts', 'decisions')";
        Ok(!self.column::<i64>(sql, params![self.key(session)?, id])?.is_empty())
    }

    fn search(
        &self,
        session: &SessionId,
        terms: &[String],
        limit: usize,
    ) -> Result<Vec<Memory>, SessionError> {
        let quoted: Vec<_> =
            terms.iter().map(|term| format!("\"{}\"", term.replace('"', "\"\""))).collect();
        if quoted.is_empty() {
            return Ok(Vec::new());
        }
        let query = format!(
            "session: {} AND {{asked terms}}: ({})",
            self.key(session)?,
            quoted.join(" OR ")
        );
        // Arguments weigh more than text: "sensor 7" is not every sensor that read 7.
        let rows: Vec<i64> = self.column(
            "SELECT rowid FROM memories WHERE memories MATCH ? ORDER BY bm25(memories, 0, 3, 1), rowid DESC LIMIT ?",
            params![query, limit],
        )?;
        let memory = |row: i64| match row % 2 {
            0 => Ok(self
                .parsed("SELECT body FROM entries WHERE id = ?", [row / 2])?
                .pop()
                .map(Memory::Fact)),
            _ => Ok(self
                .parsed("SELECT body FROM results WHERE id = ?", [row / 2])?
                .pop()
                .map(Memory::Result)),
        };
        rows.into_iter().filter_map(|row| memory(row).transpose()).collect()
    }

    fn result(
        &self,
        session: &SessionId,
        scratch_id: &str,
    ) -> Result<Option<(ScratchEntry, Option<String>)>, SessionError> {
        let key = self.key(session)?;
        let row: Option<(String, _)> = self
            .connection()
            .prepare_cached("SELECT body, text FROM results LEFT JOIN texts ON result = id WHERE session = ? AND scratch_id = ?")
            .and_then(|mut select| select.query_row(params![key, scratch_id], |row| Ok((row.get(0)?, row.get(1)?))))
            .optional().map_err(storage)?;
        row.map(|(body, text)| Ok((serde_json::from_str(&body)?, text))).transpose()
    }

    fn latest_result(
        &self,
        session: &SessionId,
        call_key: &str,
    ) -> Result<Option<ScratchEntry>, SessionError> {
        let sql =
            "SELECT body FROM results WHERE session = ? AND call_key = ? ORDER BY id DESC LIMIT 1";
        Ok(self.parsed(sql, params![self.key(session)?, call_key])?.pop())
    }

    fn items(
        &self,
        session: &SessionId,
        list: &str,
        range: Range<u64>,
    ) -> Result<Vec<Item>, SessionError> {
        self.parsed(
            "SELECT body FROM items WHERE session = ? AND list = ? AND position >= ? AND position < ? ORDER BY position",
            params![self.key(session)?, list, range.start, range.end],
        )
    }
}

fn storage(error: rusqlite::Error) -> SessionError {
    SessionError::Storage(error.to_string())
}
