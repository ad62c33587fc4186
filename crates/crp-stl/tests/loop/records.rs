//! A small model's changes to the records of a server, which it finds by a search.

use crp_core::{CapabilityProfile::*, SafetyClass::*, *};
use crp_stl::Status;
use serde_json::{Value, json};

use crate::harness::*;

fn with_optional(mut tool: CapabilityDescriptor, optional: Value) -> CapabilityDescriptor {
    let properties = tool.input_schema["properties"].as_object_mut().unwrap();
    properties.extend(optional.as_object().unwrap().clone());
    tool
}

fn pool(instructions: &str) -> World {
    let (text, day) = (json!({"type": "string"}), json!({"type": "string", "format": "date"}));
    let state = json!({"type": "string", "enum": ["Open", "Closed"]});
    let filters = json!({"title": text, "teacher": text, "state": state, "from": day, "to": day});
    let tools = vec![
        with_optional(tool("pool.search_lessons", "Search the lessons.", ReadOnly, &[]), filters),
        tool("pool.get_lesson", "Read a lesson.", ReadOnly, &["lesson_id"]),
        tool("pool.find_address", "Find an address.", ReadOnly, &["name"]),
        tool("pool.cancel_lesson", "Cancel a lesson.", Mutating, &["lesson_id"]),
        tool("pool.send_letter", "Send a letter.", Mutating, &["to_email", "text"]),
        with_optional(
            tool("pool.add_swimmer", "Add a swimmer.", Mutating, &["name"]),
            json!({"phone": text, "remark": text, "joined": day}),
        ),
    ];
    let results = |call: &ToolCall| {
        let lessons =
            [("L1", "Ulf", "2021-03-09"), ("L2", "Ulf", "2021-03-11"), ("L3", "Mia", "2021-03-10")];
        let found = lessons.iter().filter(|(_, teacher, _)| {
            call.arguments["title"].is_null()
                && call.arguments["teacher"].as_str().is_none_or(|own| own == *teacher)
        });
        let row = |(id, teacher, day): &_| json!({"lesson_id": id, "teacher": teacher, "day": day});
        Ok(ToolOutput::text(match call.tool.as_str() {
            "pool.search_lessons" => Value::from_iter(found.map(row)).to_string(),
            "pool.find_address" => "mia.holm@pool.example".into(),
            _ => "Done.".into(),
        }))
    };
    let mut server = ServerInfo::new("pool");
    server.instructions = Some(instructions.into());
    World {
        servers: vec![server],
        results: Box::new(results),
        approves_all: true,
        ..World::new(tools, "")
    }
}

/// The replies up to the search for the lessons to cancel.
fn seeking(sought: Value) -> Vec<ModelReply> {
    let brief = json!({"read": "the lessons", "changes": ["cancel them"]});
    [brief, json!({"tool": "cancel_lesson"}), sought].map(reply).into()
}

fn cancel(id: &str) -> ModelReply {
    call("cancel_lesson", json!({"lesson_id": id}))
}

#[test]
fn a_name_goes_in_the_filter_where_it_finds_rows_and_no_other_filter_is_given() {
    let mut script = seeking(
        json!({"records": "all", "names": ["Ulf's lessons"], "states": ["Open"], "from": "2021-03-08"}),
    );
    script.extend([cancel("L1"), cancel("L2"), say("Cancelled.")]);
    let trace = pool("").run("cancel Ulf's open lessons from now on", script);
    let searches = trace.assert_status(Status::Complete).arguments("pool.search_lessons");
    assert_eq!(
        searches.last(),
        Some(&&json!({"state": "Open", "from": "2021-03-08", "teacher": "Ulf"}))
    );
    assert_eq!(trace.arguments("pool.cancel_lesson").len(), 2);
}

#[test]
fn the_runtime_finds_the_last_record_by_its_date() {
    let mut script = seeking(json!({"records": "last", "names": []}));
    script.extend([cancel("L2"), say("Cancelled.")]);
    let trace = pool("").run("cancel my last lesson", script);
    let frame = trace.assert_status(Status::Complete).prompt(3);
    assert!(frame.contains("L2") && !frame.contains("L3"), "{frame}");
}

#[test]
fn finding_no_record_completes_a_change_to_all_but_fails_a_change_to_one() {
    for (records, status) in [("all", Status::Complete), ("last", Status::Failed)] {
        let mut script = seeking(json!({"records": records, "names": ["Pia"]}));
        script.push(say("She has none."));
        let trace = pool("").run("cancel what lessons Pia has", script);
        assert!(trace.assert_status(status).arguments("pool.cancel_lesson").is_empty());
    }
}

#[test]
fn one_record_with_nothing_to_search_by_is_asked_about() {
    let mut script = seeking(json!({"records": "one", "names": []}));
    script.push(reply(json!({"question": "Which lesson?"})));
    let trace = pool("").run("cancel that lesson", script);
    assert!(trace.assert_status(Status::Waiting).ran().is_empty());
}

