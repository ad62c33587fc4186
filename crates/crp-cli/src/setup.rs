//! From options to a model, tools and a store.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use crp::{
    Client, ClientBuilder, Embedder, Provider, Toolbox, folders,
    local::{Hub, LocalModel, MiniLm, ModelSource},
    mcp::McpConfig,
    providers::HttpProvider,
    tcf::Fabric,
};

use crate::{
    arguments::{EmbedderChoice, GateOptions, Model, ModelOptions, RetrievalOptions, ToolOptions},
    exit::bad_input,
    key, terminal,
};

fn hub() -> Hub {
    folders::hub().with_progress(terminal::show_progress)
}

impl ModelOptions {
    pub async fn provider(&self) -> Result<Arc<dyn Provider>> {
        match &self.model {
            Model::Local(_) if self.base_url.is_some() || self.context_window.is_some() => {
                Err(bad_input(
                    "--base-url and --context-window are for a model server; add --model PROVIDER:NAME",
                ))
            }
            Model::Local(name) => {
                let source = name.as_deref().map_or(Ok(ModelSource::default()), str::parse)?;
                Ok(Arc::new(LocalModel::load(&source, &hub()).await?))
            }
            Model::Served(server, name) => {
                let provider = HttpProvider::new(*server, name, self.base_url.as_deref())
                    .map_err(bad_input)?;
                let window = self.context_window.unwrap_or(provider.context_window());
                Ok(Arc::new(provider.with_context_window(window)))
            }
        }
    }

    /// A builder with everything but the policy and the reviewer.
    pub fn client(
        &self,
        provider: Arc<dyn Provider>,
        toolbox: Toolbox,
        store: Fabric,
    ) -> Result<ClientBuilder> {
        let profile = self.capability_profile.unwrap_or_else(|| provider.profile());
        Ok(Client::builder()
            .provider(provider)
            .profile(profile)
            .toolbox(toolbox)
            .store(store)
            .master_key(key::master_key()?))
    }
}

impl RetrievalOptions {
    pub async fn embedder(&self) -> Result<Option<Arc<dyn Embedder>>> {
        Ok(match self.embedder {
            EmbedderChoice::Minilm => Some(Arc::new(MiniLm::load(&hub()).await?)),
            EmbedderChoice::None => None,
        })
    }
}

pub fn store(embedder: Option<Arc<dyn Embedder>>) -> Fabric {
    embedder.map_or_else(Fabric::default, folders::fabric)
}

impl ToolOptions {
    pub async fn toolbox(&self) -> Result<Toolbox> {
        let mut toolbox = Toolbox::new();
        toolbox.set_timeout(Duration::from_secs(self.tool_timeout));
        if let Some(folder) = &self.dir {
            toolbox.add_folder(folder)?;
        }
        if let Some(file) = &self.mcp {
            add_servers(&mut toolbox, McpConfig::load(file)?).await?;
        }
        if self.basics || self.mcp.is_none() {
            toolbox.add_basics()?;
        }
        for (tool, class) in &self.safety {
            toolbox.set_safety(tool, *class)?;
        }
        Ok(toolbox)
    }
}

/// A bad server is a warning, unless it leaves no tools at all.
async fn add_servers(toolbox: &mut Toolbox, config: McpConfig) -> Result<()> {
    let mut problems = config.problems;
    problems.extend(toolbox.add_mcp(&config.servers).await);
    let fatal = problems.pop_if(|_| toolbox.descriptors().is_empty());
    problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    match fatal {
        Some(problem) if config.servers.is_empty() => Err(bad_input(problem)),
        Some(problem) => bail!(problem),
        None => Ok(()),
    }
}

impl GateOptions {
    /// The policy, with each tool that it names checked against `toolbox`. A misspelt
    /// `block-tools` would otherwise block nothing.
    pub fn policy(&self, toolbox: &Toolbox) -> Result<crp::Policy> {
        let mut policy = self.policy.clone().unwrap_or_default();
        for tools in policy.allowed_tools.iter_mut().chain([&mut policy.blocked_tools]) {
            let ids = tools
                .iter()
                .map(|tool| toolbox.find(tool.as_str()).map(|found| found.capability_id.clone()));
            *tools = ids.collect::<Result<_, _>>().map_err(|error| {
                bad_input(format!("in --policy, {error}; see `crp tools list`"))
            })?;
        }
        Ok(policy)
    }
}
