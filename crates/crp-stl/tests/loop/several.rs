//! Several calls in one reply, and calls that the model did not mean.

use crp_core::{SafetyClass::*, *};
use crp_policy::Resolution;
use crp_stl::{Classifier, CueClassifier, Status};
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
fn a_call_and_its_narrower_twin_both_run_when_both_are_asked_for() {
    let mut world = tides();
    world.tools[0].input_schema["properties"]["spring"] = json!({"type": "boolean"});
    let twins = json!([
        {"name": "tides", "arguments": {"harbour": "Oban"}},
        {"name": "tides", "arguments": {"harbour": "Oban", "spring": true}},
    ]);
    let ran = |request| world.run(request, [say(&twins.to_string()), say("06:52")]).ran().len();
    assert_eq!(ran("List all tides at Oban and the spring ones"), 2);
    assert_eq!(ran("List the tides at Oban, and spring tides at that"), 1);
}

#[test]
fn a_reply_that_was_cut_short_is_refused_though_it_has_a_repeat() {
    let names = ["A", "A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K"];
    assert!(tides().run(BOTH, [harbours(&names)]).ran().is_empty());
}

#[test]
fn a_step_that_no_tool_is_about_is_not_joined_to_a_look_up() {
    let trace = tides().run("Find the tide at Oban, then fax it to 555", [harbours(&["Oban"])]);
    assert!(!trace.prompt(0).contains("fax"), "{}", trace.prompt(0));
}

#[test]
fn the_second_of_a_pair_is_looked_up_when_the_model_forgets_it() {
    let made = |request| {
        let trace = tides().run(request, [harbours(&["Oban"]), say("06:52")]);
        values(&trace).join(" ")
    };
    assert_eq!(made("When is high tide at Oban and Port Ellen?"), "Oban Port Ellen");
    assert_eq!(made("When is high tide between Oban and Wick?"), "Oban");
}

#[test]
fn choices_and_options_that_the_step_spells_out_are_filled_in() {
    let mut world = tides();
    let properties = &mut world.tools[0].input_schema["properties"];
    properties["water"] = json!({"enum": ["high", "low", "slack"]});
    properties["show_height"] = json!({"type": "boolean"});
    let made = |request| {
        let reply = call("tides", json!({"harbour": "Oban", "water": "high"}));
        let calls = world.run(request, [reply, say("06:52")]).outcome.calls;
        json!(
            calls
                .iter()
                .map(|call| [&call.arguments["water"], &call.arguments["show_height"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        made("Show the height of the high and low tide at Oban"),
        json!([["high", true], ["low", true]])
    );
    assert_eq!(
        made("Show the high and not the low tide at Oban, without height"),
        json!([["high", null]])
    );
}

#[test]
fn a_later_step_with_an_empty_pronoun_still_gets_its_tool() {
    let request = "Find the tide at Oban. After that, tell me the tide there for harbour 7.";
    let trace = tides().run(request, [harbours(&["Oban", "7"]), say("06:52")]);
    assert_eq!(values(&trace), ["Oban", "7"]);
}

#[test]
fn questions_with_subjects_of_their_own_are_steps_of_their_own() {
    let steps = |request| CueClassifier.plan(request).steps.len();
    assert_eq!(steps("What is the tide at Oban, and when is the ferry from Uig?"), 2);
    assert_eq!(steps("Who is the master of Oban, and where does she sit?"), 1);
    assert_eq!(steps("You have two boats. You drop anchor at 5. How deep is each?"), 1);
}

#[test]
fn a_made_up_home_folder_a_filler_and_a_short_list_are_mended() {
    let mut chart = tool("read_chart", "Read a tide chart.", ReadOnly, &["chart"]);
    let properties = &mut chart.input_schema["properties"];
    properties["datum"] = json!({"type": "string"});
    properties["layers"] =
        json!({"type": "array", "items": {"enum": ["Depths", "Buoys", "Wrecks"]}});
    let written =
        json!({"chart": "/home/user/sea/oban.kap", "datum": "not_used", "layers": ["Depths"]});
    let trace = World::new(vec![chart], "9").run(
        "Read the depth and buoys in the chart ~/sea/oban.kap",
        [call("read_chart", written), say("9")],
    );
    assert_eq!(
        trace.outcome.calls[0].arguments,
        json!({"chart": "~/sea/oban.kap", "layers": ["Depths", "Buoys"]})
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
    assert_eq!(ran("Who founded Oban?", Some(0.99)), 0);
    assert_eq!(ran("When is high tide at Oban?", Some(0.99)), 1);
    assert_eq!(ran("When is high tide at Oban?", Some(0.9)), 0);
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

#[test]
fn options_are_those_that_the_request_gives() {
    let mut tides = tool("get_tides", "Tide times at a harbour.", ReadOnly, &["harbour"]);
    tides.input_schema["properties"] = json!({
        "harbour": {"type": "string", "description": "In the format 'Town, Country'."},
        "kind": {"enum": ["spring", "neap"]}, "gauge_id": {"type": "string"}, "limit": {"type": "number"},
    });
    let invented = json!({"harbour": "Oban, UK", "gauge_id": "G7", "limit": 5});
    let trace = World::new(vec![tides], "06:52")
        .run("When is the neap tide at Oban?", [call("get_tides", invented), say("06:52")]);
    assert_eq!(trace.outcome.calls[0].arguments, json!({"harbour": "Oban, UK", "kind": "neap"}));
    assert!(callable(trace.request(0))[0].1["properties"]["harbour"]["pattern"].is_string());
}
