//! Why a model could not be made ready.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a model could not be made ready.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LocalError {
    /// The caller named something that is not a model this engine runs.
    #[error("cannot use the model {model}: {problem}")]
    Unusable {
        /// The file, folder or repository.
        model: String,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The hub could not be reached, or the transfer broke.
    #[error(
        "cannot download {url}: {cause}; check the connection and run again, which resumes the download"
    )]
    Download {
        /// What was being fetched.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// The cache folder could not be read or written.
    #[error("cannot write {}: {cause}; free some space there, or move the cache with CRP_CACHE", path.display())]
    Disk {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl LocalError {
    pub(crate) fn unusable(model: impl ToString, problem: impl ToString) -> Self {
        // candle appends a backtrace to its errors when RUST_BACKTRACE is set.
        let problem = problem.to_string().lines().next().unwrap_or_default().to_owned();
        Self::Unusable { model: model.to_string(), problem }
    }

    pub(crate) fn disk(path: &Path) -> impl Fn(io::Error) -> Self + use<'_> {
        move |cause| Self::Disk { path: path.into(), cause }
    }
}

/// Runs slow work off the async threads. A panic inside a parser becomes an error about `model`.
pub(crate) async fn blocking<T: Send + 'static>(
    model: impl ToString,
    work: impl FnOnce() -> Result<T, LocalError> + Send + 'static,
) -> Result<T, LocalError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| LocalError::unusable(model, error))?
}
