//! Sessions across turns, stops and processes.

use std::{fs, process::Stdio};

use serde_json::json;

use crate::shop::{DELETE, STOCK, Shop, ended, eventually, parse, signal};

#[test]
fn ctrl_c_during_a_call_keeps_the_record_and_leaves_no_process() {
    let shop = Shop::new(&[r#"{"name": "stock", "arguments": {"part": "stuck"}}"#]);
    let mut command = shop.command("run MODEL --mcp mcp.json --json", "How many are in stock?");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| shop.read("calls").contains("stuck"));
    assert!(signal("INT", &child.id().to_string()));
    let (code, output, _) = ended(child.wait_with_output().unwrap());
    assert_eq!((code, &parse(&output)["status"]), (130, &json!("stopped")));
    assert_eq!(parse(&output)["resumable"], true);
    shop.assert_no_process_is_left();
}

#[test]
fn a_question_and_an_approval_are_answered_from_later_processes() {
    let ask = r#"{"name": "ask_user", "arguments": {"question": "Which part?"}}"#;
    let shop = Shop::new(&[ask, STOCK, "There are 17.", DELETE, "Deleted."]);
    assert_eq!(shop.crp("run MODEL --mcp mcp.json --session s", "How many are in stock?").0, 4);
    assert_eq!(shop.crp("resume s --answer", "bolt").1, "There are 17.\n");
    assert_eq!(shop.crp("run --session s --approve later", "Delete the part").0, 4);
    assert_eq!(shop.read("calls").lines().count(), 1);
    assert_eq!(shop.crp("resume --answer", "approve").1, "Deleted.\n");

    let shown = parse(&shop.crp("sessions show --json", "s").1);
    assert_eq!((&shown["chain"], &shown["calls_total"]), (&json!("VALID"), &json!(2)));
    assert_eq!(parse(&shop.crp("sessions list", "--json").1)[0]["turns"], 2);
    assert_eq!(shop.crp("sessions delete", "s").0, 0);
    assert_eq!(
        (shop.crp("sessions list", "--json").1.as_str(), shop.crp("resume", "s").0),
        ("[]\n", 2)
    );
}

#[test]
fn a_change_that_a_kill_cut_off_is_asked_about_even_with_approve_all() {
    let shop =
        Shop::new(&[r#"{"name": "delete_part", "arguments": {"part": "stuck"}}"#, "Not known."]);
    let mut command =
        shop.command("run MODEL --mcp mcp.json --approve all --session s", "Delete the part");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    eventually(|| shop.read("calls").contains("stuck"));
    let pids = shop.read("pids");
    let (code, _, busy) = shop.crp("resume", "s");
    assert!(code == 1 && busy.contains("in use"), "{busy}");
    child.kill().and_then(|()| child.wait()).unwrap();
    signal("KILL", &format!("-{}", pids.split(' ').next().unwrap()));

    let (code, question, _) = shop.crp("resume", "s");
    assert!(code == 4 && question.contains("may or may not"), "{question}");
    assert_eq!(shop.crp("resume s --answer", "perhaps").0, 4);
    let result = parse(&shop.crp("resume s --json --answer", "skip").1);
    assert_eq!(
        (&result["status"], &result["calls"][0]["status"]),
        (&json!("complete"), &json!("unknown"))
    );
    assert_eq!(shop.read("calls").lines().count(), 1);
}

#[test]
fn a_chat_takes_a_message_a_line_and_json_has_every_event() {
    let each = r#"{"name": "for_each", "arguments": {"list": "listed", "tools": ["stock"]}}"#;
    let shop =
        Shop::new(&[each, &STOCK.replace("bolt", "{{item}}"), "Here they are.", "It was 17."]);
    let parts: Vec<_> = (0..200).map(|n| format!("P-{n}")).collect();
    shop.write(
        "said",
        &format!(
            "Get the stock of each of these parts: {}\r\n\r\nWhat was the stock of P-77?",
            parts.join(", ")
        ),
    );
    let mut command = shop.command("chat MODEL --mcp mcp.json --quiet", "--json");
    let (code, output, _) = ended(
        command.stdin(fs::File::open(shop.folder.path().join("said")).unwrap()).output().unwrap(),
    );
    let turns: Vec<_> = output.lines().map(parse).collect();
    let events = turns[0]["event_stream"].as_array().unwrap();
    assert!(
        events.len() > 1000
            && turns[0]["events_total"] == events.len()
            && events[0]["sequence"] == 0
    );
    assert_eq!(
        (code, &turns[1]["text"], shop.read("calls").lines().count()),
        (0, &json!("It was 17."), 200)
    );
}

#[test]
fn a_session_keeps_the_model_that_its_address_was_for() {
    let shop = Shop::new(&[STOCK, "There are 17."].repeat(2));
    let first = format!("run --session s --mcp mcp.json --base-url {}", shop.url);
    for (line, model) in [(&*first, "vllm:m"), ("run --session s", "anthropic:m")] {
        let mut command = shop.command(line, "How many bolts are in stock?");
        let (code, output, problem) = ended(command.env("CRP_MODEL", model).output().unwrap());
        assert_eq!((code, &*output), (0, "There are 17.\n"), "{problem}");
    }
}
