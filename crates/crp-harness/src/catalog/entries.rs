//! The fields of a profile and of a rein. A field that a later contract adds must not be serialised when it is
//! left out, or every digest would change.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::{NonZeroU16, NonZeroU32},
};

use crp::{Policy, SafetyClass};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Cause, Fault};

/// One rein, model, sandbox, tool set, policy and set of limits, under a name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Profile {
    /// Lower-case letters, digits, `.`, `_` and `-`.
    pub id: String,
    /// Its own, such as "1.0.0".
    #[schemars(with = "String")]
    pub version: Version,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// Whether it may be asked for at all.
    pub enabled: bool,
    /// Whether it is known to work.
    pub readiness: Readiness,
    /// What that rests on.
    #[serde(default)]
    pub reason: String,
    /// The id of its rein.
    pub rein: String,
    /// Capabilities that the rein must have, beside those that its tools and policy imply.
    #[serde(default)]
    pub requires: BTreeSet<String>,
    /// As `--model` takes it, for the positioned loop. Another rein takes any name.
    pub model: String,
    /// The model server's address, if not its usual one.
    pub base_url: Option<Setting>,
    /// How the positioned loop matches tools, beside keywords.
    #[serde(default)]
    pub embedder: Ranking,
    /// Where the work is done.
    pub sandbox: SandboxSettings,
    /// All the variables that are set there, beside `PATH`, `HOME`, `TMPDIR` and `LANG`.
    #[serde(default)]
    pub env: BTreeMap<String, Setting>,
    /// Whether `.git` and what git ignores are copied too. They are never in the patch.
    #[serde(default)]
    pub copy_ignored: bool,
    /// MCP servers, which run in the sandbox.
    pub tools: BTreeMap<String, ToolServer>,
    /// As `--policy` takes it. It may be empty.
    pub policy: String,
    /// What is done about a call that needs approval. Nobody is ever asked.
    #[serde(default)]
    pub approve: Approval,
    /// What it may use.
    pub limits: Limits,
    /// Where its evidence is posted.
    pub report: Option<Reporting>,
}

impl Profile {
    pub(crate) fn policy(&self) -> Result<Policy, Fault> {
        let policy = (!self.policy.is_empty()).then(|| Policy::named_or_written(&self.policy));
        policy
            .transpose()
            .map(Option::unwrap_or_default)
            .map_err(|error| Cause::InvalidCatalog.fault(error))
    }
}

/// Whether a profile is known to work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Readiness {
    /// It has been shown to.
    Ready,
    /// It runs only as a proof attempt.
    Unverified,
    /// It does not run.
    Blocked,
}

/// A text, or the variable of the caller's that has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "write a text, or { from-env = \"NAME\" }")]
#[non_exhaustive]
pub enum Setting {
    /// As it stands.
    Text(String),
    /// The only way to give a secret.
    Variable {
        /// The variable's name.
        #[serde(rename = "from-env")]
        from_env: String,
    },
}

/// How tools are matched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ranking {
    /// By the embedded all-MiniLM-L6-v2.
    #[default]
    Minilm,
    /// By keywords alone.
    None,
}

/// What is done about a call that needs approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Approval {
    /// It halts the run.
    #[default]
    None,
    /// It runs, unless it needs a person.
    All,
}

/// Where the work is done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum SandboxSettings {
    /// On this machine.
    Bubblewrap(BubblewrapSettings),
    /// On another.
    Ssh(SshSettings),
    /// In one that was [given to the harness](crate::Harness::sandbox).
    Custom(CustomSettings),
}

impl SandboxSettings {
    /// `bubblewrap`, `ssh`, `ssh+bubblewrap`, or the name of a custom one.
    pub fn kind(&self) -> &str {
        match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Ssh(ssh) if ssh.bubblewrap => "ssh+bubblewrap",
            Self::Ssh(_) => "ssh",
            Self::Custom(custom) => &custom.name,
        }
    }
}

/// Bubblewrap on this machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct BubblewrapSettings {
    /// Whether it has this machine's network, loopback included.
    #[serde(default)]
    pub network: bool,
    /// Absolute paths that it may read, beside the system's and the profile's programs.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// The folder that it is made in. The default is the temporary one.
    pub folder: Option<String>,
}

/// A folder on a Linux host whose login shell is a POSIX one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct SshSettings {
    /// As `ssh` takes it, perhaps with `USER@`. Its key must be known already.
    pub host: Setting,
    /// Its port, if not that of the SSH configuration.
    pub port: Option<NonZeroU16>,
    /// The path of the only key to log in with.
    pub identity_file: Option<Setting>,
    /// The path of the file that has the host's key.
    pub known_hosts: Option<Setting>,
    /// Whether bubblewrap confines the work there. If not, it can do all that the account can.
    pub bubblewrap: bool,
    /// Whether it has that host's network. Without bubblewrap it must.
    #[serde(default)]
    pub network: bool,
    /// Absolute paths there that bubblewrap lets it read, beside the system's.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// The folder there that it is made in. The default is the temporary one.
    pub folder: Option<String>,
}

/// A sandbox of a program's own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CustomSettings {
    /// The name that it was given under.
    pub name: String,
    /// Whatever it takes.
    #[serde(default)]
    pub settings: BTreeMap<String, serde_json::Value>,
}

/// An MCP server that speaks on its standard streams.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ToolServer {
    /// The program and its arguments. It starts in the workspace.
    pub command: Vec<String>,
    /// How to get it, for a machine that lacks it.
    pub install: Option<String>,
    /// Safety classes by tool name, in place of the server's own word. `*` is every other tool.
    #[serde(default)]
    pub safety: BTreeMap<String, SafetyClass>,
}

/// What an execution may use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Limits {
    /// From making the sandbox to the rein's end.
    pub seconds: NonZeroU32,
    /// The data of each process in the sandbox.
    pub memory_mib: NonZeroU32,
    /// The workspace as it goes in and as it comes out, and any one file.
    pub workspace_mib: NonZeroU32,
    /// Calls and written steps. It needs the capability `policy`.
    pub calls: Option<NonZeroU32>,
}

/// Where evidence is posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reporting {
    /// An `http` or `https` address.
    pub webhook: Setting,
    /// Sent as a bearer token.
    pub token: Option<Setting>,
}

/// An agent that does the work.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ReinEntry {
    /// Lower-case letters, digits, `.`, `_` and `-`.
    pub id: String,
    /// Its own, such as "1.0.0".
    #[schemars(with = "String")]
    pub version: Version,
    /// What runs it.
    pub kind: ReinKind,
    /// For `command`: the program and its arguments, in which `{model}` and `{mcp}` are filled in.
    #[serde(default)]
    pub command: Vec<String>,
    /// `mcp` if it can use a profile's tools, `policy` if it enforces one, and any words of your own.
    #[serde(default)]
    pub capabilities: BTreeSet<String>,
}

/// What runs a rein.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReinKind {
    /// The built-in loop. Its model is outside the sandbox, and its tools inside.
    Positioned,
    /// A program in the sandbox, with the task on its standard input.
    Command,
    /// One that was [given to the harness](crate::Harness::rein) under its id.
    Custom,
}
