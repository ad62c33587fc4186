//! MCP servers that change, hang and crash.

use std::time::Duration;

use crp::{ApproveAll, Client, Toolbox, policy::Gate};
use serde_json::{Value, json};

use crate::{
    mocks::{of_method, toolbox},
    runs::Script,
};

fn kiln(fault: &str, how: &str, only_reads: bool) -> Value {
    let tool = json!({"name": "heat", "annotations": {"readOnlyHint": only_reads}});
    json!({"kiln": {"tools": [tool], "results": {"heat": {"content": [{"type": "text", "text": "900"}]}}, fault: how}})
}

async fn heat(tools: &Toolbox) -> Result<String, String> {
    let result = tools.call("heat", json!({}), &Gate::default(), &ApproveAll).await;
    result.map(|output| output.text).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_crashed_server_is_started_again_but_only_a_read_is_repeated() {
    let (tools, _) = toolbox(&kiln("first_call", "crashes", true)).await;
    assert_eq!(heat(&tools).await.unwrap(), "900");

    let (tools, log) = toolbox(&kiln("first_call", "crashes", false)).await;
    assert!(heat(&tools).await.unwrap_err().contains("\"kiln\" did not answer"));
    assert_eq!(of_method(&log, "tools/call").len(), 1);
    assert_eq!(heat(&tools).await.unwrap(), "900");
}

#[tokio::test]
async fn one_that_always_crashes_is_given_up_on() {
    let (tools, log) = toolbox(&kiln("every_call", "crashes", false)).await;
    for _ in 0..6 {
        heat(&tools).await.unwrap_err();
    }
    assert!(heat(&tools).await.unwrap_err().contains("5 times"));
    assert_eq!(of_method(&log, "initialize").len(), 5);
}

#[tokio::test]
async fn a_slow_call_is_cancelled_and_only_a_stuck_server_is_started_again() {
    for (how, starts) in [("is ignored", 1), ("blocks", 2)] {
        let (mut tools, log) = toolbox(&kiln("first_call", how, true)).await;
        tools.set_timeout(Duration::from_millis(500));
        assert!(heat(&tools).await.unwrap_err().contains("\"kiln\" did not answer within"));
        tools.set_timeout(Toolbox::DEFAULT_TIMEOUT);
        assert_eq!(heat(&tools).await.unwrap(), "900");
        assert_eq!(of_method(&log, "initialize").len(), starts);
        assert_eq!(
            of_method(&log, "notifications/cancelled")[0]["params"]["requestId"],
            of_method(&log, "tools/call")[0]["id"]
        );
    }
}

#[tokio::test]
async fn a_changed_list_is_taken_in_and_keeps_its_overrides() {
    for revision in ["2025-06-18", "2026-07-28"] {
        let [unlock, old, new] = ["unlock", "old", "vent"].map(|name| json!({"name": name}));
        let spec = json!({"kiln": {"revision": revision, "tools": [unlock, old], "tools_after_a_call": [unlock, new]}});
        let (mut tools, log) = toolbox(&spec).await;
        tools.set_safety("unlock", crp::SafetyClass::ReadOnly).unwrap();
        let script = Script::new(
            &json!({"model_script": [{"name": "vent", "arguments": {}}, {"answer": "Done."}]}),
        );
        let client = Client::builder()
            .provider(script)
            .toolbox(tools)
            .capability_store(crp::tcf::Fabric::default());
        let client = client.reviewer(std::sync::Arc::new(ApproveAll)).build().await.unwrap();
        // The notice is handled beside the reply, and may be a moment behind it.
        while client.toolbox().find("vent").is_err() {
            client.call_tool("unlock", json!({})).await.unwrap();
            assert!(of_method(&log, "tools/call").len() < 500, "{revision}");
        }
        assert!(client.toolbox().find("old").is_err());
        assert_eq!(
            client.toolbox().find("unlock").unwrap().safety_class(),
            crp::SafetyClass::ReadOnly
        );
        assert_eq!(
            client.dispatch_positioned("Vent the kiln").await.unwrap().calls[0].tool.as_str(),
            "kiln.vent"
        );
    }
}
