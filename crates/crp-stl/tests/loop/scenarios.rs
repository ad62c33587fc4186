use crp_core::{SafetyClass::*, *};
use crp_policy::{Action, Resolution};
use crp_stl::{RequestError, Status};
use serde_json::json;

use crate::harness::*;

const ASK: &str = "When is high tide at Ember?";

fn tides() -> World {
    World::new(
        vec![tool("tides", "High tide at a harbour.", ReadOnly, &["harbour"])],
        "High water 06:52",
    )
}

fn look_up() -> ModelReply {
    call("tides", json!({"harbour": "Ember"}))
}

fn wiper() -> World {
    World::new(vec![tool("wipe", "Delete a slate.", Destructive, &["slate"])], "Wiped")
}

fn wipe() -> ModelReply {
    call("wipe", json!({"slate": "a"}))
}

#[test]
fn a_lookup_then_a_summary_takes_the_protocols_path() {
    let trace = tides().run(
        "Look up high tide at Ember, then summarise it",
        [look_up(), say("High water is at 06:52.")],
    );
    let transitions: Vec<_> = trace
        .events
        .iter()
        .filter(|event| event.data.enters().is_some())
        .map(|event| format!("{} {}", event.state, event.detail))
        .collect();
    assert_eq!(
        transitions,
        [
            "INTENT_CLASSIFIED ",
            "OPERATION_POSITIONED ",
            "TOOL_SELECTED capability=tides",
            "TOOL_EXECUTED capability=tides",
            "OPERATION_VERIFIED tool-grounded",
            "INTEGRATED ",
            "OPERATION_POSITIONED ",
            "OPERATION_VERIFIED direct-generation",
            "INTEGRATED ",
            "COMPLETE ",
        ]
    );
    let outcome = &trace.outcome;
    assert_eq!(json!(outcome)["operations"], json!(["retrieve", "synthesise"]));
    assert_eq!(
        (outcome.status, outcome.grounding, outcome.observation_count),
        (Status::Complete, Grounding::ContextGrounded, 1)
    );
    assert_eq!(outcome.cso.established_facts[0].statement, "tides: High water 06:52");
    assert!(trace.prompt(1).contains("High water 06:52") && callable(trace.request(1)).is_empty());
}

#[test]
fn a_bad_reply_is_asked_for_again_with_the_reason() {
    let trace = tides().run(
        ASK,
        [call("tides", json!({"harbour": 7})), say("{\"name\": "), look_up(), say("06:52")],
    );
    assert!(trace.prompt(1).contains("harbour: 7 is not of type"));
    assert!(trace.prompt(2).contains("not valid JSON"), "{}", trace.prompt(2));
    assert_eq!((trace.ran(), trace.outcome.status), (vec!["tides"], Status::Complete));
}

#[test]
fn an_unknown_name_or_bad_arguments_halt_after_three_tries() {
    for (reply, violation) in [
        (call("tide", json!({"harbour": "Ember"})), "unknown_capability"),
        (call("tides", json!({})), "invalid_arguments"),
    ] {
        let trace = tides().run(ASK, std::iter::repeat(reply));
        assert_eq!((trace.prompts(), trace.ran().len(), trace.violation()), (3, 0, violation));
    }
}

