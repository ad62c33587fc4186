//! Kinds of request that must work when the model's replies are right.

use crp_core::{CapabilityProfile::*, SafetyClass::*, *};
use crp_stl::Status;
use serde_json::json;

use crate::{disk::Disk, harness::*};

const LOANS: &str = "id,who,due,fine,paid\n1,Ana,2020-01-05,4.50,no\n2,Bo,2999-01-01,0,no\n3,Ana,2020-02-01,2,yes\n4,Cy,2020-03-01,7,no\n";

fn query(sql: &str) -> ModelReply {
    call("query_results", json!({"sql": sql}))
}

fn each(list: &str, tools: &[&str], choose: bool) -> ModelReply {
    call("for_each", json!({"list": list, "tools": tools, "choose": choose}))
}

#[test]
fn what_was_ruled_out_stays() {
    let disk =
        Disk::new([("tray/a.md", ""), ("tray/b.md5", ""), ("tray/deed.md", ""), ("tray/z.md", "")]);
    let script = [
        each("tray", &["delete_file"], true),
        reply(json!({"items": ["a.md", "z.md"]})),
        call("delete_file", json!({"path": "{{path}}"})),
        finish("done"),
        say("Done."),
    ];
    let trace = disk.world(Frontier).run("Delete the .md files in tray. Never deed.md.", script);
    trace.assert_status(Status::Complete);
    assert_eq!(disk.paths(), ["tray/b.md5", "tray/deed.md"]);
    assert!(
        trace.outcome.account.contains("2 of 2 done): a.md, z.md"),
        "{}",
        trace.outcome.account
    );
}

#[test]
fn items_that_cannot_be_told_apart_are_left_alone() {
    let disk = Disk::new([("tray/a", ""), ("tray/b", "")]);
    let script = [
        each("tray", &["delete_file"], true),
        reply(json!({"items": null})),
        finish("cannot"),
        say("I cannot tell who put them there."),
    ];
    disk.world(Frontier).run("Delete what Bo put in tray", script).assert_status(Status::Failed);
    assert_eq!(disk.paths().len(), 2);
}

#[test]
fn files_are_chosen_by_their_contents_and_get_two_calls_each() {
    let disk = Disk::new([
        ("tray/1.txt", "from Orla"),
        ("tray/2.txt", "from Bo"),
        ("tray/3.txt", "to Orla"),
        ("old/", ""),
    ]);
    let both = json!([
        {"name": "move_file", "arguments": {"source": "{{path}}", "destination": "old/{{name}}"}},
        {"name": "send", "arguments": {"to": "me", "text": "moved {{name}}"}},
    ]);
    let script = [
        each("tray", &["read_file"], false),
        call("read_file", json!({"path": "{{path}}"})),
        query("SELECT name, path FROM gathered WHERE result LIKE '%orla%'"),
        each("query", &["move_file", "send"], false),
        reply(both),
        say("Moved both."),
    ];
    let trace = disk
        .world(Frontier)
        .run("Move what mentions Orla out of tray, and send me a line about each", script);
    trace.assert_status(Status::Complete);
    assert_eq!(disk.paths(), ["old/1.txt", "old/3.txt", "tray/2.txt"]);
    assert_eq!(trace.arguments("post.send")[1]["text"], "moved 3.txt");
    assert_eq!(trace.asked().len(), 1);
}

#[test]
fn rows_are_filtered_by_date_and_each_gets_its_own_values() {
    let script = [
        query("SELECT * FROM loans WHERE paid = 'no' AND due < date('now', '-30 days')"),
        each("query", &["send"], false),
        call("send", json!({"to": "{{who}}", "text": "You owe {{fine}}"})),
        say("Sent."),
    ];
    let trace = Disk::new([("loans.csv", LOANS)])
        .world(Frontier)
        .run("Send a reminder for unpaid loans in loans.csv over 30 days late", script);
    assert_eq!(
        json!(trace.assert_status(Status::Complete).arguments("post.send")),
        json!([{"to": "Ana", "text": "You owe 4.5"}, {"to": "Cy", "text": "You owe 7"}])
    );
}

