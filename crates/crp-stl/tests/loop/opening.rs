//! What the runtime opens for a small model, before it is asked anything.

use crp_core::{CapabilityProfile::*, *};
use crp_stl::Status;
use serde_json::json;

use crate::{disk::Disk, harness::*};

fn opened(disk: &Disk, request: &str) -> Vec<String> {
    let needs = (!request.contains('/')).then(|| reply(json!({"needs": "tools"})));
    let trace = disk.world(SmallLocal).run(request, needs.into_iter().chain([say("There.")]));
    let reads = trace.outcome.calls.iter().filter(|call| call.tool.as_str() == "disk.read_file");
    reads.map(|call| call.arguments["path"].as_str().unwrap().into()).collect()
}

#[test]
fn a_file_is_found_by_a_word_beside_one_that_is_named_or_by_the_words_of_its_path() {
    let disk = Disk::new([
        ("camp/rules.txt", "a"),
        ("camp/rota.txt", "b"),
        ("camp/menu.txt", "c"),
        ("old/rota.txt", "d"),
        ("tents/badger/manual.txt", "e"),
        ("tents/otter/manual.txt", "f"),
    ]);
    assert_eq!(
        opened(&disk, "who cooks? camp/rules.txt, and the rota beside it"),
        ["camp/rules.txt", "camp/rota.txt"]
    );
    assert_eq!(opened(&disk, "what does otter's manual say?"), ["tents/otter/manual.txt"]);
}

#[test]
fn many_files_of_one_name_are_a_table() {
    let disk = Disk::new([
        ("tents/a/sheet.txt", "Beds: 2"),
        ("tents/b/sheet.txt", "Beds: 3"),
        ("tents/c/sheet.txt", "Beds: 6"),
    ]);
    let script = [
        reply(json!({"method": "calculate"})),
        reply(json!({"sql": "SELECT SUM(beds) AS n FROM sheet"})),
        say("11."),
    ];
    let trace = disk.world(SmallLocal).run("beds in all? each has a sheet in tents/", script);
    assert!(trace.assert_status(Status::Complete).prompt(2).contains("n: 11"));
}

/// With a second server, which can show `camp.book`.
fn with_a_book(disk: &Disk) -> World {
    let mut world = disk.world(SmallLocal);
    let read = SafetyClass::ReadOnly;
    world.tools.extend([
        tool("book.get_macros", "Show the macros.", read, &["path"]),
        tool("book.get_outline", "Show the tabs.", read, &["path"]),
        tool("book.get_tab_style", "Show a tab's style.", read, &["path", "tab_name"]),
        tool("book.get_cells", "Show a tab's cells.", read, &["path", "tab_name"]),
    ]);
    world.servers.push(ServerInfo::new("book"));
    let files = world.results;
    world.results = Box::new(move |call| {
        let shown = match (call.tool.as_str(), call.arguments["tab_name"].as_str()) {
            ("book.get_macros", _) => return Err(ToolError::Failed("it has none".into())),
            ("book.get_outline", _) => json!({"tabs": [{"name": "Stays"}, {"name": "Tents"}]}),
            ("book.get_tab_style", _) => json!({"bold": true}),
            ("book.get_cells", Some("Stays")) => {
                json!([["guest", "tent", "nights"], ["Ulf", "Fox", 2], ["Mia", "Owl", 1]])
            }
            ("book.get_cells", _) => json!([["tent", "price"], ["Fox", 30], ["Owl", 45]]),
            _ => return files(call),
        };
        Ok(ToolOutput::text(shown.to_string()))
    });
    world
}

#[test]
fn a_file_that_is_not_text_is_read_part_by_part_through_the_server_that_can() {
    let disk = Disk::new([("camp.book", "PK\0\0")]);
    let sql = "SELECT SUM(nights * price) AS owed FROM stays s JOIN tents t ON t.tent = s.tent";
    let trace = with_a_book(&disk)
        .run("what is owed in all in camp.book?", [reply(json!({"sql": sql})), say("105.")]);
    assert!(trace.assert_status(Status::Complete).prompt(1).contains("owed: 105"));
}

#[test]
fn a_file_that_is_not_text_is_never_written_as_text() {
    let disk = Disk::new([("camp.book", "PK\0\0")]);
    let write = [reply(json!({"tool": "write_file"})), reply(json!({"file": "camp.book"}))];
    let script = write.into_iter().chain(std::iter::repeat_n(call("no_tool", json!({})), 2));
    with_a_book(&disk).run("add Ada to camp.book", script).assert_status(Status::Failed);
    assert_eq!(disk.text("camp.book"), "PK\0\0");
}