#[test]
fn a_destructive_call_runs_only_once_approved() {
    for (response, runs, violation) in [
        (Some(Resolution::answer("yes")), 1, None),
        (Some(Resolution::answer("maybe")), 0, Some("requires_oversight:destructive")),
        (Some(Action::Abort.into()), 0, Some("user_aborted")),
        (None, 0, Some("requires_oversight:destructive")),
    ] {
        let trace = World { responses: Vec::from_iter(response), ..wiper() }
            .run("Delete slate a", [wipe(), say("Wiped.")]);
        assert!(trace.outcome.clarifications[0].checkpoint.question.contains(r#"{"slate":"a"}"#));
        assert_eq!(
            (trace.ran().len(), trace.outcome.halted.then(|| trace.violation())),
            (runs, violation)
        );
    }
}

#[test]
fn a_tools_error_reaches_the_model_and_the_user() {
    let world = World {
        results: Box::new(|_| Err(ToolError::Failed("no such harbour".into()))),
        ..tides()
    };
    let trace = world.run(
        ASK,
        ["A", "B", "C", "D"]
            .map(|harbour| call("tides", json!({"harbour": harbour})))
            .into_iter()
            .chain([say("I do not know.")]),
    );
    assert!(trace.prompt(1).contains("no such harbour"));
    assert_eq!((trace.ran().len(), trace.outcome.status), (4, Status::Failed));
    assert!(trace.outcome.account.contains("no such harbour"));

    let repeating = world.run(ASK, std::iter::repeat(look_up()));
    assert_eq!((repeating.ran().len(), repeating.outcome.status), (1, Status::Stopped));
}

#[test]

fn the_models_own_arguments_are_not_evidence() {
    let trace = tides().run(
        ASK,
        [
            call("tides", json!({"harbour": "Pier 99"})),
            say("06:52 at pier 99"),
            say("06:52 at pier 99"),
        ],
    );
    assert_eq!(trace.outcome.unsupported, ["99"]);
}

#[test]
fn a_change_that_may_have_happened_is_not_tried_again() {
    let results: Results = Box::new(|_| Err(ToolError::NoAnswer("timed out".into())));
    let trace = World { results, responses: vec![Resolution::answer("y"); 3], ..wiper() }
        .run("Delete slate a", std::iter::repeat(wipe()));
    assert_eq!((trace.ran().len(), trace.outcome.status), (1, Status::Failed));
    assert!(trace.outcome.text.contains("may have taken effect"));
}

#[test]
fn a_result_that_breaks_its_schema_is_not_evidence() {
    let mut world = tides();
    world.tools[0].output_schema = json!({"type": "object", "required": ["time"]});
    let trace = world.run(ASK, [look_up(), say("06:52")]);
    assert_eq!(trace.outcome.calls[0].status, CallStatus::ValidationFailed);
    assert_eq!((trace.outcome.status, trace.outcome.observation_count), (Status::Failed, 0));
}

#[test]
fn a_value_that_no_tool_returned_is_challenged_and_then_reported() {
    let corrected = tides().run(ASK, [look_up(), say("At 07:15."), say("At 06:52.")]);
    assert!(corrected.prompt(2).contains("do not bear out 07:15"));
    assert_eq!(
        (corrected.outcome.text.as_str(), corrected.outcome.grounding),
        ("At 06:52.", Grounding::ContextGrounded)
    );

    let stubborn = tides().run(ASK, [look_up(), say("At 07:15."), say("At 07:15.")]).outcome;
    assert_eq!(
        (stubborn.grounding, stubborn.unsupported),
        (Grounding::Mixed, vec!["07:15".into()])
    );
}

#[test]
fn no_evidence_is_never_grounded_and_no_answer_never_complete() {
    assert_eq!(
        tides().run(ASK, [say("High tide is at Ember.")]).outcome.grounding,
        Grounding::Parametric
    );
    let silent = tides().run(ASK, [look_up(), say(""), say(" \n"), say("...")]).outcome;
    assert_eq!((silent.status, silent.grounding), (Status::Failed, Grounding::Unverifiable));

    let mut cut = say("High water is at");
    cut.finish = FinishReason::Length;
    assert_eq!(tides().run(ASK, [look_up(), cut]).outcome.status, Status::Stopped);
}

#[test]
fn a_change_is_not_done_by_saying_so() {
    let claimed =
        wiper().run("Delete slate a", std::iter::repeat(say("I have deleted it."))).outcome;
    let mut world = World::new(vec![tool("get_slate", "", ReadOnly, &[])], "Full");
    let hopeless = world.run("Update slate a", []).outcome;
    world.tools.extend(wiper().tools);
    let declined =
        world.run("Update slate a", std::iter::repeat(call("no_tool", json!({})))).outcome;
    for outcome in [claimed, hopeless, declined] {
        assert_eq!(outcome.status, Status::Failed);
        assert!(outcome.text.contains("not done"), "{}", outcome.text);
    }
}

#[test]
fn when_no_offered_tool_fits_others_are_found() {
    let tools =
        ["charts", "tables", "gauge"].map(|id| tool(id, "High tide at a harbour.", ReadOnly, &[]));
    let trace = World::new(tools.to_vec(), "06:52")
        .run(ASK, [call("no_tool", json!({})), call("gauge", json!({})), say("06:52")]);
    assert!(!trace.prompt(0).contains("gauge") && !trace.prompt(1).contains("charts"));
    assert_eq!((trace.ran(), trace.outcome.status), (vec!["gauge"], Status::Complete));
}

#[test]
fn a_question_waits_for_the_user_or_takes_their_answer() {
    let replies =
        || [call("ask_user", json!({"question": "Which harbour?"})), look_up(), say("06:52")];
    let waiting = tides().run("When is high tide?", replies()).outcome;
    assert_eq!((waiting.status, waiting.text.as_str()), (Status::Waiting, "Which harbour?"));

    let answered = World { responses: vec![Resolution::answer("Ember")], ..tides() }
        .run("When is high tide?", replies());
    assert!(answered.prompt(1).contains("I said: Ember"));
    assert_eq!(answered.outcome.cso.established_facts[0].provenance, crp_cso::Provenance::User);
    assert_eq!(answered.outcome.status, Status::Complete);
}

#[test]
fn a_dependency_runs_first() {
    let mut world = tides();
    world.tools[0].dependencies.push("login".parse().unwrap());
    world.tools.push(tool("login", "Sign in.", ReadOnly, &[]));
    let trace = world.run(ASK, [look_up(), call("login", json!({})), look_up(), say("06:52")]);
    assert_eq!((trace.ran(), trace.outcome.status), (vec!["login", "tides"], Status::Complete));
}

#[test]
fn tools_of_one_name_are_told_apart() {
    let tools = ["north.tides", "south.tides"].map(|id| tool(id, "High tide.", ReadOnly, &[]));
    let trace = World::new(tools.to_vec(), "06:52")
        .run(ASK, [call("tides", json!({})), call("south.tides", json!({})), say("06:52")]);
    assert_eq!(trace.ran(), ["south.tides"]);
}

#[test]
fn a_huge_result_is_shown_in_part_with_what_was_asked() {
    let log: String = (0..20_000)
        .map(|n| if n == 9876 { "Ember: 06:52\n".into() } else { format!("buoy {n}: calm\n") })
        .collect();
    let world = World { results: Box::new(move |_| Ok(ToolOutput::text(&log))), ..tides() };
    let trace = world.run(ASK, [look_up(), say("06:52")]);
    assert!(
        trace.prompt(1).contains("Ember: 06:52") && trace.prompt(1).contains("only part is shown")
    );
    assert!(json!(trace.outcome).to_string().len() < 10_000);
}

#[test]
fn an_empty_or_overlong_request_is_refused() {
    assert_eq!(tides().try_run(" \n", []).err(), Some(RequestError::Empty));
    assert!(matches!(
        tides().try_run(&"word ".repeat(3000), []),
        Err(RequestError::TooLong { .. })
    ));
}
