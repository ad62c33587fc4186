//! How ingesting and building an envelope grow with the knowledge base. Vectors are hashed from
//! words: the real embedder costs the same for each passage, and would hide all else.

use std::{fs, path::Path, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use crp::{
    Client, Knowledge,
    ckf::{Document, Fact, SqliteKnowledge, read_file},
};

use super::{
    Figure, memory,
    overhead::Hashed,
    world::{Choice, Script},
};

const FACTS: usize = 10_000;
const QUESTIONS: usize = 200;

pub async fn measure(corpus: &Path) -> Result<Vec<Figure>> {
    let files = fs::read_dir(corpus)?.flatten().filter_map(|file| read_file(&file.path()).ok());
    let documents: Vec<_> = files.filter(|facts| !facts.is_empty()).collect();
    let bytes: usize = documents.iter().flatten().map(|fact| fact.text.len()).sum();
    ensure!(bytes > 0, "there is no text in {}", corpus.display());
    eprintln!("ingesting {bytes} bytes of text, and ten times that");
    let ((time, peak), (long_time, high_peak)) = (ingest(&documents, 1)?, ingest(&documents, 10)?);
    eprintln!("envelopes from {FACTS} facts, and ten times as many");
    let ((few, _), (many, first)) =
        (envelope(&documents, FACTS).await?, envelope(&documents, 10 * FACTS).await?);
    Ok(vec![
        Figure::new("time to ingest the corpus", time, "s"),
        Figure::new("time for ten times as much", long_time / time, "x").at_most(10.0),
        Figure::new("peak memory to ingest it", peak, "MiB"),
        Figure::new("  for ten times as much", high_peak / peak, "x").at_most(10.0),
        Figure::new(
            format!("time of a question among {FACTS} facts, with an instant model"),
            few,
            "ms",
        ),
        Figure::new("time among ten times as many", many / few, "x").at_most(3.0),
        Figure::new("time of a process's first, which loads that index", first, "ms"),
    ])
}

/// In each copy but the first, one long word in four is a new one, so that passages and vocabulary both grow.
fn copy(text: &str, number: usize) -> String {
    let word = |word: &str| match word.bytes().map(usize::from).sum::<usize>() % 4 {
        0 if number > 0 && word.len() > 5 && word.starts_with(char::is_alphabetic) => {
            format!("q{number}{word}")
        }
        _ => word.into(),
    };
    text.split_inclusive(' ').map(word).collect()
}

fn open(home: &Path) -> Result<Knowledge> {
    Ok(Knowledge::new(SqliteKnowledge::open_in(home, home)?)
        .with_embedder(Arc::new(Hashed { real: None })))
}

/// Seconds and MiB, in a process of its own.
fn ingest(documents: &[Vec<Fact>], copies: usize) -> Result<(f64, f64)> {
    let folder = tempfile::tempdir()?;
    for (number, (index, facts)) in (0..copies)
        .flat_map(|number| documents.iter().enumerate().map(move |document| (number, document)))
    {
        fs::write(
            folder.path().join(format!("{number}-{index}.txt")),
            copy(&Fact::joined(facts), number),
        )?;
    }
    let start = Instant::now();
    let peak = memory::peak_of(super::child("ingest")?.arg(folder.path()))?;
    Ok((start.elapsed().as_secs_f64(), peak))
}

pub fn child(folder: &Path) -> Result<()> {
    let print_peak = memory::watch()?;
    let done = open(&folder.join(".home"))?.ingest(&[folder], |_| {})?;
    ensure!(done.skipped.is_empty() && done.evicted == 0, "{done:?}");
    print_peak();
    Ok(())
}

/// Milliseconds for a whole question, as a mean and for the first.
async fn envelope(documents: &[Vec<Fact>], facts: usize) -> Result<(f64, f64)> {
    let (home, mut stored) = (tempfile::tempdir()?, 0);
    let knowledge = open(home.path())?;
    for (number, (index, document)) in (0..)
        .flat_map(|number| documents.iter().enumerate().map(move |document| (number, document)))
    {
        let copied = |fact: &Fact| Fact::new("", &fact.heading, copy(&fact.text, number));
        let mut document: Vec<_> = document.iter().take(facts - stored).map(copied).collect();
        knowledge.extractor().extract(&mut document)?;
        stored += document.len();
        let source = format!("{number}-{index}");
        knowledge.store().put(&[Document { source, digest: String::new(), facts: document }])?;
        if stored == facts {
            break;
        }
    }
    knowledge.ingest(&[""; 0], |_| {})?;

    let client = Client::builder()
        .provider(Script::new(Choice::Mapped, None))
        .knowledge(open(home.path())?)
        .build()
        .await?;
    let (passages, mut random) =
        (Vec::from_iter(documents.iter().flatten().take(FACTS)), fastrand::Rng::with_seed(1));
    let (mut times, mut answered) = (Vec::new(), 0);
    for _ in 0..=QUESTIONS {
        let words: Vec<_> =
            passages[random.usize(..passages.len())].text.split_whitespace().take(14).collect();
        let start = Instant::now();
        answered += usize::from(!client.ask(words.join(" ")).await?.sources.is_empty());
        times.push(1e3 * start.elapsed().as_secs_f64());
    }
    ensure!(10 * answered >= 9 * QUESTIONS, "only {answered} questions had an envelope");
    Ok((times[1..].iter().sum::<f64>() / QUESTIONS as f64, times[0]))
}
