//! Facts in one SQLite file, which several processes may share.

mod graph;
mod index;
mod quantised;
mod vectors;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crp_sqlite::{Layout, Migration, OpenError, erasure};
use rusqlite::{
    Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior, params,
};

use self::{index::Index, quantised::Quantised};
use crate::{Document, Fact, KnowledgeError, KnowledgeStore, Links, SourceInfo, Stats};

/// The most entries of the keyword index that one search reads.
const POSTINGS: u64 = 4000;

/// The full-text table.
const WORDS: &str = "words";

const FACT: &str = "SELECT facts.id, name, location, heading, text, importance, findings, vector
    FROM facts JOIN sources ON sources.id = source LEFT JOIN vectors USING (hash)";

/// The default [`KnowledgeStore`].
pub struct SqliteKnowledge {
    connection: Mutex<Connection>,
    /// Where the graphs of vectors are kept. Without them every vector is compared.
    graphs: Option<PathBuf>,
    index: Mutex<Option<Index>>,
}

impl SqliteKnowledge {
    /// The version of the stored format.
    pub const FORMAT: u32 = 2;

    /// Opens `knowledge.db` in `folder`, making both if need be. Only its owner can read the file. The
    /// index of its vectors goes under `cache`, and may be deleted at any time.
    pub fn open_in(folder: &Path, cache: &Path) -> Result<Self, KnowledgeError> {
        let path = folder.join("knowledge.db");
        let store = Self::start(|layout| layout.open(&path))?;
        let real = path
            .canonicalize()
            .map_err(|error| KnowledgeError::Storage(format!("{}: {error}", path.display())))?;
        let graphs =
            cache.join(&blake3::hash(real.as_os_str().as_encoded_bytes()).to_string()[..16]);
        Ok(Self { graphs: Some(graphs), ..store })
    }

    /// A store that is deleted when it is dropped.
    pub fn temporary() -> Result<Self, KnowledgeError> {
        Self::start(|layout| layout.temporary())
    }

    /// At 80% of this many bytes, it evicts down to 70%. The cap is stored, and is 500 MB at first.
    pub fn with_cap(self, cap_bytes: u64) -> Result<Self, KnowledgeError> {
        let cap_bytes = i64::try_from(cap_bytes).unwrap_or(i64::MAX);
        self.write(|store| store.execute("UPDATE state SET cap_bytes = ?", [cap_bytes]))?;
        Ok(self)
    }

