//! The gateway in front of an instant model: what it sends there, and how it bears load.

mod load;
mod mock;
pub mod prompts;
pub mod server;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;

use self::{
    load::{Load, Traffic},
    mock::Mock,
    server::Server,
};
use super::Figure;

#[derive(Args)]
#[group(id = "gateway")]
pub struct Options {
    /// A folder with tools.json and cases.jsonl, for prompts
    #[arg(long, value_name = "DIR")]
    pub catalogue: Option<PathBuf>,
    /// The `crp` that is put under load [default: the one that was built with this]
    #[arg(long, value_name = "FILE")]
    crp: Option<PathBuf>,
    /// More options for its `serve`
    #[arg(long, value_name = "OPTIONS", default_value = "", allow_hyphen_values = true)]
    serve: String,
    /// A command, split at spaces, that serves the model at {upstream} on {port}, to the API key {key}
    #[arg(long, value_name = "COMMAND")]
    proxy: Option<String>,
    /// The conversations that go on at once
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=1000))]
    sessions: u32,
    /// How long each load lasts
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(4..))]
    seconds: u32,
    /// The tools that each request has, with a load for each number
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "0,3,40")]
    offering: Vec<usize>,
}

pub async fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (mock, mut figures) = (Mock::start().await?, Vec::new());
    for &tools in &options.offering {
        eprintln!("{} sessions with {tools} tools", options.sessions);
        let (traffic, lasting) =
            (Traffic::new(tools)?, Duration::from_secs(options.seconds.into()));
        let direct = traffic.send(&mock.url, options.sessions, lasting / 6, || 0).await?;
        let put_under_load = async |server: Server| {
            traffic.send(&server.url, options.sessions, lasting, server.memory()?).await
        };
        let ours = Server::crp(options.crp.as_deref(), &options.serve, &mock.url).await?;
        let ours = put_under_load(ours).await?;
        let [early, late] = ours.memory;
        figures.extend([
            Figure::new(format!("requests with {tools} tools"), ours.requests as f64, ""),
            Figure::new("  errors", ours.errors as f64, "").at_most(0.0),
            Figure::new("  replies with another session's words", ours.mixed as f64, "")
                .at_most(0.0),
            Figure::new("  peak memory", late.max(early) as f64 / f64::from(1 << 20), "MiB"),
            Figure::new(
                "  in the last quarter, against the second",
                late as f64 / early as f64,
                "x",
            )
            .at_most(1.25),
        ]);
        figures.extend(times("the model alone", &direct, None));
        figures.extend(times("crp", &ours, Some(&direct)));
        if let Some(command) = &options.proxy {
            let peer = put_under_load(Server::peer(command, &mock.url).await?).await?;
            figures.extend(times("the peer", &peer, Some(&direct)));
            figures.extend([
                Figure::new("  the peer's errors", (peer.errors + peer.mixed) as f64, ""),
                Figure::new(
                    "  time for a request, the peer's against ours",
                    ours.rate / peer.rate,
                    "x",
                )
                .at_least(4.0),
            ]);
        }
    }
    Ok(figures)
}

fn times(whose: &str, load: &Load, direct: Option<&Load>) -> Vec<Figure> {
    let mut figures = vec![
        Figure::new(format!("  timed rate of {whose}"), load.rate, "/s"),
        Figure::new("    time for a reply under load, median", load.median_ms, "ms"),
        Figure::new("    time for a reply under load, 99th percentile", load.slowest_ms, "ms"),
    ];
    figures.extend(direct.map(|direct| {
        Figure::new(
            "    time that it adds to a lone request, median",
            load.lone_ms - direct.lone_ms,
            "ms",
        )
    }));
    figures
}
