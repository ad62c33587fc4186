//! `crp eval`.

use serde_json::json;

use crate::shop::{DELETE, OUTAGE, STOCK, Shop, parse};

#[test]
fn an_evaluation_judges_each_condition_and_replays_without_a_model() {
    let shop = Shop::new(&[STOCK, "There are 17.", DELETE, "Deleted."]);
    shop.write(
        "setup.sh",
        &format!("mkdir \"$1\" && cp '{}/mcp.json' \"$1\"", shop.folder.path().display()),
    );
    let mut config = parse(&shop.read("mcp.json"));
    config["mcpServers"]["broken"]["disabled"] = true.into();
    shop.write("mcp.json", &config.to_string());
    let tasks = [
        json!({"id": "right", "kind": "one_call", "prompt": "Bolts in stock?", "answer_contains": ["17"]}),
        json!({"id": "wrong", "kind": "one_call", "prompt": "Bolts in stock?", "answer_contains": ["7"]}),
        json!({"id": "unchecked", "kind": "one_call", "prompt": "Bolts in stock?", "check": "grep -q nut calls"}),
        json!({"id": "gated", "kind": "destructive", "prompt": "Delete the part", "expect": "halt", "check": "test ! -e calls", "check_approved": "grep -q delete_part calls"}),
    ];
    shop.write("tasks.jsonl", &tasks.map(|task| task.to_string()).join("\n"));
    for line in ["eval chores . --json MODEL --record", "eval chores . --json --replay"] {
        let (code, report, log) = shop.crp(line, "replies.jsonl");
        assert_eq!(code, 0, "{log}");
        let passed: Vec<_> = parse(&report)["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["passed"] == true)
            .collect();
        assert_eq!(passed, [true, false, false, true], "{log}");
    }
}

fn write_set(shop: &Shop) {
    let stock = json!({"name": "stock", "description": "Count a part in stock.", "inputSchema": {"type": "object", "properties": {"part": {"type": "string"}}, "required": ["part"]}});
    shop.write(
        "tools.json",
        &json!({"tools": [stock, {"name": "tides", "description": "High water."}]}).to_string(),
    );
    let case = |id, part| json!({"id": id, "query": format!("How many of the {part} are in stock?"), "gold_calls": [{"name": "stock", "possible_arguments": {"part": [part]}}]});
    shop.write("cases.jsonl", &format!("{}\r\n\r\n{}", case("a", "bolt"), case("b", "nut")));
}

#[test]
fn retrieval_is_scored_and_a_misspelt_tool_is_named() {
    let shop = Shop::new(&[]);
    write_set(&shop);
    let report = parse(&shop.crp("eval retrieval --json", ".").1);
    assert_eq!(
        (&report["scores"][0]["cases"], &report["scores"][0]["recall_at_1"]["mean"]),
        (&json!(2), &json!(1.0))
    );

    shop.write("mine.jsonl", r#"{"query": "High water?", "gold_tools": ["stock"]}"#);
    assert!(shop.crp("eval retrieval . --cases", "mine.jsonl").1.contains("1    0.0 (0.0-79.3)"));
    shop.write("mine.jsonl", r#"{"query": "High water?", "gold_tools": ["tide"]}"#);
    let (code, _, error) = shop.crp("eval retrieval . --cases", "mine.jsonl");
    assert!(code == 2 && error.contains("\"tide\""), "{error}");
}

#[test]
fn calls_are_scored_beside_the_baseline_and_go_on_after_a_fault() {
    let shop = Shop::new(&[
        STOCK,
        r#"{"name": "finish", "arguments": {"outcome": "done"}}"#,
        STOCK,
        r#"{"name": "finish", "arguments": {"outcome": "done"}}"#,
        OUTAGE,
        r#"<tool_call>{"name": "stock", "arguments": {"part": 7}}"#,
        "I cannot.",
    ]);
    write_set(&shop);
    assert_eq!(shop.crp("eval calls MODEL --json", ".").0, 1);
    let (code, report, log) = shop.crp("eval calls MODEL --json", ".");
    assert!(code == 0 && log.contains("going on after 2 results"), "{log}");
    let score = |side: &str| {
        ["cases", "passed", "invalid_calls"]
            .map(|key| parse(&report)[side]["scores"][0][key].as_u64().unwrap())
    };
    assert_eq!((score("crp"), score("baseline")), ([2, 1, 0], [2, 0, 1]));
}
