//! Running a request: progress, results, approval and exit codes.

use std::{fs, net::TcpListener};

use serde_json::json;

use crate::shop::{DELETE, STOCK, Shop, parse};

#[test]
fn a_request_runs_with_live_progress_despite_a_broken_server() {
    let shop = Shop::new(&[STOCK, "There are 17."]);
    let (code, answer, progress) =
        shop.crp("run MODEL --mcp mcp.json", "How many bolts are in stock?");
    assert_eq!((code, answer.as_str()), (0, "There are 17.\n"), "{progress}");
    for shown in [
        "\"broken\" did not start",
        "ImportError",
        "Plan RETRIEVE",
        "Step 1",
        r#"store.stock {"part":"bolt"}"#,
        "17 \\u{1b}[2Junits",
    ] {
        assert!(progress.contains(shown), "{shown} is not in {progress}");
    }
    shop.assert_no_process_is_left();
}

#[test]
fn json_output_satisfies_the_published_schema() {
    let (code, output, _) = Shop::new(&[STOCK, "There are 17."])
        .crp("run MODEL --mcp mcp.json --json", "How many bolts are in stock?");
    let result = parse(&output);
    let schema = parse(
        &fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas/result.json"))
            .unwrap(),
    );
    assert_eq!((code, crp::policy::schema::check_value(&schema, &result)), (0, Ok(())));
    assert_eq!(
        result["calls"],
        json!([{"tool": "store.stock", "arguments": {"part": "bolt"}, "status": "ok", "error": null}])
    );
    assert_eq!(
        (&result["status"], &result["operations"], &result["halted"]),
        (&json!("complete"), &json!(["retrieve"]), &json!(false))
    );
}

#[test]
fn an_unannotated_tool_needs_approval_or_an_override() {
    for (options, code, calls) in [
        ("", 3, 0),
        (" --approve none", 3, 0),
        (" --approve all", 0, 1),
        (" --safety delete_part=mutating", 0, 1),
        (" --approve all --policy block-tools\tdelete_part", 3, 0),
    ] {
        for (command, last) in
            [("run MODEL", "Delete the part"), ("tools call", "store.delete_part")]
        {
            let shop = Shop::new(&[DELETE, if calls == 0 { DELETE } else { "Deleted." }, DELETE]);
            let ended = shop.crp(&format!("{command} --mcp mcp.json{options}"), last);
            assert_eq!(
                (ended.0, shop.read("calls").lines().count()),
                (code, calls),
                "{command}{options}: {ended:?}"
            );
        }
    }
}

#[test]
fn a_question_exits_as_waiting() {
    let shop = Shop::new(&[r#"{"name": "ask_user", "arguments": {"question": "Which part?"}}"#]);
    let (code, question, _) = shop.crp("run MODEL --mcp mcp.json", "How many are in stock?");
    assert_eq!((code, question.as_str()), (4, "Which part?\n"));
}

#[test]
fn bad_input_gets_one_line_and_its_exit_code() {
    let shop = Shop::new(&[]);
    shop.write("cut.json", "{\"mcpServers\": {");
    shop.write("absent.json", r#"{"mcpServers": {"a": {"command": "./no-such-program"}}}"#);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let long = "word ".repeat(9000);
    for (line, last, code, named) in [
        ("run", " ", 2, "the request is empty"),
        ("run MODEL", long.as_str(), 2, "too long"),
        ("run --mcp nowhere.json", "Hi", 2, "nowhere.json"),
        ("run --mcp cut.json", "Hi", 2, "not valid JSON"),
        ("run --mcp absent.json", "Hi", 1, "no-such-program"),
        ("run --dir nowhere", "Hi", 2, "cannot open the folder"),
        ("run --model local:absent.gguf", "Hi", 2, "no such file"),
        ("run --policy block-tools\tcalculat", "Hi", 2, "calculat"),
        ("run", "Hi", 1, "cannot download"),
        (
            &format!("run -q --model ollama:m --base-url http://{closed}"),
            "Hi",
            1,
            "cannot reach the model server",
        ),
        ("tools call calculate", "{", 2, "not JSON"),
        ("tools call calculate", "{}", 2, "\"expression\" is a required property"),
        ("tools call", "calculat", 2, "not the id of a tool"),
    ] {
        let (found, output, error) = shop.crp(line, last);
        assert_eq!(
            (found, output.as_str(), error.lines().count()),
            (code, "", 1),
            "{line}: {error}"
        );
        assert!(error.contains(named), "{line}: {error}");
    }
}

#[test]
fn an_escape_sequence_reaches_no_output() {
    let shop = Shop::new(&[STOCK, "17 \u{1b}[m units\u{9b}", STOCK, "17 \u{9b}units"]);
    let outputs = [
        shop.crp("run MODEL --mcp mcp.json", "How many bolts are in stock?"),
        shop.crp("run MODEL --mcp mcp.json --json", "How many bolts are in stock?"),
        shop.crp("tools call --mcp mcp.json stock", r#"{"part": "bolt"}"#),
    ];
    assert_eq!(parse(&outputs[1].1)["text"], "17 \u{9b}units");
    for (code, out, progress) in outputs {
        assert!(
            code == 0 && out.contains("17") && !(out + &progress).contains(['\u{1b}', '\u{9b}'])
        );
    }
}
