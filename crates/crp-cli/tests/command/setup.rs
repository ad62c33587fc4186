//! Settings, reaching a model server, and `crp doctor`.

use serde_json::{Value, json};

use crate::shop::{STOCK, Shop, ended, parse};

#[test]
fn a_flag_is_over_the_environment_and_that_is_over_the_file() {
    let shop = Shop::new(&[STOCK, "There are 17."].repeat(3));
    let file = format!(
        "\u{feff}model = 'vllm:m'\r\nbase_url = '{}'\r\nmcp = 'mcp.json'\r\nmode = 'react'",
        shop.url
    );
    shop.write("crp.toml", &file);
    for (line, variable, mode) in [
        ("run", "", "react"),
        ("run", "single-shot", "single-shot"),
        ("run --mode React", "verifier", "react"),
    ] {
        let mut command = shop.command(&format!("{line} --json"), "How many bolts are in stock?");
        let (code, output, problem) = ended(
            command.env("CRP_CONFIG", "crp.toml").env("CRP_MODE", variable).output().unwrap(),
        );
        assert_eq!(code, 0, "{problem} {output}");
        assert_eq!(parse(&output)["headers"]["CRP-Agent-Execution-Mode"], mode);
    }
}

#[test]
fn the_doctor_names_what_is_broken_and_prices_the_rest() {
    let shop = Shop::new(&[r#"{"name": "light", "arguments": {"on": true}}"#]);
    let (code, output, _) = shop.crp("doctor MODEL --mcp mcp.json", "--json");
    let report = parse(&output);
    let checks = report["checks"].as_array().unwrap().iter();
    let states = Value::from_iter(
        checks.map(|check| (check["name"].as_str().unwrap(), check["ok"].clone())),
    );
    assert_eq!(
        (code, states),
        (
            1,
            json!({"config": true, "data": true, "model": true, "mcp store": true, "mcp broken": false})
        )
    );
    assert!(report["tool_tokens"].as_u64() > Some(50) && output.contains("ImportError"));
    shop.assert_no_process_is_left();

    let (code, listing, _) = shop.crp("providers vllm --base-url", &shop.url);
    assert!(code == 0 && listing.contains("vllm:m  (8192 tokens)"), "{listing}");
}

#[test]
fn a_server_on_this_machine_is_not_reached_through_a_proxy() {
    let (shop, proxy) = (Shop::new(&[STOCK, "There are 17."]), Shop::new(&[]));
    let mut command = shop.command("run MODEL --mcp mcp.json", "How many bolts are in stock?");
    command.env("HTTP_PROXY", &proxy.url).env_remove("NO_PROXY").env_remove("no_proxy");
    let (code, output, problem) = ended(command.output().unwrap());
    assert_eq!((code, &*output), (0, "There are 17.\n"), "{problem}");
}
