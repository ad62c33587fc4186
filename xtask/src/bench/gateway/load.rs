//! Conversations as an OpenAI client has them, each with markers of its own.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::task::JoinSet;

use super::{mock::MARKER, server::KEY};

const TURNS: u32 = 4;
const LONE_CONVERSATIONS: u32 = 50;
const OTHERS: [&str; 8] =
    ["invoice", "ticket", "flight", "recipe", "song", "disk", "sensor", "contract"];

#[derive(Clone)]
pub struct Traffic {
    http: reqwest::Client,
    tools: Option<Box<RawValue>>,
    conversations: Arc<AtomicU64>,
}

pub struct Load {
    pub requests: usize,
    pub errors: u64,
    pub mixed: u64,
    pub rate: f64,
    pub median_ms: f64,
    pub slowest_ms: f64,
    pub lone_ms: f64,
    /// The peak in the second quarter, and in the last.
    pub memory: [u64; 2],
}

#[derive(Default)]
struct Tally {
    times: Vec<Duration>,
    errors: u64,
    mixed: u64,
}

impl Tally {
    fn percentile_ms(&mut self, share: f64) -> f64 {
        self.times.sort();
        let at = (self.times.len() as f64 * share) as usize;
        self.times.get(at).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
    }
}

#[derive(Serialize)]
struct Request<'a> {
    model: &'a str,
    messages: &'a [Value],
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a RawValue>,
}

pub fn tools(count: usize) -> Vec<Value> {
    let tool = |name: String, about: String, argument: &str| {
        let parameters = json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
        json!({"type": "function", "function": {"name": name, "description": about, "parameters": parameters}})
    };
    let others = OTHERS.iter().cycle().zip(1..).map(|(thing, n)| {
        tool(format!("check_{thing}_{n}"), format!("Check a {thing} of kind {n}."), thing)
    });
    let own = tool("get_shelf".into(), "Get the shelf of a parcel.".into(), "parcel");
    [own].into_iter().chain(others).take(count).collect()
}

pub fn question(parcel: &str) -> Value {
    json!({"role": "user", "content": format!("Get the shelf of parcel {parcel}.")})
}

impl Traffic {
    pub fn new(count: usize) -> Result<Self> {
        let http =
            reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(120)).build()?;
        let tools = Some(serde_json::value::to_raw_value(&tools(count))?).filter(|_| count > 0);
        Ok(Self { http, tools, conversations: Arc::default() })
    }

    /// One conversation at a time, and then `sessions` of them, each sending as soon as it is answered.
    pub async fn send(
        &self,
        url: &str,
        sessions: u32,
        lasting: Duration,
        mut memory: impl FnMut() -> u64,
    ) -> Result<Load> {
        let (url, mut lone) = (format!("{url}/chat/completions"), Tally::default());
        for _ in 0..LONE_CONVERSATIONS {
            self.converse(&url, Instant::now() + Duration::from_secs(120), &mut lone).await?;
        }
        let (start, mut tasks, mut peaks) = (Instant::now(), JoinSet::new(), [0; 4]);
        for _ in 0..sessions {
            tasks.spawn(self.clone().keep_up(url.clone(), start + lasting));
        }
        while let Some(peak) = peaks.get_mut(start.elapsed().div_duration_f64(lasting / 4) as usize)
        {
            *peak = memory().max(*peak);
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        let mut all = Tally { mixed: lone.mixed, ..Tally::default() };
        for Tally { times, errors, mixed } in tasks.join_all().await {
            all.times.extend(times);
            (all.errors, all.mixed) = (all.errors + errors, all.mixed + mixed);
        }
        Ok(Load {
            requests: all.times.len(),
            errors: all.errors,
            mixed: all.mixed,
            rate: all.times.len() as f64 / start.elapsed().as_secs_f64(),
            median_ms: all.percentile_ms(0.5),
            slowest_ms: all.percentile_ms(0.99),
            lone_ms: lone.percentile_ms(0.5),
            memory: [peaks[1], peaks[3]],
        })
    }

    async fn keep_up(self, url: String, end: Instant) -> Tally {
        let mut tally = Tally::default();
        while Instant::now() < end {
            if let Err(error) = self.converse(&url, end, &mut tally).await {
                tally.errors += 1;
                if tally.errors == 1 {
                    eprintln!("{error:#}");
                }
            }
        }
        tally
    }

    async fn converse(&self, url: &str, end: Instant, tally: &mut Tally) -> Result<()> {
        let (own, mut messages) =
            (self.conversations.fetch_add(1, Relaxed).to_string(), Vec::new());
        let mut ask = async |messages: &[Value], expected: &str| {
            let start = Instant::now();
            let request = Request { model: "mock", messages, tools: self.tools.as_deref() };
            let text =
                self.http.post(url).bearer_auth(&*KEY).json(&request).send().await?.text().await?;
            let message = text.parse::<Value>()?.pointer_mut("/choices/0/message").map(Value::take);
            let message = message.with_context(|| text.clone())?;
            tally.mixed += u64::from(MARKER.captures_iter(&text).any(|marker| marker[1] != own));
            ensure!(text.contains(expected), "{expected} is not in {text}");
            tally.times.push(start.elapsed());
            Ok(message)
        };
        for turn in (0..TURNS).take_while(|_| Instant::now() < end) {
            let [parcel, shelf] = ["P", "S"].map(|kind| format!("{kind}-{own}-{turn}"));
            messages.push(question(&parcel));
            let mut reply = ask(&messages, &parcel).await?;
            if self.tools.is_some() {
                let id = reply["tool_calls"][0]["id"]
                    .as_str()
                    .with_context(|| format!("no call: {reply}"))?;
                let result = json!({"role": "tool", "tool_call_id": id, "content": format!("shelf {shelf}")});
                messages.extend([reply, result]);
                reply = ask(&messages, &shelf).await?;
            }
            messages.push(reply);
        }
        Ok(())
    }
}
