//! A connection to one server.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crp_core::{ServerInfo, Tool, limits::MAX_RESULT_BYTES};
use rmcp::{
    RoleClient, ServiceExt,
    model::{self, ClientCapabilities, ClientConfig, Implementation, PaginatedRequestParams},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{process::Command, time::timeout};

use crate::{McpError, ServerConfig, Transport, error::describe, process::Process, tool::McpTool};

/// Long enough for `npx` or `uvx` to fetch a server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 10_000;
/// A result often comes twice in one message, as text and as data, and JSON escapes add to each.
const MAX_MESSAGE_BYTES: usize = 3 * MAX_RESULT_BYTES;

type Service = RunningService<RoleClient, ClientConfig>;

/// A running server and its tools. Dropping it kills its process; [`shut_down`](Self::shut_down)
/// lets it exit first.
pub struct McpServer {
    info: ServerInfo,
    tools: Vec<Arc<dyn Tool>>,
    service: Service,
    process: Option<Process>,
}

impl McpServer {
    /// Starts or reaches a server and lists its tools. A child starts in `working_folder` unless
    /// its entry names another.
    pub async fn connect(config: &ServerConfig, working_folder: &Path) -> Result<Self, McpError> {
        let mut process = None;
        let session = async {
            let service = open(config, working_folder, &mut process).await?;
            list_tools(&config.name, &service).await.map(|tools| (service, tools))
        };
        let session = timeout(START_TIMEOUT, session).await;
        let (service, listed) = match (session, &mut process) {
            (Ok(Ok(session)), _) => Ok(session),
            (Ok(Err(problem)), Some(process)) => Err(format!(
                "{}; run its command by hand to see why",
                process.last_words().await.unwrap_or(problem)
            )),
            (Ok(Err(problem)), None) => Err(problem),
            (Err(_), _) => Err(format!(
                "it did not answer in {} seconds; check that it is an MCP server",
                START_TIMEOUT.as_secs()
            )),
        }
        .map_err(|problem| McpError::Start { server: config.name.clone(), problem })?;

        for name in config
            .safety
            .keys()
            .filter(|name| *name != "*" && listed.iter().all(|tool| tool.name != **name))
        {
            tracing::warn!(
                "the MCP server {:?} has no tool {name:?}, so that safety setting does nothing",
                config.name
            );
        }
        let mut info = ServerInfo::new(&config.name);
        info.instructions = service.peer_info().and_then(|peer| peer.instructions.clone());
        info.roots = roots(&config.transport, working_folder);
        let tools = listed
            .into_iter()
            .map(|tool| Arc::new(McpTool::new(config, tool, service.peer().clone())) as _)
            .collect();
        Ok(Self { info, tools, service, process })
    }

    /// Its name, roots and instructions.
    pub fn info(&self) -> &ServerInfo {
        &self.info
    }

    /// Its tools. An id is the server's name, a dot and the tool's name.
    pub fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.tools
    }

    /// Closes the connection, and waits until the process has ended.
    pub async fn shut_down(self) {
        timeout(CLOSE_TIMEOUT, self.service.cancel()).await.ok();
        if let Some(process) = self.process {
            process.stop().await;
        }
    }
}

async fn open(
    config: &ServerConfig,
    working_folder: &Path,
    process: &mut Option<Process>,
) -> Result<Service, String> {
    // No roots are offered: a server may take them in place of the folders that it was confined to.
    let client = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("crp", env!("CARGO_PKG_VERSION")),
    );
    match &config.transport {
        Transport::Stdio { command, args, env, cwd } => {
            let folder = working_folder.join(cwd.as_deref().unwrap_or(Path::new("")));
            let (spawned, stdout, stdin) = Process::spawn(
                &config.name,
                Command::new(command).args(args).envs(env).current_dir(&folder),
            )
            .map_err(|error| {
                format!(
                    "cannot run {command:?} in {}: {error}; install it or correct its entry",
                    folder.display()
                )
            })?;
            *process = Some(spawned);
            let transport =
                AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
            client.serve(transport).await.map_err(|error| describe(&error))
        }
        Transport::Http { url, headers } => {
            let transport =
                StreamableHttpClientTransport::from_config(http_settings(url, headers)?);
            client.serve(transport).await.map_err(|error| {
                format!("{}; check its url and that it is running", describe(&error))
            })
        }
    }
}

fn http_settings(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransportConfig, String> {
    let mut settings = StreamableHttpClientTransportConfig::with_uri(url);
    (settings.max_sse_event_size, settings.max_json_response_size) =
        (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
    for (name, value) in headers {
        let (Ok(name), Ok(value)) = (name.parse(), value.parse()) else {
            return Err(format!("its header {name:?} has a character that HTTP does not allow"));
        };
        settings.custom_headers.insert(name, value);
    }
    Ok(settings)
}

async fn list_tools(server: &str, service: &Service) -> Result<Vec<model::Tool>, String> {
    let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
    if service.peer_info().is_some_and(|peer| peer.capabilities.tools.is_none()) {
        // It may offer only prompts or resources, and then need not know the method.
        return Ok(service.list_tools(None).await.map(|page| page.tools).unwrap_or_default());
    }
    let mut cursor = None;
    loop {
        let page = service
            .list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor)))
            .await
            .map_err(|error| describe(&error))?;
        tools.extend(page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())));
        let Some(next) = page.next_cursor else { return Ok(tools) };
        if !cursors.insert(next.clone()) || cursors.len() >= MAX_PAGES {
            tracing::warn!(
                "the MCP server {server:?} never ends its list of tools; using the first {}",
                tools.len()
            );
            return Ok(tools);
        }
        cursor = Some(next);
    }
}

/// The folders on a server's command line, which is how most are told where to work.
fn roots(transport: &Transport, working_folder: &Path) -> Vec<PathBuf> {
    let Transport::Stdio { args, cwd, .. } = transport else { return Vec::new() };
    let base = working_folder.join(cwd.as_deref().unwrap_or(Path::new("")));
    // `uv --directory DIR run server` names the server's own code.
    let is_code = |at: usize| {
        at > 0
            && matches!(
                args[at - 1].as_str(),
                "--directory" | "--project" | "--from" | "--prefix" | "-m"
            )
    };
    let values = args
        .iter()
        .enumerate()
        .filter(|&(at, _)| !is_code(at))
        .map(|(_, arg)| arg.rsplit('=').next().unwrap_or(arg));
    let folders = values
        .filter(|value| !value.is_empty())
        .filter_map(|value| base.join(value).canonicalize().ok());
    folders.filter(|path| path.is_dir()).collect()
}
