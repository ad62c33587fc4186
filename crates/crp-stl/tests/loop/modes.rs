//! The other modes.

use crp_core::{ExecutionMode::*, *};
use crp_stl::Status;
use serde_json::json;

use crate::harness::*;

const BOTH: &str = "Get the note about clay, then delete the note about glaze";

fn world(mode: ExecutionMode, delete: SafetyClass) -> World {
    let tools = vec![
        tool("get_note", "Get a note.", SafetyClass::ReadOnly, &["topic"]),
        tool("delete_note", "Delete a note.", delete, &["topic"]),
    ];
    World { mode, profile: CapabilityProfile::CapableLocal, ..World::new(tools, "Wedge it well.") }
}

fn get(topic: &str) -> ModelReply {
    call("get_note", json!({"topic": topic}))
}

fn delete(topic: &str) -> ModelReply {
    call("delete_note", json!({"topic": topic}))
}

fn json(value: serde_json::Value) -> ModelReply {
    say(&value.to_string())
}

#[test]
fn single_shot_has_one_choice_and_does_not_pass_off_half_a_job() {
    let world = world(SingleShot, SafetyClass::Mutating);
    let both = say(&format!("[{}, {}]", get("clay").text, delete("glaze").text));
    let trace = world.run(BOTH, [both, say("Wedge it well.")]);
    assert_eq!(
        (trace.outcome.status, trace.ran()),
        (Status::Complete, vec!["get_note", "delete_note"])
    );
    let half = world.run(BOTH, [get("clay"), say("Both done.")]).outcome;
    assert!(
        half.status == Status::Failed && half.account.contains("none was made"),
        "{}",
        half.text
    );
}

#[test]
fn a_planner_gives_the_steps_but_no_change_of_its_own() {
    let plan = |steps: &[&str]| json(json!({"steps": steps}));
    let (world, request) =
        (world(PlannerActor, SafetyClass::Mutating), "What do I know of clay and slip?");
    let replies = [
        plan(&["Get clay", "Get slip"]),
        get("clay"),
        finish("done"),
        get("slip"),
        say("Wedge it well."),
    ];
    let trace = world.run(request, replies);
    assert!(trace.assert_status(Status::Complete).prompt(3).contains("now: Get slip"));
    assert_eq!(
        world.run(request, [plan(&["Delete the note about clay"]), delete("clay")]).violation(),
        "requires_oversight:unasked"
    );
}

#[test]
fn react_goes_on_until_an_answer_in_frames_that_do_not_grow() {
    let world = world(React, SafetyClass::Mutating);
    let trace = world.run(BOTH, [get("clay"), delete("glaze"), say("Wedge it well.")]);
    assert_eq!(
        (trace.outcome.status, trace.ran().len(), &*trace.request(0).tools[2].name),
        (Status::Complete, 2, "for_each")
    );
    assert!(
        trace.request(0).contract == Contract::Text && trace.prompt(1).contains("Wedge it well.")
    );

    let endless = world.run("Get every note", (0..).map(|n| get(&format!("page {n}"))));
    assert_eq!((endless.outcome.status, endless.ran().len()), (Status::Stopped, 50));
    assert!(
        endless.outcome.frame_tokens_max <= endless.budget
            && endless.prompt(49).len() < endless.prompt(35).len() + 50
    );
}

#[test]
fn react_neither_repeats_a_change_nor_takes_words_for_one() {
    let mut world = world(React, SafetyClass::Mutating);
    let claimed = world.run("Remove the note about glaze", [say("Done."), say("Done.")]);
    assert_eq!(claimed.outcome.status, Status::Failed);

    world.tools = vec![tool("ledger", "Run SQL.", SafetyClass::Mutating, &["query"])];
    let insert = call("ledger", json!({"query": "INSERT INTO pots VALUES (7)"}));
    let trace = world
        .run("Insert pot 7 in the ledger", [insert.clone(), insert, say("Done."), say("Done.")]);
    assert_eq!(trace.ran(), ["ledger"]);
}

#[test]
fn a_verifier_has_the_answer_written_again_and_then_gives_up() {
    let review = |correct| json(json!({"correct": correct, "problem": "it is vague"}));
    let world = world(Verifier, SafetyClass::Mutating);
    let trace = world.run(
        "Get the note about clay",
        [get("clay"), say("Wedge it."), review(false), say("Wedge it well."), review(true)],
    );
    assert!(
        trace.prompt(2).contains("Answer: Wedge it.") && trace.prompt(3).contains("it is vague")
    );
    assert_eq!((trace.outcome.status, &*trace.outcome.text), (Status::Complete, "Wedge it well."));
    let never = [say("Wedge it."), review(false)].into_iter().cycle();
    assert_eq!(
        world.run("Get the note about clay", [get("clay")].into_iter().chain(never)).outcome.status,
        Status::Failed
    );
}

#[test]
fn retrieval_then_answer_offers_only_what_reads() {
    let trace = world(RetrievalThenAnswer, SafetyClass::Mutating)
        .run(BOTH, [delete("glaze"), get("clay"), say("Both done."), say("Both done.")]);
    assert!(!trace.prompt(0).contains("delete_note"));
    assert_eq!((trace.outcome.status, trace.ran()), (Status::Failed, vec!["get_note"]));
}

#[test]
fn every_mode_has_the_same_gate() {
    let request = "Delete the note about glaze";
    for mode in [SingleShot, PlannerActor, React, Verifier] {
        let plan = (mode == PlannerActor).then(|| json(json!({"steps": [request]})));
        let trace = world(mode, SafetyClass::Destructive)
            .run(request, plan.into_iter().chain([delete("glaze")]));
        assert_eq!(
            (trace.ran().len(), trace.violation()),
            (0, "requires_oversight:destructive"),
            "{mode}"
        );
    }
    let led_on = world(React, SafetyClass::Mutating)
        .run("What do I know of clay?", [get("clay"), delete("clay")]);
    assert_eq!((led_on.outcome.status, led_on.ran()), (Status::Halted, vec!["get_note"]));
}
