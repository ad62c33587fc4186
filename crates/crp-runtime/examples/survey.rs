//! One request that makes 151 calls with the embedded model, and a question about one of them.
#![allow(clippy::print_stdout)]

use std::{convert::Infallible, time::Instant};

use crp::{EventData, FnTool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Hive {
    hive_id: String,
}

async fn list_hives(_: Nothing) -> Result<Vec<String>, Infallible> {
    Ok((1..=150).map(|number| format!("H-{number}")).collect())
}

async fn weigh_hive(Hive { hive_id }: Hive) -> Result<String, &'static str> {
    let number: u32 = hive_id.trim_start_matches("H-").parse().map_err(|_| "no such hive")?;
    Ok(format!("weight {}.{} kg", 20 + number * 7 % 31, number % 10))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = crp::Client::builder()
        .tool(FnTool::new("list_hives", "List the ids of the beehives.", list_hives)?.read_only())
        .tool(FnTool::new("weigh_hive", "Get the weight of one hive.", weigh_hive)?.read_only())
        .build()
        .await?;
    let conversation = client.conversation();
    for request in ["Get the weight of every hive.", "What was the weight of H-87?"] {
        let (start, mut frames) = (Instant::now(), Vec::new());
        let dispatch = conversation.send(request).on_event(|signed| {
            if let EventData::ModelReplied { frame_tokens, .. } = signed.event.data {
                frames.push(frame_tokens);
            }
        });
        let result = dispatch.await?;
        let (status, calls, time) = (result.status, result.calls_total, start.elapsed());
        println!("> {request}\n{status}: {calls} calls in {time:.1?}, frames of {frames:?} tokens");
        result.text.lines().take(4).for_each(|line| println!("{line}"));
    }
    Ok(())
}
