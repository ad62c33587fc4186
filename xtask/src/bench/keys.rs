//! Requests that are each sent twice with one idempotency key, to two replicas that are killed at random. The tool's
//! ledger is the truth.

use std::{
    fs,
    path::Path,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use crp::ApproveAll;
use crp_gateway::Gateway;
use serde_json::{Value, json};
use tokio::{process::Command, task::JoinSet, time::sleep};

use super::{
    Figure,
    gateway::server::free_port,
    kills::stamp,
    world::{self, Choice, Script},
};

const AT_ONCE: u32 = 8;
/// The mean time between two kills.
const LIFETIME: Duration = Duration::from_millis(700);
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) async fn measure(requests: u32, store: Option<&str>) -> Result<Vec<Figure>> {
    let (folder, ports) = (tempfile::tempdir()?, [free_port()?, free_port()?]);
    let start = |port: &String| {
        let mut command = Command::from(super::child("replica")?);
        command.arg(folder.path()).arg(port).args(store).stdin(Stdio::null());
        anyhow::Ok(command.kill_on_drop(true).spawn()?)
    };
    let mut replicas = [start(&ports[0])?, start(&ports[1])?];
    let (http, run) =
        (reqwest::Client::builder().no_proxy().build()?, crp::protocol::random_id("", 8));
    let mut senders = JoinSet::new();
    for first in 0..AT_ONCE {
        let (http, ports, run) = (http.clone(), ports.clone(), run.clone());
        senders.spawn(async move {
            let mut asked = Vec::new();
            for number in (first..requests).step_by(AT_ONCE as usize) {
                let key = format!("{run}-{number}");
                let [one, other] = [0, 1].map(|at| send(&http, &ports, at, number, &key));
                let replies = tokio::try_join!(one, other)?;
                asked.extend((replies.0 || replies.1).then_some(number));
            }
            anyhow::Ok(asked)
        });
    }
    let (mut asked, mut kills, mut random) = (Vec::new(), 0, fastrand::Rng::with_seed(19));
    while !senders.is_empty() {
        sleep(LIFETIME.mul_f64(2.0 * random.f64())).await;
        let at = random.usize(..2);
        replicas[at].kill().await?;
        (replicas[at], kills) = (start(&ports[at])?, kills + 1);
        while let Some(sent) = senders.try_join_next() {
            asked.extend(sent??);
        }
    }

    let (ledger, mut made) =
        (fs::read_to_string(folder.path().join("ledger"))?, vec![0_u32; requests as usize]);
    for parcel in ledger.lines() {
        made[parcel.trim_start_matches("P-").parse::<usize>()?] += 1;
    }
    let count = |holds: &dyn Fn(u32, u32) -> bool| {
        made.iter().zip(0..).filter(|&(&times, number)| holds(times, number)).count() as f64
    };
    Ok(vec![
        Figure::new("requests, each sent twice with one key", requests.into(), ""),
        Figure::new("  replicas killed", f64::from(kills), "kills").at_least(1.0),
        Figure::new("  changes made once", count(&|times, _| times == 1), "calls"),
        Figure::new("  cut off during the change, and asked about", asked.len() as f64, ""),
        Figure::new(
            "  neither made nor asked about",
            count(&|times, number| times == 0 && !asked.contains(&number)),
            "",
        )
        .at_most(0.0),
        Figure::new("  changes made twice", count(&|times, _| times > 1), "calls").at_most(0.0),
    ])
}

/// Tries the replicas in turn until one answers. Says whether it asked about the change.
async fn send(
    http: &reqwest::Client,
    ports: &[String; 2],
    first: usize,
    number: u32,
    key: &str,
) -> Result<bool> {
    let request = format!("Mark parcel P-{number} as sent.");
    let (route, body) = match number % 2 {
        0 => ("crp/v3/runs", json!({"request": request})),
        _ => ("v1/chat/completions", json!({"messages": [{"role": "user", "content": request}]})),
    };
    let start = Instant::now();
    for port in ports.iter().cycle().skip(first).take_while(|_| start.elapsed() < PATIENCE) {
        let post =
            http.post(format!("http://127.0.0.1:{port}/{route}")).header("Idempotency-Key", key);
        let reply = async {
            let response = post.json(&body).send().await?;
            reqwest::Result::Ok((response.status().as_u16(), response.json::<Value>().await?))
        };
        match reply.await {
            Ok((200, reply)) => {
                let text = reply.pointer("/choices/0/message/content").unwrap_or(&reply["text"]);
                return Ok(text.as_str().is_some_and(|text| text.contains("Run it again?")));
            }
            Ok((409, _)) | Err(_) => sleep(Duration::from_millis(50)).await,
            Ok((status, reply)) => bail!("{status}: {reply}"),
        }
    }
    bail!("request {number} got no answer")
}

pub async fn child(folder: &Path, port: u16, store: Option<String>) -> Result<()> {
    let mut builder = world::builder(folder, Script::new(Choice::Mapped, None))?;
    if let Some(url) = store {
        builder =
            builder.session_store(Arc::new(crp_postgres::Database::connect(&url)?.sessions()?));
    }
    let client = builder.tool(stamp(folder)?).reviewer(Arc::new(ApproveAll)).build().await?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    Ok(Gateway::new(client).serve(listener, std::future::pending()).await?)
}
