//! The embedded engine against Ollama, on the same GGUF file, prompts, schemas and threads.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use crp::{
    Provider,
    local::{LocalModel, ModelSource},
    protocol::{Contract, Message, ModelRequest, Role, Usage},
};
use serde_json::{Value, json};

use super::Figure;

const CALLING: &str = "You are an expert in calling functions. Reply only with a call: {\"name\": \"function_name\", \"arguments\": {...}}\n\nYou have access to the following tools:\n";
/// A tool's name, its description, its arguments with their types, and a request for it.
const CALLS: [(&str, &str, &str, &str); 6] = [
    (
        "tide_times",
        "Get the times of high and low water at a harbour.",
        "harbour:string days:integer",
        "When is high water at Falmouth over the next 3 days?",
    ),
    (
        "book_repair",
        "Book a bicycle in for a repair.",
        "customer:string job:string urgent:boolean",
        "Book an urgent brake bleed for the Harbour Cafe.",
    ),
    (
        "convert_money",
        "Convert an amount between two currencies.",
        "amount:number from:string to:string",
        "How much is 245.50 EUR in NOK?",
    ),
    (
        "read_file",
        "Read a text file in the working folder.",
        "path:string",
        "What does notes/kiln-schedule.md say?",
    ),
    (
        "set_kiln",
        "Set a kiln's temperature and how long it is held.",
        "kiln:string celsius:integer minutes:integer",
        "Hold kiln K-204 at 1240 degrees for 45 minutes.",
    ),
    (
        "find_trains",
        "Find trains between two stations on a date.",
        "origin:string destination:string date:string",
        "Find me a train from Bergen to Oslo on 2027-03-14.",
    ),
];
const TOPICS: [&str; 3] = ["Lighthouses", "Bread", "Glaciers"];
const PASSAGE: &str = include_str!("../../../LICENSE-APACHE");
const PASSAGE_WORDS: usize = 250;
const OUTPUT_TOKENS: usize = 64;

#[derive(Args)]
#[group(id = "engine")]
pub struct Options {
    /// A model that an Ollama on this machine has, whose file both engines then run
    #[arg(long, value_name = "MODEL")]
    pub ollama: Option<String>,
    /// Where that Ollama listens
    #[arg(long, value_name = "URL", default_value = "http://localhost:11434")]
    ollama_url: String,
}

enum Engine<'a> {
    Embedded(Box<LocalModel>),
    Ollama { url: &'a str, model: &'a str },
}

async fn post(url: &str, route: &str, body: &Value) -> Result<Value> {
    let sent = reqwest::Client::new()
        .post(format!("{}/api/{route}", url.trim_end_matches('/')))
        .json(body)
        .send();
    let reply: Value = sent.await.context("cannot reach Ollama")?.json().await?;
    ensure!(reply["error"].is_null(), "Ollama said: {}", reply["error"]);
    Ok(reply)
}

impl Engine<'_> {
    /// The reply, its token counts, and the seconds that it took.
    async fn time(&self, request: &ModelRequest) -> Result<(String, Usage, f64)> {
        let start = Instant::now();
        let (text, usage) = match self {
            Self::Embedded(model) => {
                model.complete(request).await.map(|reply| (reply.text, reply.usage))?
            }
            Self::Ollama { url, model } => {
                let options = json!({"temperature": 0, "repeat_penalty": 1, "num_predict": request.max_tokens, "num_thread": LocalModel::threads()});
                let body = json!({"model": model, "messages": request.messages, "stream": false, "think": false, "format": request.contract.schema(), "options": options});
                let reply = post(url, "chat", &body).await?;
                let count = |key: &str| reply[key].as_u64().unwrap_or_default() as usize;
                let usage = Usage {
                    prompt_tokens: count("prompt_eval_count"),
                    cached_tokens: 0,
                    completion_tokens: count("eval_count"),
                };
                (reply["message"]["content"].as_str().unwrap_or_default().into(), usage)
            }
        };
        Ok((text, usage, start.elapsed().as_secs_f64()))
    }
}

/// Work done and seconds taken, for each engine.
#[derive(Default)]
struct Tally([(f64, f64); 2]);

impl Tally {
    fn add(&mut self, engine: usize, work: usize, seconds: f64) {
        self.0[engine].0 += work as f64;
        self.0[engine].1 += seconds;
    }

