//! What must not reach a model, a server or the store.

use serde_json::json;

use crate::shop::{STOCK, Shop, ended, parse};

fn stored(shop: &Shop) -> String {
    let files = shop.folder.path().join("home").read_dir().unwrap();
    let bytes = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok()).flatten();
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
}

#[test]
fn a_private_file_is_read_only_if_the_request_names_it() {
    let read = r#"{"name": "read_file", "arguments": {"path": ".env"}}"#;
    for (request, is_read) in
        [("Which database is used?", false), ("Which database does .env name?", true)]
    {
        let shop = Shop::new(&[read, "It is not known."]);
        shop.write(".env", "DATABASE=marrowfat");
        let result = parse(&shop.crp("run MODEL --dir . --json", request).1);
        let error = result["calls"][0]["error"].as_str().unwrap_or_default();
        assert_eq!(
            (stored(&shop).contains("marrowfat"), error.contains("private")),
            (is_read, !is_read),
            "{result}"
        );
    }
}

#[test]
fn a_server_gets_only_the_usual_variables_and_its_own() {
    let shop = Shop::new(&[]);
    let mut config = parse(&shop.read("mcp.json"));
    config["mcpServers"]["store"]["env"] = json!({"OWN": "${NAMED}"});
    shop.write("mcp.json", &config.to_string());
    let mut command = shop.command("tools list --mcp", "mcp.json");
    command.envs([("PGPASSWORD", "hunter2"), ("NAMED", "given"), ("no_proxy", "shop.example")]);
    assert_eq!(ended(command.output().unwrap()).0, 0);
    let seen = shop.read("environment");
    assert!(
        ["OWN=given", "no_proxy=shop.example", "PATH="].iter().all(|line| seen.contains(line)),
        "{seen}"
    );
    assert!(!seen.contains("hunter2") && !seen.contains("NAMED"), "{seen}");
}

#[test]
fn a_password_in_the_base_url_is_not_kept_and_is_asked_for_again() {
    let shop = Shop::new(&["Hello.", "Goodbye."]);
    let url = shop.url.replace("://", "://me:hunter2@") + "?api-version=3&api_key=swordfish";
    let given = format!("run --model vllm:m --base-url {url} --session s");
    assert_eq!(shop.crp(&given, "Hi.").0, 0);
    let kept = stored(&shop);
    assert!(
        kept.contains("api-version=3") && !kept.contains("hunter2") && !kept.contains("swordfish")
    );
    let (code, _, error) = shop.crp("run --session s", "Bye.");
    assert!(code == 2 && error.contains("give --base-url again"), "{error}");
    assert_eq!(shop.crp(&given, "Bye.").1, "Goodbye.\n");
}

#[test]
fn pruning_erases_only_sessions_of_that_age() {
    let shop = Shop::new(&["Marrowfat."]);
    shop.crp("run MODEL", "Hi.");
    assert_eq!(shop.crp("sessions prune --older-than", "30").0, 2);
    assert_eq!(shop.crp("sessions prune --older-than", "1 Month").1, "0 deleted\n");
    assert!(stored(&shop).contains("Marrowfat"));
    assert_eq!(shop.crp("sessions prune --older-than", "0s").1, "1 deleted\n");
    assert!(!stored(&shop).contains("Marrowfat"));
}

#[test]
fn blocking_the_network_blocks_a_tool_that_does_not_say_that_it_stays_in() {
    let shop = Shop::new(&[STOCK]);
    let call = |more: &str| {
        let mut command = shop.command(
            &format!("tools call --mcp mcp.json{more} stock {{\"part\":\"a\"}} --policy"),
            "block-classes network",
        );
        ended(command.output().unwrap()).0
    };
    assert_eq!([call(""), call(" --safety stock=read-only")], [3, 0]);
}
