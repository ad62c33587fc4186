//! The vectors that come with `crprotocol`, as tasks. Each assertion names what to do with the input.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Difference, Level, Verdict, pattern::Pattern, stage::Script, suite::Subject};

/// They hold no digest, so any key and time will do.
const MASTER_KEY: &str = "5555555555555555555555555555555555555555555555555555555555555555";
const ISSUED: u64 = 1_800_000_000;

/// The response headers that each level adds (CRP-SPEC-014).
const BASIC_HEADERS: &str = "context-session-id context-protocol-version set-session safety-hallucination-risk \
    safety-hallucination-score provenance-hmac provenance-chain-integrity";
const STANDARD_HEADERS: &str = "quality-score quality-repetition quality-completeness quality-flow context-quality-tier \
    context-saturation context-etag context-window context-continuation-id compliance-eu-ai-act compliance-audit-trail-id \
    compliance-audit-trail-uri provenance-claim-count provenance-attribution-score provenance-fidelity-score provenance-report-uri";

#[derive(Deserialize)]
pub(crate) struct File {
    pub vectors: Vec<Vector>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Vector {
    pub test_id: String,
    pub category: String,
    pub conformance_level: Level,
    #[serde(default)]
    pub description: String,
    input: Value,
    assertions: Vec<Value>,
}

impl Vector {
    pub(crate) async fn differences(
        &self,
        subject: &mut Subject<'_>,
    ) -> Result<Vec<Difference>, Verdict> {
        if self.assertions.is_empty() {
            return Err(unusable("it asserts nothing"));
        }
        let mut differences = Vec::new();
        for assertion in &self.assertions {
            let (probe, expect) = plan(assertion, &self.input)?;
            let output = match probe {
                Probe::Once(task) => ask(subject, task).await?,
                Probe::Chain => chain(subject, &self.input).await?,
                Probe::FanIn => fan_in(subject, &self.input).await?,
                Probe::Token => token(subject, &self.input).await?,
            };
            differences.extend(Pattern::try_from(expect).map_err(unusable)?.differences(&output));
        }
        Ok(differences)
    }
}

enum Probe {
    Once(Value),
    Chain,
    FanIn,
    Token,
}

/// What to ask for an assertion, and the pattern for the output.
fn plan(assertion: &Value, input: &Value) -> Result<(Probe, Value), Verdict> {
    let text = |field: &str| assertion[field].as_str().unwrap_or_default();
    let (expected, value, present) =
        (&assertion["expected"], &assertion["value"], json!({"$present": true}));
    let halt = json!({"op": "halt.respond", "reason": input["halt_reason"], "risk": input["hallucination_risk"]});
    let parse = json!({"op": "policy.parse", "policy": input["policy"]});
    let inherit = json!({"op": "policy.inherit", "parent": input["parent_policy"], "child": input["child_policy"]});
    let charge =
        json!({"op": "budget.charge", "budget": input["initial_budget"], "risks": input["calls"]});
    let (task, expect) = match text("type") {
        "chain_integrity" => return Ok((Probe::Chain, json!({"integrity": expected}))),
        "chain_broken_at" => return Ok((Probe::Chain, json!({"broken_at": expected}))),
        "fan_in_deterministic" => {
            return Ok((
                Probe::FanIn,
                json!({"given": {"$matches": "^sha256:", "$same": "/reversed"}}),
            ));
        }
        "token_status" => return Ok((Probe::Token, json!({"status": expected}))),
        "token_http_status" => return Ok((Probe::Token, json!({"http_status": expected}))),
        "mandatory_headers_present" => {
            let more = if text("level") == "basic" { "" } else { STANDARD_HEADERS };
            let names = BASIC_HEADERS.split_whitespace().chain(more.split_whitespace());
            let headers: Map<_, _> =
                names.map(|name| (format!("crp-{name}"), present.clone())).collect();
            (json!({"op": "respond", "request": "Greet me."}), json!({"headers": headers}))
        }
        "crp_headers_stripped" => (
            json!({"op": "headers.inbound", "headers": input["inbound_headers"]}),
            json!({"kept": {"$contains": assertion["kept"], "$every": {"$not": {"$any": assertion["stripped"]}}}}),
        ),
        "halt_status" => (halt, json!({"status": expected})),
        "halt_body_field" => (halt, json!({"body": {text("field"): present}})),
        "halt_header_present" => {
            (halt, json!({"headers": {text("header").to_lowercase(): present}}))
        }
        "conditional_status" => (conditional(input), json!({"status": expected})),
        "conditional_cache_status" => (conditional(input), json!({"cache_status": expected})),
        "dpe_field_gte" => (analysis(input), json!({text("field"): {"$min": value}})),
        "coherence_contradictions_gte" => {
            (analysis(input), json!({"contradiction_count": {"$min": value}}))
        }
        "repetition_level_at_least" => {
            let levels = ["NONE", "MINOR", "SIGNIFICANT", "SEVERE"].into_iter();
            let enough: Vec<_> = levels.skip_while(|level| value != level).collect();
            (analysis(input), json!({"repetition": {"$any": enough}}))
        }
        "policy_parses" => (parse, json!({"valid": expected})),
        "policy_directive" => {
            (parse, json!({"directives": {text("field").replace('_', "-"): value}}))
        }
        "inheritance_valid" => {
            (inherit, json!({"status": if *expected == true { 200 } else { 403 }}))
        }
        "inheritance_http_status" => (inherit, json!({"status": expected})),
        "budget_after_lte" => (charge, json!({"budget": {"$max": value}})),
        "budget_not_halted" => (charge, json!({"status": {"$not": 451}})),
        "budget_http_status" => (charge, json!({"status": expected})),
        other => return Err(unusable(format!("{other:?} is not a known type of assertion"))),
    };
    Ok((Probe::Once(task), expect))
}

fn conditional(input: &Value) -> Value {
    let [current, other] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    json!({
        "op": "context.conditional",
        "etag": current,
        "if_match": if input["if_match_equals_current"] == true { &current } else { &other },
        "cache": (input["only_if_ckf"] == true).then_some("only-if-ckf"),
        "has_facts": input["ckf_has_relevant_facts"] != false,
    })
}

fn analysis(input: &Value) -> Value {
    json!({
        "op": "answer.analyse",
        "response": input.get("llm_response").or(input.get("current_response")),
        "facts": Vec::from_iter(list(&input["envelope_facts"]).map(|fact| &fact["content"])),
        "prior_response": input["prior_window_response"],
    })
}

async fn chain(subject: &mut Subject<'_>, input: &Value) -> Result<Value, Verdict> {
    let mut windows: Vec<Value> = Vec::new();
    for record in list(&input["windows"]) {
        let parents = windows.last().map(|parent| parent["hmac"].clone()).into_iter().collect();
        windows.push(sign(subject, input, record, parents).await?);
    }
    if let Some(index) = input["tamper_window_index"].as_u64() {
        let window =
            windows.get_mut(index as usize).ok_or_else(|| unusable("it tampers with no window"))?;
        window["response_hash"] = input["tamper_response_hash"].clone();
    }
    ask(subject, json!({"op": "window.verify", "key": key(input), "windows": windows})).await
}

async fn fan_in(subject: &mut Subject<'_>, input: &Value) -> Result<Value, Verdict> {
    let parents = || list(&input["parent_hmacs"]).cloned();
    let given = sign(subject, input, input, parents().collect()).await?;
    let reversed = sign(subject, input, input, parents().rev().collect()).await?;
    Ok(json!({"given": given["hmac"], "reversed": reversed["hmac"]}))
}

/// The window of `record`, with the implementation's HMAC.
async fn sign(
    subject: &mut Subject<'_>,
    input: &Value,
    record: &Value,
    parents: Value,
) -> Result<Value, Verdict> {
    let mut window = json!({
        "window_number": record["window_number"],
        "timestamp": record["timestamp"],
        "response_hash": record["response_hash"],
        "report_hash": record["dpe_report_hash"].as_str().unwrap_or_default(),
        "parents": parents,
    });
    let signed =
        ask(subject, json!({"op": "window.sign", "key": key(input), "window": window})).await?;
    window["hmac"] = text_in(&signed, "hmac")?.into();
    Ok(window)
}

async fn token(subject: &mut Subject<'_>, input: &Value) -> Result<Value, Verdict> {
    let claims = json!({
        "v": "3.0.0", "sid": input["session_id"], "win": input["window_number"],
        "sb": input["safety_budget"], "iat": ISSUED, "exp": ISSUED + 3600,
    });
    let signed =
        ask(subject, json!({"op": "token.sign", "master_key": MASTER_KEY, "claims": claims}))
            .await?;
    let token = text_in(&signed, "token")?;
    let token = match token.rsplit_once('.') {
        Some((payload, _)) if input["tamper_signature"] == true => format!("{payload}.AAAA"),
        _ => token.into(),
    };
    let now = ISSUED + if input["expired"] == true { 3660 } else { 10 };
    ask(
        subject,
        json!({"op": "token.verify", "master_keys": [MASTER_KEY], "token": token, "now": now}),
    )
    .await
}

async fn ask(subject: &mut Subject<'_>, task: Value) -> Result<Value, Verdict> {
    let task = serde_json::from_value(task).map_err(unusable)?;
    subject.ask(task, Script { answer: "Good morning.".into(), ..Script::default() }).await
}

fn key(input: &Value) -> Value {
    json!({"master": MASTER_KEY, "session_id": input["session_id"]})
}

fn list(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text_in<'a>(output: &'a Value, field: &str) -> Result<&'a str, Verdict> {
    output[field]
        .as_str()
        .ok_or_else(|| Verdict::Broke { error: format!("its output has no {field}") })
}

fn unusable(problem: impl std::fmt::Display) -> Verdict {
    Verdict::Broke { error: format!("the vector cannot be used: {problem}") }
}
