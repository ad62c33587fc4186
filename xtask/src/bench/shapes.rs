//! The peak memory of a process that takes in one result at the size limit, and then counts its rows. It runs under a
//! cap of as much as it may take.

use std::{
    fs,
    io::{self, BufRead, Write},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, http::header::CONTENT_TYPE, routing::post};
use clap::ValueEnum;
use crp::{
    Toolbox,
    cso::{Document, Tables},
    mcp::{ServerConfig, Transport},
    protocol::limits::MAX_RESULT_BYTES,
};
use serde_json::{Value, json};

use super::{
    Figure, memory,
    world::{self, Choice, Script},
};

const MOST: usize = 8;
const RESULT: &str = "result.json";

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Source {
    Stdio,
    Http,
}

/// A name, the text before the part that is repeated, that part, and the text after.
fn shapes() -> Vec<(&'static str, String, String, &'static str)> {
    let names = Vec::from_iter((0..128).map(|n| format!("a rather long name for column {n}")));
    let wide = Value::from_iter(names.iter().map(|name| (name.clone(), 1)));
    let fixed = [
        ("an object with an array of numbers", r#"{"depths":["#, "1,", "1]}"),
        ("the same, three objects down", r#"{"a":{"b":{"depths":["#, "1,", "1]}}}"),
        ("an array of numbers", "[", "1,", "1]"),
        ("an array of arrays", "[", "[1],", "[1]]"),
        ("an array of small records", "[", r#"{"a":1},"#, "{}]"),
        ("an object of numbers", "{", r#""k":1,"#, r#""k":1}"#),
        ("lists in two groups", r#"{"in":[{"a":1}],"out":["#, r#"{"a":1},"#, "{}]}"),
        ("a list in each of many groups", "{", r#""k":["a"],"#, r#""k":["a"]}"#),
        ("JSON Lines", "", "{}\n", ""),
        ("Python's print of records", "[", "{'a': None}, ", "{}]"),
        ("one-letter lines", "", "a\n", ""),
        ("lines that all but match", "", "seal\r\n", "x"),
        ("one line", "", "seal,", ""),
    ];
    let mut shapes = Vec::from_iter(
        fixed.map(|(name, head, part, tail)| (name, head.into(), part.into(), tail)),
    );
    shapes.extend([
        ("narrow CSV", "a,b\n".into(), "1,1\n".into(), ""),
        ("wide CSV", names.join(",") + "\n", "1,".repeat(127) + "1\n", ""),
        (
            "rows under long names",
            format!("[{},", json!(names)),
            json!([1; 128].as_slice()).to_string() + ",",
            "[1]]",
        ),
        (
            "records with one of 128 fields",
            format!("[{wide},"),
            json!({&names[127]: 1}).to_string() + ",",
            "{}]",
        ),
    ]);
    shapes
}

pub(super) async fn measure() -> Result<Vec<Figure>> {
    let folder = tempfile::tempdir()?;
    let (result, listener) =
        (folder.path().join(RESULT), tokio::net::TcpListener::bind("127.0.0.1:0").await?);
    let (url, served) = (format!("http://{}/", listener.local_addr()?), result.clone());
    let answer = async move |Json(message): Json<Value>| {
        let mut reply = Vec::new();
        reply_to(&message, &served, &mut reply).ok();
        ([(CONTENT_TYPE, "application/json")], reply)
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());

    let mut figures = Vec::new();
    for ((name, head, part, tail), at) in shapes().into_iter().zip(0..) {
        eprintln!("{name}");
        let text =
            [&head, &part.repeat((MAX_RESULT_BYTES - head.len() - tail.len()) / part.len()), tail]
                .concat();
        // A server gives an object twice: as text, and as data.
        let data = if head.starts_with('{') {
            format!(r#","structuredContent":{text}"#)
        } else {
            String::new()
        };
        fs::write(
            &result,
            format!(r#"{{"content":[{{"type":"text","text":{}}}]{data}}}"#, json!(text)),
        )?;
        for source in if at == 0 { &["stdio", "http"][..] } else { &["stdio"] } {
            let mut capped = Command::new("sh");
            capped.args([
                "-c",
                &format!("ulimit -d {} && exec \"$0\" \"$@\"", MOST * MAX_RESULT_BYTES / 1024),
            ]);
            capped
                .arg(std::env::current_exe()?)
                .args(["child", "swallow"])
                .arg(folder.path())
                .args([source, &&*url]);
            let peak = tokio::task::spawn_blocking(move || memory::peak_of(&mut capped))
                .await?
                .context(name)?;
            let times = peak / (MAX_RESULT_BYTES >> 20) as f64;
            figures.push(
                Figure::new(format!("peak memory, {name}, by {source}"), times, "x")
                    .at_most(MOST as f64),
            );
        }
    }
    Ok(figures)
}

pub async fn child(folder: &Path, source: Source, url: String) -> Result<()> {
    let (print_peak, home) = (memory::watch()?, tempfile::tempdir()?);
    let transport = match source {
        Source::Http => Transport::Http { url, headers: Default::default() },
        Source::Stdio => Transport::Stdio {
            command: std::env::current_exe()?.display().to_string(),
            args: vec!["child".into(), "replay".into(), folder.join(RESULT).display().to_string()],
            env: Default::default(),
            cwd: None,
        },
    };
    let (mut tools, mut server) = (Toolbox::new(), ServerConfig::new("yard", transport));
    server.roots = Some(Vec::new());
    tools.add_mcp(&[server]).await.pop().map_or(Ok(()), Err)?;
    let client = world::builder(home.path(), Script::new(Choice::Mapped, None))?
        .toolbox(tools)
        .build()
        .await?;
    let result = client.dispatch_positioned("What seal does crate C-7 have?").await?;
    let seen = result
        .cso
        .tool_observations
        .last()
        .with_context(|| format!("nothing was read: {:?}", result.calls))?;
    let kept = client.session_store().result(&result.session_id, &seen.provenance.scratch_ref)?;
    let text = kept.and_then(|(_, text)| text).context("the result was not kept")?;
    ensure!(text.len() > MAX_RESULT_BYTES - 1024, "the result was cut");
    let mut tables = Tables::new().map_err(anyhow::Error::msg)?;
    let counted = tables
        .add("t", &Document::new(&text))
        .and_then(|()| tables.query("SELECT count(*) FROM t"));
    eprintln!("{counted:?}");
    print_peak();
    Ok(())
}

pub fn replay(result: &Path) -> Result<()> {
    for line in io::stdin().lock().lines() {
        reply_to(&line?.parse()?, result, &mut io::stdout().lock())?;
    }
    Ok(())
}

fn reply_to(message: &Value, result: &Path, out: &mut impl Write) -> io::Result<()> {
    let Some(id) = message.get("id") else { return Ok(()) };
    write!(out, r#"{{"jsonrpc":"2.0","id":{id},"result":"#)?;
    let tool = json!({"name": "read_manifest", "description": "Each crate and its seal.",
        "annotations": {"readOnlyHint": true}, "inputSchema": {"type": "object"}});
    let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
        "serverInfo": {"name": "yard", "version": "1"}});
    match message["method"].as_str() {
        Some("initialize") => write!(out, "{greeting}")?,
        Some("tools/call") => drop(io::copy(&mut fs::File::open(result)?, out)?),
        _ => write!(out, "{}", json!({"tools": [tool]}))?,
    }
    writeln!(out, "}}").and_then(|()| out.flush())
}
