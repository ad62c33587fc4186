//! Steps that use earlier results, steps that the runtime adds, and later turns.

use std::{cell::RefCell, collections::BTreeMap};

use crp_core::{SafetyClass::*, *};
use crp_policy::Resolution;
use crp_stl::Status;
use serde_json::json;

use crate::harness::*;

/// A file server over these files. A folder must be made before a file goes in it.
fn drive(files: &[(&str, &str)]) -> World {
    let tools = vec![
        tool("fs.list_directory", "List a directory.", ReadOnly, &["path"]),
        tool("fs.read_file", "Read the text contents of a file.", ReadOnly, &["path"]),
        tool("fs.write_file", "Write or save a file.", Mutating, &["path", "content"]),
        tool("fs.delete_file", "Delete a file.", Mutating, &["path"]),
        tool("fs.create_directory", "Create a directory.", Mutating, &["path"]),
    ];
    let files: BTreeMap<_, _> =
        files.iter().map(|&(path, text)| (path.to_owned(), text.to_owned())).collect();
    let files = RefCell::new(files);
    let results: Results = Box::new(move |call| {
        let (path, mut files) = (call.arguments["path"].as_str().unwrap(), files.borrow_mut());
        let has_folder = path
            .rsplit_once('/')
            .is_none_or(|(folder, _)| files.keys().any(|known| known.starts_with(folder)));
        let found = match call.tool.as_str() {
            "fs.list_directory" => Some(
                files
                    .keys()
                    .filter_map(|known| known.strip_prefix(&format!("{path}/")))
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            "fs.read_file" => files.get(path).cloned(),
            "fs.delete_file" => files.remove(path),
            _ => has_folder.then(|| {
                files
                    .insert(path.into(), call.arguments["content"].to_string())
                    .unwrap_or("ok".into())
            }),
        };
        found.map(ToolOutput::text).ok_or(ToolError::Failed("ENOENT: no such file".into()))
    });
    World { servers: vec![ServerInfo::new("fs")], results, ..World::new(tools, "") }
}

fn on(name: &str, path: &str) -> ModelReply {
    call(name, json!({"path": path}))
}

fn paths(trace: &Trace) -> Vec<&str> {
    trace.outcome.calls.iter().map(|call| call.arguments["path"].as_str().unwrap()).collect()
}

#[test]
fn a_result_that_points_at_a_file_opens_a_step() {
    let world = drive(&[("etc/main.ini", "theme = etc/dusk.ini"), ("etc/dusk.ini", "font = 14")]);
    let trace = world.run(
        "What font does the theme in etc/main.ini use?",
        [on("read_file", "etc/main.ini"), say("14")],
    );
    assert_eq!(
        (paths(&trace), trace.outcome.operations.len()),
        (vec!["etc/main.ini", "etc/dusk.ini"], 2)
    );
    assert!(trace.prompt(1).contains("font = 14"));
}

#[test]
fn depth_bounds_the_steps_that_results_open() {
    let files: Vec<_> =
        (0..20).map(|n| (format!("etc/t{n}.ini"), format!("theme = etc/t{}.ini", n + 1))).collect();
    let world = drive(&files.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    let outcome = world
        .run(
            "What font does the theme in etc/t0.ini use?",
            [on("read_file", "etc/t0.ini"), say("The theme has none.")],
        )
        .outcome;
    assert_eq!(
        (outcome.calls.len(), outcome.depth_proposed, outcome.depth),
        (5, Depth::D1, Depth::D3)
    );
}

#[test]
fn a_missing_folder_is_made_and_the_call_tried_again() {
    let write = call("write_file", json!({"path": "out/a.txt", "content": "hi"}));
    let trace = drive(&[]).run("Save hi to out/a.txt", [write, say("Saved.")]);
    assert_eq!(
        (paths(&trace), trace.outcome.status),
        (vec!["out/a.txt", "out", "out/a.txt"], Status::Complete)
    );
}

#[test]
fn only_the_files_that_the_words_pick_are_changed() {
    let files = [
        ("new/bill-1.txt", ""),
        ("new/bill-2.txt", ""),
        ("new/bill-3.txt", ""),
        ("new/photo.png", ""),
    ];
    let replies = || [on("delete_file", "new/bill-1.txt"), on("delete_file", "new/bill-2.txt")];
    for (request, deleted) in [
        ("Delete all the bills in the new folder.", 3),
        ("Delete every file in the new folder except the photo.", 3),
        ("Delete each bill in the new folder, but leave bill-3.txt", 2),
        ("Delete all the files in the new folder that are older than a week.", 0),
        ("Delete all the receipts in the new folder.", 0),
        ("Delete all files in the new folder matching *.txt", 3),
        ("Delete all files in the new folder that don't start with photo", 3),
        ("Delete all files in the new folder. Don't delete photo.png\nThanks", 3),
        ("Delete all files in the new folder, but keep the newest", 0),
        ("Delete all files in the new folder from 2023", 0),
    ] {
        let trace = drive(&files).run(request, replies());
        assert_eq!(paths(&trace)[1..], files.map(|(path, _)| path)[..deleted], "{request}");
        assert_eq!(trace.outcome.text.contains("not clear which"), deleted == 0, "{request}");
    }
}

#[test]
fn a_sum_over_files_is_the_runtimes() {
    let world = drive(&[
        ("tax/a.txt", "Total: 10.10"),
        ("tax/b.txt", "Total: 0.2"),
        ("tax/c.txt", "Total: 1,000"),
    ]);
    let trace = world.run(
        "Add up the totals of all the files in tax.",
        [on("read_file", "tax/a.txt"), on("read_file", "tax/b.txt"), say("1010.3")],
    );
    assert!(trace.prompt(2).contains("is 1010.3."), "{}", trace.prompt(2));
}

#[test]
fn the_model_can_search_a_result_when_the_questions_words_find_nothing() {
    let log: String = (0..3000)
        .map(|n| if n == 1500 { "valve 9 seized\n".into() } else { format!("tick {n}\n") })
        .collect();
    let look = |words| call("look_in_output", json!({"action": "search", "words": words}));
    let trace = drive(&[("var/a.log", &log)]).run(
        "What broke, according to var/a.log?",
        [on("read_file", "var/a.log"), look("fault"), look("seized"), say("Valve 9.")],
    );
    assert!(
        trace.prompt(1).contains("only part is shown of its 3000 lines")
            && trace.prompt(2).contains("no lines with fault")
    );
    assert!(trace.prompt(3).contains("valve 9 seized") && trace.outcome.status == Status::Complete);
}

#[test]
fn what_nobody_said_is_asked_for_and_not_made_up() {
    let world = || drive(&[("old/a.txt", "")]);
    let vague = world().run("Delete the old one.", []);
    assert_eq!((vague.outcome.status, vague.acts.len()), (Status::Waiting, 0));
    assert_eq!(vague.outcome.clarifications[0].checkpoint.operation_type, Operation::Clarify);
    let answering = World { responses: vec![Resolution::answer("old/a.txt")], ..world() };
    assert_eq!(
        paths(&answering.resume(&vague, [on("delete_file", "old/a.txt"), say("Deleted.")])),
        ["old/a.txt"]
    );

    let invented = world().run(
        "Save a greeting",
        [call("write_file", json!({"path": "hello.txt", "content": "hi"}))],
    );
    assert_eq!(
        (invented.outcome.text.as_str(), invented.outcome.calls.len()),
        ("Which path do you mean?", 0)
    );
}

#[test]
fn a_later_turn_knows_who_she_is_and_keeps_to_a_rule() {
    let world = World::new(
        vec![tool("directory", "Staff and their extensions.", ReadOnly, &["query"])],
        "Potter: Ada Quill",
    );
    let ask = || call("directory", json!({"query": "potter"}));
    let first =
        world.run("Who is the potter? Never use surnames alone.", [ask(), say("It is Ada Quill.")]);
    let second = world.follow(&first, "And her extension?", [ask()]);
    assert!(
        second.prompt(0).contains("And Ada Quill's extension?")
            && second.prompt(0).contains("Never use surnames")
    );
}

#[test]
fn a_result_that_changes_invalidates_what_rested_on_it() {
    let ask = |world: &World, earlier: &Trace| {
        world.follow(
            earlier,
            "What is the font in etc/a.ini?",
            [on("read_file", "etc/a.ini"), say("The font.")],
        )
    };
    let first = drive(&[("etc/a.ini", "font = 14")]).run(
        "What is the font in etc/a.ini?",
        [on("read_file", "etc/a.ini"), say("The font is 14.")],
    );
    let fallen = |trace: &Trace| {
        trace.outcome.cso.established_facts.iter().filter(|fact| fact.invalidated).count()
    };
    assert_eq!(fallen(&ask(&drive(&[("etc/a.ini", "font = 14")]), &first)), 0);
    // The last reading, and the answer that was drawn from it.
    assert_eq!(fallen(&ask(&drive(&[("etc/a.ini", "font = 16")]), &first)), 2);
}

#[test]
fn a_model_that_only_repeats_itself_is_stopped() {
    let world = World::new(vec![tool("find_booking", "Find bookings.", ReadOnly, &["room"])], "[]");
    let trace = world
        .run("Who has the loft?", std::iter::repeat(call("find_booking", json!({"room": "loft"}))));
    assert_eq!((trace.ran().len(), trace.outcome.status), (2, Status::Stopped));
    assert!(trace.outcome.text.contains("repeating") && trace.prompt(4).contains("repeats a call"));
}
