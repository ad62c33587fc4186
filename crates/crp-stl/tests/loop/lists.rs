use crp_core::{SafetyClass::*, *};
use crp_policy::Resolution;
use crp_stl::Status;
use serde_json::json;

use crate::harness::*;

const FIRE_ALL: &str = "Reset every kiln.";

/// Kilns K-0 and up. `fails` says how a call for one of them goes wrong.
fn pottery(count: usize, class: SafetyClass, fails: fn(&str) -> Option<ToolError>) -> World {
    let verb = if class == ReadOnly { "read" } else { "reset" };
    let tools = vec![
        tool("list_kilns", "Ids.", ReadOnly, &[]),
        tool(&format!("{verb}_kiln"), "The heat of a kiln.", class, &["id"]),
    ];
    let results: Results = Box::new(move |call| match call.arguments["id"].as_str() {
        Some(id) => fails(id).map_or(Ok(ToolOutput::text(format!("heat {}00", &id[2..]))), Err),
        None => Ok(ToolOutput::json((0..count).map(|n| format!("K-{n}")).collect())),
    });
    World { results, ..World::new(tools, "") }
}

fn first_two(name: &str) -> [ModelReply; 2] {
    ["K-0", "K-1"].map(|id| call(name, json!({"id": id})))
}

#[test]
fn two_items_teach_the_rest_and_the_run_does_not_grow() {
    let trace =
        pottery(100, ReadOnly, |_| None).run("Get the heat of each kiln.", first_two("read_kiln"));
    assert_eq!((trace.outcome.status, trace.outcome.calls_total), (Status::Complete, 101));
    assert!(
        trace.outcome.text.starts_with("100 of 100 done.\nK-0: heat 000\n")
            && trace.outcome.text.ends_with("K-99: heat 9900")
    );
    let largest = |sizes: &[usize]| *sizes.iter().max().unwrap();
    assert!(largest(&trace.sizes[70..100]) < largest(&trace.sizes[..30]) + 100);
}

#[test]
fn a_list_in_the_request_may_be_longer_than_the_window() {
    let ids: Vec<_> = (0..300).map(|n| format!("K-{n}")).collect();
    let world = World { window: 700, permits: 8, ..pottery(0, ReadOnly, |_| None) };
    let trace = world
        .run(&format!("Read the heat of these kilns: {}", ids.join(", ")), first_two("read_kiln"));
    assert_eq!((trace.ran().len(), trace.batches.iter().max()), (300, Some(&8)));
    assert!(trace.outcome.text.contains("K-250: heat 25000"));
}

#[test]
fn a_list_that_one_call_takes_is_no_loop() {
    let mut world = World::new(vec![tool("mean", "The mean of numbers.", ReadOnly, &[])], "5");
    world.tools[0].input_schema["properties"] = json!({"numbers": {"type": "array"}});
    let trace = world.run(
        "What is the mean of 3, 5 and 7?",
        [call("mean", json!({"numbers": [3, 5, 7]})), say("5")],
    );
    assert!(trace.prompt(0).ends_with("3, 5 and 7?") && trace.outcome.status == Status::Complete);
}

