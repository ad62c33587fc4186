//! Which compiler decides what a window holds, and how long a text may be.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use crp::{
    ContextCompiler,
    context::{BuiltIn, Symbolic, SymbolicConfig},
    folders,
};
use serde::Deserialize;

use crate::{exit::bad_input, files};

#[derive(Args)]
#[command(next_help_heading = "Context")]
pub struct ContextOptions {
    /// What decides what a window holds; symbolic is set up under [symbolic] in crp.toml
    #[arg(long, env = "CRP_COMPILER", default_value = "built-in", ignore_case = true)]
    compiler: Compiler,
    /// The most tokens in one reply of the model
    #[arg(long, value_name = "N")]
    pub max_output_tokens: Option<NonZeroUsize>,
    /// The most windows that one text may take
    #[arg(long, value_name = "N", visible_alias = "max-continuation-windows")]
    pub max_windows: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Compiler {
    /// By relevance, within the budget
    BuiltIn,
    /// Rules in SWI-Prolog
    Symbolic,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    symbolic: SymbolicConfig,
}

impl ContextOptions {
    pub fn compiler(&self) -> Result<Arc<dyn ContextCompiler>> {
        Ok(match self.compiler {
            Compiler::BuiltIn => Arc::new(BuiltIn),
            Compiler::Symbolic => Arc::new(Symbolic::new(config()?.symbolic)),
        })
    }
}

/// The file that `CRP_CONFIG` names, or else `crp.toml` in the data folder if there is one.
fn config() -> Result<Config> {
    let usual = Some(folders::data_folder().join("crp.toml")).filter(|path| path.exists());
    let Some(path) = std::env::var_os("CRP_CONFIG").map(PathBuf::from).or(usual) else {
        return Ok(Config::default());
    };
    let mut config: Config = toml::from_str(&files::text(&path)?)
        .map_err(|error| bad_input(format!("in {}: {error}", path.display())))?;
    config.symbolic.rules =
        config.symbolic.rules.map(|rules| path.parent().unwrap_or(Path::new("")).join(rules));
    Ok(config)
}
