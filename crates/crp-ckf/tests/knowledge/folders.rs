//! What a folder's ingest leaves out, keeps and drops.

use std::{fs, path::Path};

use crp_ckf::{Ingested, Knowledge};

use crate::Place;

struct Shelf {
    home: Place,
    folder: tempfile::TempDir,
    knowledge: Knowledge,
}

impl Shelf {
    fn with(files: &[(&str, &str)]) -> Self {
        let (home, folder) = (Place::new(), tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self { knowledge: Knowledge::new(home.knowledge()), home, folder }
    }

    fn ingest(&self, path: &str) -> Ingested {
        self.knowledge.ingest(&[self.folder.path().join(path)], |_| {}).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let name = |source: &str| Path::new(source).file_name().unwrap().display().to_string();
        self.knowledge
            .store()
            .sources("")
            .unwrap()
            .iter()
            .map(|known| name(&known.source))
            .collect()
    }
}

#[cfg(unix)]
#[test]
fn a_private_file_is_read_only_by_name_and_then_stays() {
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n", "b3Bl".repeat(17));
    let shelf = Shelf::with(&[
        ("outside.txt", "Not theirs."),
        ("d/.gitignore", "build/\n!.plan\n"),
        ("d/.plan", "Hidden."),
        ("d/build/report.txt", "Ignored."),
        ("d/deploy", &key),
        ("d/id_rsa", "A key."),
        ("d/notes.txt", "Begin it with -----BEGIN PRIVATE KEY-----."),
        ("d/PROD.ENV", "PORT=1"),
    ]);
    for (link, target) in [("d/out.txt", "../outside.txt"), ("d/plan.txt", ".plan")] {
        std::os::unix::fs::symlink(target, shelf.folder.path().join(link)).unwrap();
    }
    assert_eq!((shelf.ingest("d").skipped.len(), shelf.names()), (5, vec!["notes.txt".into()]));
    for named in ["d/.plan", "d/build", "d/deploy", "d/id_rsa"] {
        assert_eq!(shelf.ingest(named).read, 1, "{named}");
    }
    let again = shelf.ingest("d");
    assert_eq!((again.read, again.removed), (0, 0));
    assert_eq!(shelf.names(), [".plan", "report.txt", "deploy", "id_rsa", "notes.txt"]);
}

#[test]
fn a_folder_that_is_empty_or_missing_keeps_its_passages() {
    let shelf = Shelf::with(&[
        ("d/a.txt", "A."),
        ("d/b.txt", "B."),
        ("d/nas/c.txt", "C."),
        ("d/nas/.DS_Store", ""),
        ("other.txt", ""),
    ]);
    let at = |path: &str| shelf.folder.path().join(path);
    shelf.ingest("d");
    ["d/b.txt", "d/nas/c.txt"].into_iter().for_each(|file| fs::remove_file(at(file)).unwrap());
    let partly = shelf.ingest("d");
    assert!(partly.removed == 1 && partly.skipped[0].path.ends_with("nas"), "{partly:?}");
    fs::remove_dir_all(at("d")).unwrap();
    let missing = shelf.ingest("d");
    fs::create_dir(at("d")).unwrap();
    for done in [missing, shelf.ingest("d")] {
        assert!(done.removed == 0 && done.skipped[0].reason.contains("not mounted"), "{done:?}");
    }
    assert_eq!(shelf.names(), ["a.txt", "c.txt"]);
}

#[test]
fn a_removed_source_leaves_nothing_in_the_files() {
    let shelf = Shelf::with(&[]);
    for (name, word, lines) in [("a", "celadon", 900), ("b", "tenmoku", 900), ("a", "celadon", 20)]
    {
        shelf.knowledge.add_text(name, &format!("The glaze is {word}.\n\n").repeat(lines)).unwrap();
    }
    shelf.knowledge.remove(&["a"]).unwrap();
    let files = shelf
        .home
        .0
        .path()
        .read_dir()
        .unwrap()
        .filter_map(|file| fs::read(file.unwrap().path()).ok());
    let bytes = String::from_utf8_lossy(&Vec::from_iter(files.flatten())).into_owned();
    assert!(bytes.contains("tenmoku") && !bytes.contains("celadon"));
}
