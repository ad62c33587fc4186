//! What reaches the model when a caller sends many tools, or a long history.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use crp::{
    Client, Embedder, Provider,
    local::{LocalModel, MiniLm, ModelSource},
    protocol::EmbedError,
    providers::{Endpoint, HttpProvider, Server},
    tcf::Fabric,
};
use crp_gateway::Gateway;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    load::{question, tools},
    mock::{Mock, contents},
};
use crate::bench::{Figure, world::PROFILE};

/// How many of the catalogue's cases are sent, spread evenly over them.
const CASES: usize = 100;

struct Counted {
    real: MiniLm,
    texts: Mutex<Vec<String>>,
}

impl Embedder for Counted {
    fn id(&self) -> &str {
        self.real.id()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let mut seen = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        seen.extend(texts.iter().map(|&text| text.to_owned()));
        self.real.embed(texts)
    }
}

struct Rig {
    url: String,
    mock: Mock,
    embedder: Arc<Counted>,
    tokenizer: LocalModel,
}

pub async fn measure(catalogue: &Path) -> Result<Vec<Figure>> {
    let (mock, hub, index) = (Mock::start().await?, crp::folders::hub(), tempfile::tempdir()?);
    let embedder = Arc::new(Counted { real: MiniLm::load(&hub).await?, texts: Mutex::default() });
    let endpoint = Endpoint::new(Server::named("vllm").context("vllm")?, Some(&mock.url))?;
    let provider = Arc::new(HttpProvider::connect(endpoint, "mock", None).await?);
    let client =
        Client::builder().provider(provider).profile(PROFILE).capability_store(Fabric::default());
    let gateway =
        Gateway::new(client.build().await?).rank_tools(embedder.clone(), Some(index.path().into()));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1/chat/completions", listener.local_addr()?);
    tokio::spawn(gateway.serve(listener, std::future::pending()));

    let tokenizer = LocalModel::load(&ModelSource::default(), &hub).await?;
    let rig = Rig { url, mock, embedder, tokenizer };
    let mut figures = rig.many_tools(catalogue).await?;
    for turns in [2, 200] {
        let earlier = (1..turns).flat_map(|turn| {
            let function = json!({"name": "get_shelf", "arguments": format!(r#"{{"parcel": "P-1-{turn}"}}"#)});
            [
                question(&format!("P-1-{turn}")),
                json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}),
                json!({"role": "tool", "tool_call_id": "1", "content": format!("shelf S-1-{turn}")}),
                json!({"role": "assistant", "content": format!("It is on shelf S-1-{turn}.")}),
            ]
        });
        let tokens = rig
            .send(earlier.chain([question("P-1-0")]).collect(), &tools(40))
            .await?
            .context("the model was not asked")?;
        let figure =
            Figure::new(format!("prompt for a history of {turns} turns"), tokens as f64, "tokens");
        figures.push(figure.at_most(PROFILE.frame_tokens() as f64));
    }
    Ok(figures)
}

impl Rig {
    async fn many_tools(&self, catalogue: &Path) -> Result<Vec<Figure>> {
        let read = |name| {
            let path = catalogue.join(name);
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let listed: Value = read("tools.json")?.parse()?;
        let as_function = |tool: &Value| {
            let function = json!({"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]});
            json!({"type": "function", "function": function})
        };
        let mut tools =
            Vec::from_iter(listed["tools"].as_array().into_iter().flatten().map(as_function));
        let cases: Vec<Value> =
            read("cases.jsonl")?.lines().map(str::parse).collect::<Result<_, _>>()?;
        let sent = self.tokenizer.count_tokens(&json!(tools).to_string());
        let mut figures = vec![Figure::new(
            format!("{} tools as they are sent", tools.len()),
            sent as f64,
            "tokens",
        )];

        let embedded = async |when: &str, tools: &[Value]| {
            self.send(vec![question("P-1-0")], tools).await?;
            let texts = std::mem::take(
                &mut *self.embedder.texts.lock().unwrap_or_else(PoisonError::into_inner),
            );
            let embedded = texts.iter().filter(|text| !text.contains("P-1-0")).count() as f64;
            anyhow::Ok(Figure::new(
                format!("  texts embedded beside the request, {when}"),
                embedded,
                "",
            ))
        };
        figures.push(embedded("at first", &tools).await?.at_least(1.0));
        figures.push(embedded("when they are sent again", &tools).await?.at_most(0.0));
        tools.reverse();
        figures.push(embedded("in another order", &tools).await?.at_most(0.0));
        let mut sizes = Vec::new();
        for case in cases.iter().step_by(cases.len().div_ceil(CASES).max(1)) {
            sizes.extend(
                self.send(vec![json!({"role": "user", "content": case["query"]})], &tools).await?,
            );
        }
        sizes.sort();
        let largest = *sizes.last().context("there are no cases")? as f64;
        figures.extend([
            Figure::new(
                format!("  prompt, median of the {} that had one", sizes.len()),
                sizes[sizes.len() / 2] as f64,
                "tokens",
            ),
            Figure::new("  largest prompt", largest, "tokens").at_most(999.0),
        ]);
        Ok(figures)
    }

    /// Gives the tokens of the largest prompt that it led to, unless the runtime answered with a question of its own.
    async fn send(&self, messages: Vec<Value>, tools: &[Value]) -> Result<Option<usize>> {
        let request = reqwest::Client::builder().no_proxy().build()?.post(&self.url);
        let reply = request.json(&json!({"messages": messages, "tools": tools})).send().await?;
        // The mock's replies fit only its own tool, so a run may halt or fail once it has been asked again.
        let (status, body) = (reply.status().as_u16(), reply.json::<Value>().await?);
        ensure!(matches!(status, 200 | 451) || body["error"]["code"] == "model_error", "{body}");
        let tokens =
            |sent: &Value| contents(sent).map(|text| self.tokenizer.count_tokens(text)).sum();
        Ok(self.mock.take_requests().iter().map(tokens).max())
    }
}
