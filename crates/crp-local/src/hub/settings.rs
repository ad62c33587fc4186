//! The variables and folders that the hub's own clients go by.

use std::{fs, path::PathBuf};

use super::{Revision, is_plain_name};

#[derive(Clone)]
pub(super) struct Settings {
    pub endpoint: String,
    pub token: Option<String>,
    pub is_offline: bool,
    /// Their cache, which is only read.
    shared_cache: PathBuf,
}

impl Settings {
    pub(super) fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&str]| {
            names.iter().find_map(|name| variable(name).filter(|value| !value.is_empty()))
        };
        let user = std::env::home_dir().unwrap_or_default();
        let path = |names: &[&str]| {
            first(names).map(|path| {
                path.strip_prefix("~/").map_or_else(|| path.clone().into(), |rest| user.join(rest))
            })
        };
        let usual =
            || path(&["XDG_CACHE_HOME"]).unwrap_or_else(|| user.join(".cache")).join("huggingface");
        let home = path(&["HF_HOME"]).unwrap_or_else(usual);
        let saved = || {
            fs::read_to_string(path(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home.join("token"))).ok()
        };
        let token = first(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(saved);
        let is_on =
            |value: String| matches!(value.to_uppercase().as_str(), "1" | "ON" | "YES" | "TRUE");
        Self {
            endpoint: first(&["HF_ENDPOINT"])
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            token: token
                .map(|token| token.trim().into())
                .filter(|token: &String| !token.is_empty()),
            is_offline: first(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]).is_some_and(is_on),
            shared_cache: path(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"])
                .unwrap_or_else(|| home.join("hub")),
        }
    }

    fn shared_repo(&self, repo: &str) -> PathBuf {
        self.shared_cache.join(format!("models--{}", repo.replace('/', "--")))
    }

    pub(super) fn shared_folder(&self, revision: &Revision) -> PathBuf {
        self.shared_repo(&revision.repo).join("snapshots").join(&revision.commit)
    }

    /// The files that their cache has of a repository's main branch, to one folder deep.
    pub(super) fn shared_listing(&self, repo: &str) -> Option<(Revision, Vec<String>)> {
        let commit = fs::read_to_string(self.shared_repo(repo).join("refs/main")).ok()?;
        let revision = Revision {
            repo: repo.into(),
            commit: Some(commit.trim()).filter(|name| is_plain_name(name))?.into(),
        };
        let names = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok())
        };
        let (folder, mut files) = (self.shared_folder(&revision), Vec::new());
        for name in names(folder.clone()) {
            files.extend(names(folder.join(&name)).map(|inner| format!("{name}/{inner}")));
            files.push(name);
        }
        files.sort();
        Some((revision, files))
    }
}
