//! A scripted model and some tools, around the real client and a real store.

use std::{
    convert::Infallible,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use crp::{
    CapabilityProfile, Client, ClientBuilder, FnTool, Provider, SqliteSessions, async_trait,
    protocol::{ModelReply, ModelRequest, ProviderError, chain::MasterKey, mention},
    tcf::Fabric,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub const PROFILE: CapabilityProfile = CapabilityProfile::SmallLocal;
pub const READ_ALL: &str = "Get the pressure of every sensor.";

/// Who writes the calls of a long request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// The model copies the id, so the runtime learns to.
    Mapped,
    /// The model adds an argument that no mapping can give, so it is asked every time.
    Model,
}

/// Calls the first tool of each frame, with the first code in the step as its `id`, or the first
/// number as its `key`.
pub struct Script {
    choice: Choice,
    tokenizer: Option<Arc<dyn Provider>>,
    first_prompt: Mutex<String>,
}

impl Script {
    pub fn new(choice: Choice, tokenizer: Option<&Arc<dyn Provider>>) -> Arc<Self> {
        Arc::new(Self { choice, tokenizer: tokenizer.cloned(), first_prompt: Mutex::default() })
    }

    /// The first prompt since this was last emptied.
    pub fn first_prompt(&self) -> MutexGuard<'_, String> {
        self.first_prompt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Provider for Script {
    fn id(&self) -> &str {
        "script"
    }

    fn context_window(&self) -> usize {
        4096
    }

    fn profile(&self) -> CapabilityProfile {
        PROFILE
    }

    fn count_tokens(&self, text: &str) -> usize {
        self.tokenizer.as_ref().map_or(text.len().div_ceil(3), |model| model.count_tokens(text))
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let prompt = request.messages.last().map_or("", |message| &message.content);
        let mut first = self.first_prompt();
        if first.is_empty() {
            first.push_str(prompt);
        }
        let Some(schema) = request.contract.schema() else {
            return Ok(ModelReply::new("That is what the output says."));
        };
        let tool = &schema.get("items").unwrap_or(schema)["anyOf"][0]["properties"];
        let step = prompt.rsplit("\n\n").next().unwrap_or_default();
        let id = step.split_whitespace().map(mention::bare).find(|word| mention::is_code(word));
        let mut arguments = id
            .filter(|_| tool["arguments"]["properties"]["id"].is_object())
            .map_or(json!({}), |id| json!({"id": id}));
        if tool["arguments"]["properties"]["key"].is_object() {
            arguments["key"] = step.split(' ').find(|word| word.parse::<u32>().is_ok()).into();
        }
        if self.choice == Choice::Model {
            arguments["nonce"] = fastrand::u32(..).into();
        }
        Ok(ModelReply::new(
            json!({"name": tool["name"]["enum"][0], "arguments": arguments}).to_string(),
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct One {
    pub id: String,
}

pub fn key() -> MasterKey {
    MasterKey::from_bytes([7; 32])
}

pub fn builder(folder: &Path, script: Arc<Script>) -> Result<ClientBuilder> {
    let sessions = Arc::new(SqliteSessions::open_in(folder)?);
    Ok(Client::builder()
        .provider(script)
        .capability_store(Fabric::default())
        .session_store(sessions)
        .master_key(key()))
}

pub fn sensor(number: u32) -> String {
    format!("S-{number}")
}

/// Its number is often another sensor's, so that a search by number alone is not enough.
pub fn reading(id: &str) -> String {
    let mut random =
        fastrand::Rng::with_seed(id.bytes().fold(0, |seed, byte| seed * 131 + u64::from(byte)));
    format!("pressure {} kPa, checksum {:08x}", random.u32(..10_000), random.u32(..))
}

pub async fn sensors(folder: &Path, script: Arc<Script>, count: u32) -> Result<Client> {
    let list = move |Nothing {}| async move {
        Ok::<_, Infallible>((0..count).map(sensor).collect::<Vec<_>>())
    };
    let read = |One { id }| async move { Ok::<_, Infallible>(reading(&id)) };
    let builder = builder(folder, script)?
        .tool(FnTool::new("list_sensors", "List the ids.", list)?)
        .tool(FnTool::new("read_sensor", "Get the pressure that a sensor reads.", read)?);
    Ok(builder.build().await?)
}
