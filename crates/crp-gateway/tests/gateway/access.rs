//! Who may ask, how much, and what becomes of work that is cut short.

use std::{sync::Arc, time::Duration};

use crp::{Knowledge, SqliteSessions, ckf::SqliteKnowledge};
use crp_gateway::{Gateway, Limits};
use serde_json::json;

use crate::rig::*;

async fn limited(replies: &[&str], change: impl FnOnce(&mut Limits)) -> (Rig, Arc<Script>) {
    let (script, mut limits) = (Script::new(replies), Limits::default());
    change(&mut limits);
    (Rig::new(Gateway::new(script.builder().build().await.unwrap()).limits(limits)).await, script)
}

#[tokio::test]
async fn no_page_but_its_own_can_drive_it() {
    let (rig, _) = Rig::plain(&[]).await;
    for (header, value, status) in [
        ("Host", "localhost:1", 200),
        ("Host", "[::1]", 200),
        ("Host", "localhost.example.org", 403),
        ("Origin", &rig.url, 200),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "https://example.org", 403),
        ("Origin", "null", 403),
    ] {
        assert_eq!(got(rig.get("sessions").header(header, value)).await.status, status, "{value}");
    }
    assert!(
        got(rig.get("/"))
            .await
            .header("content-security-policy")
            .contains("frame-ancestors 'none'")
    );
}

#[tokio::test]
async fn one_key_sees_nothing_of_anothers() {
    let client = Script::new(&["Hello."]).builder().build().await.unwrap();
    let tenant = |name: &str| {
        let own = client.for_tenant(name, Arc::new(SqliteSessions::temporary().unwrap()));
        (
            format!("key-of-{name}"),
            own.with_knowledge(Knowledge::new(SqliteKnowledge::temporary().unwrap())),
        )
    };
    let rig = Rig::new(Gateway::with_keys(["ada", "bo"].map(tenant))).await;
    let (ada, bo) = ("key-of-ada", "key-of-bo");
    let first = got(rig.chat(&saying("Hi.")).bearer_auth(ada)).await;
    got(rig
        .post("ckf/documents", json!({"id": "a", "text": "The glaze is celadon."}))
        .bearer_auth(ada))
    .await;

    let own = format!("sessions/{}", first.session());
    for (path, sign) in
        [("sessions", "Hello."), (&own, "Hello."), ("ckf/facts?query=glaze", "celadon")]
    {
        let shows = async |key| got(rig.get(path).bearer_auth(key)).await.text.contains(sign);
        assert_eq!([shows(ada).await, shows(bo).await], [true, false], "{path}");
    }
    let as_bo = || rig.chat(&saying("Hi.")).bearer_auth(bo);
    assert_eq!(got(as_bo().header("CRP-Session-Token", first.token())).await.status, 403);
    assert_eq!(got(as_bo().header("CRP-Context-Session-Id", first.session())).await.status, 404);

    for (path, methods) in crp_gateway::openapi()["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let request =
                rig.request(method.to_uppercase().parse().unwrap(), path).bearer_auth("key-of");
            assert_eq!(
                got(request).await.status,
                if operation["security"] == json!([]) { 200 } else { 401 },
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn what_is_past_a_limit_is_refused() {
    let (rig, _) = limited(&[], |limits| (limits.body_bytes, limits.tools) = (1000, 1)).await;
    assert_eq!(got(rig.chat(&saying(&"a".repeat(1000)))).await.fault(), (413, "request_too_large"));
    let reply = got(rig.chat(&with(saying("Hi."), json!({"tools": [{}, {}]})))).await;
    assert_eq!(reply.json["error"]["message"], "the limit is 1 tools");

    let (rig, _) = limited(&[], |limits| limits.rate = 1.try_into().unwrap()).await;
    eventually(async || {
        let reply = got(rig.get("/v1/models")).await;
        reply.fault() == (429, "rate_limit_exceeded") && reply.header("retry-after") == "1"
    })
    .await;
}

#[tokio::test]
async fn overload_waits_and_then_gets_429_and_a_caller_that_leaves_frees_its_place() {
    let (rig, script) = limited(&[HANG, "Hello."], |limits| {
        (limits.running, limits.queued) = (1.try_into().unwrap(), 1)
    })
    .await;
    let leaving = tokio::spawn(got(rig.chat(&saying("First."))));
    script.has_hanging(1).await;
    let waiting = tokio::spawn(got(rig.chat(&saying("Second."))));
    eventually(async || got(rig.get("/metrics")).await.text.contains("crp_queued 1")).await;
    assert_eq!(got(rig.chat(&saying("Third."))).await.fault(), (429, "overloaded"));
    leaving.abort();
    assert_eq!(waiting.await.unwrap().message()["content"], "Hello.");
    assert_eq!(got(rig.get("sessions")).await.json[1]["last_turn"]["status"], "stopped");
}

#[tokio::test]
async fn a_stream_that_is_dropped_stops_the_model() {
    let (rig, script) = Rig::plain(&["One hang"]).await;
    let mut response =
        rig.chat(&with(saying("Count."), json!({"stream": true}))).send().await.unwrap();
    assert!(response.chunk().await.unwrap().is_some());
    script.has_hanging(1).await;
    drop(response);
    script.has_hanging(0).await;
}

#[tokio::test]
async fn a_shutdown_stops_what_does_not_end_in_time_where_it_can_go_on() {
    let script =
        Script::new(&[r#"{"name": "get_heat", "arguments": {"kiln": "K-1"}}"#, HANG, "It is 900."]);
    let (client, mut limits) = (script.pottery().await, Limits::default());
    limits.grace = Duration::from_millis(50);
    let (rig, body) = (
        Rig::new(Gateway::new(client.clone()).limits(limits)).await,
        saying("Get the heat of K-1."),
    );
    let cut = tokio::spawn(got(rig.chat(&body)));
    script.has_hanging(1).await;
    rig.shut_down().await;
    assert_eq!(cut.await.unwrap().fault(), (503, "shutting_down"));
    let next = Rig::new(Gateway::new(client)).await;
    assert_eq!(got(next.chat(&body)).await.message()["content"], "It is 900.");
}

#[tokio::test]
async fn slow_uploads_under_one_key_hold_up_no_other() {
    use tokio::io::AsyncWriteExt;
    let client = Script::new(&["Hello."]).builder().build().await.unwrap();
    let rig =
        Rig::new(Gateway::with_keys(["ada", "bo"].map(|key| (key.into(), client.clone())))).await;
    let head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ada\r\nTransfer-Encoding: chunked";
    let mut uploads = Vec::new();
    for _ in 0..70 {
        let mut upload =
            tokio::net::TcpStream::connect(rig.url.trim_start_matches("http://")).await.unwrap();
        upload
            .write_all(format!("{head}\r\n\r\n11000\r\n{}\r\n", " ".repeat(0x11000)).as_bytes())
            .await
            .unwrap();
        uploads.push(upload);
    }
    for (key, bytes) in [("ada", 3000), ("bo", 3000), ("bo", 3_000_000)] {
        let request =
            rig.post("verify-chain", json!({"trail": " ".repeat(bytes)})).bearer_auth(key);
        assert_eq!(got(request.timeout(Duration::from_secs(50))).await.status, 200);
    }
}
