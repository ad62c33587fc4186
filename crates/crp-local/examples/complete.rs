//! One reply from the embedded model, with its speed: `complete CACHE_FOLDER PROMPT [MODEL]`.
#![allow(clippy::print_stdout)]

use std::{error::Error, time::Instant};

use crp_core::{Contract, Message, ModelRequest, Provider, Role};
use crp_local::{Hub, LocalModel, ModelSource};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [cache, prompt, model @ ..] = &arguments[..] else {
        return Err("usage: complete CACHE_FOLDER PROMPT [MODEL]".into());
    };
    let source = model.first().map_or(Ok(ModelSource::default()), |name| name.parse())?;
    let model = LocalModel::load(&source, &Hub::new(cache)).await?;

    // The first request only reads the prompt, so the second, finding it cached, only writes.
    let request = |max_tokens| {
        ModelRequest::new(vec![Message::new(Role::User, prompt)], Contract::Text, max_tokens)
    };
    let start = Instant::now();
    let read = model.complete(&request(1)).await?.usage.prompt_tokens;
    let (reading, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let reply = model.complete(&request(100)).await?;
    let (written, writing) = (reply.usage.completion_tokens, start.elapsed().as_secs_f64());

    println!("{}\n", reply.text);
    println!("read {read} tokens at {:.0} a second", read as f64 / reading);
    println!("wrote {written} tokens at {:.1} a second", written as f64 / writing);
    Ok(())
}
