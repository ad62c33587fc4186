//! Files from the Hugging Face hub, kept in a cache folder.
//!
//! A file gets its final name only when it is whole, so an interrupted download is never read,
//! and the next one goes on from where it stopped.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crp_core::text::error_chain;
use reqwest::{Response, StatusCode, header::RANGE};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::{fs, io::AsyncWriteExt};

use crate::{LocalError, error::blocking};

/// The hub and the local cache of it.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    token: Option<String>,
    cache: PathBuf,
    pub(crate) progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

/// How far a download or a conversion has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done, for a person to read.
    pub task: &'a str,
    /// Bytes done.
    pub done: u64,
    /// Bytes in all.
    pub total: u64,
}

/// One commit of a repository.
#[derive(Debug, Clone)]
pub(crate) struct Revision {
    pub repo: String,
    pub commit: String,
}

#[derive(Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Hub {
    /// A hub cached under `cache`. It honours `HF_ENDPOINT` and `HF_TOKEN`, as the hub's own
    /// clients do.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            endpoint: setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: setting("HF_TOKEN"),
            cache: cache.into(),
            progress: Arc::new(|_| {}),
        }
    }

    /// Calls `report` as downloads and conversions advance.
    pub fn with_progress(mut self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        self.progress = Arc::new(report);
        self
    }

    pub(crate) fn cache(&self) -> &Path {
        &self.cache
    }

    fn repo_folder(&self, repo: &str) -> PathBuf {
        self.cache.join(repo.replace('/', "--"))
    }

    pub(crate) fn folder(&self, revision: &Revision) -> PathBuf {
        self.repo_folder(&revision.repo).join(&revision.commit)
    }

    /// The repository's files at the commit that was its head when it was first used.
    pub(crate) async fn listing(&self, repo: &str) -> Result<(Revision, Vec<String>), LocalError> {
        let url = format!("{}/api/models/{repo}", self.endpoint.trim_end_matches('/'));
        let path = self.repo_folder(repo).join("listing.json");
        self.download(repo, &url, &path, None).await?;
        let bytes = fs::read(&path).await.map_err(LocalError::disk(&path))?;
        let listing = serde_json::from_slice::<Listing>(&bytes).ok();
        // These names become paths, so only plain ones are taken.
        let Some(listing) = listing.filter(|listing| is_plain_name(&listing.sha)) else {
            fs::remove_file(&path).await.map_err(LocalError::disk(&path))?;
            return Err(LocalError::Download {
                url,
                cause: "the reply is not a model listing".into(),
            });
        };
        let files = listing.siblings.into_iter().map(|sibling| sibling.rfilename);
        Ok((
            Revision { repo: repo.into(), commit: listing.sha },
            files.filter(|name| is_plain_name(name)).collect(),
        ))
    }

    /// The path of `file` in the cache, after downloading it if need be.
    pub(crate) async fn fetch(
        &self,
        revision: &Revision,
        file: &str,
        sha256: Option<&str>,
    ) -> Result<PathBuf, LocalError> {
        let Revision { repo, commit } = revision;
        let url = format!("{}/{repo}/resolve/{commit}/{file}", self.endpoint.trim_end_matches('/'));
        let path = self.folder(revision).join(file);
        self.download(repo, &url, &path, sha256).await?;
        Ok(path)
    }

    async fn download(
        &self,
        repo: &str,
        url: &str,
        path: &Path,
        sha256: Option<&str>,
    ) -> Result<(), LocalError> {
        if path.exists() {
            return Ok(());
        }
        let _lock = lock(path).await?;
        if path.exists() {
            return Ok(());
        }
        let partial = path.with_added_extension("part");
        let task =
            format!("Downloading {repo} ({})", path.file_name().unwrap_or_default().display());
        self.transfer(repo, url, &partial, &task).await?;
        if let Some(expected) = sha256 {
            let whole = partial.clone();
            let found =
                blocking(repo, move || file_sha256(&whole).map_err(LocalError::disk(&whole)))
                    .await?;
            if found != expected {
                fs::remove_file(&partial).await.map_err(LocalError::disk(&partial))?;
                return Err(LocalError::Download {
                    url: url.into(),
                    cause: "the checksum is wrong".into(),
                });
            }
        }
        fs::rename(&partial, path).await.map_err(LocalError::disk(path))
    }

    async fn transfer(
        &self,
        repo: &str,
        url: &str,
        partial: &Path,
        task: &str,
    ) -> Result<(), LocalError> {
        let broken = |error: reqwest::Error| LocalError::Download {
            url: url.into(),
            cause: error_chain(&error.without_url()),
        };
        let disk = LocalError::disk(partial);
        let have = fs::metadata(partial).await.map_or(0, |file| file.len());
        let mut response = self.get(url, have).await.map_err(broken)?;
        if response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            response = self.get(url, 0).await.map_err(broken)?;
        }
        if let status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) =
            response.status()
        {
            let advice = "check the name, and set HF_TOKEN if the repository is private or gated";
            return Err(LocalError::unusable(repo, format!("{url} gave {status}; {advice}")));
        }
        let mut response = response.error_for_status().map_err(broken)?;
        let mut done = if response.status() == StatusCode::PARTIAL_CONTENT { have } else { 0 };
        let total = response.content_length().map(|rest| done + rest);
        let mut options = fs::OpenOptions::new();
        options.create(true).write(true).append(done > 0).truncate(done == 0);
        let mut file = options.open(partial).await.map_err(&disk)?;
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            file.write_all(&chunk).await.map_err(&disk)?;
            // tokio finishes a write in the background; waiting keeps the file's length true.
            file.flush().await.map_err(&disk)?;
            done += chunk.len() as u64;
            if let Some(total) = total {
                (self.progress)(Progress { task, done, total });
            }
        }
        file.sync_all().await.map_err(&disk)
    }

    async fn get(&self, url: &str, from: u64) -> reqwest::Result<Response> {
        let client = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(20))
            .read_timeout(Duration::from_secs(300))
            .build()?;
        let mut request = client.get(url);
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        request.send().await
    }
}

