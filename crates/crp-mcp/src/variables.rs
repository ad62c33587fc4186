//! The `${…}` that clients expand in a server's entry.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:input:(?<input>[^}]+)|(?:env:)?(?<name>[A-Za-z_][A-Za-z0-9_]*|/)(?::-(?<default>[^}]*))?)\}|^~(?<slash>/|$)")
        .expect("the pattern is valid")
});

/// What a file's variables stand for.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Variables {
    /// For `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${input:name}`.
    pub environment: BTreeMap<String, String>,
    /// For `${workspaceFolder}`, and where an `envFile` is looked for.
    pub workspace: PathBuf,
    /// For `${userHome}` and `~`.
    pub home: PathBuf,
}

impl Variables {
    /// Those of this process, for the file at `path`.
    pub(crate) fn of_file(path: &Path) -> Self {
        let path = path::absolute(path).unwrap_or_default();
        let editors = path
            .parent()
            .filter(|folder| folder.ends_with(".vscode") || folder.ends_with(".cursor"));
        let home = dirs::home_dir().unwrap_or_default();
        // An editor's folder in the home folder is for every workspace.
        let workspace =
            editors.and_then(Path::parent).filter(|folder| *folder != home).map(PathBuf::from);
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Self {
            environment: std::env::vars_os().filter_map(text).collect(),
            workspace: workspace.or_else(|| std::env::current_dir().ok()).unwrap_or_default(),
            home,
        }
    }

    /// `inputs` is the file's list of what an editor would prompt for.
    pub(crate) fn expand(&self, text: &str, inputs: &Value) -> Result<String, String> {
        let mut unset = None;
        let expanded = VARIABLE.replace_all(text, |found: &Captures<'_>| {
            self.value(found, inputs).unwrap_or_else(|name| unset.insert(name).clone())
        });
        unset.map_or(Ok(expanded.into_owned()), |name| {
            Err(format!("set the environment variable {name}"))
        })
    }

    fn value(&self, found: &Captures<'_>, inputs: &Value) -> Result<String, String> {
        let part = |name| found.name(name).map(|part| part.as_str());
        let (name, default) = match (part("input"), part("name")) {
            (Some(id), _) => {
                let input = inputs.as_array().into_iter().flatten().find(|input| input["id"] == id);
                let name = id.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                (name, input.and_then(|input| input["default"].as_str()))
            }
            (_, Some("workspaceFolder" | "workspaceRoot")) => {
                return Ok(self.workspace.display().to_string());
            }
            (_, Some("workspaceFolderBasename")) => {
                return Ok(self.workspace.file_name().unwrap_or_default().display().to_string());
            }
            (_, Some("pathSeparator" | "/")) => return Ok(path::MAIN_SEPARATOR.into()),
            (_, Some("userHome") | None) => {
                return Ok(format!("{}{}", self.home.display(), part("slash").unwrap_or_default()));
            }
            (_, Some(name)) => (name.into(), part("default")),
        };
        self.environment.get(&name).map(String::as_str).or(default).map(String::from).ok_or(name)
    }
}
