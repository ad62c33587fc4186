//! One long request: its calls, frames and times, and what can be recalled after it.

use std::{collections::HashSet, sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use crp::{Client, EventData, Provider, Status};
use serde_json::json;

use super::{
    Figure,
    plot::Windows,
    world::{self, Choice, PROFILE, READ_ALL, Script, reading, sensor},
};

const RECALLS: u32 = 500;
const WAYS_TO_ASK: [&str; 4] = [
    "What did sensor {} read?",
    "What was the pressure at {} earlier?",
    "Remind me of the checksum that {} gave.",
    "Was {} above the limit when you looked?",
];

pub(super) async fn measure(
    calls: u32,
    tokenizer: &Arc<dyn Provider>,
) -> Result<(Vec<Figure>, Windows)> {
    let (mut figures, mut windows) = (Vec::new(), Windows::default());
    let budget = PROFILE.frame_tokens() as f64;
    for (choice, by) in
        [(Choice::Mapped, "one template"), (Choice::Model, "model writes each call")]
    {
        let (folder, script) = (tempfile::tempdir()?, Script::new(choice, Some(tokenizer)));
        let client = world::sensors(folder.path(), script.clone(), calls).await?;
        let (mut ends, mut frames) = (Vec::new(), Vec::new());
        let result =
            client.session("long").send(READ_ALL).on_event(|signed| match signed.event.data {
                EventData::ItemsListed { .. } | EventData::ItemEnded { .. } => {
                    ends.push(Instant::now())
                }
                EventData::ModelReplied { frame_tokens, .. } => frames.push(frame_tokens),
                _ => {}
            });
        let result = result.await?;
        ensure!(
            result.status == Status::Complete && ends.len() > calls as usize,
            "{}",
            result.text
        );

        let called =
            result.all_calls().map(|call| Ok(call?.arguments["id"].as_str().map(String::from)));
        let called: HashSet<_> = called.collect::<Result<_>>()?;
        let lines: HashSet<_> = result.text.lines().collect();
        let is_accounted = |id: &String| {
            called.contains(&Some(id.clone())) && lines.contains(&*format!("{id}: {}", reading(id)))
        };
        let accounted = (0..calls).map(sensor).filter(is_accounted).count();
        let (last, tenth) = (calls as usize, calls as usize / 10);
        let (early, late) = (ends[tenth] - ends[0], ends[last] - ends[last - tenth]);
        figures.extend([
            Figure::new(
                format!("items called and in the answer ({by})"),
                accounted as f64,
                "items",
            )
            .at_least(calls.into()),
            Figure::new(format!("frames ({by})"), frames.len() as f64, "frames"),
            Figure::new(format!("largest frame ({by})"), result.frame_tokens_max as f64, "tokens")
                .at_most(budget),
            Figure::new(
                format!("time per step ({by})"),
                (ends[last] - ends[0]).as_secs_f64() * 1e3 / f64::from(calls),
                "ms",
            ),
            Figure::new(
                format!("time per step, last tenth against first ({by})"),
                late.div_duration_f64(early),
                "x",
            )
            .at_most(1.5),
        ]);
        match choice {
            Choice::Mapped => figures.extend(recall(&client, &script, calls).await?),
            Choice::Model => {
                windows = Windows {
                    whole_history: whole_history(frames[0], calls, &**tokenizer),
                    ours: frames,
                }
            }
        }
    }
    let folder = tempfile::tempdir()?;
    let script = Script::new(Choice::Mapped, Some(tokenizer));
    let client = world::sensors(folder.path(), script.clone(), calls).await?;
    let simple = client.dispatch_positioned("What pressure does sensor S-7 read?").await?;
    let new =
        simple.frame_tokens_total - script.taught_tokens.load(std::sync::atomic::Ordering::Relaxed);
    figures.extend([
        Figure::new("all frames of a one-call turn", simple.frame_tokens_total as f64, "tokens"),
        Figure::new("  without their worked examples", new as f64, "tokens").at_most(500.0),
    ]);
    Ok((figures, windows))
}

/// Asks about random calls, each in a turn of its own, and looks in the turn's first frame.
async fn recall(client: &Client, script: &Script, calls: u32) -> Result<[Figure; 2]> {
    let mut random = fastrand::Rng::with_seed(5);
    let numbers = random.choose_multiple(0..calls, RECALLS.min(calls / 10) as usize);
    let (mut found, mut largest) = (0, 0);
    for (&number, wording) in numbers.iter().zip(WAYS_TO_ASK.iter().cycle()) {
        let id = sensor(number);
        script.first_prompt().clear();
        let result = client.session("long").send(wording.replace("{}", &id)).await?;
        // A fact that a fresh call brought was not recalled: that call comes after the first frame.
        found += u32::from(script.first_prompt().contains(&reading(&id)));
        largest = largest.max(result.frame_tokens_max);
    }
    Ok([
        Figure::new(
            format!("a random earlier call is in the frame, of {} asked", numbers.len()),
            f64::from(100 * found) / numbers.len() as f64,
            "%",
        )
        .at_least(99.0),
        Figure::new("largest frame of those turns", largest as f64, "tokens")
            .at_most(PROFILE.frame_tokens() as f64),
    ])
}

/// The window, before each call, of a loop that starts from the same prompt and appends the list
/// and then each call and result.
fn whole_history(start: usize, calls: u32, tokenizer: &dyn Provider) -> Vec<usize> {
    let ids: Vec<_> = (0..calls).map(sensor).collect();
    let mut window = start + tokenizer.count_tokens(&json!(ids).to_string());
    let grow = |id: &String| {
        let call = json!({"name": "read_sensor", "arguments": {"id": id}});
        let added = tokenizer.count_tokens(&format!("{call}\n{}", reading(id)));
        window += added;
        window - added
    };
    ids.iter().map(grow).collect()
}
