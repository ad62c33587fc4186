//! What a store keeps, finds and drops.

use std::sync::Arc;

use crp_core::{CapabilityProfile, ToolCall};
use crp_cso::*;
use serde_json::json;

fn session_in(folder: &tempfile::TempDir, name: &str) -> Session {
    let store = Arc::new(SqliteStore::open_in(folder.path()).unwrap());
    Session::new(store.clone(), store.open(Some(name), 0.0).unwrap().session_id)
}

fn commit(session: &Session, records: impl IntoIterator<Item = Record>) {
    session.commit(records.into_iter().collect(), Durability::Process).unwrap();
}

fn keep(session: &Session, kiln: u32, text: &str) -> ScratchEntry {
    let call = ToolCall { tool: "heat".parse().unwrap(), arguments: json!({"kiln": kiln}) };
    let entry = ScratchEntry::new(&call, &Document::new(text), Freshness::Stable, kiln.into());
    commit(session, [Record::Result(entry.clone(), text.into())]);
    entry
}

fn state() -> Cso {
    let mut cso = Cso::new("", CapabilityProfile::SmallLocal, 0.0);
    let [base, derived, _] = ["base", "derived", "apart"]
        .map(|text| cso.establish(text, Provenance::User, "").fact_id.clone());
    cso.depend(&derived, &[base]);
    cso.decide("fire".into(), String::new(), Vec::new(), vec![derived]);
    cso
}

#[test]
fn the_relay_restores_what_is_missing_and_invalidation_follows_its_edges() {
    let folder = tempfile::tempdir().unwrap();
    let (session, mut cso) = (session_in(&folder, "a"), state());
    assert_eq!([session.relay(&cso, 0.0), session.relay(&cso, 0.0)], [Ok(0.0), Ok(1.0)]);
    commit(&session, [Record::Invalidate(cso.established_facts[0].fact_id.clone())]);
    session.fill(&mut cso).unwrap();
    assert_eq!(
        cso.established_facts.iter().map(|fact| fact.invalidated).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(cso.decisions[0].revised_by.as_deref(), Some(NEEDS_REVISION));
    assert_eq!(
        session
            .store()
            .search(session.id(), &["base".into(), "apart".into(), "\" OR".into()], 9)
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn eviction_takes_the_least_recently_used_and_spares_the_pinned() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_in(&folder, "a");
    let ids = [1, 2, 3, 4, 5].map(|kiln| keep(&session, kiln, "ten bytes.").scratch_id);
    let used = |index: usize, at| Record::Use(ids[index].clone(), at);
    commit(
        &session,
        [Record::Pin(ids[0].clone()), used(1, 2.0), used(1, 2.0), used(2, 9.0), Record::Evict(10)],
    );
    let kept = ids
        .each_ref()
        .map(|id| session.store().result(session.id(), id).unwrap().unwrap().1.is_some());
    assert_eq!(kept, [true, true, true, false, false]);
}

#[test]
fn a_result_goes_stale_with_time_or_a_change_and_a_newer_one_replaces_it() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_in(&folder, "a");
    let (old, new) = (keep(&session, 1, "cold"), keep(&session, 1, "hot"));
    assert_eq!(
        [old.is_stale(3000.0, Some(0.5)), old.is_stale(4000.0, None), old.is_stale(2.0, Some(1.5))],
        [false, true, true]
    );
    assert_eq!(
        session.store().search(session.id(), &["kiln".into()], 9).unwrap(),
        [Memory::Result(new)]
    );
}

#[test]
fn sessions_share_a_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let [a, also_a, b] = std::thread::scope(|scope| {
        ["a", "a", "b"]
            .map(|name| scope.spawn(|| session_in(&folder, name)))
            .map(|thread| thread.join().unwrap())
    });
    keep(&a, 1, "celadon");
    keep(&b, 1, "tenmoku");
    let found = |session: &Session| {
        session.store().search(session.id(), &["celadon".into()], 9).unwrap().len()
    };
    assert_eq!([found(&also_a), found(&b)], [1, 0]);

    let claim = a.store().claim(a.id()).unwrap();
    assert_eq!(b.store().delete(a.id()), Err(SessionError::Busy(a.id().clone())));
    drop(claim);
    b.store().delete(a.id()).unwrap();
    assert_eq!(b.store().list().unwrap().len(), 1);
    drop((a, also_a, b));
    let file = String::from_utf8_lossy(&std::fs::read(folder.path().join("sessions.db")).unwrap())
        .into_owned();
    assert!(file.contains("tenmoku") && !file.contains("celadon"));
}

#[test]
fn a_later_format_or_another_file_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_eq!(
        SqliteStore::open_in(folder.path()).err(),
        Some(SessionError::Format { found: 99, known: 1 })
    );
    std::fs::write(&path, "not a database, but somebody's notes").unwrap();
    assert!(SqliteStore::open_in(folder.path()).err().unwrap().to_string().contains("sessions.db"));
    assert!(std::fs::read_to_string(&path).unwrap().ends_with("notes"));
}
