use std::sync::atomic::Ordering::SeqCst;

use crp_harness::{Catalog, Cause::*, ExecutionRequest, Fault, Outcome, Phase};
use serde_json::json;

use crate::rig::{CATALOG, Rig, edited};

const SANDBOX: &str = r#"kind = "custom", name = "bare""#;

/// The refusal, which must have come before any sandbox.
async fn refusal(edits: &[&str], alter: impl Fn(&mut ExecutionRequest)) -> Fault {
    let rig = Rig::new();
    let mut request = rig.request("true");
    alter(&mut request);
    let fault = match rig.harness(edits) {
        Ok(harness) => {
            let mut execution = harness.execute(&request).await;
            let phases =
                Vec::from_iter(execution.evidence.phases.iter().map(|record| record.phase));
            assert_eq!(
                (execution.status, phases),
                (Outcome::Refused, vec![Phase::Resolve]),
                "{edits:?}"
            );
            execution.faults.remove(0)
        }
        Err(fault) => fault,
    };
    assert_eq!(rig.made.load(SeqCst), 0, "{edits:?}");
    fault
}

#[tokio::test]
async fn a_faulty_catalogue_or_an_unfit_profile_makes_no_sandbox() {
    let ssh = |fields| format!(r#"{SANDBOX} => kind = "ssh", {fields}"#);
    for (edit, cause, named) in [
        (r#"rein = "sh" => rein = "bash""#, UnknownId, "bash"),
        (r#"id = "trial" => id = "other""#, UnknownId, "trial"),
        (r#"id = "loop" => id = "sh""#, DuplicateId, "sh"),
        ("enabled => colour = 1\nenabled", InvalidCatalog, "colour"),
        ("enabled => Enabled", InvalidCatalog, "Enabled"),
        ("seconds = 60 => seconds = 60, cpus = 1", InvalidCatalog, "cpus"),
        (r#"name = "bare" => name = "bare", size = 1"#, InvalidCatalog, "size"),
        (r#"rein = "sh" => "#, InvalidCatalog, "`rein`"),
        (r#"model = "script" => "#, InvalidCatalog, "`model`"),
        (r#"model = "script" => model = " ""#, InvalidCatalog, "model"),
        (r#"policy = "" => policy = "be-good""#, InvalidCatalog, "be-good"),
        (r#"env = {} => env = { "A;B" = "" }"#, InvalidCatalog, "A;B"),
        (r#""1.0" => "2.0""#, IncompatibleContract, "2.0"),
        (r#""1.0" => "1.1""#, IncompatibleContract, "1.1"),
        (r#"contract = "1.0" => "#, IncompatibleContract, "contract"),
        ("enabled = true => enabled = false", Disabled, "disabled"),
        ("\"ready\" => \"blocked\"\nreason = \"no licence\"", Blocked, "no licence"),
        (r#""ready" => "unverified""#, Unverified, "proof"),
        ("enabled => requires = [\"vision\"]\nenabled", MissingCapability, "vision"),
        (r#"policy = "" => policy = "strict""#, MissingCapability, "policy"),
        (r#"tools = {} => tools.a.command = ["a"]"#, MissingCapability, "mcp"),
        ("command = [ => capabilities = [\"policy\"]\ncommand = [", MissingCapability, "gate"),
        (r#"env = {} => env = "hunter2""#, InvalidCatalog, "line 25"),
        (r#"env = {} => report.webhook = "htps://x""#, InvalidCatalog, "webhook"),
        (r#"env = {} => env.API_TOKEN = "hunter2""#, InlineSecret, "env.API_TOKEN"),
        (r#"env = {} => env.A = { from-env = "CRP_TEST_UNSET" }"#, Lacking, "CRP_TEST_UNSET"),
        (r#"rein = "sh" => rein = "loop""#, InvalidCatalog, "providers"),
        (r#"kind = "custom" => kind = "docker""#, InvalidCatalog, "docker"),
        (r#""bare" => "docker""#, TransportUnsupported, "docker"),
        (&ssh(r#"host = "", bubblewrap = true"#), TransportIncomplete, "host"),
        (
            &ssh(r#"host = { from-env = "CRP_TEST_UNSET" }, bubblewrap = true"#),
            TransportIncomplete,
            "UNSET",
        ),
        (&ssh(r#"host = "", bubblewrap = false"#), InvalidCatalog, "network"),
    ] {
        let fault = refusal(&[edit], |_| {}).await;
        assert!(fault.cause == cause && fault.message.contains(named), "{edit}: {fault:?}");
        assert!(!fault.message.contains("hunter2"));
    }
    let proof = |request: &mut ExecutionRequest| request.proof_attempt = true;
    assert_eq!(refusal(&[r#""ready" => "blocked""#], proof).await.cause, Blocked);
}

#[tokio::test]
async fn a_faulty_request_makes_no_sandbox() {
    let faults: [fn(&mut ExecutionRequest); 4] = [
        |request| request.task = " ".into(),
        |request| request.workspace.push("sign.txt"),
        |request| request.worker_id = Some("a whole sentence".into()),
        |request| request.organisation = Some("sk-0123456789abcdefghijklmn".into()),
    ];
    for alter in faults {
        assert_eq!(refusal(&[], alter).await.cause, InvalidRequest);
    }
    let large = |request: &mut ExecutionRequest| {
        std::fs::write(request.workspace.join("big"), vec![0; 1 << 20]).unwrap()
    };
    assert_eq!(refusal(&[], large).await.cause, TooLarge);

    let sent =
        |actor| json!({"actor": actor, "profile": "trial", "workspace": ".", "task": "true"});
    assert!(serde_json::from_value::<ExecutionRequest>(sent("agt")).is_ok());
    assert!(serde_json::from_value::<ExecutionRequest>(sent("agt:7")).is_err());
}

#[tokio::test]
async fn an_unverified_profile_runs_as_a_proof_attempt_and_the_evidence_says_so() {
    let rig = Rig::new();
    let mut request = rig.request("true");
    request.proof_attempt = true;
    for (readiness, is_proof) in [("unverified", true), ("ready", false)] {
        let execution =
            rig.harness(&[&format!("ready => {readiness}")]).unwrap().execute(&request).await;
        assert_eq!(
            (execution.status, execution.evidence.proof_attempt),
            (Outcome::Complete, is_proof)
        );
    }
    assert_eq!(rig.made.load(SeqCst), 2);
}

#[test]
fn a_folder_reads_however_it_was_saved_and_an_id_is_one_files() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    assert!(Catalog::load(folder.path()).unwrap_err().message.contains("no .toml"));
    write("Ours.TOML", &format!("\u{feff}{}", CATALOG.replace('\n', "\r\n")));
    write("._ours.toml", "\0");
    let clean = Catalog::parse([("", CATALOG)]).unwrap();
    assert!(Catalog::load(folder.path()).unwrap().profiles().eq(clean.profiles()));
    write("more.toml", &edited(&[r#"id = "sh" => id = "a""#, r#"id = "loop" => id = "b""#]));
    assert_eq!(Catalog::load(folder.path()).unwrap_err().cause, DuplicateId);
    assert!(Catalog::parse([("", &*format!("a = {}", "[".repeat(100_000)))]).is_err());
    assert_eq!(Catalog::shipped().profile("local").unwrap().rein, "positioned");
}
