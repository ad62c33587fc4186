//! Tokens, conditional requests, and the routes under `/crp/v3/`.

use std::sync::atomic::Ordering::SeqCst;

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::*;

const HEAT: &str = r#"{"name": "get_heat", "arguments": {"kiln": "K-1"}}"#;
const DELETE: &str = r#"{"name": "delete_kiln", "arguments": {"kiln": "K-1"}}"#;

#[tokio::test]
async fn a_token_carries_a_session_and_its_policy_once() {
    let (rig, _) = Rig::plain(&["Hello."; 3]).await;
    let send = async |headers: &[(&str, &str)]| {
        got(headers
            .iter()
            .fold(rig.chat(&saying("Hi.")), |request, (name, value)| request.header(*name, *value)))
        .await
    };
    let first = send(&[("CRP-Safety-Policy", "halt-on HIGH")]).await;
    let token = ("CRP-Session-Token", first.token());
    let loosened = send(&[token, ("CRP-Safety-Policy", "halt-on CRITICAL")]).await;
    assert_eq!(
        (loosened.status, loosened.header("crp-safety-policy-violation")),
        (403, "inheritance")
    );
    assert_eq!(loosened.json["error"], "safety_policy_inheritance_violation");
    assert_eq!(send(&[token, ("CRP-Safety-Nonce", "base64:AAAA")]).await.status, 400);

    let second = send(&[token, ("CRP-Safety-Nonce", first.header("crp-safety-nonce"))]).await;
    assert_eq!(
        (second.session(), second.header("crp-safety-policy-applied")),
        (first.session(), "halt-on HIGH")
    );
    assert_eq!(send(&[token]).await.status, 409);
    let last =
        send(&[("CRP-Session-Token", second.token()), ("CRP-Session-Action", "terminate")]).await;
    assert_eq!((last.status, last.token()), (200, ""));

    let dag = got(rig.get(&format!("sessions/{}/dag", first.session()))).await.json;
    assert_eq!(
        (&dag["chain_integrity"], &dag["windows"][2]["parents"][0]),
        (&json!("VALID"), &dag["windows"][1]["hmac"])
    );
    for wrong in [
        ("CRP-Agent-Loop-Guard", "9"),
        ("CRP-Agent-Execution-Mode", "fast"),
        ("CRP-Context-Cache", "maybe"),
    ] {
        assert_eq!(send(&[wrong]).await.json["error"]["param"], wrong.0);
    }
    assert_eq!(
        send(&[("CRP-Context-Continuation-Id", "crp_cont_1")]).await.fault(),
        (404, "continuation_not_found")
    );
}

#[tokio::test]
async fn a_dispatch_is_spared_until_its_facts_change() {
    let (rig, script) = Rig::plain(&["A firing costs 38."; 2]).await;
    let ask = || rig.post("dispatch", json!({"description": "What does a firing cost?"}));
    let put = async |text| {
        got(rig.post("ckf/documents", json!({"id": "shop/prices.md", "text": text}))).await
    };
    assert_eq!(
        got(ask().header("CRP-Context-Cache", "only-if-ckf")).await.fault(),
        (424, "no_facts")
    );
    assert_eq!(put("A firing costs 38.").await.json["facts"], 1);
    assert_eq!(got(rig.get("ckf/facts?query=firing")).await.json[0]["source"], "shop/prices.md");

    let first = got(ask()).await;
    assert_eq!(
        (&first.json["sources"][0]["source"], first.header("crp-context-cache-status")),
        (&json!("shop/prices.md"), "MISS")
    );
    let again = async || {
        got(ask().header("CRP-Context-If-Match", first.header("crp-context-etag"))).await.status
    };
    assert_eq!((again().await, script.prompts().len()), (304, 1));
    put("A firing costs 40.").await;
    assert_eq!(again().await, 200);

    let remove =
        async || got(rig.request(Method::DELETE, "ckf/documents/shop/prices.md")).await.status;
    assert_eq!([remove().await, remove().await], [204, 404]);
    assert_eq!(got(rig.get("ckf/state")).await.json["facts"], 0);
}

