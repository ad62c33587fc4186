//! A model's name, as people write it.

use std::{str::FromStr, sync::Arc};

use crp_providers::{Endpoint, HttpProvider, Server};

use crate::{Error, Provider};

/// `local`, `local:HUB_REPO_OR_FILE` or `PROVIDER:NAME`.
#[derive(Debug, Clone)]
pub enum Model {
    /// An embedded one, which is the default if it has no name.
    Local(Option<String>),
    /// One of a server's.
    Served(Box<Server>, String),
}

impl Model {
    pub(crate) async fn load(&self) -> Result<Arc<dyn Provider>, Error> {
        match self {
            Self::Served(server, name) => Ok(Arc::new(
                HttpProvider::connect(Endpoint::new(**server, None)?, name, None).await?,
            )),
            #[cfg(feature = "local")]
            Self::Local(name) => {
                let source = name.as_deref().map_or(Ok(Default::default()), str::parse)?;
                Ok(Arc::new(crp_local::LocalModel::load(&source, &crate::folders::hub()).await?))
            }
            #[cfg(not(feature = "local"))]
            Self::Local(_) => Err(Error::NoProvider),
        }
    }
}

impl FromStr for Model {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (provider, name) = text.split_once(':').unwrap_or((text, ""));
        let name = (!name.is_empty()).then(|| name.to_owned());
        match (Server::named(provider), name) {
            (None, name) if provider.eq_ignore_ascii_case("local") => Ok(Self::Local(name)),
            (Some(server), Some(name)) => Ok(Self::Served(server.into(), name)),
            (Some(_), None) => {
                Err(Error::ModelName(format!("name the model too, as {provider}:NAME")))
            }
            (None, _) => Err(Error::ModelName(format!(
                "the providers are local, {}",
                Server::ALL.iter().map(Server::name).collect::<Vec<_>>().join(", ")
            ))),
        }
    }
}