/// Whether `name` is one path component with nothing special in it.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.chars().all(crp_core::CapabilityId::allows)
}

/// Waits until no other process is making `path`. The lock ends when the file is dropped.
pub(crate) async fn lock(path: &Path) -> Result<File, LocalError> {
    let path = path.with_added_extension("lock");
    blocking(path.display().to_string(), move || {
        let open = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        open().map_err(LocalError::disk(&path))
    })
    .await
}

fn file_sha256(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            read => hasher.update(&buffer[..read]),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use axum::{Router, http::HeaderMap, routing::get};

    use super::*;

    pub(crate) async fn serve(routes: Router, cache: &Path) -> Hub {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, routes).await });
        Hub { endpoint, token: None, ..Hub::new(cache) }
    }

    async fn alphabet_hub(cache: &Path) -> (Hub, Revision) {
        let file = get(|headers: HeaderMap| async move {
            match headers.get(RANGE) {
                Some(range) if range == "bytes=3-" => (StatusCode::PARTIAL_CONTENT, "DEF"),
                _ => (StatusCode::OK, "abcdef"),
            }
        });
        let hub = serve(Router::new().route("/a/b/resolve/c1/w", file), cache).await;
        (hub, Revision { repo: "a/b".into(), commit: "c1".into() })
    }

    async fn fetch_after(partial: &str) -> String {
        let cache = tempfile::tempdir().unwrap();
        let (hub, revision) = alphabet_hub(cache.path()).await;
        std::fs::create_dir_all(hub.folder(&revision)).unwrap();
        std::fs::write(hub.folder(&revision).join("w.part"), partial).unwrap();
        std::fs::read_to_string(hub.fetch(&revision, "w", None).await.unwrap()).unwrap()
    }

    #[tokio::test]
    async fn an_interrupted_download_resumes_or_starts_again_as_the_server_allows() {
        assert_eq!(fetch_after("abc").await, "abcDEF");
        assert_eq!(fetch_after("ab").await, "abcdef");
    }

    #[tokio::test]
    async fn a_wrong_checksum_leaves_no_file() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, revision) = alphabet_hub(cache.path()).await;
        let error = hub.fetch(&revision, "w", Some("00")).await.unwrap_err();
        assert!(error.to_string().contains("checksum"), "{error}");
        assert!(!hub.folder(&revision).join("w").exists());
        assert!(
            hub.fetch(&revision, "w", Some(&crp_core::chain::sha256_hex("abcdef"))).await.is_ok()
        );
    }

    #[tokio::test]
    async fn a_missing_repository_is_named() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, _) = alphabet_hub(cache.path()).await;
        let error = hub.listing("no/such").await.unwrap_err().to_string();
        assert!(error.contains("no/such") && error.contains("check the name"), "{error}");
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_full_disk_is_named() {
        let cache = tempfile::tempdir().unwrap();
        let (hub, revision) = alphabet_hub(cache.path()).await;
        std::fs::create_dir_all(hub.folder(&revision)).unwrap();
        std::os::unix::fs::symlink("/dev/full", hub.folder(&revision).join("w.part")).unwrap();
        let error = hub.fetch(&revision, "w", None).await.unwrap_err().to_string();
        assert!(error.contains("No space left") && error.contains("free some space"), "{error}");
    }
}
