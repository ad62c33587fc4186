//! The `mcpServers` file.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crp_core::{SafetyClass, limits::MAX_CONFIG_BYTES};
use jsonc_parser::ParseOptions;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::McpError;

/// `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
        .expect("the pattern is valid")
});

/// The servers in a file. One wrong entry does not lose the rest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct McpConfig {
    /// The enabled servers, in the file's order.
    pub servers: Vec<ServerConfig>,
    /// The entries that could not be read.
    pub problems: Vec<McpError>,
}

/// How to reach one server.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerConfig {
    /// Its name, which begins the ids of its tools.
    pub name: String,
    /// How it is spoken to.
    pub transport: Transport,
    /// Safety classes by tool name, which override the server's annotations. `*` is every other tool.
    pub safety: BTreeMap<String, SafetyClass>,
}

/// How a server is spoken to.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// A child process.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Variables added to this process's environment.
        env: BTreeMap<String, String>,
        /// Its working folder, if not the caller's.
        cwd: Option<PathBuf>,
    },
    /// Streamable HTTP.
    Http {
        /// The endpoint.
        url: String,
        /// Headers for every request.
        headers: BTreeMap<String, String>,
    },
}

impl ServerConfig {
    /// A server with no safety overrides.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self { name: name.into(), transport, safety: BTreeMap::new() }
    }
}

/// Keys that only other clients know are ignored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object with a \"command\" or a \"url\"")]
struct Entry {
    #[serde(alias = "transport", alias = "transportType")]
    r#type: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    safety: BTreeMap<String, SafetyClass>,
}

impl McpConfig {
    /// Reads a file, taking `${VARIABLES}` from this process's environment.
    pub fn load(path: &Path) -> Result<Self, McpError> {
        let wrong =
            |problem: String| McpError::Config { file: path.display().to_string(), problem };
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MAX_CONFIG_BYTES as u64 + 1).read_to_string(&mut text))
            .map_err(|error| wrong(format!("{error}; give the path of a UTF-8 JSON file")))?;
        if text.len() > MAX_CONFIG_BYTES {
            return Err(wrong(format!("it is larger than the limit of {MAX_CONFIG_BYTES} bytes")));
        }
        Self::parse(&text, &|name| std::env::var(name).ok()).map_err(wrong)
    }

    /// Reads JSON, which may have comments and trailing commas.
    pub fn parse(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let file: Value = jsonc_parser::parse_to_serde_value(
            text.trim_start_matches('\u{feff}'),
            &ParseOptions::default(),
        )
        .map_err(|error| format!("it is not valid JSON: {error}"))?;
        let entries = ["/mcpServers", "/servers", "/mcp/servers"]
            .iter()
            .find_map(|key| file.pointer(key)?.as_object());
        let entries = entries.ok_or(
            r#"it needs the form {"mcpServers": {"NAME": {"command": "…", "args": […]}}}"#,
        )?;
        let mut config = Self::default();
        for (name, entry) in entries
            .iter()
            .filter(|(_, entry)| entry["disabled"] != true && entry["enabled"] != false)
        {
            match Entry::deserialize(entry)
                .map_err(|error| without_value(&error))
                .and_then(|entry| entry.resolve(name, variable))
            {
                Ok(server) => config.servers.push(server),
                Err(problem) => {
                    config.problems.push(McpError::Entry { server: name.clone(), problem })
                }
            }
        }
        Ok(config)
    }
}

