//! Adapters that misbehave, and files of vectors that do.
#![cfg(unix)]

use std::{fs, sync::Arc, time::Duration};

use async_trait::async_trait;
use crp_conformance::{Adapter, Implementation, Own, Reply, Report, Stage, Suite, Task, Verdict};
use serde_json::{Value, json};

/// Runs a vector whose text is EVALUATE, and then one that `misdeed` is not done for.
async fn after(misdeed: &str) -> Report {
    let script = format!(
        r#"while read -r line; do
            id=${{line#*:}}; id=${{id%%,*}}
            case $line in
                *EVALUATE*) {misdeed} ;;
                *) echo "{{\"id\": $id, \"output\": {{\"operation\": \"VERIFY\"}}}}" ;;
            esac
        done"#
    );
    let suite = Suite::built_in().only(&["operations.evaluate".into(), "operations.assess".into()]);
    let report =
        suite.with_timeout(Duration::from_secs(3)).run(&mut Adapter::new(script), |_| {}).await;
    assert_eq!(report.vectors[1].verdict, Verdict::Passed, "{report}");
    report
}

#[tokio::test]
async fn a_crash_a_hang_or_babble_fails_one_vector() {
    for (misdeed, named) in [
        ("echo 'error: out of cheese' >&2; exit 7", "out of cheese"),
        ("sleep 600", "no reply in 3s"),
        ("yes", "neither a reply nor a cue"),
        (r"printf '\377\n'", "neither a reply nor a cue"),
        (r#"echo "{\"id\": $id, \"output\": {}, \"error\": \"\"}""#, "neither a reply nor a cue"),
        (r#"echo '{"id": 99, "output": {}}'"#, "the id 99"),
        (r#"echo "{\"id\": $id, \"output\": 3}""#, "not an object"),
    ] {
        let report = after(misdeed).await;
        assert!(
            matches!(&report.vectors[0].verdict, Verdict::Broke { error } if error.contains(named)),
            "{report}"
        );
        assert!(!report.is_success());
    }
}

struct Stuck(usize);

#[async_trait]
impl Implementation for Stuck {
    async fn perform(&mut self, task: Task, _: Arc<dyn Stage>) -> Reply {
        if task != (Task::Hello {}) {
            self.0 += 1;
            std::future::pending::<()>().await;
        }
        Reply::Output(json!({}))
    }
}

#[tokio::test]
async fn what_always_hangs_is_soon_not_waited_for() {
    let mut stuck = Stuck(0);
    let report =
        Suite::built_in().with_timeout(Duration::from_millis(1)).run(&mut stuck, |_| {}).await;
    assert_eq!((stuck.0, report.total.failed), (6, report.vectors.len()));
}

#[tokio::test]
async fn a_difference_is_shown_and_stays_text() {
    let report =
        after(r#"printf '%s\n' "{\"id\": $id, \"output\": {\"operation\": \"<b>\\u001b\"}}""#)
            .await;
    assert!(
        report
            .to_string()
            .contains("  /operation\n    expected  \"VERIFY\"\n    actual    \"<b>\\u001b\""),
        "{report}"
    );
    let mut xml = Vec::new();
    report.write_junit(&mut xml).unwrap();
    let xml = String::from_utf8(xml).unwrap();
    assert!(
        xml.contains(r#"tests="2" failures="1" errors="0" skipped="0""#)
            && xml.contains("&lt;b&gt;"),
        "{xml}"
    );
}

#[tokio::test]
async fn what_is_unsupported_is_listed_and_is_no_pass() {
    let report = after(r#"echo "{\"id\": $id, \"unsupported\": \"no aliases\"}""#).await;
    assert_eq!((report.total.passed, report.total.failed, report.total.unsupported), (1, 0, 1));
    assert!(report.to_string().contains("no aliases\n  operations.evaluate"), "{report}");

    let nothing = r#"n=0; while read -r _; do n=$((n + 1)); echo "{\"id\": $n, \"unsupported\": \"\"}"; done"#;
    let report = Suite::built_in().run(&mut Adapter::new(nothing), |_| {}).await;
    assert_eq!(report.total.unsupported, report.vectors.len());
    assert!(!report.is_success());
}

fn load(file: &Value) -> Result<Suite, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Mine.JSON"), format!("\u{feff}{file:#}").replace('\n', "\r\n"))
        .unwrap();
    Suite::load(folder.path()).map_err(|error| error.problem)
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    let vector = |op: &str, expect: Value| json!({"id": "a", "level": "basic", "source": "", "rule": "", "task": {"op": op}, "expect": expect});
    let good = vector("hello", json!({"name": "x"}));
    for (vectors, named) in [
        (json!([]), "there are none"),
        (json!([good, good]), "used twice"),
        (json!([vector("goodbye", json!({"name": "x"}))]), "goodbye"),
        (json!([vector("hello", json!({"name": {"$like": "x"}}))]), "$like"),
        (json!([vector("hello", json!({"seen": {"calls": []}}))]), "expects nothing"),
    ] {
        let error = load(&json!({"area": "mine", "vectors": vectors})).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
}

#[tokio::test]
async fn upstreams_format_passes_only_if_every_assertion_holds() {
    let vector = |id: &str, assertion: Value| {
        json!({
            "test_id": id, "category": "agent", "conformance_level": "full",
            "input": {"initial_budget": 0.9, "calls": ["CRITICAL"]},
            "assertions": [{"type": "budget_not_halted"}, assertion],
        })
    };
    let file = json!({"vectors": [
        vector("holds", json!({"type": "budget_after_lte", "value": 0.6})),
        vector("does not", json!({"type": "budget_after_lte", "value": 0.5})),
        vector("unknown", json!({"type": "budget_is_fine"})),
    ]});
    let report = json!(load(&file).unwrap().run(&mut Own, |_| {}).await);
    assert_eq!([0, 1, 2].map(|at| &report["vectors"][at]["status"]), ["passed", "failed", "broke"]);
}
