//! The options that a session keeps, so that `crp resume` needs none.

use std::{
    collections::BTreeMap,
    path::{self, PathBuf},
};

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, parser::ValueSource};
use crp::{
    SessionStore,
    cso::{SessionInfo, Slot},
};
use serde::{Deserialize, Serialize};

use crate::{config, exit::bad_input, options::Options};

/// A limit that stopped a run would stop it again.
const NEVER_KEPT: [&str; 2] = ["max-iterations", "timeout"];

#[derive(Serialize, Deserialize)]
pub struct Kept {
    /// Where the tools work.
    pub folder: PathBuf,
    /// Each option's values, by its long name. A flag has none.
    options: BTreeMap<String, Vec<String>>,
}

impl Kept {
    /// What `session` keeps, with the options that were `given` in place of its own. Approval of
    /// every call and a dry run are each for one request, so only `resume` keeps them.
    pub fn merge(
        store: &dyn SessionStore,
        session: Option<&SessionInfo>,
        given: &ArgMatches,
        resumes: bool,
    ) -> Result<Self> {
        let stored = session
            .map(|session| store.slot(&session.session_id, Slot::Setup))
            .transpose()
            .map_err(crp::Error::from)?;
        let mut kept = match stored.flatten() {
            Some(stored) => serde_json::from_str(&stored).map_err(|_| {
                bad_input("that session was begun by `crp exec` or another program, and cannot go on here")
            })?,
            None => Self { folder: std::env::current_dir()?, options: BTreeMap::new() },
        };
        kept.options.retain(|name, _| {
            !NEVER_KEPT.contains(&name.as_str())
                && (resumes || !matches!(name.as_str(), "approve" | "dry-run"))
        });
        let model = given.get_raw("model").into_iter().flatten();
        let model: Vec<String> = model.map(|name| name.to_string_lossy().into()).collect();
        let given = typed(given)?;
        if given.contains_key("model") {
            kept.options.retain(|name, _| name != "base-url" && name != "context-window");
        }
        // Tools that are named anew are those of this folder, but a job ends where it began.
        if !resumes && (given.contains_key("mcp") || given.contains_key("dir")) {
            kept.folder = std::env::current_dir()?;
        }
        kept.options.extend(given);
        // Or a later default could send another provider's key to that address.
        if kept.options.contains_key("base-url") && !model.is_empty() {
            kept.options.entry("model".into()).or_insert(model);
        }
        Ok(kept)
    }

    pub fn options(&self) -> Result<Options> {
        let words = self.options.iter().flat_map(|(name, values)| {
            let flag = values.is_empty().then(|| format!("--{name}"));
            values.iter().map(move |value| format!("--{name}={value}")).chain(flag)
        });
        let matches = config::get().apply(Options::command()).try_get_matches_from(words);
        matches
            .and_then(|matches| Options::from_arg_matches(&matches))
            .map_err(|error| bad_input(format!("the session's options no longer hold: {error}")))
    }
}

/// The options on the command line, with paths that hold from any folder.
fn typed(given: &ArgMatches) -> Result<BTreeMap<String, Vec<String>>> {
    let mut typed = BTreeMap::new();
    for option in Options::command().get_arguments() {
        let id = option.get_id().as_str();
        let Some(name) =
            option.get_long().filter(|_| given.value_source(id) == Some(ValueSource::CommandLine))
        else {
            continue;
        };
        let absolute = |value: &std::ffi::OsStr| {
            let value = value
                .to_str()
                .ok_or_else(|| bad_input(format!("the value of --{name} is not UTF-8")))?;
            Ok(match (name, value.strip_prefix("local:")) {
                ("mcp" | "dir", _) => path::absolute(value)?.display().to_string(),
                ("model", Some(file)) if path::Path::new(file).exists() => {
                    format!("local:{}", path::absolute(file)?.display())
                }
                _ => value.to_owned(),
            })
        };
        let values =
            given.get_raw(id).into_iter().flatten().filter(|_| option.get_action().takes_values());
        typed.insert(name.to_owned(), values.map(absolute).collect::<Result<_>>()?);
    }
    Ok(typed)
}
