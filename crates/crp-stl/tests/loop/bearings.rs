use crp_core::{SafetyClass::*, *};
use crp_policy::Resolution;
use serde_json::json;

use crate::harness::*;

const COUNT: &str = "How many rows are in the kilns table?";

fn warehouse(class: SafetyClass) -> World {
    let tools = vec![
        tool("wh.select_rows", "Run a SQL query on the database.", class, &["sql"]),
        tool("wh.listRelations", "Names.", class, &[]),
        tool("wh.describeRelation", "Shape.", class, &["relation"]),
        tool("wh.list_and_purge", "Tidy.", class, &[]),
    ];
    let results: Results = Box::new(|call| {
        Ok(ToolOutput::text(match call.tool.as_str() {
            "wh.listRelations" => r#"["glazes", "kilns"]"#,
            "wh.describeRelation" if call.arguments["relation"] == "kilns" => {
                r#"[{"column_name": "peak_heat"}]"#
            }
            _ => "12",
        }))
    });
    let mut server = ServerInfo::new("wh");
    server.instructions = Some("Use ANSI SQL.".into());
    World { servers: vec![server], results, ..World::new(tools, "") }
}

fn query() -> [ModelReply; 2] {
    [call("select_rows", json!({"sql": "SELECT 1"})), say("12")]
}

#[test]
fn a_named_table_is_described_before_the_model_is_asked() {
    let trace = warehouse(ReadOnly).run(COUNT, query());
    assert_eq!(trace.ran(), ["wh.listRelations", "wh.describeRelation", "wh.select_rows"]);
    assert!(
        trace.prompt(0).contains("kilns has the fields: peak_heat")
            && trace.prompt(0).contains("Use ANSI SQL.")
    );
    assert_eq!((trace.outcome.bearings.len(), trace.outcome.calls.len()), (2, 1));
    for known in ["peak_heat", "ANSI"] {
        assert_eq!(
            trace
                .outcome
                .cso
                .established_facts
                .iter()
                .filter(|fact| fact.statement.contains(known))
                .count(),
            1
        );
    }
}

#[test]
fn a_look_up_that_is_not_known_to_be_harmless_asks_and_may_be_refused() {
    let responses = vec![Resolution::answer("no"), Resolution::answer("yes")];
    let trace = World { responses, ..warehouse(Destructive) }.run(COUNT, query());
    assert_eq!(
        (trace.ran(), trace.outcome.status),
        (vec!["wh.select_rows"], crp_stl::Status::Complete)
    );
}

#[test]
fn a_look_up_obeys_the_policy() {
    let gate = crp_policy::Gate::new("block-tools wh.listRelations".parse().unwrap());
    assert_eq!(World { gate, ..warehouse(ReadOnly) }.run(COUNT, query()).ran(), ["wh.select_rows"]);
}

#[test]
fn names_are_searched_for_only_where_they_stay_private() {
    for closed_world in [true, false] {
        let mut search = tool("people.find_people", "Contacts.", ReadOnly, &["query"]);
        search.metadata.extra.insert("closed_world".into(), closed_world.into());
        let world = World {
            servers: vec![ServerInfo::new("people")],
            ..World::new(vec![search], "Ada Quill: room 4")
        };
        let trace = world.run("Where does Ada Quill sit?", []);
        let narrowed = &callable(trace.request(0))[0].1["properties"]["query"]["enum"];
        assert_eq!(
            (trace.ran().len(), *narrowed == json!(["Ada Quill"])),
            (usize::from(closed_world), closed_world)
        );
    }
}

#[test]
fn paths_and_roots_are_copied_until_a_call_fails() {
    let mut server = ServerInfo::new("vcs");
    server.roots.push("/srv/pots".into());
    let results: Results = Box::new(|_| Err(ToolError::Failed("absent".into())));
    let world = World {
        servers: vec![server],
        results,
        ..World::new(vec![tool("vcs.show", "Show a file.", ReadOnly, &["repo_path", "path"])], "")
    };
    let trace = world.run(
        "What is in src/glaze.rs?",
        [call("show", json!({"repo_path": "/srv/pots", "path": "src/glaze.rs"}))],
    );
    let allowed =
        |frame, name: &str| callable(trace.request(frame))[0].1["properties"][name]["enum"].clone();
    assert_eq!(
        (allowed(0, "repo_path"), allowed(0, "path")),
        (json!(["/srv/pots"]), json!(["src/glaze.rs"]))
    );
    assert!(allowed(1, "path").is_null());
}
