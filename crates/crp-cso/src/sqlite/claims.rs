//! Who may run in a session. Across processes it is a file lock, which a crash releases.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use crp_core::{SessionId, chain::sha256_hex};

use crate::{Claim, SessionError};

#[derive(Default)]
pub(super) struct Claims {
    /// `None` for a store that no other process can open.
    folder: Option<PathBuf>,
    held: Arc<Mutex<HashSet<i64>>>,
}

struct Held {
    key: i64,
    among: Arc<Mutex<HashSet<i64>>>,
    file: Option<File>,
}

impl Claims {
    pub(super) fn in_folder(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        Ok(Self { folder: Some(folder), ..Self::default() })
    }

    /// Waits until no other process is opening the store.
    pub(super) fn opening(&self) -> io::Result<Option<File>> {
        let file =
            self.folder.as_ref().map(|folder| File::create(folder.join("opening"))).transpose()?;
        file.as_ref().map_or(Ok(()), File::lock).map(|()| file)
    }

    pub(super) fn claim(&self, session: &SessionId, key: i64) -> Result<Claim, SessionError> {
        if !self.held.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            return Err(SessionError::Busy(session.clone()));
        }
        let mut held = Held { key, among: self.held.clone(), file: None };
        if let Some(path) = self.path(session) {
            let failed = |error| SessionError::Storage(format!("{}: {error}", path.display()));
            match held.file.insert(File::create(&path).map_err(failed)?).try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Err(SessionError::Busy(session.clone())),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        Ok(Box::new(held))
    }

    /// Removes the lock of a session that is gone. One that is left behind does no harm.
    pub(super) fn forget(&self, session: &SessionId) {
        self.path(session).map(fs::remove_file);
    }

    fn path(&self, session: &SessionId) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(&sha256_hex(session.as_str())[..32]))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the file.
        self.file.as_ref().map(File::unlock);
        self.among.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.key);
    }
}
