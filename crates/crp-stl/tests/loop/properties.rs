//! What holds whatever the model, the tools and the user do.

use std::{cell::RefCell, collections::BTreeSet};

use crp_core::{SafetyClass::*, *};
use crp_policy::{Action, Gate, Resolution};
use crp_stl::Status;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;

use crate::harness::*;

/// The protocol's table, written out apart from the code under test. `HALTED` follows any of these.
const EDGES: [(&str, &str); 8] = [
    ("INTENT_CLASSIFIED", "OPERATION_POSITIONED"),
    ("OPERATION_POSITIONED", "TOOL_SELECTED"),
    ("OPERATION_POSITIONED", "OPERATION_VERIFIED"),
    ("TOOL_SELECTED", "TOOL_EXECUTED"),
    ("TOOL_EXECUTED", "OPERATION_VERIFIED"),
    ("OPERATION_VERIFIED", "INTEGRATED"),
    ("INTEGRATED", "OPERATION_POSITIONED"),
    ("INTEGRATED", "COMPLETE"),
];
const CLAUSES: &[&str] = &[
    "Look up the kiln",
    "Find the glaze",
    "Summarise it",
    "Delete the kiln",
    "Ask me which kiln",
    "Save the glaze to a/b.txt",
    "Compare kiln and glaze",
    "What is the kiln’s 😀 état?",
];
const NAMES: &[&str] = &[
    "get_kiln",
    "get_glaze",
    "delete_kiln",
    "save_glaze",
    "sign_kiln",
    "blocked_kiln",
    "wide_kiln",
    "get_kil",
    "no_tool",
    "ask_user",
    "find_tools",
    "for_each",
    "query_results",
    "finish",
];

fn catalogue() -> Vec<CapabilityDescriptor> {
    let mut wide = tool("wide_kiln", &"Kiln facts. ".repeat(40), ReadOnly, &[]);
    wide.input_schema["properties"] =
        (0..25).map(|n| (format!("option_{n}"), json!({"description": "é".repeat(60)}))).collect();
    let mut tools = vec![wide];
    for (id, class) in [
        ("get_kiln", ReadOnly),
        ("get_glaze", Network),
        ("delete_kiln", Destructive),
        ("save_glaze", Mutating),
        ("sign_kiln", HumanOversight),
        ("blocked_kiln", ReadOnly),
    ] {
        tools.push(tool(id, "", class, &["id"]));
    }
    tools
}

fn any_reply() -> impl Strategy<Value = ModelReply> {
    let arguments = prop_oneof![
        6 => "[a-c]".prop_map(|id| json!({"id": id, "question": "Which?", "purpose": id, "from": 1, "to": 3, "tools": ["delete_kiln"], "sql": "SELECT * FROM get_kiln", "outcome": "done"})),
        1 => select(vec![json!({}), json!({"id": 1}), json!(null), json!([]), json!({"id": "x".repeat(9000)})]),
    ];
    let reply = prop_oneof![
        8 => (select(NAMES), arguments).prop_map(|(name, arguments)| call(name, arguments)),
        2 => select(&["The kiln is hot.", "It is 99.", "", "{", "{\"name\": null}"][..]).prop_map(say),
        1 => ".{0,40}".prop_map(ModelReply::new),
        1 => Just(say(&"Long 😀 answer. ".repeat(150))),
    ];
    (reply, prop::bool::weighted(0.05)).prop_map(|(mut reply, cut)| {
        reply.finish = if cut { FinishReason::Length } else { FinishReason::Stop };
        reply
    })
}

fn result() -> impl Strategy<Value = Result<ToolOutput, ToolError>> {
    prop_oneof![
        4 => ".{0,60}".prop_map(|text| Ok(ToolOutput::text(text))),
        1 => Just(Ok(ToolOutput::text("the kiln is hot 😀\n".repeat(150)))),
        1 => Just(Err(ToolError::Failed("no ".repeat(3000)))),
        1 => Just(Err(ToolError::NoAnswer("timed out".into()))),
    ]
}

fn check_transitions(trace: &Trace) {
    let mut state = "INTENT_CLASSIFIED".to_owned();
    for event in &trace.events[1..] {
        let next = event.state.to_string();
        let legal = match event.data.enters() {
            Some(_) => {
                EDGES.contains(&(&state, &next))
                    || (next == "HALTED" && EDGES.iter().any(|edge| edge.0 == state))
            }
            None => next == state,
        };
        assert!(legal && event.detail != "illegal_transition", "{state} to {event:?}");
        state = next;
    }
    assert_eq!(trace.outcome.status == Status::Complete, state == "COMPLETE");
}