    fn rates(&self) -> [f64; 2] {
        self.0.map(|(work, seconds)| work / seconds)
    }
}

pub async fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (url, model) =
        (&options.ollama_url, options.ollama.as_deref().context("name a model with --ollama")?);
    let shown = post(url, "show", &json!({"model": model})).await?;
    let file = shown["modelfile"]
        .as_str()
        .and_then(|text| text.lines().find_map(|line| line.strip_prefix("FROM ")));
    let source =
        ModelSource::Path(file.context("Ollama did not say where the model's file is")?.into());
    let engines = [
        Engine::Embedded(LocalModel::load(&source, &crp::folders::hub()).await?.into()),
        Engine::Ollama { url, model },
    ];
    let (mut calls, mut reading, mut writing) =
        (Tally::default(), Tally::default(), Tally::default());

    // The first call loads the model and caches the standing instructions. The engines then take
    // turns, so that a busy spell on the machine slows both.
    eprintln!("calls");
    for (number, case) in CALLS.iter().enumerate() {
        for (index, engine) in engines.iter().enumerate() {
            let (text, _, seconds) = engine.time(&call(case)).await?;
            ensure!(
                serde_json::from_str::<Value>(&text).is_ok_and(|call| call["name"] == case.0),
                "an engine made no call: {text}"
            );
            if number > 0 {
                calls.add(index, 1, seconds);
            }
        }
    }
    eprintln!("reading and writing");
    let words: Vec<_> = PASSAGE.split_whitespace().collect();
    for (topic, passage) in TOPICS.iter().zip(words.chunks(PASSAGE_WORDS)) {
        let request = |system: String, user: String, tokens| {
            ModelRequest::new(
                vec![Message::new(Role::System, system), Message::new(Role::User, user)],
                Contract::Text,
                tokens,
            )
        };
        // A new subject has nothing to copy, so the embedded engine's guesses give it little.
        let essay = |tokens| {
            request(format!("{topic} are your subject."), "Write a long essay.".into(), tokens)
        };
        for (index, engine) in engines.iter().enumerate() {
            let (_, usage, seconds) =
                engine.time(&request(passage.join(" "), "Summarise that.".into(), 1)).await?;
            reading.add(index, usage.prompt_tokens, seconds);
            // Once the prompt is cached, the time is all writing.
            engine.time(&essay(1)).await?;
            let (_, usage, seconds) = engine.time(&essay(OUTPUT_TOKENS)).await?;
            writing.add(index, usage.completion_tokens, seconds);
        }
    }

    let [call, their_call] = calls.rates().map(f64::recip);
    let ([read, their_read], [written, their_written]) = (reading.rates(), writing.rates());
    Ok(vec![
        Figure::new("threads", LocalModel::threads() as f64, ""),
        Figure::new("time for a constrained call", call, "s"),
        Figure::new("  time for Ollama's", their_call, "s"),
        Figure::new("  time against Ollama's", call / their_call, "x").at_most(0.5),
        Figure::new("prompt tokens a second", read, ""),
        Figure::new("  Ollama's", their_read, ""),
        Figure::new("  against Ollama's", read / their_read, "x").at_least(1.5),
        Figure::new("output tokens a second", written, ""),
        Figure::new("  Ollama's", their_written, ""),
        Figure::new("  against Ollama's", written / their_written, "x").at_least(1.0),
    ])
}

fn call(&(name, description, arguments, request): &(&str, &str, &str, &str)) -> ModelRequest {
    let closed = |properties: serde_json::Map<String, Value>| json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties, "additionalProperties": false});
    let arguments = arguments.split(' ').filter_map(|argument| argument.split_once(':'));
    let arguments =
        closed(arguments.map(|(name, kind)| (name.into(), json!({"type": kind}))).collect());
    let tool =
        json!({"name": name, "description": description, "parameters": arguments["properties"]});
    let schema = closed(
        [("name".into(), json!({"enum": [name]})), ("arguments".into(), arguments)]
            .into_iter()
            .collect(),
    );
    let messages = vec![
        Message::new(Role::System, format!("{CALLING}<tools>[{tool}]</tools>")),
        Message::new(Role::User, request),
    ];
    ModelRequest::new(messages, Contract::ToolCall(schema), 200)
}
