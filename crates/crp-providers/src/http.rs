//! One chat request over HTTP.

use std::time::Duration;

use async_trait::async_trait;
use crp_core::{
    CapabilityProfile, ModelReply, ModelRequest, Provider, ProviderError,
    limits::MAX_REPLY_BYTES,
    text::{error_chain, one_line},
};
use reqwest::{StatusCode, Url};
use serde_json::Value;

use crate::{Server, dialect::error_message};

const DEFAULT_WINDOW: usize = 8192;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a server on a laptop to load its model first.
const REPLY_TIMEOUT: Duration = Duration::from_secs(600);

/// A model behind an OpenAI-style or Ollama API.
pub struct HttpProvider {
    server: Server,
    model: String,
    id: String,
    url: Url,
    key: Option<String>,
    window: usize,
    client: reqwest::Client,
}

impl HttpProvider {
    /// `model` on `server`, at its usual address unless `base_url` gives another. The API key, if
    /// any, comes from the server's own environment variable.
    pub fn new(server: Server, model: &str, base_url: Option<&str>) -> Result<Self, ProviderError> {
        let base_url = base_url.unwrap_or(server.base_url);
        let url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = url else {
            return Err(ProviderError::Failed(format!(
                "the base URL must be an http or https address, such as {}",
                server.base_url
            )));
        };
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), server.dialect.path()));
        let client = reqwest::Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REPLY_TIMEOUT)
            .build();
        Ok(Self {
            server,
            model: model.into(),
            id: format!("{}:{model}", server.name()),
            url,
            key: std::env::var(server.key_variable).ok().filter(|key| !key.is_empty()),
            window: DEFAULT_WINDOW,
            client: client.map_err(|error| ProviderError::Failed(error_chain(&error)))?,
        })
    }

    /// Sends this key instead of the environment's.
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into()).filter(|key| !key.is_empty());
        self
    }

    /// Sets the size of the model's window, which is otherwise taken to be 8,192 tokens.
    pub fn with_context_window(mut self, tokens: usize) -> Self {
        self.window = tokens;
        self
    }

    /// The address without any password or query in it.
    fn shown_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    async fn post(&self, body: &Value) -> Result<(StatusCode, Vec<u8>), ProviderError> {
        let unreachable = |error: reqwest::Error| {
            let cause = error_chain(&error.without_url());
            ProviderError::Unreachable {
                url: self.shown_url(),
                cause: cause.rsplit(": ").next().unwrap_or_default().into(),
            }
        };
        let mut request = self.client.post(self.url.clone()).json(body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let mut response = request.send().await.map_err(unreachable)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(ProviderError::Failed(format!(
                    "{} sent more than the limit of {MAX_REPLY_BYTES} bytes",
                    self.shown_url()
                )));
            }
        }
        Ok((response.status(), bytes))
    }

    fn refusal(&self, status: StatusCode, said: &str) -> ProviderError {
        // Some servers quote the key that they refuse.
        let said =
            self.key.as_ref().map_or_else(|| said.to_owned(), |key| said.replace(key, "[key]"));
        let advice = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("set {}", self.server.key_variable)
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                "try again later".into()
            }
            _ => format!(
                "check the model's name and the base URL, which has the form {}",
                self.server.base_url
            ),
        };
        ProviderError::Failed(format!(
            "{} gave no reply ({status}): {}; {advice}",
            self.shown_url(),
            one_line(&said, 300)
        ))
    }
}

#[async_trait]
impl Provider for HttpProvider {
    fn id(&self) -> &str {
        &self.id
    }

    fn context_window(&self) -> usize {
        self.window
    }

    fn profile(&self) -> CapabilityProfile {
        self.server.profile
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let dialect = self.server.dialect;
        let (status, bytes) =
            self.post(&dialect.request(&self.model, request, self.window)).await?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match (error_message(&body), dialect.reply(&body)) {
            (None, Some(reply)) if status.is_success() => Ok(reply),
            (said, _) => {
                Err(self.refusal(status, said.unwrap_or(&String::from_utf8_lossy(&bytes))))
            }
        }
    }
}
