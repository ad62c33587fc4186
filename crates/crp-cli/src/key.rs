//! The keys that sign events, kept in the data folder.

use crp::{KeyFile, Keyring, folders};

pub fn file() -> KeyFile {
    KeyFile::in_folder(folders::data_folder())
}

pub fn keyring() -> Result<Keyring, crp::Error> {
    file().read_or_create()
}