impl Entry {
    fn resolve(
        self,
        name: &str,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<ServerConfig, String> {
        let expand = |text: &str| expand(text, variable);
        // People write ports and flags without quotes.
        let scalar = |value: &Value| value.as_str().map_or_else(|| Ok(value.to_string()), expand);
        let table = |table: Option<BTreeMap<String, Value>>| {
            table
                .into_iter()
                .flatten()
                .map(|(key, value)| Ok((key, scalar(&value)?)))
                .collect::<Result<_, String>>()
        };
        let kind = self.r#type.as_deref().map(|kind| kind.replace(['-', '_'], "").to_lowercase());
        let transport = match (kind.as_deref(), self.command, self.url) {
            (None | Some("stdio"), Some(command), _) => Transport::Stdio {
                command: expand(&command)?,
                args: self.args.iter().flatten().map(scalar).collect::<Result<_, _>>()?,
                env: table(self.env)?,
                cwd: self.cwd.as_deref().map(expand).transpose()?.map(PathBuf::from),
            },
            (None | Some("http" | "streamablehttp"), _, Some(url)) => {
                Transport::Http { url: expand(&url)?, headers: table(self.headers)? }
            }
            (None | Some("stdio" | "http" | "streamablehttp"), ..) => {
                return Err(r#"give it a "command" (stdio) or a "url" (http)"#.into());
            }
            (Some(_), ..) => {
                return Err(format!(
                    "its type is {:?}; use \"stdio\" or \"http\"",
                    self.r#type.unwrap_or_default()
                ));
            }
        };
        Ok(ServerConfig { name: name.into(), transport, safety: self.safety })
    }
}

/// serde quotes a misplaced string, which in `env` or `headers` may be a key.
fn without_value(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message
        .rsplit_once("\", expected ")
        .filter(|_| message.starts_with("invalid type: string"))
    {
        Some((_, expected)) => format!("it has a string in place of {expected}"),
        None => message,
    }
}

fn expand(text: &str, variable: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &regex::Captures<'_>| {
        let value = variable(&found[1]).or_else(|| Some(found.get(2)?.as_str().to_owned()));
        value.unwrap_or_else(|| unset.insert(found[1].to_owned()).clone())
    });
    unset.map_or(Ok(expanded.into_owned()), |name| {
        Err(format!("set the environment variable {name}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<McpConfig, String> {
        McpConfig::parse(text, &|name| (name == "TOKEN").then(|| "t0".into()))
    }

    #[test]
    fn a_hand_edited_file_reads_as_a_clean_one() {
        let clean = parse(
            r#"{"mcpServers": {"a": {"command": "run", "args": ["x//y", "80", "t0"]}, "b": {"url": "http://b.invalid"}}}"#,
        );
        let edited = "\u{feff}{\r\n// mine\r\n\"servers\": {\"a\": {\"command\": \"${BIN:-run}\", \"args\": [\"x//y\", 80, \"${env:TOKEN}\",], \"alwaysAllow\": []},\r\n\
            \"off\": {\"disabled\": true}, \"b\": {\"type\": \"Streamable-HTTP\", \"httpUrl\": \"http://b.invalid\"},}}";
        assert_eq!(clean.as_ref().unwrap().servers.len(), 2);
        assert_eq!(parse(edited), clean);
    }

    #[test]
    fn a_wrong_entry_is_named_and_the_rest_are_kept() {
        for (entry, named) in [
            (r#"{"type": "smoke", "url": "x"}"#, "smoke"),
            (r#"{"args": []}"#, "command"),
            (r#"{"command": "x", "env": "KEY=s3cret"}"#, "a string in place of a map"),
            (r#""npx server""#, "command"),
            (r#"{"command": "${ABSENT}"}"#, "ABSENT"),
            (r#"{"command": "x", "safety": {"wipe": "harmless"}}"#, "harmless"),
        ] {
            let config = parse(&format!(
                r#"{{"mcpServers": {{"bad": {entry}, "good": {{"command": "x"}}}}}}"#
            ))
            .unwrap();
            let problem = config.problems[0].to_string();
            assert!(problem.contains("\"bad\"") && problem.contains(named), "{problem}");
            assert_eq!(config.servers[0].name, "good");
        }
    }

    #[test]
    fn a_wrong_file_says_where_or_what() {
        assert!(parse("{\n\"mcpServers\": {]").unwrap_err().contains("line 2"));
        assert!(parse("").unwrap_err().contains("mcpServers"));
        assert!(parse(&"[".repeat(100_000)).is_err());
    }
}
