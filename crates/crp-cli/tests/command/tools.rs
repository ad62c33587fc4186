//! `crp tools`, and what a tool server is given.

use serde_json::Value;

use crate::shop::{Shop, parse};

#[test]
fn tools_are_listed_and_searched() {
    let shop = Shop::new(&[]);
    let listed = parse(&shop.crp("tools list --json --mcp", "mcp.json").1);
    let row = |tool: &Value| {
        ["id", "server", "name", "safety_class"]
            .map(|field| tool[field].as_str().unwrap())
            .join(" ")
    };
    let rows: Vec<_> = listed.as_array().unwrap().iter().map(row).collect();
    assert_eq!(
        rows,
        ["store.stock store stock read-only", "store.delete_part store delete_part destructive"]
    );

    shop.write("tools.json", r#"{"tools": [{"name": "PDF&URL", "description": "Read a PDF."}, {"name": "tides"}, {"name": "moon"}]}"#);
    shop.write(
        "queries.jsonl",
        "\u{feff}{\"query\": \"next tide\"}\r\n\r\n{\"query\": \"open a pdf\", \"id\": 2}",
    );
    let (_, ranked, _) =
        shop.crp("tools search --tools tools.json -k 2 --json --queries", "queries.jsonl");
    assert_eq!(ranked, "[\"tides\",\"PDF&URL\"]\n[\"PDF&URL\",\"tides\"]\n");
}