    fn start(
        open: impl FnOnce(Layout<'_>) -> Result<Connection, OpenError>,
    ) -> Result<Self, KnowledgeError> {
        let migrations: [_; Self::FORMAT as usize] = [
            Migration::up(include_str!("sqlite/schema.sql")),
            Migration::up_with_hook("", |store| Ok(write::stem_again(store)?)),
        ];
        let settings = "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -32768";
        let layout = Layout { migrations: &migrations, full_text_table: Some(WORDS), settings };
        let connection = open(layout).map_err(|error| match error {
            OpenError::Newer(found) => KnowledgeError::Format { found, known: Self::FORMAT },
            OpenError::Failed(problem) => KnowledgeError::Storage(problem),
        })?;
        Ok(Self { connection: connection.into(), graphs: None, index: Mutex::default() })
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, KnowledgeError> {
        let connection = self.connection();
        let rows =
            || connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>();
        rows().map_err(storage)
    }

    fn ids(&self, sql: &str, params: impl Params) -> Result<Vec<u64>, KnowledgeError> {
        self.rows(sql, params, |row| row.get(0))
    }

    fn write<T>(
        &self,
        work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, KnowledgeError> {
        let mut connection = self.connection();
        let transaction = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(storage)?;
        work(&transaction).and_then(|done| transaction.commit().map(|()| done)).map_err(storage)
    }
}

fn fact(row: &Row<'_>) -> rusqlite::Result<Fact> {
    let damaged = |error: serde_json::Error| {
        rusqlite::Error::FromSqlConversionFailure(6, rusqlite::types::Type::Text, error.into())
    };
    Ok(Fact {
        id: row.get(0)?,
        source: row.get(1)?,
        location: row.get(2)?,
        heading: row.get(3)?,
        text: row.get(4)?,
        importance: row.get(5)?,
        findings: serde_json::from_str(&row.get::<_, String>(6)?).map_err(damaged)?,
    })
}

fn as_json(ids: &[u64]) -> String {
    serde_json::json!(ids).to_string()
}

impl KnowledgeStore for SqliteKnowledge {
    fn sources(&self, prefix: &str) -> Result<Vec<SourceInfo>, KnowledgeError> {
        let sql = "SELECT name, digest, (SELECT count(*) FROM facts WHERE source = sources.id) FROM sources
            WHERE name >= ?1 AND name < ?1 || char(1114111) ORDER BY name";
        self.rows(sql, [prefix], |row| {
            Ok(SourceInfo { source: row.get(0)?, digest: row.get(1)?, facts: row.get(2)? })
        })
    }

    fn put(&self, documents: &[Document]) -> Result<(), KnowledgeError> {
        self.write(|store| write::put(store, documents))
    }

    fn remove(&self, source: &str) -> Result<(), KnowledgeError> {
        self.write(|store| write::remove_source(store, source).and_then(|()| erasure::owe(store)))
    }

    fn facts_of(&self, source: &str) -> Result<Vec<Fact>, KnowledgeError> {
        self.rows(&format!("{FACT} WHERE name = ? ORDER BY facts.id"), [source], fact)
    }

    fn facts(&self, ids: &[u64]) -> Result<Vec<(Fact, Vec<f32>)>, KnowledgeError> {
        self.rows(
            &format!("{FACT} WHERE facts.id IN (SELECT value FROM json_each(?))"),
            [as_json(ids)],
            |row| {
                Ok((
                    fact(row)?,
                    row.get::<_, Option<Quantised>>(7)?
                        .map(|vector| vector.floats())
                        .unwrap_or_default(),
                ))
            },
        )
    }

    fn frequencies(&self, terms: &[String]) -> Result<Vec<u64>, KnowledgeError> {
        let connection = self.connection();
        let mut count =
            connection.prepare_cached("SELECT facts FROM terms WHERE term = ?").map_err(storage)?;
        terms
            .iter()
            .map(|term| {
                Ok(count
                    .query_row([term], |row| row.get(0))
                    .optional()
                    .map_err(storage)?
                    .unwrap_or(0))
            })
            .collect()
    }

    fn by_words(&self, terms: &[String], limit: usize) -> Result<Vec<u64>, KnowledgeError> {
        let mut known: Vec<_> = self
            .frequencies(terms)?
            .into_iter()
            .zip(terms)
            .filter(|&(count, _)| count > 0)
            .collect();
        known.sort();
        let quoted: Vec<_> =
            known.iter().map(|(_, term)| format!("\"{}\"", term.replace('"', "\"\""))).collect();
        let read = known.iter().scan(0, |sum, (count, _)| {
            *sum += count;
            Some(*sum)
        });
        let rare = read.take_while(|&sum| sum <= POSTINGS).count();
        let (mut ids, limit) = (Vec::new(), limit.min(i32::MAX as usize));
        if rare > 0 {
            ids = self.ids(
                "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?",
                params![quoted[..rare].join(" OR "), limit],
            )?;
        }
        // Common terms match too many facts to rank, so take the newest facts that have the most of them.
        for wanted in (rare + 1..=quoted.len().min(rare + 4)).rev().take_while(|_| rare < 3) {
            let sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?";
            let having = self.ids(sql, params![quoted[..wanted].join(" AND "), limit])?;
            let is_enough = having.len() >= limit;
            ids.extend(having);
            if is_enough {
                break;
            }
        }
        Ok(ids)
    }

    fn by_vector(&self, vector: &[f32], limit: usize) -> Result<Vec<u64>, KnowledgeError> {
        let nearest = self.nearest(&Quantised::new(vector), limit)?;
        // Identical passages share a vector, so take only a few of them.
        let sql =
            "SELECT facts.id FROM vectors JOIN facts USING (hash) WHERE vectors.id = ? LIMIT 3";
        Ok(nearest
            .into_iter()
            .map(|id| self.ids(sql, [id]))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    fn neighbours(&self, id: u64) -> Result<Vec<(u64, f64)>, KnowledgeError> {
        let sharing = |name| {
            let sql = "SELECT fact FROM names WHERE name = ? LIMIT ?";
            self.ids(sql, params![name, Links::COMMON_NAME + 1])
        };
        let own = self.facts(&[id])?;
        let sharing: Vec<_> =
            own.iter().flat_map(|(fact, _)| fact.names()).map(sharing).collect::<Result<_, _>>()?;
        let sql = "SELECT id FROM facts WHERE id IN (?1 - 1, ?1 + 1) AND source = (SELECT source FROM facts WHERE id = ?1)";
        Ok(Links::weigh(id, &sharing, &self.ids(sql, [id])?))
    }

    fn switch_model(&self, model: &str) -> Result<Vec<u64>, KnowledgeError> {
        self.write(|store| {
            match store.execute(
                "UPDATE state SET model = ?1, graph = NULL, graph_end = 0 WHERE model IS NOT ?1",
                [model],
            )? {
                0 => Ok(0),
                _ => store.execute("DELETE FROM vectors", []),
            }
        })?;
        self.ids("SELECT min(id) FROM facts WHERE hash NOT IN (SELECT hash FROM vectors) GROUP BY hash ORDER BY 1", [])
    }

    fn put_vectors(&self, model: &str, vectors: &[(u64, Vec<f32>)]) -> Result<(), KnowledgeError> {
        let sql = "INSERT OR IGNORE INTO vectors (hash, vector) SELECT hash, ? FROM facts, state WHERE facts.id = ? AND model = ?";
        self.write(|store| {
            vectors.iter().try_for_each(|(id, vector)| {
                store
                    .prepare_cached(sql)?
                    .execute(params![Quantised::new(vector).bytes(), id, model])
                    .map(drop)
            })
        })
    }

    fn touch(&self, ids: &[u64]) -> Result<(), KnowledgeError> {
        let sql = "UPDATE facts SET uses = uses + 1, used_at = unixepoch() WHERE id IN (SELECT value FROM json_each(?))";
        self.write(|store| store.prepare_cached(sql)?.execute([as_json(ids)]).map(drop))
    }

    fn evict(&self) -> Result<u64, KnowledgeError> {
        match self.ids("SELECT cap_bytes FROM state WHERE bytes > cap_bytes / 10 * 8", [])?[..] {
            [cap_bytes] => self.write(|store| write::evict(store, cap_bytes / 10 * 7)),
            _ => Ok(0),
        }
    }

    fn reindex(&self, from_scratch: bool) -> Result<(), KnowledgeError> {
        self.write(|store| {
            store.execute("DELETE FROM vectors WHERE hash NOT IN (SELECT hash FROM facts)", [])
        })?;
        erasure::settle(&self.connection(), WORDS).map_err(storage)?;
        self.update_index(from_scratch)
    }

    fn stats(&self) -> Result<Stats, KnowledgeError> {
        let read = |row: &Row<'_>| {
            Ok(Stats { facts: row.get(0)?, bytes: row.get(1)?, model: row.get(2)? })
        };
        Ok(self.rows("SELECT facts, bytes, model FROM state", [], read)?.pop().unwrap_or_default())
    }
}

fn storage(error: rusqlite::Error) -> KnowledgeError {
    KnowledgeError::Storage(error.to_string())
}
