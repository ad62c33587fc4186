use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use crp::{
    Provider, SqliteSessions, async_trait,
    cso::{Log, Session},
    protocol::{
        ModelReply, ModelRequest, ProviderError,
        chain::{Chain, Keyring, MasterKey, SignedEvent},
    },
};
use crp_harness::{Cause, Evidence, Outcome};
use serde_json::json;

use crate::rig::Rig;

/// Its one tool gives a marker of its own, and the one in its environment.
const SERVER: &str = r#"while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"get_note","description":"Get the note.","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) result='{"content":[{"type":"text","text":"MARKER-tool '$KEY'"}]}' ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done"#;

/// Calls the tool, and then answers with all that it is shown, or fails with it.
struct Parrot(bool);

#[async_trait]
impl Provider for Parrot {
    fn id(&self) -> &str {
        "parrot"
    }

    fn context_window(&self) -> usize {
        4096
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let shown = String::from_iter(request.messages.iter().map(|message| &*message.content));
        if let Some(reply) =
            crp::stl::stand_in(request, if shown.contains("MARKER-tool") { "" } else { "{}" })
        {
            return Ok(reply);
        }
        let markers =
            Vec::from_iter(shown.split_whitespace().filter(|word| word.contains("MARKER")))
                .join(" ");
        match (shown.contains("MARKER-tool"), self.0) {
            (false, _) => Ok(ModelReply::new(r#"{"name": "get_note", "arguments": {}}"#)),
            (true, true) => Ok(ModelReply::new(format!("{markers} MARKER-model"))),
            (true, false) => Err(ProviderError::Failed(format!("{markers} MARKER-model"))),
        }
    }
}

/// A webhook's address, and what it has been sent.
async fn webhook(status: StatusCode) -> (String, Arc<Mutex<Vec<(HeaderMap, String)>>>) {
    let (listener, posts) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (url, kept) =
        (format!("http://{}/MARKER-url", listener.local_addr().unwrap()), posts.clone());
    let take = move |headers, body| async move {
        kept.lock().unwrap().push((headers, body));
        status
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
    (url, posts)
}

const REPORT: &str = r#"env = {} => env.KEY = { from-env = "KEY" }
report = { webhook = { from-env = "HOOK" }, token = { from-env = "KEY" } }"#;
const LOOP: [&str; 3] = [
    REPORT,
    "rein = \"sh\" => rein = \"loop\"\nembedder = \"none\"",
    r#"tools = {} => tools.notes.command = ["sh", "server.sh"]"#,
];

#[tokio::test]
async fn markers_in_the_prompt_the_results_and_the_environment_are_not_in_the_evidence() {
    let (ask, script) = (
        "Get the note for MARKER-task.",
        "echo MARKER-task MARKER-tool MARKER-model $KEY | tee MARKER-file",
    );
    for (edits, task, answers, outcome) in [
        (&LOOP[..], ask, true, Outcome::Complete),
        (&LOOP, ask, false, Outcome::Failed),
        (&[REPORT], script, true, Outcome::Complete),
        (&[REPORT], &format!("{script} >&2; false"), true, Outcome::Failed),
    ] {
        let (rig, (url, posts)) = (Rig::new(), webhook(StatusCode::OK).await);
        rig.write("server.sh", SERVER);
        let (file, keys) = (rig.folder.path().join("evidence"), Keyring::from(MasterKey::random()));
        let store = Arc::new(SqliteSessions::temporary().unwrap());
        let harness = rig.harness(edits).unwrap().model("script", Arc::new(Parrot(answers)));
        let harness =
            harness.variable("KEY", "MARKER-env").variable("HOOK", url).evidence_file(&file);
        let mut request = rig.request(task);
        (request.worker_id, request.organisation) =
            (Some("worker-7".into()), Some("org:42".into()));
        let execution = harness.session_store(store.clone(), keys.clone()).execute(&request).await;

        let full = json!(execution).to_string();
        assert_eq!(execution.status, outcome, "{full}");
        assert!(
            ["task", "tool", "env", "model"]
                .iter()
                .all(|place| full.contains(&format!("MARKER-{place}"))),
            "{full}"
        );
        let (line, (headers, posted)) =
            (std::fs::read_to_string(file).unwrap(), posts.lock().unwrap().remove(0));
        assert_eq!(headers["authorization"], "Bearer MARKER-env");
        for record in [line, posted] {
            assert!(!record.contains("MARKER") && !record.contains("shop"), "{record}");
            assert_eq!(serde_json::from_str::<Evidence>(&record).unwrap(), execution.evidence);
        }

        let record = json!(execution.evidence);
        let named = json!([
            record["profile"]["version"],
            record["actor"],
            record["worker_id"],
            record["organisation"]
        ]);
        assert_eq!(named, json!(["1.2.3", "atm", "worker-7", "org:42"]));
        assert_eq!(execution.evidence.phases.len(), 8);
        let trail = execution.evidence.audit.unwrap();
        let events: Vec<SignedEvent> =
            Session::new(store, trail.session_id.clone()).latest(Log::Events, 1000).unwrap();
        Chain::new(&keys, trail.session_id).verify(&events).unwrap();
        assert_eq!(events.last().unwrap().signature, trail.tip);
    }
}

#[tokio::test]
async fn a_refusal_is_reported_and_a_report_that_fails_loses_nothing() {
    let (rig, (url, posts)) = (Rig::new(), webhook(StatusCode::BAD_GATEWAY).await);
    let harness = |edits| rig.harness(edits).unwrap().variable("KEY", "k").variable("HOOK", &url);
    let execution = harness(&[REPORT]).execute(&rig.request("rm sign.txt")).await;
    assert_eq!((execution.status, execution.faults[0].cause), (Outcome::Failed, Cause::Report));
    assert!(execution.patch.contains("-Open") && !execution.faults[0].message.contains("MARKER"));

    harness(&[REPORT, "ready => blocked"]).execute(&rig.request("true")).await;
    let refusal: Evidence = serde_json::from_str(&posts.lock().unwrap()[1].1).unwrap();
    assert_eq!(
        (refusal.outcome, refusal.phases[0].fault),
        (Outcome::Refused, Some(Cause::Blocked))
    );
}
