//! The embedded engine against llama.cpp, on the same GGUF file, messages, schemas and threads.

mod llama;
mod requests;

use std::{hint::black_box, path::PathBuf, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use crp::{
    Provider,
    local::{LocalModel, MiniLm, ModelSource},
    protocol::{Embedder, ModelReply, ModelRequest},
};
use futures::future::try_join_all;
use serde_json::Value;

use self::{llama::Llama, requests::CALLS};
use super::{Figure, memory};

const OUTPUT_TOKENS: usize = 64;

#[derive(Args)]
#[group(id = "engine")]
pub struct Options {
    /// llama.cpp's server, built for this processor
    #[arg(long, value_name = "FILE", requires = "gguf")]
    pub llama_server: Option<PathBuf>,
    /// The model that both engines run
    #[arg(long, value_name = "FILE")]
    gguf: Option<PathBuf>,
}

struct Engines {
    ours: LocalModel,
    theirs: Llama,
}

impl Engines {
    /// Gives one engine all of `requests` at once. Gives its replies, and the seconds for them.
    async fn time(
        &self,
        is_ours: bool,
        requests: &[ModelRequest],
    ) -> Result<(Vec<ModelReply>, f64)> {
        let start = Instant::now();
        let reply = async |request| match is_ours {
            true => Ok(self.ours.complete(request).await?),
            false => self.theirs.complete(request).await,
        };
        Ok((try_join_all(requests.iter().map(reply)).await?, start.elapsed().as_secs_f64()))
    }

    /// Leaves the prompts of `requests` in both caches.
    async fn warm(&self, requests: &[ModelRequest]) -> Result<()> {
        for is_ours in [true, false] {
            self.time(is_ours, requests).await?;
        }
        Ok(())
    }

    /// The work that each does in a second. They take turns, so that a busy spell on the machine slows both.
    async fn rates(
        &self,
        rounds: &[Vec<ModelRequest>],
        work: impl Fn(&ModelReply) -> Result<usize>,
    ) -> Result<[f64; 2]> {
        let mut tallies = [(0, 0.0); 2];
        for requests in rounds {
            for (is_ours, (done, taken)) in [true, false].into_iter().zip(&mut tallies) {
                let (replies, seconds) = self.time(is_ours, requests).await?;
                *done += replies.iter().map(&work).sum::<Result<usize>>()?;
                *taken += seconds;
            }
        }
        Ok(tallies.map(|(done, taken)| done as f64 / taken))
    }
}

fn compared(what: &str, [ours, theirs]: [f64; 2], target: f64) -> [Figure; 3] {
    eprintln!("{what}: {ours:.2} against {theirs:.2}");
    [
        Figure::new(format!("timed {what}"), ours, "/s"),
        Figure::new("  timed for llama.cpp", theirs, "/s"),
        Figure::new("  timed against llama.cpp", ours / theirs, "x").at_least(target),
    ]
}

pub async fn measure(options: &Options) -> Result<Vec<Figure>> {
    let mut figures = vec![Figure::new(
        format!("threads, on {}", LocalModel::instructions()),
        LocalModel::threads() as f64,
        "",
    )];
    if let Some((program, file)) = options.llama_server.as_ref().zip(options.gguf.as_ref()) {
        let ours = LocalModel::load(&ModelSource::Path(file.clone()), &crp::folders::hub()).await?;
        let engines = Engines { ours, theirs: Llama::start(program, file).await? };
        figures.extend(race(&engines, file.metadata()?.len()).await?);
    }
    let (embedder, start) = (MiniLm::load(&crp::folders::hub()).await?, Instant::now());
    for (.., query) in CALLS.iter().cycle().take(600) {
        embedder.embed(&[query])?;
    }
    figures.push(
        Figure::new("time to embed a query", (start.elapsed() / 600).as_secs_f64() * 1e3, "ms")
            .at_most(3.0),
    );
    let file = ModelSource::default().gguf(&crp::folders::hub()).await?.metadata()?.len() as f64;
    let peak = memory::peak_of(&mut super::child("engine")?)? * f64::from(1 << 20);
    figures.push(
        Figure::new(
            "peak memory with the default model, beyond its file",
            (peak - file) / 1e6,
            "MB",
        )
        .at_most(600.0),
    );
    Ok(figures)
}

async fn race(engines: &Engines, file_bytes: u64) -> Result<Vec<Figure>> {
    let singly = |requests: &[ModelRequest]| {
        Vec::from_iter(requests.iter().map(|request| vec![request.clone()]))
    };
    let read = |reply: &ModelReply| Ok(reply.usage.prompt_tokens - reply.usage.cached_tokens);
    let written = |reply: &ModelReply| Ok(reply.usage.completion_tokens);
    let is_json = |reply: &ModelReply| {
        serde_json::from_str::<Value>(&reply.text)
            .map(|_| 1)
            .with_context(|| format!("an engine wrote {:?}", reply.text))
    };
    let mut figures = Vec::new();

    let calls = CALLS.each_ref().map(requests::call);
    engines.warm(&calls[..1]).await?;
    figures.extend(compared(
        "constrained calls",
        engines.rates(&singly(&calls[1..]), is_json).await?,
        3.0,
    ));

    let target = if LocalModel::instructions().ends_with("vnni") { 3.5 } else { 2.0 };
    for (tokens, rounds) in [(400, 1..4), (2000, 4..5)] {
        let prompts = rounds.map(|round| {
            vec![requests::passage(round, tokens, |text| engines.ours.count_tokens(text))]
        });
        let rates = engines.rates(&Vec::from_iter(prompts), read).await?;
        figures.extend(compared(&format!("prompt tokens, at {tokens}"), rates, target));
    }

    // Once a prompt is cached, the time is all writing.
    let topics = ["Lighthouses", "Glaciers", "Orchards", "Railways"];
    engines.warm(&topics.map(|topic| requests::essay(topic, 1))).await?;
    let essays = topics.map(|topic| requests::essay(topic, OUTPUT_TOKENS));
    let rates = engines.rates(&singly(&essays), written).await?;
    figures.extend(compared("output tokens, free text", rates, 1.1));
    let bandwidth = bandwidth()?;
    figures.push(Figure::new("  timed memory bandwidth", bandwidth / 1e9, "GB/s"));
    figures.push(Figure::new(
        "  timed share of it: ours, times the file's size",
        100.0 * rates[0] * file_bytes as f64 / bandwidth,
        "%",
    ));
    figures.extend(compared(
        "output tokens, four requests at once",
        engines.rates(&[essays.into()], written).await?,
        1.5,
    ));

    let copied = |reply: &ModelReply| {
        ensure!(reply.text.len() > 400, "an engine did not copy the text: {}", reply.text);
        Ok(reply.text.len())
    };
    figures.extend(compared(
        "bytes of an edit that mostly copies",
        engines.rates(&singly(&[0, 1].map(requests::edit)), copied).await?,
        2.0,
    ));

    let decisions = requests::decisions();
    figures.extend(compared(
        "yes-or-no decisions, 100 with one prefix",
        engines.rates(&[decisions], is_json).await?,
        3.0,
    ));
    Ok(figures)
}

/// The bytes a second that the engines' threads read. Comparing is the library's own loop, in any profile.
fn bandwidth() -> Result<f64> {
    const BYTES: usize = 1 << 30;
    const SWEEPS: u32 = 100;
    let mut memory = memmap2::MmapMut::map_anon(BYTES)?;
    #[cfg(target_os = "linux")]
    memory.advise(memmap2::Advice::HugePage).ok();
    memory.fill(1);
    let start = Instant::now();
    std::thread::scope(|scope| {
        for share in memory.chunks(BYTES.div_ceil(LocalModel::threads())) {
            let (first, second) = share.split_at(share.len() / 2);
            scope.spawn(move || {
                (0..SWEEPS).for_each(|_| _ = black_box(black_box(first).cmp(second)))
            });
        }
    });
    Ok(f64::from(SWEEPS) * BYTES as f64 / start.elapsed().as_secs_f64())
}

/// Has the default model and the embedder in one process, and reads enough frames to fill the prefix cache.
pub async fn child() -> Result<()> {
    let (print_peak, hub) = (memory::watch()?, crp::folders::hub());
    let (model, embedder) =
        (LocalModel::load(&ModelSource::default(), &hub).await?, MiniLm::load(&hub).await?);
    for round in 0..6 {
        let request = requests::passage(round, 900, |text| model.count_tokens(text));
        embedder.embed(&[&request.messages[0].content])?;
        model.complete(&request).await?;
    }
    print_peak();
    Ok(())
}
