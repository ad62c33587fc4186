//! `crp serve` and `crp mcp serve`.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use serde_json::json;

use crate::shop::*;

const KEY: &str = "0123456789abcdef";

struct Running(Child);

impl Running {
    fn new(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
fn the_gateway_passes_every_vector_that_goes_over_http_and_stops_at_a_signal() {
    let (shop, model, gateway) = (Shop::new(&[]), free_address(), free_address());
    let line =
        format!("conformance --url http://{gateway}/v1 --api-key {KEY} --model-listen {model}");
    let mut runner = Running::new(&mut shop.command(&line, "--json"));
    eventually(|| TcpStream::connect(&model).is_ok());
    shop.write("keys.txt", &format!("\u{feff}# ours\r\nAda: {KEY}\r\n"));
    let line = format!(
        "serve --model vllm:conformance --base-url http://{model}/v1 --api-keys keys.txt --listen"
    );
    let mut server = Running::new(&mut shop.command(&line, &gateway));
    let report = runner.lines().next().unwrap();
    assert!(report.contains(r#""passed":27,"failed":0,"unsupported":0"#), "{report}");

    assert!(shop.crp("conformance --url", &format!("http://{gateway}")).1.contains("API key"));
    assert!(signal("TERM", &server.0.id().to_string()) && server.0.wait().unwrap().success());
    let listed = |line| parse(&shop.crp(line, "--json").1).as_array().unwrap().len();
    assert!(listed("sessions list --tenant ada") > 20 && listed("sessions list") == 0);
}

#[test]
fn a_wrong_address_or_store_is_refused_before_a_model_is_loaded() {
    let shop = Shop::new(&[]);
    for (line, last, named) in [
        ("serve --listen", "0.0.0.0:0", "--api-key"),
        ("serve --listen", "nowhere", "HOST:PORT"),
        ("serve --api-key", "hunter2", "16 characters"),
        ("serve --store", "mysql://crp:hunter2@db", "postgres://"),
    ] {
        let (code, _, error) = shop.crp(line, last);
        assert!(code == 2 && error.contains(named) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn as_an_mcp_server_it_needs_no_model_to_call_and_ends_with_its_host() {
    let shop = Shop::new(&[]);
    let mut server = Running::new(&mut shop.command("mcp serve --mcp", "mcp.json"));
    let (mut input, mut output) = (server.0.stdin.take().unwrap(), server.lines());
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}});
    let call = json!({"name": "call_tool", "arguments": {"id": "store.stock", "arguments": {"part": "bolt"}}});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ] {
        writeln!(input, "{message}").unwrap();
    }
    assert_eq!(parse(&output.nth(1).unwrap())["result"]["isError"], false);
    drop(input);
    assert!(server.0.wait().unwrap().success());
    shop.assert_no_process_is_left();
}

#[test]
fn as_an_mcp_server_it_keeps_a_private_file_from_its_host() {
    let shop = Shop::new(&[]);
    shop.write(".env", "DATABASE=marrowfat");
    shop.write("menu.txt", "marrowfat");
    let mut server = Running::new(&mut shop.command("mcp serve --dir", "."));
    let (mut input, mut output) = (server.0.stdin.take().unwrap(), server.lines());
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}});
    writeln!(
        input,
        "{}",
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
    )
    .unwrap();
    writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        .unwrap();
    output.next();
    for (path, is_given) in [(".env", false), ("menu.txt", true)] {
        let call = json!({"name": "call_tool", "arguments": {"id": "read_file", "arguments": {"path": path}}});
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": path, "method": "tools/call", "params": call})
        )
        .unwrap();
        let reply = output.next().unwrap();
        assert_eq!(reply.contains("marrowfat"), is_given, "{reply}");
    }
}

#[test]
fn a_gateway_deletes_old_sessions_only_if_it_is_given_a_retention() {
    let shop = Shop::new(&["Hello."]);
    shop.crp("run MODEL", "Hi.");
    let listed = || parse(&shop.crp("sessions list", "--json").1).as_array().unwrap().len();
    for (line, left) in [("serve MODEL --listen", 1), ("serve MODEL --retention 1s --listen", 0)] {
        let address = free_address();
        let _server = Running::new(&mut shop.command(line, &address));
        eventually(|| TcpStream::connect(&address).is_ok());
        eventually(|| listed() == left);
    }
}
