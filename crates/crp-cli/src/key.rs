//! The keys that sign events, kept in the data folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use crp::protocol::chain::{Keyring, MasterKey};
use tempfile::NamedTempFile;

use crate::{exit::bad_input, files};

pub fn path() -> PathBuf {
    crp::folders::data_folder().join("master.key")
}

/// Reads the keys, making one on first use.
pub fn keyring() -> Result<Keyring> {
    let path = path();
    if !path.exists() {
        let made =
            staged(&MasterKey::random().into()).and_then(|file| Ok(file.persist_noclobber(&path)?));
        // Another process may have made one first, and then that is the key.
        if let Some(error) = made.err().filter(|error| error.kind() != io::ErrorKind::AlreadyExists)
        {
            return Err(unwritable(error));
        }
    }
    read(&path)
}

pub fn read(path: &Path) -> Result<Keyring> {
    files::text(path)?
        .parse()
        .map_err(|error| bad_input(format!("{} is not a key file: {error}", path.display())))
}

/// Adds a key that signs from now on, and gives how many there are.
pub fn rotate() -> Result<usize> {
    keyring()?;
    // Two rotations at once would lose a key.
    let lock = File::create(path().with_extension("lock")).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    let mut keys = keyring()?;
    keys.rotate(MasterKey::random());
    staged(&keys).and_then(|file| Ok(file.persist(path())?)).map_err(unwritable)?;
    Ok(keys.keys().len())
}

/// A temporary file is readable by its owner only.
fn staged(keys: &Keyring) -> io::Result<NamedTempFile> {
    let folder = crp::folders::data_folder();
    fs::create_dir_all(&folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(keys.expose().as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn unwritable(error: io::Error) -> anyhow::Error {
    anyhow!(
        "cannot keep the signing key in {}: {error}; free some space, or set CRP_HOME to a folder that you can write",
        crp::folders::data_folder().display()
    )
}
