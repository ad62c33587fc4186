//! What changed in a sandbox, as a patch. Nothing that comes from there is trusted.

use std::{
    fs,
    io::{self, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use tar::EntryType;
use tokio_util::io::SyncIoBridge;

use super::{Room, Snapshot, failed, is_of_git, walk};
use crate::{
    Fault, Transport,
    process::{self, Output, words},
};

#[derive(Default)]
pub(crate) struct Patch {
    pub text: String,
    pub files: u64,
}

impl Snapshot {
    pub(crate) async fn changes(&self, transport: &dyn Transport) -> Result<Patch, Fault> {
        let pack = transport.wrap(&words(&["tar", "-cf", "-", "."]))?;
        let compare = async {
            let scratch = tempfile::Builder::new().prefix("crp-patch.").tempdir()?;
            let (mut child, mut output) = (process::command(&pack).spawn()?, Output::default());
            let after = SyncIoBridge::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
            let (before, root, most) = (self.reopened()?, self.root.clone(), self.most_bytes);
            // The thread has the folder, so that it is removed last even if this is dropped.
            let unpacking = tokio::task::spawn_blocking(move || {
                unpack(before, &root, &scratch.path().join("a"), Room(most))?;
                unpack(after, &root, &scratch.path().join("b"), Room(most)).map(|()| scratch)
            });
            let (scratch, _) =
                tokio::join!(unpacking, process::read(child.stderr.take(), &mut output.log));
            let scratch = scratch??;
            output.check(child.wait().await?)?;
            compare(scratch.path()).await
        };
        let text = compare.await.map_err(failed("cannot make the patch"))?;
        let files = text.lines().filter(|line| line.starts_with("diff --git ")).count() as u64;
        Ok(Patch { text, files })
    }
}

/// Only files and links, and of those only what the original's own rules do not ignore.
fn unpack(archive: impl Read, original: &Path, into: &Path, mut room: Room) -> io::Result<()> {
    fs::create_dir(into)?;
    let (mut archive, mut rules) =
        (tar::Archive::new(BufReader::new(archive)), walk(original, false).build_matchers());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_));
        let path = PathBuf::from_iter(entry.path()?.components().filter(is_name));
        let is_wanted = matches!(
            entry.header().entry_type(),
            EntryType::Regular | EntryType::Symlink | EntryType::Link
        ) && !is_of_git(&path)
            && !rules.iter_mut().any(|rules| rules.matched(&path, false).is_ignore());
        if is_wanted {
            room.take(entry.size())?;
            entry.unpack_in(into)?;
        }
    }
    // Its writer fails if the padding is not read.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

/// Compares the folders `a` and `b`. An empty bare repository stands between git and any settings or
/// attributes of the user's or the sandbox's, which could alter the text or run a program.
async fn compare(scratch: &Path) -> io::Result<String> {
    let repository = scratch.join("git");
    let git = |arguments: &str| {
        let mut git = process::command(&words(&["git"]));
        git.args(arguments.split(' ')).current_dir(scratch).env_clear();
        git.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.env("GIT_DIR", &repository).env("GIT_CONFIG_NOSYSTEM", "1");
        git
    };
    process::run(&mut git("init --quiet --bare"), tokio::io::empty()).await?;
    fs::create_dir_all(repository.join("info"))?;
    let diff = async |attribute: &str| {
        fs::write(repository.join("info/attributes"), format!("* {attribute}\n"))?;
        let (mut diff, mut output) =
            (git("diff --no-index --binary --no-prefix --no-renames a b"), Output::default());
        let status = output.of(&mut diff, tokio::io::empty()).await?;
        // It exits with 1 both for a difference and for some faults.
        let differs = status.code() == Some(1) && output.log.is_empty();
        if differs { Ok(output.out) } else { output.check(status).map(|()| output.out) }
    };
    match String::from_utf8(diff("!diff").await?) {
        Ok(text) => Ok(text),
        // Text in another encoding can travel in JSON only as binary.
        Err(_) => String::from_utf8(diff("-diff").await?).map_err(io::Error::other),
    }
}
