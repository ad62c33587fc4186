//! `crp conformance`. `docs/conformance.md` has the formats.

use std::{fs::File, io, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use crp_conformance::{Adapter, Implementation, Own, Remote, Suite};

use crate::{
    exit::{Exit, bad_input},
    terminal,
};

const GATEWAY_START: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct Conformance {
    /// Run the vectors in this folder or file, in our format or crprotocol's [default: the built-in ones]
    #[arg(long, value_name = "DIR")]
    vectors: Option<PathBuf>,
    /// Test the adapter that this shell command starts [default: this implementation]
    #[arg(long, value_name = "CMD")]
    command: Option<String>,
    /// Test the gateway at this address, with the vectors of headers, tokens and halts
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// That gateway's API key
    #[arg(long, value_name = "KEY", requires = "url")]
    api_key: Option<String>,
    /// Be its model server, at http://ADDR/v1, and wait for it to start; some vectors need that
    #[arg(long, value_name = "ADDR", requires = "url")]
    model_listen: Option<SocketAddr>,
    /// Run only these areas, levels or vectors
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Fail a vector that gets no reply in this time
    #[arg(long, value_name = "SECONDS", default_value_t = Suite::DEFAULT_TIMEOUT.as_secs(), value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write the report to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Be this implementation's adapter, on standard input and output
    #[arg(long, exclusive = true)]
    adapter: bool,
}

pub async fn execute(arguments: Conformance) -> Result<Exit> {
    let Conformance {
        vectors,
        command,
        url,
        api_key,
        model_listen,
        only,
        timeout,
        json,
        junit,
        adapter,
    } = arguments;
    if adapter {
        return serve().await;
    }
    let suite = vectors
        .map_or_else(|| Ok(Suite::built_in()), |path| Suite::load(&path))
        .map_err(bad_input)?;
    let suite = narrowed(suite, &only)?.with_timeout(Duration::from_secs(timeout));
    let suite = if url.is_some() { suite.over_http() } else { suite };
    let create = |path: PathBuf| {
        File::create(&path)
            .map_err(|error| bad_input(format!("cannot write {}: {error}", path.display())))
    };
    let junit = junit.map(create).transpose()?;
    let mut implementation: Box<dyn Implementation> = match (command, url) {
        (Some(command), _) => Box::new(Adapter::new(command)),
        (_, Some(url)) => Box::new(remote(&url, api_key, model_listen).await?),
        _ => Box::new(Own),
    };

    let mut done = 0;
    let progress = |_: &_| {
        done += 1;
        terminal::count("vectors", done, suite.len() as u64);
    };
    let report = suite.run(&mut *implementation, progress).await;
    terminal::clear_bar();
    junit
        .map(|file| report.write_junit(file))
        .transpose()
        .context("cannot write the JUnit report")?;
    if json {
        terminal::json(&report)?
    } else {
        terminal::output(&report.to_string())?
    }
    Ok(if report.is_success() { Exit::Complete } else { Exit::Failed })
}

async fn remote(url: &str, key: Option<String>, model: Option<SocketAddr>) -> Result<Remote> {
    let remote = Remote::new(url, key).map_err(bad_input)?;
    let Some(address) = model else { return Ok(remote) };
    let listener = tokio::net::TcpListener::bind(address).await;
    let remote =
        remote.playing_model(listener.with_context(|| format!("cannot listen on {address}"))?);
    // A gateway may not start until its model server answers.
    terminal::spin("waiting for the gateway");
    let started = async {
        while !remote.is_up().await {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(GATEWAY_START, started).await.ok();
    Ok(remote)
}

fn narrowed(suite: Suite, names: &[String]) -> Result<Suite> {
    match names.iter().find(|&name| suite.clone().only(std::slice::from_ref(name)).is_empty()) {
        Some(name) => Err(bad_input(format!("{name:?} is not an area, a level or a vector's id"))),
        None if names.is_empty() => Ok(suite),
        None => Ok(suite.only(names)),
    }
}

/// On a thread of its own, since it blocks while it reads.
async fn serve() -> Result<Exit> {
    let runtime = tokio::runtime::Handle::current();
    let serve = move || {
        runtime.block_on(crp_conformance::serve(
            &mut Own,
            io::BufReader::new(io::stdin()),
            io::stdout(),
        ))
    };
    tokio::task::spawn_blocking(serve).await?.context("cannot talk to the runner")?;
    Ok(Exit::Complete)
}