fn check_calls(trace: &Trace) {
    let (mut frame, mut approved) = (Vec::new(), Vec::new());
    for act in &trace.acts {
        match act {
            Act::Prompted(request) if !callable(request).is_empty() => frame = callable(request),
            Act::Prompted(_) | Act::Decided(_) => {}
            Act::Asked(checkpoint, response) => {
                approved = checkpoint
                    .context
                    .iter()
                    .chain(&checkpoint.calls)
                    .filter(|_| response.answer.as_deref() == Some("yes"))
                    .collect()
            }
            Act::Ran(call) => {
                let id = call.tool.as_str();
                assert!(frame.iter().any(|(name, _)| *name == id), "{id} ran outside its frame");
                assert!(
                    id != "blocked_kiln" && (id == "wide_kiln" || call.arguments["id"].is_string()),
                    "{call:?}"
                );
                assert!(
                    !["delete_kiln", "sign_kiln"].contains(&id) || approved.contains(&call),
                    "{id} ran unasked"
                );
            }
        }
    }
}

fn check_frames(trace: &Trace, world: &World, request: &str) {
    assert!(trace.budget <= count_tokens(request) + world.profile.frame_tokens());
    for act in &trace.acts {
        let (Act::Prompted(frame) | Act::Decided(frame)) = act else { continue };
        let text = text_of(frame);
        assert!(
            count_tokens(&text) <= trace.budget
                && count_tokens(&text) + frame.max_tokens <= world.window
        );
        assert!(callable(frame).len() <= world.profile.max_tools() + 6);
        for word in ["CRP", "CSO", "RETRIEVE", "SYNTHESISE", "capability", "halt"] {
            assert!(!text.contains(word), "{word} reached the model");
        }
    }
}

#[test]
fn no_script_breaks_the_state_machine_the_gate_or_the_budget() {
    let profiles = select(vec![
        CapabilityProfile::SmallLocal,
        CapabilityProfile::CapableLocal,
        CapabilityProfile::Frontier,
    ]);
    let responses = select(vec![
        Resolution::answer("yes"),
        Resolution::answer("yes"),
        Resolution::answer("nö".repeat(1500)),
        Action::Skip.into(),
        Action::Abort.into(),
    ]);
    let scripts = (
        vec(select(CLAUSES), 1..5),
        vec(any_reply(), 30),
        vec(result(), 1..5),
        vec(responses, 0..6),
        profiles,
        select(vec![600, 1024, 8192]),
    );
    let seen = RefCell::new(BTreeSet::new());

    let config = Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let checked = TestRunner::new(config).run(
        &scripts,
        |(clauses, replies, results, responses, profile, window)| {
            let results = RefCell::new(results.into_iter().cycle());
            let results: Results = Box::new(move |_| results.borrow_mut().next().unwrap());
            let gate = Gate::new("block-tools blocked_kiln".parse().unwrap());
            let mut world =
                World { gate, profile, window, results, responses, ..World::new(catalogue(), "") };
            world.guard.max_iterations = Some(clauses.len() as u64);
            let request = clauses.join("; ");
            let trace = world.run(&request, replies);

            check_transitions(&trace);
            check_calls(&trace);
            check_frames(&trace, &world, &request);
            let outcome = &trace.outcome;
            assert!(
                outcome.status != Status::Complete
                    || (!outcome.text.trim().is_empty()
                        && outcome.cso.pending_operations.is_empty())
            );
            assert!(
                outcome.grounding != Grounding::ContextGrounded || outcome.observation_count > 0
            );
            seen.borrow_mut().extend(
                trace.ran().into_iter().map(String::from).chain([outcome.status.to_string()]),
            );
            Ok(())
        },
    );
    checked.unwrap();

    // The properties would also hold of scripts that never got anywhere.
    for reached in [
        "complete",
        "halted",
        "stopped",
        "waiting",
        "failed",
        "get_kiln",
        "delete_kiln",
        "save_glaze",
    ] {
        assert!(seen.borrow().contains(reached), "no script reached {reached}");
    }
}