#[tokio::test]
async fn a_run_is_watched_approved_rejoined_and_proved() {
    let (rig, script) = Rig::pottery(&[DELETE, "K-1 is deleted."]).await;
    let begun = got(
        rig.post("runs?background=true", json!({"request": "Delete kiln K-1.", "session": "tidy"}))
    )
    .await;
    assert_eq!(begun.status, 202);
    let before = got(rig.get(begun.json["events"].as_str().unwrap())).await.events();
    let (ending, before) = before.split_last().unwrap();
    assert_eq!(ending["status"], "waiting");

    let open = got(rig.get("sessions/tidy")).await.json["checkpoint"]["request_id"].take();
    let approve = async |id: &str| {
        let route = format!("sessions/tidy/checkpoints/{id}?background=true");
        got(rig.post(&route, json!({"action": "answer", "answer": "approve"}))).await.status
    };
    assert_eq!((approve("clar_0").await, script.scrapped.load(SeqCst)), (409, 0));
    assert_eq!(approve(open.as_str().unwrap()).await, 202);
    let mut after = got(rig.get("sessions/tidy/events").header("Last-Event-ID", before.len() - 1))
        .await
        .events();
    assert_eq!(after.pop().unwrap()["text"], "K-1 is deleted.");
    assert!(
        before
            .iter()
            .chain(&after)
            .zip(0..)
            .all(|(event, at): (&Value, u64)| event["sequence"] == at)
    );
    assert_eq!((approve(open.as_str().unwrap()).await, script.scrapped.load(SeqCst)), (409, 1));

    let snapshots = got(rig.get("sessions/tidy/snapshots")).await.json;
    let first = json!(script.requests.lock().unwrap()[0]);
    assert!(snapshots.as_array().unwrap().iter().any(|snapshot| snapshot["prompt"] == first));
    let trail = got(rig.get("sessions/tidy/audit")).await.text;
    let verify = async |trail: &str| {
        got(rig.post("verify-chain", json!({"trail": trail}))).await.json["valid"].take()
    };
    assert_eq!([verify(&trail).await, verify(&trail.replace("K-1", "K-2")).await], [true, false]);
    assert_eq!(got(rig.request(Method::DELETE, "session/tidy")).await.status, 204);
    assert_eq!(got(rig.get("sessions")).await.json, json!([]));
}

#[tokio::test]
async fn a_run_has_its_session_alone_and_can_be_stopped_and_resumed() {
    let (rig, script) = Rig::pottery(&[HEAT, HANG, "It is 900."]).await;
    let start = async || {
        got(rig.post(
            "runs?background=true",
            json!({"request": "Get the heat of K-1.", "session": "a"}),
        ))
        .await
    };
    start().await;
    script.has_hanging(1).await;
    assert_eq!(start().await.fault(), (409, "session_busy"));
    assert_eq!(got(rig.post("sessions/a/stop", json!({}))).await.status, 204);
    eventually(async || got(rig.get("sessions/a")).await.json["running_here"] == false).await;
    let result = got(rig.post("sessions/a/resume", json!({}))).await.json;
    assert_eq!((&result["text"], &result["calls_total"]), (&json!("It is 900."), &json!(1)));

    let metrics = got(rig.get("/metrics")).await.text;
    for line in [
        r#"crp_requests_total{route="/crp/v3/runs",status="409"} 1"#,
        r#"crp_events_total{type="tool_executed"} 1"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[tokio::test]
async fn every_route_in_the_openapi_file_answers() {
    let (rig, _) = Rig::plain(&[]).await;
    let document = got(rig.get("/openapi.json")).await;
    for (path, methods) in document.json["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let reply = got(rig.request(method.to_uppercase().parse().unwrap(), path)).await;
            assert!(
                reply.status < 500
                    && reply.status != 405
                    && !reply.text.contains("\"unknown_url\""),
                "{path}"
            );
        }
    }
    for reference in document.text.split("\"$ref\":\"#").skip(1) {
        assert!(
            document.json.pointer(reference.split('"').next().unwrap()).is_some(),
            "{reference}"
        );
    }
}
