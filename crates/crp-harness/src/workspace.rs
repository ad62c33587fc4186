//! The caller's workspace as an archive, which goes into the sandbox and is compared with what comes out.

mod patch;

use std::{
    fs::File,
    io::{self, BufWriter, Seek},
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use tar::HeaderMode;

pub(crate) use self::patch::Patch;
use crate::{Cause, Fault, Transport, catalog::Profile, process};

/// What an entry counts for beside its content, so that empty files have a limit too.
const ENTRY_BYTES: u64 = 512;

pub(crate) struct Snapshot {
    root: PathBuf,
    /// It has no name, so it cannot be left behind.
    archive: File,
    most_bytes: u64,
    pub files: u64,
}

/// What is left of the workspace's limit.
struct Room(u64);

impl Room {
    fn take(&mut self, bytes: u64) -> io::Result<()> {
        let full = || {
            io::Error::new(io::ErrorKind::FileTooLarge, "it is past the profile's workspace-mib")
        };
        self.0 = self.0.checked_sub(bytes.saturating_add(ENTRY_BYTES)).ok_or_else(full)?;
        Ok(())
    }
}

fn failed(doing: &str) -> impl Fn(io::Error) -> Fault {
    move |error| match error.kind() {
        io::ErrorKind::FileTooLarge => Cause::TooLarge.when(doing)(error),
        _ => Cause::Storage.when(doing)(error),
    }
}

fn is_of_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// Leaves out what git would, unless it is to have `everything`.
fn walk(root: &Path, everything: bool) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(!everything).hidden(false).ignore(false);
    walk.filter_entry(move |entry| everything || !is_of_git(entry.file_name().as_ref()));
    walk
}

impl Snapshot {
    pub(crate) async fn take(root: PathBuf, profile: &Profile) -> Result<Self, Fault> {
        let (most_bytes, everything) =
            (u64::from(profile.limits.workspace_mib.get()) << 20, profile.copy_ignored);
        let pack = move || {
            let (mut room, mut files) = (Room(most_bytes), 0);
            let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile()?));
            archive.mode(HeaderMode::Deterministic);
            archive.follow_symlinks(false);
            archive.sparse(false);
            for entry in walk(&root, everything).build().skip(1) {
                let entry = entry.map_err(io::Error::other)?;
                let (about, path) = (entry.metadata().map_err(io::Error::other)?, entry.path());
                if about.is_file() || about.is_symlink() || about.is_dir() {
                    room.take(if about.is_file() { about.len() } else { 0 })?;
                    let added = archive
                        .append_path_with_name(path, path.strip_prefix(&root).unwrap_or(path));
                    added.map_err(|error| {
                        io::Error::other(format!("{}: {error}", path.display()))
                    })?;
                    files += u64::from(!about.is_dir());
                }
            }
            Ok(Self { archive: archive.into_inner()?.into_inner()?, root, most_bytes, files })
        };
        tokio::task::spawn_blocking(pack)
            .await
            .unwrap_or_else(|crash| Err(crash.into()))
            .map_err(failed("cannot copy the workspace"))
    }

    fn reopened(&self) -> io::Result<File> {
        let mut archive = self.archive.try_clone()?;
        archive.rewind().map(|()| archive)
    }

    pub(crate) async fn send(&self, transport: &dyn Transport) -> Result<(), Fault> {
        let mut unpack =
            process::command(&transport.wrap(&process::words(&["tar", "-xomf", "-"]))?);
        let sent =
            async { process::run(&mut unpack, tokio::fs::File::from_std(self.reopened()?)).await };
        sent.await
            .map(drop)
            .map_err(Cause::TransportUnavailable.when("cannot send the workspace in"))
    }
}
