//! llama.cpp's server, with four slots.

use std::{path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use crp::{
    local::LocalModel,
    protocol::{ModelReply, ModelRequest, Usage},
};
use serde_json::{Value, json};

use crate::bench::gateway::server::{Server, free_port};

pub(super) struct Llama {
    server: Server,
    http: reqwest::Client,
}

impl Llama {
    pub(super) async fn start(program: &Path, model: &Path) -> Result<Self> {
        let (mut command, port, threads) =
            (Command::new(program), free_port()?, LocalModel::threads().to_string());
        command.arg("--model").arg(model).args([
            "--port",
            &port,
            "--threads",
            &threads,
            "--threads-batch",
            &threads,
        ]);
        command.args(["--parallel", "4", "--ctx-size", "12288", "--jinja", "--log-disable"]);
        let llama = Self {
            server: Server::start(&mut command, &port).await?,
            http: reqwest::Client::builder().no_proxy().build()?,
        };
        // It listens before it has loaded the model.
        while !llama
            .http
            .get(format!("{}/health", llama.server.url))
            .send()
            .await?
            .status()
            .is_success()
        {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Ok(llama)
    }

    pub(super) async fn complete(&self, request: &ModelRequest) -> Result<ModelReply> {
        let mut body = json!({
            "messages": request.messages, "max_tokens": request.max_tokens, "temperature": 0,
            "chat_template_kwargs": {"enable_thinking": false},
        });
        if let Some(schema) = request.contract.schema() {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
        }
        let sent =
            self.http.post(format!("{}/chat/completions", self.server.url)).json(&body).send();
        let body: Value = sent.await?.json().await?;
        ensure!(body["error"].is_null(), "llama.cpp said: {}", body["error"]);
        let count = |key: &str| body["timings"][key].as_u64().unwrap_or_default() as usize;
        let mut reply =
            ModelReply::new(body["choices"][0]["message"]["content"].as_str().unwrap_or_default());
        let cached_tokens = count("cache_n");
        reply.usage = Usage {
            prompt_tokens: cached_tokens + count("prompt_n"),
            cached_tokens,
            completion_tokens: count("predicted_n"),
        };
        Ok(reply)
    }
}
