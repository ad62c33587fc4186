//! The `crp` command against a mock model server and a mock MCP server.
#![cfg(unix)]

use std::{
    fs,
    net::TcpListener,
    process::{Command, Output, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router};
use serde_json::{Value, json};
use tempfile::TempDir;

const STOCK: &str = r#"{"name": "stock", "arguments": {"part": "bolt"}}"#;
const DELETE: &str = r#"{"name": "delete_part", "arguments": {}}"#;
/// A reply that stands for a fault in the server.
const OUTAGE: &str = "out of memory";

struct Shop {
    folder: TempDir,
    /// Serves the scripted model, and refuses every download.
    url: String,
    _server: tokio::runtime::Runtime,
}

impl Shop {
    fn new(replies: &[&str]) -> Self {
        let replies = Arc::new(Mutex::new(
            replies.iter().map(|reply| reply.to_string()).collect::<Vec<_>>().into_iter(),
        ));
        let chat = axum::routing::post(move || async move {
            Json(match replies.lock().unwrap().next() {
                Some(reply) if reply == OUTAGE => json!({"error": reply}),
                reply => json!({"choices": [{"message": {"content": reply}}]}),
            })
        });
        let routes = Router::new()
            .route("/chat/completions", chat)
            .route(
                "/models",
                axum::routing::get(async || {
                    Json(json!({"data": [{"id": "m", "max_model_len": 8192}]}))
                }),
            )
            .fallback(|| async { axum::http::StatusCode::BAD_GATEWAY });
        let server = tokio::runtime::Runtime::new().unwrap();
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        server.spawn(async { axum::serve(listener, routes).await });

        let shop = Self { folder: tempfile::tempdir().unwrap(), url, _server: server };
        let store = json!({"command": "sh", "args": [concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store_server.sh")]});
        let broken = json!({"command": "sh", "args": ["-c", "echo 'ImportError: no such module' >&2; exit 1"]});
        shop.write(
            "mcp.json",
            &json!({"mcpServers": {"broken": broken, "store": store}}).to_string(),
        );
        shop
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    /// The words of `line` are arguments, with `MODEL` for the mock's; `last` is one more.
    fn command(&self, line: &str, last: &str) -> Command {
        let line = line.replace("MODEL", &format!("--model vllm:m --base-url {}", self.url));
        let mut command = Command::new(env!("CARGO_BIN_EXE_crp"));
        command
            .args(line.split(' '))
            .arg(last)
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
            .env("CRP_HOME", "home")
            .env("CRP_CACHE", "cache")
            .env("CRP_EMBEDDER", "none")
            .env("HF_ENDPOINT", &self.url);
        command
    }

    fn crp(&self, line: &str, last: &str) -> (i32, String, String) {
        ended(self.command(line, last).output().unwrap())
    }

    fn assert_no_process_is_left(&self) {
        let pids = self.read("pids");
        assert_eq!(pids.split_whitespace().count(), 2);
        for pid in pids.split_whitespace() {
            // In a container, nothing may ever reap an orphan that has been killed.
            let is_zombie = || {
                fs::read_to_string(format!("/proc/{pid}/stat"))
                    .is_ok_and(|stat| stat.contains(") Z"))
            };
            eventually(|| !signal("0", pid) || is_zombie());
        }
    }
}

/// Through the shell's own `kill`, which every Unix has.
fn signal(name: &str, pid: &str) -> bool {
    Command::new("sh")
        .args(["-c", &format!("kill -{name} {pid}")])
        .output()
        .unwrap()
        .status
        .success()
}

fn ended(output: Output) -> (i32, String, String) {
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn eventually(holds: impl Fn() -> bool) {
    assert!((0..3000).any(|_| holds() || {
        std::thread::sleep(Duration::from_millis(10));
        false
    }));
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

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
    let stock = |part: &str| STOCK.replace("bolt", part);
    let shop = Shop::new(&[&stock("P-0"), &stock("P-1"), "It was 17."]);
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
        STOCK,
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

#[test]
fn a_trail_verifies_across_a_rotation_and_only_when_it_is_whole() {
    let shop = Shop::new(&[STOCK, "There are 17.", DELETE]);
    shop.crp("run MODEL --mcp mcp.json --session s", "How many bolts are in stock?");
    assert_eq!(shop.crp("audit", "rotate-key").0, 0);
    assert_eq!(shop.crp("run --session s", "Delete the bolt part").0, 3);
    let key = fs::metadata(shop.folder.path().join("home/master.key")).unwrap();
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&key.permissions()) & 0o777, 0o600);

    let (_, trail, _) = shop.crp("audit export", "s");
    let lines: Vec<_> = trail.lines().collect();
    for (text, broken_at) in [
        (format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), Value::Null),
        (trail.replacen("bolts", "nuts", 1), json!(0)),
        (lines[..5].join("\n"), json!(5)),
        (String::new(), json!(0)),
    ] {
        shop.write("trail", &text);
        let (code, report, _) = shop.crp("audit verify --json", "trail");
        assert_eq!(
            (code, &parse(&report)["broken_at"]),
            (i32::from(!broken_at.is_null()), &broken_at)
        );
    }
    shop.write("trail", &trail);
    let summary = parse(&shop.crp("audit summary --json", "trail").1);
    assert_eq!(summary, parse(&shop.crp("audit summary --json", "s").1));
    assert_eq!(summary["calls"], json!({"store.stock": 1}));
    assert_eq!(summary["halts"], json!({"store.delete_part requires_oversight:destructive": 1}));
}

#[test]
fn a_policy_names_real_things_and_only_tightens() {
    let shop = Shop::new(&[STOCK]);
    let run = |policy: &str| {
        let mut command =
            shop.command("run MODEL --mcp mcp.json --session s", "How many bolts are in stock?");
        let (code, _, said) = ended(command.args(["--policy", policy]).output().unwrap());
        format!("{code} {}", said.lines().last().unwrap())
    };
    for (policy, said) in [
        ("block-tools stock when prat=bolt", "2 error: in the policy's"),
        ("block-tools stock when part=b*", "3 halted: store.stock was not run"),
        ("block-pii", "2 error: a policy can only be tightened"),
    ] {
        assert!(run(policy).starts_with(said), "{policy}");
    }
    assert_eq!(shop.read("calls"), "");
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

#[test]
fn every_vector_passes_through_our_own_adapter() {
    let crp = env!("CARGO_BIN_EXE_crp");
    let conformance = |adapter: &str| {
        let output = Command::new(crp)
            .args(["conformance", "--json", "--command", adapter])
            .output()
            .unwrap();
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (code, report) = conformance(&format!("'{crp}' conformance --adapter"));
    let total = report["vectors"].as_array().unwrap().len();
    assert_eq!((code, &report["passed"]), (Some(0), &json!(total)), "{report}");

    let (code, report) = conformance("false");
    assert_eq!((code, &report["failed"]), (Some(1), &json!(total)));
}

#[test]
fn what_is_ingested_is_searched_answered_from_and_removed() {
    let shop = Shop::new(&["The bolts are on shelf 14."]);
    let question = "Which shelf are the bolts on?";
    let (code, _, error) = shop.crp("ask MODEL", question);
    assert!(code == 2 && error.contains("crp ingest"), "{error}");

    fs::create_dir(shop.folder.path().join("notes")).unwrap();
    shop.write("notes/parts.md", "# Stores\n\nThe bolts are on shelf 14.\u{1b}[2J");
    shop.write("notes/scan.pdf", "not a PDF");
    let (code, out, error) = shop.crp("ingest", "notes");
    assert!(code == 0 && out.starts_with("1 read") && error.contains("scan.pdf"), "{out}{error}");
    assert!(
        parse(&shop.crp("knowledge search -k 1 --json", question).1)[0]["source"]
            .as_str()
            .unwrap()
            .ends_with("parts.md")
    );
    assert!(!shop.crp("knowledge search", question).1.contains('\u{1b}'));

    shop.write("home/crp.toml", "[symbolic]\ncommand = ['no-such-prolog']");
    let (code, out, error) =
        shop.crp("ask MODEL --session q --explain --compiler symbolic", question);
    assert_eq!(
        (code, &*out),
        (0, "The bolts are on shelf 14.\n\nSources:\n  notes/parts.md, line 3, Stores\n")
    );
    assert!(error.contains("within-target") && error.contains("symbolic-unavailable"), "{error}");
    shop.write("trail", &shop.crp("audit export", "q").1);
    assert_eq!(shop.crp("audit verify", "trail").0, 0);

    assert_eq!(shop.crp("knowledge remove", "notes").1, "1 removed\n");
    assert_eq!(shop.crp("knowledge list", "--json").1, "[]\n");
}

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
fn a_session_keeps_the_model_that_its_address_was_for() {
    let shop = Shop::new(&[STOCK, "There are 17."].repeat(2));
    let first = format!("run --session s --mcp mcp.json --base-url {}", shop.url);
    for (line, model) in [(&*first, "vllm:m"), ("run --session s", "anthropic:m")] {
        let mut command = shop.command(line, "How many bolts are in stock?");
        let (code, output, problem) = ended(command.env("CRP_MODEL", model).output().unwrap());
        assert_eq!((code, &*output), (0, "There are 17.\n"), "{problem}");
    }
}

#[test]
fn a_server_on_this_machine_is_not_reached_through_a_proxy() {
    let (shop, proxy) = (Shop::new(&[STOCK, "There are 17."]), Shop::new(&[]));
    let mut command = shop.command("run MODEL --mcp mcp.json", "How many bolts are in stock?");
    command.env("HTTP_PROXY", &proxy.url).env_remove("NO_PROXY").env_remove("no_proxy");
    let (code, output, problem) = ended(command.output().unwrap());
    assert_eq!((code, &*output), (0, "There are 17.\n"), "{problem}");
}

#[test]
fn a_tool_server_does_not_inherit_a_model_servers_key() {
    let shop = Shop::new(&[]);
    shop.write(
        "mcp.json",
        r#"{"mcpServers": {"nosy": {"command": "sh", "args": ["-c", "env >seen"]}}}"#,
    );
    shop.command("tools list --mcp", "mcp.json").env("OPENAI_API_KEY", "s3cret").output().unwrap();
    assert!(shop.read("seen").contains("CRP_HOME") && !shop.read("seen").contains("s3cret"));
}
