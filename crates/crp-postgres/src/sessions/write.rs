//! Each kind of record as SQL, inside a transaction.

use std::collections::BTreeSet;

use crp_cso::{
    Decision, Dependency, Fact, Item, NEEDS_REVISION, Persistence, Record, ScratchEntry,
    SessionError,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::to_string;

use super::parsed;
use crate::database::{Link, Params, indexable, signed};

type Written = Result<(), SessionError>;

/// Each entry goes after the last of its log.
const APPEND: &str = "INSERT INTO @entries SELECT $1, log,
    (SELECT coalesce(max(position), -1) FROM @entries WHERE session = $1 AND log = new.log)
        + row_number() OVER (PARTITION BY log ORDER BY place), subject, body
    FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS new (log, subject, body, place)";

pub(super) struct Writer<'a> {
    pub link: &'a Link,
    pub session: i64,
}

impl Writer<'_> {
    pub(super) fn write(&self, records: &[Record]) -> Written {
        // Entries that come in a row take one statement.
        let (mut logs, mut subjects, mut bodies) = (Vec::new(), Vec::new(), Vec::new());
        for record in records.iter().map(Some).chain([None]) {
            if let Some((log, subject, body)) = record.and_then(Record::entry) {
                logs.push(<&str>::from(log));
                subjects.push(subject);
                bodies.push(body?);
            } else if !logs.is_empty() {
                self.run(APPEND, &[&logs, &subjects, &bodies])?;
                (logs, subjects, bodies) = Default::default();
            }
            record.map_or(Ok(()), |record| self.change(record))?;
        }
        Ok(())
    }

    fn change(&self, record: &Record) -> Written {
        match record {
            Record::Fact(fact) => self.index(&fact.fact_id, record),
            Record::Result(entry, text) => {
                let is_pinned = entry.persistence == Persistence::Pinned;
                self.run(
                    "INSERT INTO @results (session, scratch_id, call_key, pinned, used_at, body, content) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                    &[&entry.scratch_id, &entry.call_key(), &is_pinned, &entry.created_at, &to_string(entry)?, &text.as_bytes()],
                )?;
                self.index(&entry.scratch_id, record)
            }
            Record::Turn(turn) => self.run(
                "WITH used AS (UPDATE @sessions SET updated_at = $2 WHERE id = $1)
                INSERT INTO @entries VALUES ($1, 'turns', $3, NULL, $4) ON CONFLICT (session, log, position) DO UPDATE SET body = $4",
                &[&turn.updated_at, &(i64::from(turn.number) - 1), &to_string(turn)?],
            ),
            Record::Slot(slot, body) => self.run(
                "INSERT INTO @slots VALUES ($1, $2, $3) ON CONFLICT (session, slot) DO UPDATE SET body = $3",
                &[&<&str>::from(slot), &body.as_bytes()],
            ),
            Record::Item { list, position, item } => self.run(
                "INSERT INTO @items VALUES ($1, $2, $3, $4) ON CONFLICT (session, list, position) DO UPDATE SET body = $4",
                &[list, &signed(*position), &to_string(item)?],
            ),
            Record::ItemEnded { list, position, ending } => {
                let end = |item: &mut Item| item.ending = Some(ending.clone());
                self.edit("items", "list = $2 AND position = $3", &[list, &signed(*position)], end)
            }
            Record::Invalidate(fact) => self.invalidate(fact),
            Record::Revise(decision, by) => {
                let revise = |made: &mut Decision| made.revised_by = Some(by.clone());
                self.edit("entries", "subject = $2 AND log = 'decisions'", &[decision], revise)
            }
            Record::Supersede(result) => self.forget(result),
            Record::Use(result, now) => {
                let sql = "UPDATE @results SET uses = uses + 1, used_at = $3 WHERE session = $1 AND scratch_id = $2 RETURNING uses";
                let uses: Option<i32> = self.link.one(sql, &[&self.session, result, now])?;
                if uses == Some(Record::USES_TO_PIN.cast_signed()) { self.pin(result) } else { Ok(()) }
            }
            Record::Pin(result) => self.pin(result),
            Record::Evict(kept_bytes) => self.run(
                "UPDATE @results SET content = NULL WHERE session = $1 AND scratch_id IN (SELECT scratch_id FROM (
                    SELECT scratch_id, sum(length(content)) OVER (ORDER BY used_at DESC, id DESC) AS total
                    FROM @results WHERE session = $1 AND NOT pinned AND content IS NOT NULL) AS kept WHERE total > $2)",
                &[&signed(*kept_bytes)],
            ),
            _ if record.entry().is_some() => Ok(()),
            _ => Err(SessionError::Storage("crp-postgres is older than a record; upgrade it".into())),
        }
    }

    /// The session is the first parameter.
    fn run(&self, sql: &str, params: Params<'_>) -> Written {
        Ok(self.link.run(sql, &[&[&self.session as _], params].concat())?)
    }

    /// Changes the bodies of the session's rows that pass `filter`.
    fn edit<T: Serialize + DeserializeOwned>(
        &self,
        table: &str,
        filter: &str,
        params: Params<'_>,
        change: impl Fn(&mut T),
    ) -> Written {
        let (among, next) = (format!("session = $1 AND {filter}"), params.len() + 2);
        let read = format!("SELECT body FROM @{table} WHERE {among}");
        let write =
            format!("UPDATE @{table} SET body = ${} WHERE {among} AND body = ${next}", next + 1);
        for old in self.link.column::<String>(&read, &[&[&self.session as _], params].concat())? {
            let mut value = serde_json::from_str(&old)?;
            change(&mut value);
            self.run(&write, &[params, &[&old, &to_string(&value)?]].concat())?;
        }
        Ok(())
    }

    fn index(&self, subject: &str, record: &Record) -> Written {
        let Some(stems) = record.stems() else { return Ok(()) };
        let [asked, terms] =
            stems.map(|stems| Vec::from_iter(stems.iter().map(|stem| indexable(stem))));
        let sql = "INSERT INTO @memories (session, subject, asked, terms) VALUES ($1, $2, $3, $4)";
        self.run(sql, &[&subject, &asked, &terms])
    }

    fn forget(&self, subject: &str) -> Written {
        self.run("DELETE FROM @memories WHERE session = $1 AND subject = $2", &[&subject])
    }

    fn pin(&self, result: &str) -> Written {
        self.run(
            "UPDATE @results SET pinned = true WHERE session = $1 AND scratch_id = $2",
            &[&result],
        )?;
        let pin = |entry: &mut ScratchEntry| entry.persistence = Persistence::Pinned;
        self.edit("results", "scratch_id = $2", &[&result], pin)
    }

    fn invalidate(&self, fact: &str) -> Written {
        let (mut falling, mut fallen) = (vec![fact.to_owned()], BTreeSet::new());
        while let Some(id) = falling.pop() {
            if !fallen.insert(id.clone()) {
                continue;
            }
            let flag = |fact: &mut Fact| fact.invalidated = true;
            self.edit("entries", "subject = $2 AND log = 'facts'", &[&id], flag)?;
            self.edit(
                "entries",
                "subject = $2 AND log = 'decisions'",
                &[&id],
                |made: &mut Decision| {
                    if made.revisable {
                        made.revised_by.get_or_insert_with(|| NEEDS_REVISION.into());
                    }
                },
            )?;
            self.forget(&id)?;
            let sql = "SELECT body FROM @entries WHERE session = $1 AND subject = $2 AND log = 'dependencies'";
            let edges: Vec<Dependency> = parsed(self.link.column(sql, &[&self.session, &id])?)?;
            falling.extend(edges.into_iter().map(|edge| edge.dependent));
        }
        Ok(())
    }
}
