//! Several calls in one reply, and calls that the model did not mean.

use crp_core::{SafetyClass::*, *};
use crp_policy::Resolution;
use crp_stl::Status;
use serde_json::json;

use crate::harness::*;

const BOTH: &str = "When is high tide at Oban and at Wick?";

fn tides() -> World {
    World::new(vec![tool("tides", "High tide at a harbour.", ReadOnly, &["harbour"])], "06:52")
}

fn calls(name: &str, argument: &str, values: &[&str]) -> ModelReply {
    let call = |value| json!({"name": name, "arguments": {argument: value}});
    say(&json!(values.iter().map(call).collect::<Vec<_>>()).to_string())
}

fn harbours(names: &[&str]) -> ModelReply {
    calls("tides", "harbour", names)
}

fn values(trace: &Trace) -> Vec<&str> {
    let calls = trace.outcome.calls.iter();
    calls
        .map(|call| call.arguments.as_object().unwrap().values().next().unwrap().as_str().unwrap())
        .collect()
}

#[test]
fn one_reply_makes_each_of_its_calls_once() {
    let trace = tides().run(BOTH, [harbours(&["Oban", "Wick", "Oban"]), say("06:52 at both.")]);
    assert_eq!((trace.outcome.status, values(&trace)), (Status::Complete, vec!["Oban", "Wick"]));
    assert!(matches!(trace.request(0).contract, Contract::ToolCalls(_)));
    assert!(
        trace.prompt(1).contains("tides(harbour: Oban)")
            && trace.prompt(1).contains("tides(harbour: Wick)"),
        "{}",
        trace.prompt(1)
    );
}

#[test]
fn one_invalid_call_keeps_the_others_from_running() {
    let mixed = json!([{"name": "tides", "arguments": {"harbour": "Oban"}}, {"name": "tides", "arguments": {}}]);
    assert!(tides().run(BOTH, [say(&mixed.to_string())]).ran().is_empty());
}

#[test]
fn each_change_needs_its_own_approval() {
    let mut world =
        World::new(vec![tool("wipe", "Delete a slate.", Destructive, &["slate"])], "Wiped");
    world.responses = vec![Resolution::answer("approve"), Resolution::answer("deny")];
    let trace =
        world.run("Delete slate red and slate blue", [calls("wipe", "slate", &["red", "blue"])]);
    assert_eq!((trace.outcome.status, values(&trace)), (Status::Halted, vec!["red"]));
}

#[test]
fn a_failed_call_is_mended_or_fails_the_step() {
    let mut world = tides();
    world.results = Box::new(|call| match call.arguments["harbour"] == "Obn" {
        true => Err(ToolError::Failed("no such harbour".into())),
        false => Ok(ToolOutput::text("06:52")),
    });
    let mended = world.run(BOTH, [harbours(&["Obn", "Wick"]), harbours(&["Oban"]), say("06:52")]);
    assert_eq!(
        (mended.outcome.status, values(&mended)),
        (Status::Complete, vec!["Obn", "Oban", "Wick"])
    );
    let skipped = world.run(
        BOTH,
        [harbours(&["Obn", "Wick"]), harbours(&["Wick"]), harbours(&["Oban"]), say("06:52")],
    );
    assert_eq!(values(&skipped), ["Obn", "Oban", "Wick"]);
    let given_up =
        world.run(BOTH, [harbours(&["Wick", "Obn"]), call("no_tool", json!({})), say("06:52")]);
    assert_eq!(given_up.outcome.status, Status::Failed);
}

#[test]
fn steps_for_one_tool_share_a_frame_and_see_nothing_of_the_rest() {
    let mut world = tides();
    world.tools.push(tool("ferries", "Ferry times from a port.", ReadOnly, &["port"]));
    let request = "Find the tide at Oban. Find the ferry from Uig. Also find the tide at Wick.";
    let trace = world.run(
        request,
        [harbours(&["Oban", "Wick"]), calls("ferries", "port", &["Uig"]), say("06:52")],
    );
    assert_eq!(
        (trace.outcome.status, values(&trace)),
        (Status::Complete, vec!["Oban", "Wick", "Uig"])
    );
    assert!(!trace.prompt(0).contains("Uig") && !trace.prompt(1).contains("Oban"));
}

#[test]
fn a_step_that_uses_a_result_waits_for_it_and_does_not_repeat_its_call() {
    let replies = [harbours(&["Oban"]), harbours(&["Oban", "Wick"]), say("06:52")];
    assert_eq!(
        values(&tides().run("Find the tide at Oban. Find the tide with that result.", replies)),
        ["Oban", "Wick"]
    );
}

#[test]
fn a_hesitant_call_runs_only_if_its_tool_is_about_the_request() {
    let ran = |request, chance| {
        let mut reply = harbours(&["Oban"]);
        reply.call_probability = chance;
        tides().run(request, [reply, say("I cannot say.")]).ran().len()
    };
    assert_eq!(ran("Who founded Oban?", Some(0.9)), 0);
    assert_eq!(ran("Who founded Oban?", None), 1);
    assert_eq!(ran("When is high tide at Oban?", Some(0.9)), 1);
}

#[test]
fn a_number_that_nobody_gave_is_asked_for() {
    let mut kiln = tool("firing_cost", "The cost of a firing.", ReadOnly, &["hours"]);
    kiln.input_schema["properties"]["hours"] = json!({"type": "number"});
    let trace = World::new(vec![kiln], "9")
        .run("What does the firing cost?", [call("firing_cost", json!({"hours": 8}))]);
    assert_eq!(
        (trace.outcome.status, trace.outcome.text.as_str()),
        (Status::Waiting, "What hours should I use?")
    );
}
