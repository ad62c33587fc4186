//! One value in the middle of a very large result, and a result that is too large.

use std::{convert::Infallible, sync::Arc, time::Instant};

use anyhow::Result;
use crp::{FnTool, Provider, RunResult, protocol::limits::MAX_RESULT_BYTES};

use super::{
    Figure,
    world::{self, Choice, Nothing, PROFILE, Script},
};

/// A format's name, the text before and after its records, and a record for a crate and its seal.
type Format = (&'static str, &'static str, &'static str, fn(u64, &str) -> String);

const FORMATS: [Format; 3] = [
    ("text", "", "", |number, seal| {
        format!("gate {} let crate C-{number} through, with the seal {seal} unbroken\n", number % 9)
    }),
    ("CSV", "crate,gate,seal\n", "", |number, seal| format!("C-{number},{},{seal}\n", number % 9)),
    ("JSON", "[", "{}]", |number, seal| {
        format!(r#"{{"crate": "C-{number}", "gate": {}, "seal": "{seal}"}}, "#, number % 9)
    }),
];

pub(super) async fn measure(megabytes: u32, tokenizer: &Arc<dyn Provider>) -> Result<Vec<Figure>> {
    let seal = |number: u64| format!("{:012x}", fastrand::Rng::with_seed(number).u64(..1 << 48));
    let mut figures = Vec::new();
    for (format, head, tail, record) in FORMATS {
        let (mut text, mut count) = (head.to_owned(), 0);
        while text.len() < megabytes as usize * 1_000_000 {
            text.push_str(&record(count, &seal(count)));
            count += 1;
        }
        let middle = count / 2;
        let (result, last_prompt, seconds) =
            ask(text + tail, &format!("What seal does crate C-{middle} have?"), tokenizer).await?;
        let name = format!("the middle of {megabytes} MB of {format}");
        figures.extend([
            Figure::new(
                format!("{name}: value in the frame"),
                last_prompt.contains(&seal(middle)).into(),
                "of 1",
            )
            .at_least(1.0),
            Figure::new("  largest frame", result.frame_tokens_max as f64, "tokens")
                .at_most(PROFILE.frame_tokens() as f64),
            Figure::new("  time", seconds, "s"),
        ]);
    }
    let (result, _, seconds) =
        ask("x".repeat(MAX_RESULT_BYTES + 1), "What is the first seal?", tokenizer).await?;
    let refused = result.observation_count == 0 && result.account.contains("larger than the limit");
    figures.push(
        Figure::new(
            "a result past the limit is refused, and the limit named",
            refused.into(),
            "of 1",
        )
        .at_least(1.0),
    );
    figures.push(Figure::new("  time", seconds, "s"));
    Ok(figures)
}

/// The result, the first prompt after the call, and the seconds taken.
async fn ask(
    manifest: String,
    question: &str,
    tokenizer: &Arc<dyn Provider>,
) -> Result<(RunResult, String, f64)> {
    let (folder, script) = (tempfile::tempdir()?, Script::new(Choice::Mapped, Some(tokenizer)));
    let watched = script.clone();
    let read = move |Nothing {}| {
        watched.first_prompt().clear();
        std::future::ready(Ok::<_, Infallible>(manifest.clone()))
    };
    let tool = FnTool::new("read_manifest", "Each crate and its seal.", read)?.read_only();
    let client = world::builder(folder.path(), script.clone())?.tool(tool).build().await?;
    let start = Instant::now();
    let result = client.dispatch_positioned(question).await?;
    let prompt = script.first_prompt().clone();
    Ok((result, prompt, start.elapsed().as_secs_f64()))
}
