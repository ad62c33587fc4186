//! A small model's way to its moves.

use std::{cell::RefCell, rc::Rc};

use crp_core::{CapabilityProfile::*, *};
use crp_stl::Status;
use serde_json::json;

use crate::{disk::Disk, harness::*};

#[test]
fn a_file_that_is_named_is_read_before_any_choice_and_its_rows_are_added_up() {
    let disk = Disk::new([("camp/stays.csv", "guest,nights\nUlf,2\nMia,5\n")]);
    let script = [
        reply(json!({"method": "calculate"})),
        reply(json!({"sql": "SELECT SUM(nights) AS n FROM stays"})),
        say("7 Nächte."),
    ];
    let trace = disk.world(SmallLocal).run("wie viele Nächte stehen in stays.csv", script);
    assert!(trace.assert_status(Status::Complete).prompt(2).contains("n: 7"));
    assert_eq!(
        (trace.outcome.calls.len(), trace.outcome.grounding),
        (1, Grounding::ContextGrounded)
    );
}

#[test]
fn the_runtime_compares_the_numbers_of_a_condition() {
    for (limit, expected) in [(10, "rope\n"), (50, "rope\ntar\n")] {
        let disk = Disk::new([("stock.txt", "tar: 12"), ("list.md", "rope\n")]);
        let mut script = vec![
            reply(
                json!({"if": format!("tar is under {limit}"), "changes": ["add tar to list.md"], "else": []}),
            ),
            reply(json!({"number": 12, "test": "<", "limit": limit})),
        ];
        let edit = [
            json!({"tool": "write_file"}),
            json!({"file": "list.md"}),
            json!({"edits": [{"append": "tar"}]}),
        ];
        script.extend(
            edit.into_iter().filter(|_| limit > 12).map(reply).chain([say("There are 12.")]),
        );
        disk.world(SmallLocal)
            .run(&format!("if stock.txt has under {limit} tar, add it to list.md"), script)
            .assert_status(Status::Complete);
        assert_eq!(disk.text("list.md"), expected);
    }
}

#[test]
fn files_are_read_to_choose_among_them() {
    let disk = Disk::new([("tray/1.txt", "signed"), ("tray/2.txt", "blank"), ("old/", "")]);
    let script = [
        reply(json!({"tool": "move_file"})),
        reply(json!({"for_each": "forms"})),
        reply(json!({"choose": "contents"})),
        reply(json!({"where": "result LIKE '%signed%'"})),
        call("move_file", json!({"source": "tray/1.txt", "destination": "old/1.txt"})),
        say("Moved."),
    ];
    let trace = disk.world(SmallLocal).run("move the signed forms in tray to old", script);
    assert!(trace.assert_status(Status::Complete).prompt(3).contains("blank"));
    assert_eq!(disk.paths(), ["old/1.txt", "tray/2.txt"]);
}

#[test]
fn a_vague_change_is_asked_about_and_a_new_request_is_no_answer() {
    let disk = Disk::new([("a.txt", "")]);
    let world = World {
        responses: vec![crp_policy::Resolution::answer("never mind, what is a reef knot?")],
        ..disk.world(SmallLocal)
    };
    let script = [
        reply(json!({"request": "vague"})),
        reply(json!({"question": "Which one?"})),
        reply(json!({"reply": "new"})),
        say("A binding knot."),
    ];
    let trace = world.run("delete the other one", script);
    assert!(!trace.assert_status(Status::Complete).prompt(3).contains("delete"));
    assert_eq!(disk.paths(), ["a.txt"]);
}

#[test]
fn a_file_is_replaced_only_if_the_model_also_chooses_that_with_its_text_in_view() {
    let edit = vec![json!({"edits": [{"replace": "bass = 4", "with": "bass = 9"}]})];
    let overwrite = vec![json!({"overwrite": true}), json!({"lines": ["off"]})];
    for (replies, expected) in [(edit, "volume = 2\nbass = 9\n"), (overwrite, "off\n")] {
        let disk = Disk::new([("amp.cfg", "volume = 2\nbass = 4\n")]);
        let lead =
            [json!({"tool": "write_file"}), json!({"file": "amp.cfg"}), json!({"extent": "whole"})];
        let script = lead.into_iter().chain(replies).map(reply).chain([say("Done.")]);
        disk.world(SmallLocal)
            .run("change amp.cfg as we said", script)
            .assert_status(Status::Complete);
        assert_eq!(disk.text("amp.cfg"), expected);
    }
}

#[test]
fn a_question_that_was_taken_for_a_change_is_answered_if_it_has_no_change_to_list() {
    let disk = Disk::new([("shed.txt", "fuse 7")]);
    let script = [reply(json!({"wants": "change"})), reply(json!({"changes": []})), say("Fuse 7.")];
    let trace = disk.world(SmallLocal).run("no light again. fuse number, shed.txt", script);
    assert_eq!(trace.assert_status(Status::Complete).outcome.text, "Fuse 7.");
}

