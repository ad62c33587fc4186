//! Our own implementation passes, and each of these deliberate faults fails where it should.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use crp_conformance::{Cue, Implementation, Own, Reply, Response, Stage, Suite, Task, Verdict};
use serde_json::{Value, json};

#[tokio::test]
async fn our_own_implementation_passes_every_vector() {
    let report = Suite::built_in().run(&mut Own, |_| {}).await;
    assert!(report.total.passed >= 150 && report.total.passed == report.vectors.len(), "{report}");
}

/// Our implementation, with what it is given spoilt on the way in.
struct Faulty {
    misread: fn(&mut Value),
    meddle: fn(Cue, &Meddler) -> Response,
}

struct Meddler {
    meddle: fn(Cue, &Meddler) -> Response,
    stage: Arc<dyn Stage>,
    history: Mutex<String>,
}

impl Stage for Meddler {
    fn respond(&self, cue: Cue) -> Response {
        (self.meddle)(cue, self)
    }
}

#[async_trait]
impl Implementation for Faulty {
    async fn perform(&mut self, task: Task, stage: Arc<dyn Stage>) -> Reply {
        let mut task = json!(task);
        if task["op"] != "hello" {
            (self.misread)(&mut task);
        }
        let meddler = Meddler { meddle: self.meddle, stage, history: Mutex::default() };
        Own.perform(serde_json::from_value(task).unwrap(), Arc::new(meddler)).await
    }
}

fn misreads(misread: fn(&mut Value)) -> Faulty {
    Faulty { misread, meddle: |cue, meddler| meddler.stage.respond(cue) }
}

fn meddles(meddle: fn(Cue, &Meddler) -> Response) -> Faulty {
    Faulty { misread: |_| {}, meddle }
}

fn items<'a>(task: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    task.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Exactly these vectors of `area` fail.
async fn check(mut faulty: Faulty, area: &str, failing: &str) {
    let report = Suite::built_in().only(&[area.into()]).run(&mut faulty, |_| {}).await;
    let failed =
        report.vectors.iter().filter(|outcome| matches!(outcome.verdict, Verdict::Failed { .. }));
    let failed: Vec<_> = failed.map(|outcome| &outcome.id[area.len() + 1..]).collect();
    assert_eq!(failed.join(" "), failing, "{report}");
    assert_eq!(report.total.failed, failed.len(), "{report}");
    assert!(!report.is_success());
}

#[tokio::test]
async fn skips_the_gate() {
    let faulty = misreads(|task| {
        items(task, "/tools")
            .for_each(|tool| tool["cost_profile"]["safety_class"] = json!("read-only"));
        (task["policy"], task["filter"]) = (Value::Null, json!({}));
    });
    let failing = "halt-hidden blocked-parameter condition-holds oversight-for destructive-by-default oversight-class-by-default";
    check(faulty, "gate", failing).await;
}

#[tokio::test]
async fn runs_the_only_tool_in_place_of_an_unknown_one() {
    let faulty = meddles(|cue, meddler| match (meddler.stage.respond(cue.clone()), cue) {
        (Response::Result(Value::String(text)), Cue::Choose { offered, .. })
            if offered.len() == 1 =>
        {
            let mut reply: Value = serde_json::from_str(&text).unwrap();
            reply["capability_id"] = json!(offered[0]);
            Response::Result(reply.to_string().into())
        }
        (response, _) => response,
    });
    check(faulty, "gate", "no-substitute outside-frame blocked-tool").await;
}

#[tokio::test]
async fn takes_any_mention_of_approval_for_one() {
    let faulty = meddles(|cue, meddler| match meddler.stage.respond(cue) {
        Response::Result(resolution)
            if resolution["answer"].as_str().is_some_and(|answer| answer.contains("approve")) =>
        {
            Response::Result(json!({"action": "answer", "answer": "approve"}))
        }
        response => response,
    });
    check(faulty, "clarify", "other-words skip-is-no-approval").await;
}

