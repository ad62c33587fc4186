//! The bytes sent to, and read from, mock servers; and recording.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, Uri},
};
use crp_core::*;
use crp_providers::*;
use serde_json::{Value, json};

type Seen = Arc<Mutex<Vec<(String, HeaderMap, Value)>>>;

async fn mock(server: &str, status: u16, reply: Value) -> (HttpProvider, Seen) {
    let seen = Seen::default();
    let log = seen.clone();
    let routes = Router::new().fallback(
        move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| async move {
            log.lock().unwrap().push((uri.to_string(), headers, body));
            (StatusCode::from_u16(status).unwrap(), Json(reply))
        },
    );
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/base/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    (
        HttpProvider::new(Server::named(server).unwrap(), "m", Some(&url))
            .unwrap()
            .with_key("s3cret"),
        seen,
    )
}

fn schema() -> Value {
    json!({"type": "object", "required": ["name"]})
}

fn request(text: &str) -> ModelRequest {
    ModelRequest::new(vec![Message::new(Role::User, text)], Contract::ToolCall(schema()), 50)
}

fn chat(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9}})
}

#[tokio::test]
async fn each_dialect_sends_the_schema_and_no_protocol_header() {
    for (server, reply, path, pointer) in [
        (
            "vllm",
            chat(json!({"content": "hi"})),
            "/base/chat/completions",
            "/response_format/json_schema/schema",
        ),
        (
            "ollama",
            json!({"message": {"content": "hi"}, "prompt_eval_count": 9}),
            "/base/api/chat",
            "/format",
        ),
    ] {
        let (provider, seen) = mock(server, 200, reply).await;
        let reply = provider.complete(&request("Go.")).await.unwrap();
        assert_eq!((reply.text.as_str(), reply.usage.prompt_tokens), ("hi", 9));
        let (uri, headers, body) = seen.lock().unwrap().remove(0);
        assert_eq!((uri.as_str(), body.pointer(pointer)), (path, Some(&schema())));
        assert_eq!(body["messages"], json!([{"role": "user", "content": "Go."}]));
        assert_eq!(headers["authorization"], "Bearer s3cret");
        assert!(headers.keys().all(|name| !name.as_str().starts_with("crp")));
    }
}

#[tokio::test]
async fn the_reply_limit_has_each_servers_name_for_it() {
    for (server, field) in [("vllm", "max_tokens"), ("openai", "max_completion_tokens")] {
        let (provider, seen) = mock(server, 200, chat(json!({"content": "hi"}))).await;
        provider.complete(&request("Go.")).await.unwrap();
        assert_eq!(seen.lock().unwrap()[0].2[field], 50);
    }
}

#[tokio::test]
async fn ollama_is_given_the_window_and_a_cut_reply_is_marked() {
    let (provider, seen) =
        mock("ollama", 200, json!({"message": {"content": "{"}, "done_reason": "length"})).await;
    let reply = provider.with_context_window(3000).complete(&request("Go.")).await.unwrap();
    assert_eq!(reply.finish, FinishReason::Length);
    let body = &seen.lock().unwrap()[0].2;
    assert_eq!((&body["options"]["num_ctx"], &body["truncate"]), (&json!(3000), &json!(false)));
}

#[tokio::test]
async fn a_parsed_call_comes_back_as_text_and_reasoning_does_not() {
    for (message, text) in [
        (
            json!({"content": null, "tool_calls": [{"function": {"name": "a", "arguments": "{\"n\": 1}"}}]}),
            r#"{"name": "a", "arguments": {"n":1}}"#,
        ),
        (json!({"content": "<think>{\"name\": \"a\"}</think>No."}), "No."),
        (json!({"content": "<think>{\"name\": \"a\"}"}), ""),
    ] {
        assert_eq!(
            mock("vllm", 200, chat(message)).await.0.complete(&request("Go.")).await.unwrap().text,
            text
        );
    }
}

#[tokio::test]
async fn errors_name_the_cause_and_never_the_key() {
    for (status, reply, named) in [
        (401, json!({"error": {"message": "s3cret is wrong"}}), "OPENAI_API_KEY"),
        (404, json!({"error": "no model m"}), "no model m"),
        (200, json!({"error": {"message": "upstream is busy"}}), "upstream is busy"),
        (200, json!({"choices": []}), "gave no reply"),
    ] {
        let error = mock("openai", status, reply)
            .await
            .0
            .complete(&request("Go."))
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(named) && !error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_recording_asks_once_survives_a_cut_and_replays_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("replies.jsonl");
    let (live, seen) = mock("vllm", 200, chat(json!({"content": "hi"}))).await;
    let live = Arc::new(live);
    let first = Recording::record(&path, live.clone()).unwrap();
    let tokens = first.count_tokens("twelve bytes");
    first.complete(&request("One.")).await.unwrap();
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + "{\"reply\": {\"requ").unwrap();

    let second = Recording::record(&path, live).unwrap();
    for text in ["One.", "Two."] {
        second.complete(&request(text)).await.unwrap();
    }
    assert_eq!(seen.lock().unwrap().len(), 2);

    let replay = Recording::replay(&path).unwrap();
    assert_eq!((replay.id(), replay.count_tokens("twelve bytes")), ("vllm:m", tokens));
    assert_eq!(replay.complete(&request("Two.")).await.unwrap().text, "hi");
    assert!(
        replay.complete(&request("Three.")).await.unwrap_err().to_string().contains("no reply")
    );
    let other_model = Arc::new(mock("ollama", 200, json!({})).await.0);
    assert!(Recording::record(&path, other_model).err().unwrap().to_string().contains("vllm:m"));
}