#[test]
fn a_call_for_one_file_of_a_listing_becomes_a_choice_among_them_all() {
    let disk =
        Disk::new([("tray/a.pdf", ""), ("tray/b.pdf", ""), ("tray/c.png", ""), ("old/", "")]);
    let shift = |name| {
        call(
            "move_file",
            json!({"source": format!("tray/{name}"), "destination": format!("old/{name}")}),
        )
    };
    let script = [
        shift("a.pdf"),
        reply(json!({"items": ["a.pdf", "b.pdf"]})),
        shift("a.pdf"),
        shift("b.pdf"),
        say("Moved."),
    ];
    disk.world(SmallLocal)
        .run("move the pdfs in tray/ to old", script)
        .assert_status(Status::Complete);
    assert_eq!(disk.paths(), ["old/a.pdf", "old/b.pdf", "tray/c.png"]);
}

#[test]
fn a_file_that_nobody_named_is_asked_about_and_not_moved() {
    let disk = Disk::new([("amp.cfg", "")]);
    let script = [
        call("move_file", json!({"source": "amp.cfg", "destination": "b.cfg"})),
        reply(json!({"question": "Which?"})),
    ];
    disk.world(SmallLocal).run("rename that file as agreed", script).assert_status(Status::Waiting);
    assert_eq!(disk.paths(), ["amp.cfg"]);
}

/// A server whose search shows five loans at most.
fn library(loans: &[u32]) -> (World, Rc<RefCell<Vec<u32>>>) {
    let (read, write) = (SafetyClass::ReadOnly, SafetyClass::Mutating);
    let tools = vec![
        tool("desk.search_loans", "Search the loans.", read, &["who"]),
        tool("desk.find_address", "Find a member's address.", read, &["name"]),
        tool("desk.delete_loan", "Delete a loan.", write, &["loan_id"]),
        tool("desk.move_loan", "Move a loan.", write, &["loan_id", "to"]),
    ];
    let open = Rc::new(RefCell::new(loans.to_vec()));
    let shared = open.clone();
    let results = move |call: &ToolCall| {
        let mut open = shared.borrow_mut();
        let row = |id: &u32| json!({"loan_id": format!("L{id}"), "who": "ulf"});
        Ok(ToolOutput::text(match call.tool.as_str() {
            "desk.search_loans" => json!(Vec::from_iter(open.iter().take(5).map(row))).to_string(),
            "desk.find_address" => "mia.holm@camp.example".into(),
            _ => {
                open.retain(|id| call.arguments["loan_id"] != format!("L{id}"));
                "Done.".into()
            }
        }))
    };
    let mut server = ServerInfo::new("desk");
    server.instructions = Some("Today is 2021-03-08.".into());
    let world = World { results: Box::new(results), approves_all: true, ..World::new(tools, "") };
    (World { servers: vec![server], ..world }, open)
}

fn search_for_items(tool: &str) -> Vec<ModelReply> {
    vec![
        reply(json!({"tool": tool})),
        reply(json!({"for_each": "loans"})),
        reply(json!({"tool": "search_loans"})),
        call("search_loans", json!({"who": "ulf"})),
    ]
}

#[test]
fn a_search_that_shows_only_its_first_rows_is_made_again_if_all_are_meant() {
    for (span, left) in [("all", vec![]), ("some", vec![6, 7])] {
        let (world, open) = library(&[1, 2, 3, 4, 5, 6, 7]);
        let page = |ids: std::ops::Range<u32>| {
            let delete = |id| call("delete_loan", json!({"loan_id": format!("L{id}")}));
            [reply(json!({"where": "TRUE"}))].into_iter().chain(ids.map(delete))
        };
        let mut script = search_for_items("delete_loan");
        script.extend(page(1..6).chain([reply(json!({"span": span}))]));
        script.extend(page(6..8).filter(|_| span == "all").chain([say("Deleted.")]));
        let trace = world.run("delete Ulf's loans", script);
        assert!(trace.assert_status(Status::Complete).prompt(4).contains("Today is 2021-03-08."));
        assert_eq!(*open.borrow(), left);
    }
}

#[test]
fn a_search_that_finds_no_items_leaves_nothing_to_do() {
    let (world, _) = library(&[]);
    let mut script = search_for_items("delete_loan");
    script.extend([
        call("search_loans", json!({"who": "ulf"})),
        call("none_found", json!({})),
        say("He has none."),
    ]);
    let trace = world.run("delete Ulf's loans", script);
    assert_eq!(trace.assert_status(Status::Complete).ran(), ["desk.search_loans"]);
    assert_eq!(trace.outcome.account, "Nothing was changed.");
}

#[test]
fn an_address_that_a_list_needs_is_looked_up_and_never_guessed() {
    let (world, _) = library(&[1, 2]);
    let hand = |id, to| call("move_loan", json!({"loan_id": id, "to": to}));
    let mut script = search_for_items("move_loan");
    script.extend([
        reply(json!({"where": "TRUE"})),
        hand("L1", "mia@camp.example"),
        reply(json!({"tool": "find_address"})),
        call("find_address", json!({"name": "Mia"})),
        hand("L1", "mia.holm@camp.example"),
        hand("L2", "mia.holm@camp.example"),
        say("Passed on."),
    ]);
    let trace = world.run("move Ulf's loans to Mia", script);
    let passed = trace.assert_status(Status::Complete).arguments("desk.move_loan");
    assert_eq!(Vec::from_iter(passed.iter().map(|call| &call["to"])), ["mia.holm@camp.example"; 2]);
}