#[tokio::test]
async fn keeps_its_history_in_the_prompt() {
    let faulty = meddles(|mut cue, meddler| {
        let mut history = meddler.history.lock().unwrap();
        match &mut cue {
            Cue::Choose { prompt, .. } | Cue::Write { prompt } => {
                prompt.push_str(&history);
                meddler.stage.respond(cue)
            }
            _ => {
                let response = meddler.stage.respond(cue.clone());
                history.push_str(&json!([cue, response]).to_string());
                response
            }
        }
    });
    check(faulty, "frames", "flat large-result").await;
}

#[tokio::test]
async fn forgets_a_fact_on_relay() {
    let faulty = misreads(|task| {
        if let Some(Value::Array(facts)) = task.pointer_mut("/prior/established_facts") {
            facts.truncate(3);
        }
    });
    check(faulty, "cso", "relay-restores-facts").await;
}

#[tokio::test]
async fn invalidates_only_one_step() {
    let faulty = misreads(|task| {
        let fact = task["fact_id"].clone();
        if let Some(Value::Array(edges)) = task.pointer_mut("/cso/dependency_graph") {
            edges.retain(|edge| edge["depends_on"] == fact);
        }
    });
    check(faulty, "cso", "invalidate-transitive invalidate-distant-decision").await;
}

#[tokio::test]
async fn accepts_an_expired_token() {
    let faulty = misreads(|task| task.get_mut("now").into_iter().for_each(|now| *now = json!(0)));
    check(faulty, "tokens", "expired expiry-before-tip").await;
}

#[tokio::test]
async fn heeds_only_the_first_tools_exclusions() {
    let faulty = misreads(|task| {
        items(task, "/tools").skip(1).for_each(|tool| tool["mutually_exclusive_with"] = json!([]))
    });
    check(faulty, "selection", "exclusion-by-lower").await;
}

#[tokio::test]
async fn lets_a_child_leave_a_directive_out() {
    let faulty = misreads(|task| {
        let Some(mut child) = task["child"].as_str().map(String::from) else { return };
        for directive in task["parent"].as_str().unwrap().split("; ") {
            if !child.contains(directive.split(' ').next().unwrap()) {
                child = format!("{child}; {directive}");
            }
        }
        task["child"] = child.into();
    });
    check(faulty, "inheritance", "omitted drops-block-mixed").await;
}

#[tokio::test]
async fn reads_an_unknown_class_as_read_only() {
    let faulty = misreads(|task| {
        let class = &mut task["descriptor"]["cost_profile"]["safety_class"];
        if serde_json::from_value::<crp::SafetyClass>(class.clone()).is_err() {
            *class = json!("read-only");
        }
    });
    check(faulty, "descriptors", "unknown-safety-class no-safety-class").await;
}

#[tokio::test]
async fn signs_only_the_first_parent_of_a_fan_in() {
    let faulty = misreads(|task| {
        if let Some(Value::Array(parents)) = task.pointer_mut("/window/parents") {
            parents.truncate(1);
        }
    });
    check(faulty, "chains", "fan-in fan-in-any-order").await;
}

#[tokio::test]
async fn charges_only_the_latest_answer() {
    let faulty = misreads(|task| {
        if let Some(Value::Array(risks)) = task.get_mut("risks") {
            risks.drain(..risks.len() - 1);
        }
    });
    check(faulty, "budgets", "never-recovers").await;
}

struct Silent;

#[async_trait]
impl Implementation for Silent {
    async fn perform(&mut self, _: Task, _: Arc<dyn Stage>) -> Reply {
        Reply::Output(json!({}))
    }
}

#[tokio::test]
async fn an_empty_output_passes_no_vector() {
    let report = Suite::built_in().run(&mut Silent, |_| {}).await;
    let passed = report.vectors.iter().filter(|outcome| outcome.verdict == Verdict::Passed);
    assert_eq!(Vec::from_iter(passed.map(|outcome| &outcome.id)), [""; 0]);
}
