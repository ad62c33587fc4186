//! The SQLite store.

mod any_store;

use std::sync::Arc;

use crp_cso::*;

pub(crate) struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn sessions(&self) -> Arc<dyn SessionStore> {
        Arc::new(SqliteSessions::open_in(self.0.path()).unwrap())
    }
}

#[test]
fn a_deleted_session_leaves_nothing_in_the_file() {
    let place = Place::new();
    let [a, b] = ["a", "b"].map(|name| any_store::session_in(&place, name));
    any_store::keep(&a, 1, "celadon");
    any_store::keep(&b, 1, "tenmoku");
    b.store().delete(a.id()).unwrap();
    drop((a, b));
    let file = std::fs::read(place.0.path().join("sessions.db")).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(file.contains("tenmoku") && !file.contains("celadon"));
}

#[test]
fn a_later_format_or_another_file_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_eq!(
        SqliteSessions::open_in(folder.path()).err(),
        Some(SessionError::Format { found: 99, known: SqliteSessions::FORMAT })
    );
    std::fs::write(&path, "not a database, but somebody's notes").unwrap();
    assert!(
        SqliteSessions::open_in(folder.path()).err().unwrap().to_string().contains("sessions.db")
    );
    assert!(std::fs::read_to_string(&path).unwrap().ends_with("notes"));
}
