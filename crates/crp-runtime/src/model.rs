//! A model's name, as people write it.

use std::str::FromStr;

use crp_providers::Server;

/// `local`, `local:HUB_REPO_OR_FILE` or `PROVIDER:NAME`.
#[derive(Debug, Clone)]
pub enum Model {
    /// An embedded one, which is the default if it has no name.
    Local(Option<String>),
    /// One of a server's.
    Served(Box<Server>, String),
}

impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (provider, name) = text.split_once(':').unwrap_or((text, ""));
        let name = (!name.is_empty()).then(|| name.to_owned());
        match (Server::named(provider), name) {
            (None, name) if provider.eq_ignore_ascii_case("local") => Ok(Self::Local(name)),
            (Some(server), Some(name)) => Ok(Self::Served(server.into(), name)),
            (Some(_), None) => Err(format!("name the model too, as {provider}:NAME")),
            (None, _) => Err(format!(
                "the providers are local, {}",
                Server::ALL.iter().map(Server::name).collect::<Vec<_>>().join(", ")
            )),
        }
    }
}
