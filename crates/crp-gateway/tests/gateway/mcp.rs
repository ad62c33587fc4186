//! The catalogue behind three MCP tools.

use std::sync::atomic::Ordering::SeqCst;

use crp_gateway::mcp::McpFront;
use rmcp::ServiceExt;
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test]
async fn a_host_finds_calls_and_runs_but_cannot_approve() {
    let script = Script::new(&[
        r#"{"name": "get_heat", "arguments": {"kiln": "K-2"}}"#,
        "It is 900.",
        r#"{"name": "delete_kiln", "arguments": {"kiln": "K-1"}}"#,
    ]);
    let (near, far) = tokio::io::duplex(4096);
    let (input, output) = tokio::io::split(far);
    tokio::spawn(McpFront::new(script.pottery().await).talk(input, output));
    let host = ().serve(near).await.unwrap();
    let call = async |name: &str, arguments: Value| {
        let request =
            serde_json::from_value(json!({"name": name, "arguments": arguments})).unwrap();
        let result = host.call_tool(request).await.unwrap();
        let text = &result.content[0].as_text().unwrap().text;
        (result.is_error == Some(true), text.parse().unwrap_or_else(|_| json!(text)))
    };
    assert_eq!(host.list_all_tools().await.unwrap().len(), 3);
    let (_, found) =
        call("find_tools", json!({"query": "How much heat has it?", "limit": 1})).await;
    assert_eq!(
        (&found[0]["id"], &found[0]["inputSchema"]["required"]),
        (&json!("get_heat"), &json!(["kiln"]))
    );
    let on_kiln = |id| json!({"id": id, "arguments": {"kiln": "K-1"}});
    assert_eq!(
        call("call_tool", on_kiln("get_heat")).await,
        (false, json!("The heat of K-1 is 900."))
    );
    assert_eq!(
        call("run_request", json!({"request": "Get the heat of K-2."})).await.1["text"],
        "It is 900."
    );

    let (_, held) = call("run_request", json!({"request": "Delete kiln K-1."})).await;
    assert_eq!(held["status"], "waiting");
    assert!(
        call("run_request", json!({"request": "approve", "session_id": held["session_id"]}))
            .await
            .0
    );
    assert!(
        call("call_tool", on_kiln("delete_kiln")).await.0 && call("call_tool", json!({})).await.0
    );
    assert_eq!(script.scrapped.load(SeqCst), 0);
}
