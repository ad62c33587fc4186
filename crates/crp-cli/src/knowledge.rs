//! `crp ingest` and `crp knowledge`.

use std::{
    path::{self, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use clap::{Args, Subcommand};
use crp::{
    Knowledge,
    ckf::{Extractor, Found, Ingested, Progress, Stage},
};
use strum::VariantNames;

use crate::{
    exit::{Exit, bad_input},
    options::{ModelOptions, RetrievalOptions},
    setup, show, store, terminal,
};

/// The skipped files that are named. JSON has them all.
const NAMED: usize = 50;

#[derive(Args)]
pub struct Ingest {
    /// Text, Markdown, HTML, PDF, CSV, JSON and source files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The stages of extraction: patterns, sentences, entities (a 430 MB download), relations, discourse and model;
    /// or auto, for the first five as each file needs them
    #[arg(long, value_name = "STAGE,…", default_value = "patterns,sentences,relations,discourse")]
    stages: Stages,
    /// From now on, evict what is least used to stay under this many megabytes; 500 at first
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..))]
    max_size: Option<u32>,
    /// Print what was done as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Subcommand)]
pub enum KnowledgeCommand {
    /// Show the passages that best match
    Search {
        /// A question, or some words
        query: String,
        /// How many passages to give
        #[arg(short, default_value_t = 5, value_name = "N")]
        k: u16,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        retrieval: RetrievalOptions,
    },
    /// List what has been ingested
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Drop files, folders or remembered results, and leave the files themselves alone
    Remove {
        /// A path, or a name as `list` gives it
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<String>,
    },
    /// Make the index of vectors anew
    Reindex,
}

/// `None` is the protocol's cascade.
#[derive(Clone)]
struct Stages(Option<Vec<Stage>>);

impl FromStr for Stages {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let stages = (!text.eq_ignore_ascii_case("auto"))
            .then(|| text.split(',').map(|name| name.trim().parse()).collect());
        stages.transpose().map(Self).map_err(|_: crp::protocol::UnknownName| {
            format!("give auto, or some of {}", Stage::VARIANTS.join(", "))
        })
    }
}

fn base() -> Result<Knowledge> {
    store::chosen().knowledge(None)
}

impl RetrievalOptions {
    /// The user's knowledge base. The embedder is loaded only if there are vectors, or are to be.
    pub async fn knowledge(&self, writes: bool) -> Result<Knowledge> {
        let knowledge = base()?;
        let is_needed = writes || knowledge.store().stats()?.model.is_some();
        let embedder = if is_needed { self.embedder().await? } else { None };
        Ok(embedder.into_iter().fold(knowledge, Knowledge::with_embedder))
    }
}

pub async fn ingest(
    Ingest { paths, stages: Stages(stages), max_size, json, model }: Ingest,
) -> Result<Exit> {
    let cascade = || {
        Extractor::new([
            Stage::Patterns,
            Stage::Sentences,
            Stage::Entities,
            Stage::Relations,
            Stage::Discourse,
        ])
        .cascading()
    };
    let mut extractor = stages
        .clone()
        .map_or_else(cascade, Extractor::new)
        .with_recogniser(crp::extraction::recogniser(setup::hub()));
    if stages.is_some_and(|stages| stages.contains(&Stage::Model)) {
        extractor = extractor.with_distiller(crp::extraction::distiller(model.provider().await?));
    }
    let cap = max_size.map(|megabytes| u64::from(megabytes) * 1_000_000);
    let knowledge = store::chosen().knowledge(cap)?.with_extractor(extractor);
    let knowledge =
        model.retrieval.embedder().await?.into_iter().fold(knowledge, Knowledge::with_embedder);
    let report = |Progress { task, done, total, .. }| terminal::count(task, done, total);
    let done = tokio::task::spawn_blocking(move || knowledge.ingest(&paths, report)).await??;
    terminal::clear_bar();
    let Ingested { read, facts, unchanged, removed, evicted, skipped, .. } = &done;
    for skipped in skipped.iter().take(NAMED) {
        show::remark("skipped:", &format!("{}: {}", skipped.path, skipped.reason));
    }
    if skipped.len() > NAMED {
        show::remark("skipped:", &format!("{} more, which --json names", skipped.len() - NAMED));
    }
    if *evicted > 0 {
        show::remark(
            "warning:",
            &format!("{evicted} passages were evicted to stay under the cap; see --max-size"),
        );
    }
    if json {
        terminal::json(&done)?
    } else {
        terminal::output(&format!(
            "{read} read, with {facts} passages; {unchanged} unchanged; {removed} removed; {} skipped",
            skipped.len()
        ))?
    }
    Ok(if read + unchanged + removed == 0 && !skipped.is_empty() {
        Exit::BadInput
    } else {
        Exit::Complete
    })
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Passage {
    text: String,
    source: String,
    score: f64,
    location: String,
    heading: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Listed {
    source: String,
    passages: u64,
}

pub async fn execute(command: KnowledgeCommand) -> Result<Exit> {
    match command {
        KnowledgeCommand::Search { query, k, json, retrieval } => {
            let knowledge = retrieval.knowledge(false).await?;
            let found = knowledge.search(&query, k.into())?;
            let row = |Found { fact, score, .. }: &Found| Passage {
                text: fact.text.clone(),
                source: fact.source.clone(),
                score: *score,
                location: fact.location.clone(),
                heading: fact.heading.clone(),
            };
            let passage = |Found { fact, score, .. }: &Found| {
                format!(
                    "{score:.2}  {}\n      {}",
                    show::place(&fact.source, &fact.location, &fact.heading),
                    fact.text.replace('\n', "\n      ")
                )
            };
            print(json, found.iter().map(row).collect(), found.iter().map(passage), "\n\n")?
        }
        KnowledgeCommand::List { json } => {
            let sources = base()?.store().sources("")?;
            let rows = sources
                .iter()
                .map(|known| Listed { source: known.source.clone(), passages: known.facts });
            print(
                json,
                rows.collect(),
                sources.iter().map(|known| {
                    format!("{:7}  {}", known.facts, terminal::brief(&known.source, 300))
                }),
                "\n",
            )?
        }
        KnowledgeCommand::Remove { sources } => remove(&sources)?,
        KnowledgeCommand::Reindex => {
            tokio::task::spawn_blocking(|| anyhow::Ok(base()?.store().reindex(true)?)).await??
        }
    }
    Ok(Exit::Complete)
}

fn print(
    as_json: bool,
    rows: Vec<impl serde::Serialize>,
    lines: impl Iterator<Item = String>,
    gap: &str,
) -> Result<()> {
    match lines.collect::<Vec<_>>() {
        _ if as_json => terminal::json(&rows),
        lines if lines.is_empty() => {
            show::remark("note:", "there is nothing; `crp ingest PATH` adds files");
            Ok(())
        }
        lines => terminal::output(&lines.join(gap)),
    }
}

fn remove(names: &[String]) -> Result<()> {
    let knowledge = base()?;
    let (store, mut doomed) = (knowledge.store(), Vec::new());
    for name in names {
        let path = std::fs::canonicalize(name).or_else(|_| path::absolute(name))?;
        let mut known = store.sources("")?;
        known.retain(|known| {
            known.source == *name || path::Path::new(&known.source).starts_with(&path)
        });
        if known.is_empty() {
            return Err(bad_input(format!(
                "{name} is not in the knowledge base; see `crp knowledge list`"
            )));
        }
        doomed.extend(known.into_iter().map(|known| known.source));
    }
    knowledge.remove(&doomed)?;
    terminal::output(&format!("{} removed", doomed.len()))
}