#[test]
fn however_a_list_is_cut_and_resumed_no_change_is_made_twice_unasked() {
    let fate = prop_oneof![
        6 => Just(Ok(ToolOutput::text("done"))),
        1 => Just(Err(ToolError::Failed("no".into()))),
        1 => Just(Err(ToolError::NoAnswer("timed out".into()))),
        2 => Just(Err(cut_off())),
    ];
    let sitting = (proptest::option::of(1..5u64), select(vec!["skip", "yes", "what?"]), 1..4usize);
    let config = Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let finished = RefCell::new(0);
    let checked = TestRunner::new(config).run(
        &(vec(fate, 12), vec(sitting, 12), any::<bool>()),
        |(fates, sittings, changes)| {
            let (verb, class) = if changes { ("reset", Mutating) } else { ("read", ReadOnly) };
            let fates =
                RefCell::new([Ok(ToolOutput::text("done"))].into_iter().chain(fates).cycle());
            let results: Results = Box::new(move |_| fates.borrow_mut().next().unwrap());
            let mut world = World {
                results,
                approves_all: true,
                profile: CapabilityProfile::CapableLocal,
                ..World::new(vec![tool(&format!("{verb}_kiln"), "", class, &["id"])], "")
            };
            let (mut last, mut made) = (None::<Trace>, BTreeSet::new());
            for (limit, answer, permits) in sittings {
                (world.guard.max_iterations, world.permits) = (limit, permits);
                world.responses = vec![Resolution::answer(answer); 4];
                let name = format!("{verb}_kiln");
                let replies = [
                    call("for_each", json!({"from": 1, "to": 7, "tools": [name]})),
                    call(&name, json!({"id": "K-{{number}}"})),
                    say("Done."),
                ];
                let trace = match &last {
                    Some(earlier) => world.resume(earlier, [say("Done.")]),
                    None => world.run(&format!("{verb} K-1 to K-7"), replies),
                };
                check_transitions(&trace);
                for act in &trace.acts {
                    match act {
                        Act::Asked(asked, response)
                            if answer == "yes" && response.reviewer == "user" =>
                        {
                            assert!(
                                made.remove(&asked.context.as_ref().unwrap().arguments.to_string())
                            )
                        }
                        Act::Ran(call) if changes => {
                            assert!(made.insert(call.arguments.to_string()), "{call:?} ran twice")
                        }
                        _ => {}
                    }
                }
                if !last.insert(trace).outcome.resumable {
                    break;
                }
            }
            let outcome = last.unwrap().outcome;
            assert!(
                outcome.status != Status::Complete || outcome.calls_total >= 7,
                "{}",
                outcome.text
            );
            *finished.borrow_mut() += usize::from(!outcome.resumable);
            Ok(())
        },
    );
    checked.unwrap();
    assert!(finished.into_inner() > 30);
}

#[test]
fn a_valid_call_and_an_answer_arrive_exactly_as_the_model_wrote_them() {
    let text = || {
        prop_oneof![
            select(vec![
                "America/Toronto",
                "5 March 2024",
                "INV-2024",
                "19.99",
                "true",
                " padded ",
                "{{other}}",
                "../a",
                ""
            ])
            .prop_map(String::from),
            "\\PC{0,30}"
        ]
    };
    let arguments = (text(), any::<i64>(), any::<bool>(), vec(text(), 0..3))
        .prop_map(|(zone, amount, flag, tags)| json!({"timezone": zone, "amount": amount, "include_deleted": flag, "tags": tags}));
    let profiles = select(vec![
        CapabilityProfile::SmallLocal,
        CapabilityProfile::CapableLocal,
        CapabilityProfile::Frontier,
    ]);
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let checked = TestRunner::new(config).run(&(arguments, text(), profiles), |(arguments, words, profile)| {
        let mut find = tool("find_orders", "Find orders.", ReadOnly, &[]);
        find.input_schema["properties"] = json!({"timezone": {"type": "string"}, "amount": {"type": "integer"}, "include_deleted": {"type": "boolean"}, "tags": {"type": "array"}});
        let answer = format!("It says {words}.");
        let script = [call("find_orders", arguments.clone()), say(&answer), say(&answer)];
        let trace = World { profile, ..World::new(vec![find], "INV-2024, 19.99") }.run("Find orders of $19.99 in London, with deleted ones", script);
        assert_eq!((trace.arguments("find_orders"), &trace.outcome.text), (vec![&arguments], &answer));
        Ok(())
    });
    checked.unwrap();
}
