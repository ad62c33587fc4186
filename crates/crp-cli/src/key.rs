//! The key that signs events, kept in the data folder.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::anyhow;
use crp::protocol::chain::MasterKey;

/// Reads the key, making it on first use.
pub fn master_key() -> anyhow::Result<MasterKey> {
    let folder = crp::folders::data_folder();
    let path = folder.join("master.key");
    let bytes =
        if path.exists() { Ok(()) } else { create(&folder, &path) }.and_then(|()| fs::read(&path));
    let bytes = bytes.map_err(|error| anyhow!("cannot keep the signing key in {}: {error}; free some space, or set CRP_HOME to a folder that you can write", folder.display()))?;
    let bytes = bytes.try_into().map_err(|_| {
        anyhow!(
            "{} is not a 32-byte key; restore it, or move it away to get a new one",
            path.display()
        )
    })?;
    Ok(MasterKey::from_bytes(bytes))
}

fn create(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // A temporary file is readable by its owner only.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(MasterKey::random().as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        // Another process may have made one first, and then that is the key.
        Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => Err(error.error),
        _ => Ok(()),
    }
}
