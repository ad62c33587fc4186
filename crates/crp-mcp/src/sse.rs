//! The transport of revision 2024-11-05, which `rmcp` has dropped: messages come as events, and go as posts.

use std::io::Cursor;

use futures::{StreamExt, future};
use reqwest::{Client, Response, Url, header::ACCEPT};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::{connection::MAX_MESSAGE_BYTES, error::describe, lines::PIPE_BYTES};

/// A pipe with a message on each line, as a child process would have. It closes when either side does.
pub(crate) async fn open(url: &str, client: Client) -> Result<DuplexStream, String> {
    let failed = |error: reqwest::Error| describe(&error.without_url());
    let response = client.get(url).header(ACCEPT, "text/event-stream").send().await;
    let response = response.and_then(Response::error_for_status).map_err(failed)?;
    let (url, mut unbroken) = (response.url().clone(), 0);
    let chunks = response.bytes_stream().take_while(move |chunk| {
        let chunk = chunk.as_deref().unwrap_or_default();
        unbroken = if chunk.contains(&b'\n') { 0 } else { unbroken + chunk.len() };
        future::ready(unbroken <= MAX_MESSAGE_BYTES)
    });
    let mut events =
        Box::pin(SseStream::from_bytes_stream(chunks.map(|chunk| chunk.map(Cursor::new))));
    let endpoint: Url = loop {
        let Some(Ok(event)) = events.next().await else {
            return Err("it named no endpoint".into());
        };
        if event.event.as_deref() == Some("endpoint") {
            // The headers may hold a key, which is for this server alone.
            let endpoint = url.join(event.data.unwrap_or_default().trim()).ok();
            break endpoint
                .filter(|endpoint| endpoint.origin() == url.origin())
                .ok_or("it named an endpoint on another server")?;
        }
    };

    let (near, far) = io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        let (outgoing, mut incoming) = io::split(far);
        let receive = async {
            while let Some(Ok(event)) = events.next().await {
                if let Some(message) = event.data.and_then(|data| data.parse::<Value>().ok()) {
                    incoming.write_all(format!("{}\n", message).as_bytes()).await.ok()?;
                }
            }
            Some(())
        };
        let send = async {
            let mut lines = BufReader::new(outgoing).lines();
            while let Some(line) = lines.next_line().await.ok()? {
                let post = client
                    .post(endpoint.clone())
                    .header("content-type", "application/json")
                    .body(line);
                post.send().await.and_then(Response::error_for_status).ok()?;
            }
            Some(())
        };
        future::select(std::pin::pin!(receive), std::pin::pin!(send)).await;
    });
    Ok(near)
}