#[test]
fn two_sources_are_joined_summed_and_written_to_a_new_folder() {
    let disk =
        Disk::new([("loans.csv", LOANS), ("people.csv", "who,town\nAna,Wick\nBo,Oban\nCy,Wick\n")]);
    let script = [
        query(
            "SELECT town, SUM(fine) AS total FROM loans JOIN people USING (who) GROUP BY town ORDER BY total DESC",
        ),
        call("write_file", json!({"path": "out/towns.csv", "content": "{{query}}"})),
        say("Wick has 13.5."),
    ];
    let trace = disk
        .world(CapableLocal)
        .run("Write the fines in loans.csv by town (people.csv) to out/towns.csv", script);
    assert_eq!(trace.assert_status(Status::Complete).outcome.unsupported, [""; 0]);
    assert_eq!(disk.text("out/towns.csv"), "town,total\nWick,13.5\nOban,0\n");
}

#[test]
fn an_edit_keeps_the_rest_in_any_language() {
    let disk = Disk::new([("amp.cfg", "# mine\r\nvolume = 4\r\nbass = 4")]);
    let edits = reply(json!({"edits": [{"replace": "volume = 4", "with": "volume = 9"}]}));
    let script = [
        call("edit_lines", json!({"path": "amp.cfg"})),
        edits,
        reply(json!({"mandate": "right"})),
        say("好了。"),
    ];
    let trace = disk.world(Frontier).run("把amp.cfg里的volume改成9", script);
    assert!(
        trace.assert_status(Status::Complete).asked()[0]
            .question
            .contains("-volume = 4\r\n+volume = 9")
    );
    assert_eq!(disk.text("amp.cfg"), "# mine\r\nvolume = 9\r\nbass = 4");
}

#[test]
fn a_condition_leads_to_a_change_or_to_nothing_and_both_are_complete() {
    let tools = vec![
        tool("get_loan", "Get a loan.", ReadOnly, &["id"]),
        tool("cancel_loan", "Cancel a loan.", Mutating, &["id"]),
    ];
    let world = World { profile: CapableLocal, ..World::new(tools, "paid: yes") };
    let [get, cancel] = ["get_loan", "cancel_loan"].map(|name| call(name, json!({"id": "L-7"})));
    let done =
        world.run("If loan L-7 is paid, cancel it.", [get.clone(), cancel, say("Cancelled.")]);
    assert_eq!(done.assert_status(Status::Complete).ran(), ["get_loan", "cancel_loan"]);
    let left = world.run(
        "If loan L-7 is unpaid, cancel it.",
        [get.clone(), finish("nothing_to_do"), say("It is paid.")],
    );
    assert_eq!(left.assert_status(Status::Complete).outcome.account, "Nothing was changed.");

    let claimed =
        world.run("Look up loan L-7. Cancel it.", [get, say("Cancelled."), say("Cancelled.")]);
    assert!(claimed.assert_status(Status::Failed).prompt(2).contains("no call has made one"));
    assert!(claimed.outcome.account.starts_with("Not done:"));
}

#[test]
fn a_later_turn_sees_the_last_exchange_and_a_standing_rule() {
    let world = Disk::new([("tray/deed.md", ""), ("tray/a.md", "")]).world(Frontier);
    let rule = world.run("The deed is precious", [say("Noted.")]);
    let second = world.follow(&rule, "Who is the harbour master?", [say("Orla Vik.")]);
    let third = world.follow(&second, "Tell me about her", [say("I know no more.")]);
    assert!(
        third.prompt(0).contains("You said: Orla Vik.")
            && third.prompt(0).contains("The deed is precious")
    );
}

#[test]
fn other_tools_are_found_when_those_offered_do_not_fit() {
    let mut world = World {
        profile: CapableLocal,
        ..World::new(
            (0..12).map(|n| tool(&format!("get_note_{n}"), "Get a note.", ReadOnly, &[])).collect(),
            "06:52",
        )
    };
    world.tools.push(tool("tides", "High water.", ReadOnly, &[]));
    let trace = world.run(
        "Get the note",
        [
            call("find_tools", json!({"purpose": "high water"})),
            call("tides", json!({})),
            say("06:52"),
        ],
    );
    assert!(!trace.prompt(0).contains("High water"));
    assert_eq!(trace.assert_status(Status::Complete).ran(), ["tides"]);
}
