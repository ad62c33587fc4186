//! What is checked before a change is made.

use crp_core::{CapabilityProfile::*, *};
use crp_policy::Resolution;
use crp_stl::Status;
use serde_json::json;

use crate::{disk::Disk, harness::*};

fn write(path: &str, content: &str) -> ModelReply {
    call("write_file", json!({"path": path, "content": content}))
}

#[test]
fn text_that_was_not_read_is_replaced_only_by_a_persons_leave() {
    let moved = call("move_file", json!({"source": "a.txt", "destination": "keep/Plan.txt"}));
    for change in [write("keep/plan.txt", "new"), moved] {
        let disk = Disk::new([("a.txt", "new"), ("keep/plan.txt", "years of work")]);
        let trace = disk.world(Frontier).run("Save a copy somewhere", [change.clone()]);
        assert_eq!(
            (trace.violation(), &*disk.text("keep/plan.txt")),
            ("requires_oversight:overwrite", "years of work")
        );
        let world = World { responses: vec![Resolution::answer("yes")], ..disk.world(Frontier) };
        world.run("Save a copy somewhere", [change, say("Saved.")]).assert_status(Status::Complete);
    }
}

#[test]
fn a_write_that_drops_what_was_to_stay_needs_a_person() {
    let disk = Disk::new([("list.md", "rope\npegs\ntar\n")]);
    let trace = disk.world(Frontier).run("Add eggs to list.md", [write("list.md", "eggs\n")]);
    assert!(
        trace.violation().ends_with("overwrite") && trace.asked()[0].question.contains("-rope")
    );
    let script = [write("list.md", "eggs\n"), reply(json!({"extent": "whole"})), say("Done.")];
    disk.world(Frontier).run("Replace list.md with eggs", script).assert_status(Status::Complete);
}

#[test]
fn no_two_calls_of_a_list_write_one_place() {
    let disk = Disk::new([("tray/a", "1"), ("tray/b", "2"), ("old/", "")]);
    let each = call("for_each", json!({"list": "tray", "tools": ["move_file"]}));
    let trace = disk.world(Frontier).run(
        "Move all in tray",
        [
            each,
            call("move_file", json!({"source": "{{path}}", "destination": "old/x"})),
            finish("cannot"),
            say("No."),
        ],
    );
    assert!(trace.prompt(2).contains("two items would write old/x"));
    assert_eq!(disk.paths(), ["tray/a", "tray/b"]);
}

#[test]
fn a_list_of_changes_asks_once_and_has_every_call() {
    let script = || {
        [
            call("for_each", json!({"from": 1, "to": 70, "tools": ["send"]})),
            call("send", json!({"to": "hut {{number}}", "text": "hi"})),
            say("Sent."),
        ]
    };
    let mut world = World { approves_all: false, ..Disk::new([]).world(Frontier) };
    let refused = world.run("Send hi to huts 1 to 70", script());
    assert_eq!(
        (refused.violation(), refused.arguments("post.send").len()),
        ("requires_oversight:list", 0)
    );
    assert_eq!(refused.asked()[0].calls[69].arguments["to"], "hut 70");
    world.responses.push(Resolution::answer("yes"));
    let approved = world.run("Send hi to huts 1 to 70", script());
    assert_eq!(
        (
            approved.assert_status(Status::Complete).asked().len(),
            approved.arguments("post.send").len()
        ),
        (1, 70)
    );
}

#[test]
fn a_dry_run_reads_and_shows_but_changes_nothing() {
    let disk = Disk::new([("list.md", "rope\n"), ("tray/a", ""), ("tray/b", "")]);
    let script = [
        call("edit_lines", json!({"path": "list.md"})),
        reply(json!({"edits": [{"append": "eggs"}]})),
        call("for_each", json!({"list": "tray", "tools": ["delete_file"]})),
        call("delete_file", json!({"path": "{{path}}"})),
        say("That would do it."),
    ];
    let trace = World { is_dry_run: true, approves_all: false, ..disk.world(Frontier) }
        .run("Add eggs to list.md and empty tray", script);
    let account = &trace.assert_status(Status::Complete).outcome.account;
    assert!(
        account.contains("dry run") && account.contains("+eggs") && account.contains("tray/b"),
        "{account}"
    );
    assert_eq!((disk.paths().len(), &*disk.text("list.md"), trace.asked().len()), (3, "rope\n", 0));
}

#[test]
fn an_error_without_a_flag_is_no_success() {
    let mut update = CapabilityDescriptor::new(
        "db.update".parse().unwrap(),
        "Change a row.",
        json!({"type": "object"}),
    );
    update.metadata.provider = Some("db".into());
    let world = World { profile: Frontier, ..World::new(vec![update], "Fehler: keine Tabelle") };
    let trace = world.run(
        "Update the row",
        [call("db.update", json!({})), reply(json!({"result": "failed"})), say("Done.")],
    );
    assert_eq!(trace.assert_status(Status::Failed).outcome.calls[0].status, CallStatus::Error);
}
