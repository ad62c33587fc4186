//! Going through a list.

use crp_core::{CapabilityProfile::*, SafetyClass::*, *};
use crp_policy::Resolution;
use crp_stl::Status;
use serde_json::json;

use crate::harness::*;

fn kilns(class: SafetyClass, name: &str) -> World {
    let mut kiln = tool(name, "A kiln.", class, &["n"]);
    kiln.input_schema["properties"]["n"] = json!({"type": "integer"});
    let results: Results = Box::new(|call| match call.arguments["n"].as_u64().unwrap() {
        1003 => Err(ToolError::Failed("kiln 1003 is cold".into())),
        n => Ok(ToolOutput::text(format!("heat {}", 2 * n))),
    });
    World { results, approves_all: true, ..World::new(vec![kiln], "") }
}

fn range(from: u32, to: u32, name: &str) -> Vec<ModelReply> {
    vec![
        reply(json!({"for_each": "kilns"})),
        reply(json!({"range": {"from": from, "to": to}})),
        call(name, json!({"n": "{{number}}"})),
    ]
}

#[test]
fn a_range_is_done_once_each_in_small_frames_by_a_run_that_does_not_grow() {
    let trace = World { permits: 4, ..kilns(ReadOnly, "get_heat") }
        .run("Get the heat of kilns 1 to 300", range(1, 300, "get_heat"));
    let called: Vec<_> = trace
        .assert_status(Status::Complete)
        .arguments("get_heat")
        .iter()
        .map(|arguments| arguments["n"].as_u64().unwrap())
        .collect();
    assert_eq!(called, Vec::from_iter(1..=300));
    assert!(
        trace.outcome.text.starts_with("300 of 300 done.\n1: heat 2\n")
            && trace.outcome.text.ends_with("300: heat 600")
    );
    assert!(trace.outcome.frame_tokens_max < 1024 && trace.batches.contains(&4));
    let (early, late) = trace.sizes[..trace.sizes.len() - 4].split_at(trace.sizes.len() / 2);
    assert!(*late.iter().max().unwrap() < early.iter().max().unwrap() + 500);
}

#[test]
fn a_failed_item_is_named_and_the_run_is_not_complete() {
    for (class, name, verb) in [(ReadOnly, "get_heat", "Get"), (Mutating, "reset_kiln", "Reset")] {
        let trace = kilns(class, name).run(
            &format!("{verb} kilns 1001 to 1020"),
            [range(1001, 1020, name), vec![say("One failed.")]].concat(),
        );
        assert_eq!(trace.assert_status(Status::Failed).ran().len(), 20);
        assert!(
            trace.outcome.account.contains("19 of 20 done, 1 failed")
                && trace.outcome.account.contains("1003 is cold"),
            "{}",
            trace.outcome.account
        );
    }
}

#[test]
fn a_template_without_a_placeholder_is_refused_and_nothing_is_guessed() {
    let mut script = range(1, 13, "get_heat");
    script.splice(
        2..,
        [1, 1, 1].into_iter().chain(1..=13).map(|n| call("get_heat", json!({"n": n}))),
    );
    let trace = kilns(ReadOnly, "get_heat")
        .run("Get the heat of kilns 1 to 13", script.into_iter().chain([say("Warm.")]));
    assert!(trace.assert_status(Status::Complete).prompt(3).contains("no placeholder"));
    assert_eq!(trace.ran().len(), 13);
}

#[test]
fn a_list_that_is_stopped_goes_on_where_it_was() {
    let mut world = World {
        approves_all: false,
        responses: vec![Resolution::answer("yes")],
        ..kilns(Mutating, "reset_kiln")
    };
    world.guard.max_iterations = Some(25);
    let stopped = world.run("Reset kilns 1 to 40", range(1, 40, "reset_kiln"));
    assert!(stopped.assert_status(Status::Stopped).outcome.text.contains("25 of 40 done"));
    let resumed = world.resume(&stopped, [say("Done.")]);
    assert_eq!(
        (resumed.assert_status(Status::Complete).arguments("reset_kiln")[0], resumed.asked().len()),
        (&json!({"n": 26}), 0)
    );
}

#[test]
fn a_value_stays_a_value_in_sql() {
    let mut world = World {
        profile: Frontier,
        approves_all: true,
        ..World::new(
            vec![tool("names", "", ReadOnly, &[]), tool("run", "Run SQL.", Mutating, &["sql"])],
            "",
        )
    };
    world.results = Box::new(|_| Ok(ToolOutput::text(r#"["O'Neil", "x'); DROP TABLE t; --"]"#)));
    let script = [
        call("names", json!({})),
        call("for_each", json!({"list": "names", "tools": ["run"]})),
        call("run", json!({"sql": "INSERT INTO t VALUES ('{{item}}')"})),
        say("Done."),
    ];
    let trace = world.run("Insert each name", script);
    assert_eq!(trace.arguments("run")[1]["sql"], "INSERT INTO t VALUES ('x''); DROP TABLE t; --')");
}

#[test]
fn a_long_pasted_list_is_left_out_of_frames_and_the_model_writes_for_each_item() {
    let lines: Vec<_> = (0..200).map(|n| format!("a rather long remark, number {n}")).collect();
    let script = [call("for_each", json!({"list": "listed", "tools": []}))]
        .into_iter()
        .chain((0..200).map(|_| say("calm")))
        .chain([say("All calm.")]);
    let trace = World { profile: CapableLocal, ..World::new(Vec::new(), "") }
        .run(&format!("Give the mood of each:\n{}", lines.join("\n")), script);
    assert!(trace.assert_status(Status::Complete).outcome.text.ends_with("number 199: calm"));
    assert!(trace.prompt(9).contains("number 8") && !trace.prompt(9).contains("number 150"));
}