#[test]
fn one_approval_shows_and_covers_the_whole_list() {
    let world = |answer| World {
        responses: vec![Resolution::answer(answer)],
        permits: 4,
        ..pottery(30, Destructive, |_| None)
    };
    let approved = world("yes").run(FIRE_ALL, first_two("reset_kiln"));
    let question = &approved.outcome.clarifications[0].checkpoint.question;
    assert!(
        question.contains(r#"30 times, with {"id":"{item}"} for each of K-0, K-1"#),
        "{question}"
    );
    assert_eq!((approved.ran().len(), approved.batches.iter().max()), (31, Some(&1)));
    assert_eq!(world("no").run(FIRE_ALL, first_two("reset_kiln")).ran(), ["list_kilns"]);
}

#[test]
fn calls_that_follow_no_mapping_are_each_chosen_and_each_approved() {
    let world = World {
        responses: vec![Resolution::answer("yes"); 2],
        ..pottery(3, Destructive, |_| None)
    };
    let trace = world
        .run(FIRE_ALL, ["K-0", "K-01", "K-002"].map(|id| call("reset_kiln", json!({"id": id}))));
    assert_eq!((trace.ran().len(), trace.outcome.status), (3, Status::Halted));
    assert!(trace.outcome.text.contains("(2 of 3 done)"), "{}", trace.outcome.text);
}

#[test]
fn an_item_that_fails_is_named_and_the_rest_are_done() {
    let cracked = |id: &str| {
        matches!(id, "K-0" | "K-7").then(|| ToolError::Failed(format!("{id} is cracked")))
    };
    let outcome = pottery(9, Mutating, cracked).run(FIRE_ALL, first_two("reset_kiln")).outcome;
    assert!(
        outcome
            .text
            .starts_with("7 of 9 done, 2 failed.\nK-0: FAILED: K-0 is cracked\nK-7: FAILED"),
        "{}",
        outcome.text
    );
    assert_eq!(outcome.status, Status::Failed);
}

#[test]
fn a_step_after_a_list_with_failures_is_not_begun() {
    let cracked = |id: &str| (id == "K-2").then(|| ToolError::Failed(format!("{id} is cracked")));
    let trace = pottery(4, Mutating, cracked)
        .run("Reset every kiln, then delete each of them.", first_two("reset_kiln"));
    assert!(
        trace.outcome.text.ends_with("Not done:\n- delete each of them."),
        "{}",
        trace.outcome.text
    );
    assert_eq!((trace.ran().len(), trace.outcome.status), (5, Status::Failed));
}

#[test]
fn an_unrelated_earlier_result_is_not_the_list() {
    let world = pottery(3, Mutating, |_| None);
    let notes = World::new(vec![tool("read_notes", "Notes.", ReadOnly, &[])], "buy clay\nsweep up");
    let first = notes.run("Read my notes", [call("read_notes", json!({})), say("Buy clay.")]);
    assert_eq!(world.follow(&first, FIRE_ALL, first_two("reset_kiln")).ran()[0], "list_kilns");
}

#[test]
fn a_long_list_that_no_tool_is_for_is_written_an_item_at_a_time() {
    let lines: String = (0..20).map(|n| format!("\nthe kiln was fired {n} times")).collect();
    let trace = World::new(Vec::new(), "").run(
        &format!("Translate each of these into French:{lines}"),
        std::iter::repeat(say("le four")),
    );
    assert!(trace.prompt(19).contains("fired 19 times") && !trace.prompt(19).contains("fired 18"));
    assert!(
        trace.outcome.text.starts_with("20 of 20 done.")
            && trace.outcome.grounding == Grounding::Parametric
    );
}

#[test]
fn an_approval_that_no_person_gave_does_not_outlast_its_process() {
    let mut world = World {
        responses: vec![Resolution::answer("yes").by("approve-all")],
        ..pottery(9, Destructive, |_| None)
    };
    world.guard.max_iterations = Some(4);
    let rest =
        pottery(9, Destructive, |_| None).resume(&world.run(FIRE_ALL, first_two("reset_kiln")), []);
    assert_eq!((rest.ran().len(), rest.outcome.status), (0, Status::Halted));
}

#[test]
fn a_tool_that_falls_silent_pauses_the_list() {
    let silent = |id: &str| (id > "K-2").then(|| ToolError::NoAnswer("timed out".into()));
    let paused = pottery(9, Mutating, silent).run(FIRE_ALL, first_two("reset_kiln"));
    assert_eq!((paused.ran().len(), paused.outcome.resumable), (7, true));
    assert_eq!(pottery(9, Mutating, |_| None).resume(&paused, []).ran().len(), 3);
}

#[test]
fn the_guard_says_what_was_done_and_the_rest_can_follow() {
    let mut world = pottery(20, Mutating, |_| None);
    world.guard.max_iterations = Some(13);
    let cut = world.run(FIRE_ALL, first_two("reset_kiln"));
    assert_eq!(cut.outcome.status, Status::Stopped);
    assert!(
        cut.outcome.text.ends_with("Not done:\n- Reset every kiln. (12 of 20 done)"),
        "{}",
        cut.outcome.text
    );
    let rest = world.resume(&cut, []);
    assert_eq!(
        (rest.ran().len(), rest.outcome.status, rest.outcome.calls_total),
        (8, Status::Complete, 21)
    );
}

#[test]
fn a_change_that_was_cut_off_is_repeated_only_when_the_user_says() {
    let cut = pottery(5, Mutating, |id| (id == "K-3").then(cut_off));
    for (answer, calls, tally) in [
        (None, 0, "may or may not"),
        (Some("skip"), 1, "4 of 5 done, 1 cut off"),
        (Some("retry"), 2, "5 of 5 done"),
    ] {
        let world = World {
            responses: Vec::from_iter(answer.map(Resolution::answer)),
            ..pottery(5, Mutating, |_| None)
        };
        let rest = world.resume(&cut.run(FIRE_ALL, first_two("reset_kiln")), []);
        assert!(
            rest.ran().len() == calls && rest.outcome.text.contains(tally),
            "{}",
            rest.outcome.text
        );
    }
}

#[test]
fn any_call_of_a_list_can_be_recalled_in_a_later_turn() {
    let world = pottery(60, ReadOnly, |_| None);
    let first = world.run("Get the heat of each kiln.", first_two("read_kiln"));
    let second = world.follow(&first, "What was the heat of K-7?", [say("700")]);
    assert!(second.prompt(0).contains("heat 700") && !second.prompt(0).contains("K-17"));
    assert_eq!((second.ran().len(), second.outcome.grounding), (0, Grounding::ContextGrounded));
}
