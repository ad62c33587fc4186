//! Requests that are sent again with an idempotency key.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use reqwest::Method;
use serde_json::json;

use crate::rig::*;

const ASK: &str = "Delete kiln K-1.";
const DELETE: &str = r#"{"name": "delete_kiln", "arguments": {"kiln": "K-1"}}"#;
const KEY: &str = "Idempotency-Key";

/// Two replicas of one store, which approve every call.
async fn replicas(replies: &[&str]) -> ([Rig; 2], Arc<Script>) {
    let script = Script::new(replies);
    let client = script.with_kilns().reviewer(Arc::new(crp::ApproveAll)).build().await.unwrap();
    let rig = || Rig::new(crp_gateway::Gateway::new(client.clone()));
    ([rig().await, rig().await], script)
}

#[tokio::test]
async fn a_finished_request_gets_its_reply_again_until_its_session_is_deleted() {
    for (path, body) in [("runs", json!({"request": ASK})), ("/v1/chat/completions", saying(ASK))] {
        let ([one, other], script) = replicas(&[DELETE, "Deleted."].repeat(3)).await;
        let send = async |rig: &Rig, key| got(rig.post(path, body.clone()).header(KEY, key)).await;
        let (first, again) = (send(&one, "a").await, send(&other, "a").await);
        assert_eq!(
            (again.status, &again.json, again.header("idempotent-replayed")),
            (200, &first.json, "true")
        );
        assert_eq!(
            (script.scrapped.load(SeqCst), got(one.get("sessions")).await.json[1].is_null()),
            (1, true)
        );

        let changed = body.to_string().replace("K-1", "K-2").parse().unwrap();
        assert_eq!(
            got(one.post(path, changed).header(KEY, "a")).await.fault(),
            (422, "idempotency_key_reused")
        );
        assert_eq!((send(&one, "b").await.status, script.scrapped.load(SeqCst)), (200, 2));
        got(one.request(Method::DELETE, &format!("sessions/{}", first.session()))).await;
        assert_ne!(send(&one, "a").await.session(), first.session());
    }
}

#[tokio::test]
async fn one_that_was_cut_off_goes_on_and_its_twin_waits() {
    let ([one, other], script) = replicas(&[DELETE, HANG, OUTAGE, "Deleted."]).await;
    let send =
        |rig: &Rig| got(rig.post("runs", json!({"request": ASK, "session": "s"})).header(KEY, "a"));
    let first = tokio::spawn(send(&one));
    script.has_hanging(1).await;
    assert_eq!(send(&other).await.fault(), (409, "request_in_progress"));
    got(one.post("sessions/s/stop", json!({}))).await;
    assert_eq!(first.await.unwrap().json["status"], "stopped");
    assert_eq!(send(&other).await.json["status"], "failed");
    assert_eq!(
        (&send(&other).await.json["text"], script.scrapped.load(SeqCst)),
        (&json!("Deleted."), 1)
    );
    assert_eq!(got(one.post("verify-chain", json!({"session_id": "s"}))).await.json["valid"], true);
}

#[tokio::test]
async fn an_approval_that_is_sent_twice_gets_one_reply() {
    let (rig, script) = Rig::pottery(&[DELETE, "Deleted."]).await;
    let start = || got(rig.post("runs", json!({"request": ASK, "session": "s"})).header(KEY, "a"));
    let (held, again) = (start().await, start().await);
    assert_eq!((again.status, &again.json["checkpoint"]), (451, &held.json["checkpoint"]));
    let route = format!(
        "sessions/s/checkpoints/{}",
        held.json["checkpoint"]["request_id"].as_str().unwrap()
    );
    let approve =
        || got(rig.post(&route, json!({"action": "answer", "answer": "approve"})).header(KEY, "b"));
    for reply in [approve().await, approve().await, start().await] {
        assert_eq!(reply.json["text"], "Deleted.", "{}", reply.text);
    }
    assert_eq!(script.scrapped.load(SeqCst), 1);
}

#[tokio::test]
async fn one_whose_session_has_gone_on_is_not_run_again() {
    let ([rig, _], script) = replicas(&[DELETE, OUTAGE, "Hello."]).await;
    let send = || got(rig.post("runs", json!({"request": ASK, "session": "s"})).header(KEY, "a"));
    send().await;
    got(rig.post("runs", json!({"request": "Hi.", "session": "s"}))).await;
    assert_eq!(
        (send().await.fault(), script.scrapped.load(SeqCst)),
        ((409, "request_superseded"), 1)
    );
}

#[tokio::test]
async fn one_whose_caller_has_left_keeps_the_room_for_its_body_until_it_ends() {
    use tokio::io::AsyncWriteExt;
    let (script, mut limits) = (Script::new(&[HANG]), crp_gateway::Limits::default());
    // A body that does not say its size is given room for the largest, which here is all there is.
    (limits.body_bytes, limits.patience) = (1 << 30, Duration::from_millis(200));
    let client = script.builder().build().await.unwrap();
    let rig = Rig::new(crp_gateway::Gateway::new(client).limits(limits)).await;
    let body = format!("{}{}", json!({"request": "Hi.", "session": "s"}), " ".repeat(70_000));
    let head = format!(
        "POST /crp/v3/runs HTTP/1.1\r\nHost: localhost\r\n{KEY}: a\r\nTransfer-Encoding: chunked"
    );
    let mut caller =
        tokio::net::TcpStream::connect(rig.url.trim_start_matches("http://")).await.unwrap();
    caller
        .write_all(format!("{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len()).as_bytes())
        .await
        .unwrap();
    script.has_hanging(1).await;
    drop(caller);

    let upload = || got(rig.post("verify-chain", json!({"trail": " ".repeat(70_000)})));
    assert_eq!(upload().await.fault().1, "overloaded");
    got(rig.post("sessions/s/stop", json!({}))).await;
    eventually(async || upload().await.status == 200).await;
}
