//! A caller's own tools, with no header or token of the protocol.

use std::sync::atomic::Ordering::SeqCst;

use crp_gateway::Gateway;
use serde_json::{Value, json};

use crate::rig::*;

const ASK: &str = "Get the tide at Oban.";
const OBAN: &str = r#"{"name": "get_tide", "arguments": {"port": "Oban"}}"#;

fn tool(name: &str, about: &str, argument: &str) -> Value {
    let parameters = json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
    json!({"type": "function", "function": {"name": name, "description": about, "parameters": parameters}})
}

fn asking(text: &str) -> Value {
    let others = (0..200).map(|n| {
        tool(&format!("count_gadget_{n}"), &format!("Count the gadgets of kind {n}."), "bay")
    });
    let own = [
        tool("get_tide", "Get the tide at a port.", "port"),
        tool("delete_berth", "Delete a berth.", "berth"),
    ];
    with(saying(text), json!({"tools": Value::from_iter(others.chain(own))}))
}

fn say(body: &mut Value, message: Value) {
    body["messages"].as_array_mut().unwrap().push(message);
}

/// Adds a reply, and a result for each of its calls.
fn run_calls(body: &mut Value, reply: &Got, results: &[&str]) {
    let calls =
        reply.message()["tool_calls"].as_array().unwrap_or_else(|| panic!("{}", reply.text));
    assert_eq!(calls.len(), results.len(), "{}", reply.text);
    say(body, reply.message().clone());
    for (call, result) in calls.iter().zip(results).rev() {
        say(body, json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
    }
}

fn past_turn(n: usize) -> [Value; 4] {
    let function = json!({"name": "get_tide", "arguments": format!(r#"{{"port": "P-{n}"}}"#)});
    [
        json!({"role": "user", "content": format!("Get the tide at P-{n}.")}),
        json!({"role": "assistant", "content": null, "tool_calls": [{"id": "1", "function": function}]}),
        json!({"role": "tool", "tool_call_id": "1", "content": format!("tide: {} cm", 1000 + n)}),
        json!({"role": "assistant", "content": "I have it."}),
    ]
}

#[tokio::test]
async fn a_round_trip_shows_few_tools_and_stays_in_one_signed_session() {
    let script = Script::new(&[OBAN, "It is 312 cm.", "You are welcome."]);
    let rig = Rig::new(
        Gateway::new(script.builder().build().await.unwrap()).rank_tools(script.clone(), None),
    )
    .await;
    let mut body = asking(ASK);
    body["messages"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"role": "system", "content": "Speak like a sailor."}));
    let first = got(rig.chat(&body)).await;
    assert_eq!(
        first.message()["tool_calls"][0]["function"],
        json!({"name": "get_tide", "arguments": r#"{"port":"Oban"}"#})
    );
    assert_eq!(
        (&first.json["choices"][0]["finish_reason"], &first.message()["content"]),
        (&json!("tool_calls"), &Value::Null)
    );
    assert!(script.embedded.swap(0, SeqCst) > 200);

    run_calls(&mut body, &first, &["tide: 312 cm"]);
    let second = got(rig.chat(&body)).await;
    assert_eq!(
        (second.message()["content"].as_str(), second.session()),
        (Some("It is 312 cm."), first.session())
    );
    say(&mut body, second.message().clone());
    say(&mut body, json!({"role": "user", "content": "Remember that my boat is blue."}));
    assert_eq!(got(rig.chat(&body)).await.session(), first.session());

    let prompts = script.prompts();
    assert!(prompts[0].matches("gadget_").count() <= 1 && prompts[1].contains("312 cm"));
    assert!(
        prompts.iter().all(|prompt| prompt.contains("like a sailor"))
            && script.embedded.load(SeqCst) < 5
    );
    assert_eq!(
        got(rig.post("verify-chain", json!({"session_id": first.session()}))).await.json["valid"],
        true
    );
}

#[tokio::test]
async fn reads_go_together_unless_that_is_not_wanted() {
    let both = format!("[{OBAN}, {}]", OBAN.replace("Oban", "Wick"));
    let (rig, script) = Rig::plain(&[&both, "312 and 127.", &both, "312 and 127."]).await;
    let mut body = asking("Get the tide at Oban and at Wick.");
    let mut singly = with(body.clone(), json!({"parallel_tool_calls": false}));
    let reply = got(rig.chat(&body)).await;
    run_calls(&mut body, &reply, &["Oban 312", "Wick 127"]);
    assert_eq!(got(rig.chat(&body)).await.message()["content"], "312 and 127.");
    assert!(script.prompts()[1].contains("Wick):\n\"\"\"\nWick 127"), "{:?}", script.prompts());
    for result in ["Oban 312", "Wick 127"] {
        let reply = got(rig.chat(&singly)).await;
        run_calls(&mut singly, &reply, &[result]);
    }
    assert_eq!(got(rig.chat(&singly)).await.message()["content"], "312 and 127.");
}

#[tokio::test]
async fn a_rate_limit_counts_the_calls_that_go_together() {
    let (rig, _) = Rig::plain(&[&format!("[{OBAN}, {}]", OBAN.replace("Oban", "Wick"))]).await;
    let mut body = asking("Get the tide at Oban and at Wick.");
    let send = async |body: &Value| {
        got(rig.chat(body).header("CRP-Safety-Policy", "max-tool-calls-per-operation 1")).await
    };
    let reply = send(&body).await;
    run_calls(&mut body, &reply, &["Oban 312"]);
    assert_eq!(send(&body).await.fault(), (451, "PREVENTIVE_SAFETY_VIOLATION"));
}

#[tokio::test]
async fn a_call_streams_under_whatever_name_its_caller_gave() {
    let shown = format!("sea_get_tide_{}", &blake3::hash(b"sea/get tide").to_hex()[..8]);
    let (rig, _) = Rig::plain(&[&OBAN.replace("get_tide", &shown)]).await;
    let body = with(
        saying(ASK),
        json!({"stream": true, "tools": [tool("sea/get tide", "Get the tide.", "port")]}),
    );
    let chunks = got(rig.chat(&body)).await.events();
    let call = &chunks[1]["choices"][0]["delta"]["tool_calls"][0];
    assert_eq!((&call["index"], &call["function"]["name"]), (&json!(0), &json!("sea/get tide")));
    assert_eq!(chunks[2]["choices"][0]["finish_reason"], "tool_calls");
}

#[tokio::test]
async fn a_long_history_costs_no_tokens_and_is_not_forgotten() {
    let (rig, script) = Rig::plain(&[OBAN, OBAN, "It was 1007 cm."]).await;
    let after = |turns, text| {
        let mut body =
            with(asking(""), json!({"messages": Value::from_iter((0..turns).flat_map(past_turn))}));
        say(&mut body, json!({"role": "user", "content": text}));
        body
    };
    for turns in [2, 200] {
        assert!(got(rig.chat(&after(turns, ASK))).await.message()["tool_calls"].is_array());
    }
    let recalled = got(rig.chat(&after(200, "What was the tide at P-7 earlier?"))).await;
    assert_eq!(recalled.message()["content"], "It was 1007 cm.");
    let prompts = script.prompts();
    assert!(prompts[1].len() < prompts[0].len() + 300, "{prompts:#?}");
    assert!(prompts[2].contains("1007 cm") && prompts[2].len() < 1000, "{}", prompts[2]);
}

#[tokio::test]
async fn a_result_that_no_session_awaits_is_answered_from_and_marked() {
    let (rig, script) = Rig::plain(&["It is 1005 cm."]).await;
    let reply = got(rig.chat(&with(asking(""), json!({"messages": past_turn(5)[..3]})))).await;
    assert!(
        reply.message()["content"] == "It is 1005 cm." && script.prompts()[0].contains("1005 cm")
    );
    let trail = got(rig.get(&format!("sessions/{}/audit", reply.session()))).await.text;
    assert!(trail.contains("result_adopted") && !trail.contains("tool_executed"));
}

#[tokio::test]
async fn the_same_conversation_of_another_user_is_another_session() {
    let (rig, _) = Rig::plain(&["Noted."; 3]).await;
    let mut body = with(asking("Remember that my boat is blue."), json!({"user": "ada"}));
    let first = got(rig.chat(&body)).await;
    say(&mut body, first.message().clone());
    say(&mut body, json!({"role": "user", "content": "Remember that my hat is red."}));
    assert_ne!(
        got(rig.chat(&with(body.clone(), json!({"user": "bo"})))).await.session(),
        first.session()
    );
    assert_eq!(got(rig.chat(&body)).await.session(), first.session());
}

#[tokio::test]
async fn a_call_that_breaks_its_schema_or_the_policy_is_never_returned() {
    let wrong = r#"{"name": "get_tide", "arguments": {}}"#;
    let (rig, _) = Rig::plain(&[wrong; 3]).await;
    let reply = got(rig.chat(&asking(ASK))).await;
    assert_eq!(
        (reply.status, &reply.json["problematic_frame"]["violation"]),
        (451, &json!("invalid_arguments"))
    );
    let named = json!({"tool_choice": {"type": "function", "function": {"name": "delete_berth"}}});
    for body in [asking("Delete berth B-4."), with(asking("Go."), named)] {
        let reply = got(rig.chat(&body).header("CRP-Tool-Blocklist", "delete_berth")).await;
        assert_eq!(
            (reply.status, &reply.json["problematic_frame"]["capability_id"]),
            (451, &json!("delete_berth"))
        );
    }
}

#[tokio::test]
async fn a_required_call_or_a_form_follows_the_loops_answer() {
    let last = r#"{"name": "final_result", "arguments": {"height": "312 cm"}}"#;
    let (rig, script) =
        Rig::plain(&[OBAN, "It is 312 cm.", last, "It is 312 cm.", r#"{"cm": 312}"#, "No tools."])
            .await;
    let tools = [
        tool("get_tide", "Get the tide at a port.", "port"),
        tool("final_result", "The final response.", "height"),
    ];
    let mut body = with(saying(ASK), json!({"tools": tools, "tool_choice": "required"}));
    let reply = got(rig.chat(&body)).await;
    run_calls(&mut body, &reply, &["tide: 312 cm"]);
    assert_eq!(
        got(rig.chat(&body)).await.message()["tool_calls"][0]["function"]["name"],
        "final_result"
    );

    let in_json = with(
        body.clone(),
        json!({"tool_choice": "auto", "response_format": {"type": "json_object"}}),
    );
    assert_eq!(got(rig.chat(&in_json)).await.message()["content"], r#"{"cm": 312}"#);
    assert_eq!(
        got(rig.chat(&with(body, json!({"tool_choice": "none"})))).await.message()["content"],
        "No tools."
    );
    assert!(
        script.prompts()[5].contains("312 cm") && !script.prompts()[5].contains("final_result")
    );
}

#[tokio::test]
async fn with_its_own_tools_a_retry_goes_on_and_repeats_no_change() {
    let delete = r#"{"name": "delete_kiln", "arguments": {"kiln": "K-1"}}"#;
    let (rig, script) = Rig::pottery(&[delete, OUTAGE, "K-1 is deleted."]).await;
    let body = saying("Delete kiln K-1.");
    let held = got(rig.chat(&body)).await;
    assert_eq!((held.status, held.header("crp-safety-retry-after")), (451, "oversight-required"));
    assert_eq!(got(rig.chat(&body)).await.json["checkpoint"], held.json["checkpoint"]);

    let route = format!(
        "sessions/{}/checkpoints/{}",
        held.session(),
        held.json["checkpoint"]["request_id"].as_str().unwrap()
    );
    assert_eq!(
        got(rig.post(&route, json!({"action": "answer", "answer": "approve"}))).await.json["status"],
        "failed"
    );
    assert_eq!(got(rig.chat(&body)).await.message()["content"], "K-1 is deleted.");
    assert_eq!(script.scrapped.load(SeqCst), 1);
}

#[tokio::test]
async fn a_request_that_may_change_something_never_runs_twice_at_once() {
    let (rig, script) = Rig::pottery(&[HANG]).await;
    let body = saying("Delete kiln K-1.");
    let _first = tokio::spawn(got(rig.chat(&body)));
    script.has_hanging(1).await;
    assert_eq!(got(rig.chat(&body)).await.fault(), (409, "session_busy"));
}

#[tokio::test]
async fn a_remark_or_an_edit_beside_a_result_reaches_the_model() {
    let (rig, script) = Rig::plain(&[OBAN, "312.", "312."]).await;
    let mut body = asking(ASK);
    let first = got(rig.chat(&body)).await;
    run_calls(&mut body, &first, &["tide: 312 cm"]);
    assert_ne!(
        got(rig.chat(&with(body.clone(), json!({"user": "bo"})))).await.session(),
        first.session()
    );
    say(&mut body, json!({"role": "user", "content": "In brief, please."}));
    assert_eq!(got(rig.chat(&body)).await.message()["content"], "312.");
    let prompt = script.prompts().remove(2);
    assert!(["Oban", "312 cm", "In brief"].iter().all(|part| prompt.contains(part)), "{prompt}");
}

#[tokio::test]
async fn a_token_outlasts_a_failure_and_an_exchange_beside_its_run() {
    let (rig, _) = Rig::plain(&[OBAN, "No tools.", OUTAGE, "It is 312 cm."]).await;
    let mut body = asking(ASK);
    let first = got(rig.chat(&body).header("CRP-Tool-Blocklist", "delete_berth")).await;
    run_calls(&mut body, &first, &["tide: 312 cm"]);
    let send =
        async |body: &Value| got(rig.chat(body).header("CRP-Session-Token", first.token())).await;
    let beside = send(&with(body.clone(), json!({"tool_choice": "none"}))).await;
    assert_eq!((beside.status, beside.header("crp-set-session")), (200, ""));
    assert!(beside.header("crp-safety-policy-applied").contains("delete_berth"));
    assert_eq!(send(&body).await.status, 502);
    assert_eq!(send(&body).await.message()["content"], "It is 312 cm.");
    assert_eq!(send(&body).await.fault(), (409, "session_token_chain_tip_mismatch"));
}

#[tokio::test]
async fn a_rate_limit_counts_named_calls_with_a_session_or_without() {
    for names_its_session in [true, false] {
        let (rig, _) = Rig::plain(&[OBAN; 3]).await;
        let (mut body, mut session, mut statuses) = (asking(ASK), None::<String>, Vec::new());
        for _ in 0..3 {
            let mut request =
                rig.chat(&body).header("CRP-Safety-Policy", "rate-limit 2/60; max-hops=2");
            if let Some(session) = session.as_ref().filter(|_| names_its_session) {
                request = request.header("CRP-Context-Session-Id", session);
            }
            let reply = got(request).await;
            assert_eq!(reply.header("crp-safety-policy-ignored"), "max-hops");
            session.get_or_insert(reply.session().into());
            statuses.push(reply.status);
            if reply.status == 200 && !names_its_session {
                run_calls(&mut body, &reply, &["312 cm"]);
            }
            body["tool_choice"] = json!({"type": "function", "function": {"name": "get_tide"}});
        }
        assert_eq!(statuses, [200, 200, 451]);
    }
}

#[tokio::test]
async fn a_clock_in_the_instructions_keeps_the_session_but_another_customer_does_not() {
    let today = jiff::ZonedDateTime::now().date();
    for (has_own_tools, later, is_kept) in [
        (false, "It is Monday. You serve customer 7.", true),
        (true, "It is TODAY 09:15:07. You serve customer 7, born 1980-03-04.", true),
        (true, "It is TODAY 23:59:58. You serve customer 8, born 1980-03-04.", false),
        (true, "It is TODAY 23:59:58. You serve customer 7, born 1991-11-02.", false),
    ] {
        let replies = ["Hello.", "Goodbye."];
        let (rig, _) =
            if has_own_tools { Rig::pottery(&replies).await } else { Rig::plain(&replies).await };
        let mut body = asking("Hi.");
        let first = json!({"role": "system", "content": format!("It is {} 23:59:58. You serve customer 7, born 1980-03-04.", today.strftime("%d/%m/%Y"))});
        body["messages"].as_array_mut().unwrap().insert(0, first);
        let reply = got(rig.chat(&body)).await;
        say(&mut body, reply.message().clone());
        say(&mut body, json!({"role": "user", "content": "Bye."}));
        body["messages"][0]["content"] = later.replace("TODAY", &today.to_string()).into();
        assert_eq!(got(rig.chat(&body)).await.session() == reply.session(), is_kept, "{later}");
    }
}