#[test]
fn an_optional_field_is_offered_only_if_the_user_gives_it() {
    let add = |arguments| call("add_swimmer", arguments);
    let script = [
        reply(json!({"given": ["phone"]})),
        add(json!({"name": "Pia", "phone": "555-0100"})),
        add(json!({"name": "Pia"})),
        say("Added."),
    ];
    let trace = pool("").run("add Pia, who joined today", script);
    let offered = |frame| {
        let (_, arguments) = callable(trace.request(frame))[0];
        Vec::from_iter(arguments["properties"].as_object().unwrap().keys().cloned())
    };
    assert_eq!(offered(1), ["name", "phone", "joined"]);
    assert_eq!(offered(2), ["name", "joined"]);
    assert_eq!(trace.arguments("pool.add_swimmer"), [&json!({"name": "Pia"})]);
}

#[test]
fn nothing_is_sent_to_a_bare_name_or_to_a_list_with_a_made_up_address() {
    for guess in ["Mia", "ulf@pool.example, mia@pool.example"] {
        let send = |to| call("send_letter", json!({"to_email": to, "text": "Hi"}));
        let script = [
            send(guess),
            call("find_address", json!({"name": "Mia"})),
            send("mia.holm@pool.example"),
            say("Sent."),
        ];
        let trace = pool("").run("send Mia a letter like that for ulf@pool.example", script);
        let sent = trace.assert_status(Status::Complete).arguments("pool.send_letter");
        assert_eq!(
            Vec::from_iter(sent.iter().map(|sent| &sent["to_email"])),
            ["mia.holm@pool.example"]
        );
    }
}

#[test]
fn a_model_that_would_ask_the_user_may_first_have_more_looked_up() {
    let mut script = seeking(json!({"records": "first", "names": ["Ulf"]}));
    script.extend([
        call("ask_user", json!({"question": "Which?"})),
        cancel("L2"),
        say("Cancelled."),
    ]);
    let trace = pool("").run("cancel Ulf's next unpaid lesson", script);
    trace.assert_status(Status::Complete);
    for (frame, is_wide) in [(3, false), (4, true)] {
        let may_look =
            callable(trace.request(frame)).iter().any(|(name, _)| *name == "look_up_first");
        assert_eq!((may_look, trace.prompt(frame).contains("L2")), (is_wide, is_wide));
    }
}

#[test]
fn a_tool_that_takes_a_date_comes_with_the_day_that_it_is() {
    for (label, today) in [("today", "Monday 2021-03-08"), ("other", "Thursday 1970-01-01")] {
        let script = [
            reply(json!({"tool": "add_swimmer"})),
            reply(json!({"date": label})),
            call("add_swimmer", json!({"name": "Pia"})),
        ];
        let trace = pool("As of 2021-03-08.").run("add Pia", script);
        assert!(trace.prompt(2).contains(&format!("Today is {today}")), "{}", trace.prompt(2));
    }
    let trace = World { profile: Frontier, ..pool("") }.run("add the swimmer Pia", []);
    assert!(trace.prompt(0).contains("Today is Thursday 1970-01-01."));
}

#[test]
fn a_condition_on_a_series_is_shown_its_extremes() {
    let tools = vec![tool("get_rain", "The rain on each day.", ReadOnly, &[])];
    let script = [
        reply(json!({"wants": "change"})),
        reply(json!({"if": "it ever rained over 5", "changes": ["close"], "else": []})),
        call("get_rain", json!({})),
        reply(json!({"number": 4, "test": ">", "limit": 5})),
        say("It never did."),
    ];
    let world = World::new(tools, r#"{"03-01": 1, "03-02": 4, "03-03": 2}"#);
    let trace = world.run("if it ever rained over 5, close", script);
    assert!(
        trace
            .assert_status(Status::Complete)
            .prompt(3)
            .contains("lowest value 1, highest value 4, sum 7")
    );
}

#[test]
fn a_made_up_address_for_a_list_is_looked_up_even_once_the_usual_look_ups_are_spent() {
    let send = |to, text| call("send_letter", json!({"to_email": to, "text": text}));
    let find = |name| {
        [reply(json!({"tool": "find_address"})), call("find_address", json!({"name": name}))]
    };
    let brief = json!({"read": "Ulf's lessons", "changes": ["send Mia a letter for each"]});
    let sought = json!({"records": "all", "names": ["Ulf"]});
    let mut script = Vec::from(
        [brief, json!({"tool": "send_letter"}), sought, json!({"for_each": "lessons"})].map(reply),
    );
    // The list itself was the first look-up.
    for (made_up, name) in
        [("mb@pool.example", "M"), ("mh@pool.example", "Holm"), ("mia@pool.example", "Mia")]
    {
        script.push(send(made_up, "L1"));
        script.extend(find(name));
    }
    script.extend(["L1", "L2"].map(|lesson| send("mia.holm@pool.example", lesson)));
    script.push(say("Sent."));
    let trace = pool("").run("send Mia a letter for each of Ulf's lessons", script);
    assert_eq!(trace.assert_status(Status::Complete).arguments("pool.find_address").len(), 3);
    let sent = trace.arguments("pool.send_letter");
    assert_eq!(
        Vec::from_iter(sent.iter().map(|letter| &letter["to_email"])),
        ["mia.holm@pool.example"; 2]
    );
}
