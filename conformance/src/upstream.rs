//! The vectors that come with `crprotocol`, as tasks. Each assertion names what to do with the input.

mod format;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::format::{Analysed, Assertion, Conditional, FanIn, Inbound, Record, Token, Windows};
pub(crate) use self::format::{File, Vector};
use crate::{Difference, Level, Verdict, pattern::Pattern, stage::Script, subject::Subject};

/// They hold no digest, so any key and time will do.
const MASTER_KEY: &str = "5555555555555555555555555555555555555555555555555555555555555555";
const ISSUED: u64 = 1_800_000_000;

/// The response headers that each level adds (CRP-SPEC-014).
const BASIC_HEADERS: &str = "context-session-id context-protocol-version set-session safety-hallucination-risk \
    safety-hallucination-score provenance-hmac provenance-chain-integrity";
const STANDARD_HEADERS: &str = "quality-score quality-repetition quality-completeness quality-flow context-quality-tier \
    context-saturation context-etag context-window context-continuation-id compliance-eu-ai-act compliance-audit-trail-id \
    compliance-audit-trail-uri provenance-claim-count provenance-attribution-score provenance-fidelity-score provenance-report-uri";

type Judged<T = Value> = Result<T, Verdict>;

impl Vector {
    pub(crate) async fn differences(&self, subject: &mut Subject<'_>) -> Judged<Vec<Difference>> {
        if self.assertions.is_empty() {
            return Err(unusable("it asserts nothing"));
        }
        let mut differences = Vec::new();
        for assertion in &self.assertions {
            let assertion = read(assertion)?;
            let output = output(&assertion, &self.input, subject).await?;
            differences.extend(
                Pattern::try_from(pattern(assertion)).map_err(unusable)?.differences(&output),
            );
        }
        Ok(differences)
    }
}

async fn output(assertion: &Assertion, input: &Value, subject: &mut Subject<'_>) -> Judged {
    use Assertion::*;
    let task = match assertion {
        ChainIntegrity { .. } | ChainBrokenAt { .. } => return chain(read(input)?, subject).await,
        FanInDeterministic => return fan_in(read(input)?, subject).await,
        TokenStatus { .. } | TokenHttpStatus { .. } => return token(read(input)?, subject).await,
        MandatoryHeadersPresent { .. } => json!({"op": "respond", "request": "Greet me."}),
        CrpHeadersStripped { .. } => {
            json!({"op": "headers.inbound", "headers": read::<Inbound>(input)?.inbound_headers})
        }
        HaltStatus { .. } | HaltBodyField { .. } | HaltHeaderPresent { .. } => {
            json!({"op": "halt.respond", "reason": input["halt_reason"], "risk": input["hallucination_risk"]})
        }
        ConditionalStatus { .. } | ConditionalCacheStatus { .. } => conditional(read(input)?),
        DpeFieldGte { .. } | CoherenceContradictionsGte { .. } | RepetitionLevelAtLeast { .. } => {
            let Analysed { llm_response, envelope_facts, prior_window_response } = read(input)?;
            let facts: Vec<_> = envelope_facts.into_iter().map(|fact| fact.content).collect();
            json!({"op": "answer.analyse", "response": llm_response, "facts": facts, "prior_response": prior_window_response})
        }
        PolicyParses { .. } | PolicyDirective { .. } => {
            json!({"op": "policy.parse", "policy": input["policy"]})
        }
        InheritanceValid { .. } | InheritanceHttpStatus { .. } => {
            json!({"op": "policy.inherit", "parent": input["parent_policy"], "child": input["child_policy"]})
        }
        BudgetAfterLte { .. } | BudgetNotHalted | BudgetHttpStatus { .. } => {
            json!({"op": "budget.charge", "budget": input["initial_budget"], "risks": input["calls"]})
        }
    };
    ask(subject, task).await
}

fn pattern(assertion: Assertion) -> Value {
    use Assertion::*;
    let present = json!({"$present": true});
    match assertion {
        MandatoryHeadersPresent { level } => {
            let more = if level == Level::Basic { "" } else { STANDARD_HEADERS };
            let names = BASIC_HEADERS.split_whitespace().chain(more.split_whitespace());
            json!({"headers": Map::from_iter(names.map(|name| (format!("crp-{name}"), present.clone())))})
        }
        CrpHeadersStripped { kept, stripped } => {
            let named = |names: Vec<String>| {
                Vec::from_iter(
                    names
                        .iter()
                        .map(|name| json!({"$matches": format!("(?i)^{}$", regex::escape(name))})),
                )
            };
            json!({"kept": {"$contains": named(kept), "$every": {"$not": {"$any": named(stripped)}}}})
        }
        HaltStatus { expected }
        | ConditionalStatus { expected }
        | InheritanceHttpStatus { expected }
        | BudgetHttpStatus { expected } => {
            json!({"status": expected})
        }
        HaltBodyField { field } => json!({"body": {field: present}}),
        HaltHeaderPresent { header } => json!({"headers": {header.to_lowercase(): present}}),
        ConditionalCacheStatus { expected } => json!({"cache_status": expected}),
        DpeFieldGte { field, value } => json!({field: {"$min": value}}),
        CoherenceContradictionsGte { value } => json!({"contradiction_count": {"$min": value}}),
        RepetitionLevelAtLeast { value } => {
            let levels = ["NONE", "MINOR", "SIGNIFICANT", "SEVERE"].into_iter();
            json!({"repetition": {"$any": Vec::from_iter(levels.skip_while(|&level| level != value))}})
        }
        PolicyParses { expected } => json!({"valid": expected}),
        PolicyDirective { field, value } => json!({"directives": {field.replace('_', "-"): value}}),
        InheritanceValid { expected } => json!({"status": if expected { 200 } else { 403 }}),
        ChainIntegrity { expected } => json!({"integrity": expected}),
        ChainBrokenAt { expected } => json!({"broken_at": expected}),
        FanInDeterministic => json!({"given": {"$matches": "^sha256:", "$same": "/reversed"}}),
        TokenStatus { expected } => json!({"status": expected}),
        TokenHttpStatus { expected } => json!({"http_status": expected}),
        BudgetAfterLte { value } => json!({"budget": {"$max": value}}),
        BudgetNotHalted => json!({"status": {"$min": 200, "$not": 451}}),
    }
}

fn conditional(input: Conditional) -> Value {
    let [current, other] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    json!({
        "op": "context.conditional",
        "etag": current,
        "if_match": if input.if_match_equals_current { &current } else { &other },
        "cache": input.only_if_ckf.then_some("only-if-ckf"),
        "has_facts": input.ckf_has_relevant_facts,
    })
}

async fn chain(input: Windows, subject: &mut Subject<'_>) -> Judged {
    let (key, mut windows) = (key(&input.session_id), Vec::<Value>::new());
    for record in &input.windows {
        let parents = windows.last().map(|parent| parent["hmac"].clone()).into_iter().collect();
        windows.push(sign(subject, &key, record, parents).await?);
    }
    if let Some(index) = input.tamper_window_index {
        let window = windows.get_mut(index).ok_or_else(|| unusable("it tampers with no window"))?;
        window["response_hash"] = input.tamper_response_hash.into();
    }
    ask(subject, json!({"op": "window.verify", "key": key, "windows": windows})).await
}

async fn fan_in(input: FanIn, subject: &mut Subject<'_>) -> Judged {
    let (key, parents) = (key(&input.session_id), input.parent_hmacs.iter().map(String::as_str));
    let given = sign(subject, &key, &input.record, parents.clone().collect()).await?;
    let reversed = sign(subject, &key, &input.record, parents.rev().collect()).await?;
    Ok(json!({"given": given["hmac"], "reversed": reversed["hmac"]}))
}

/// The window of `record`, with the implementation's HMAC.
async fn sign(subject: &mut Subject<'_>, key: &Value, record: &Record, parents: Value) -> Judged {
    let mut window = json!({
        "window_number": record.window_number,
        "timestamp": record.timestamp,
        "response_hash": record.response_hash,
        "report_hash": record.dpe_report_hash,
        "parents": parents,
    });
    let signed = ask(subject, json!({"op": "window.sign", "key": key, "window": window})).await?;
    window["hmac"] = text_in(&signed, "hmac")?.into();
    Ok(window)
}

async fn token(input: Token, subject: &mut Subject<'_>) -> Judged {
    let claims = json!({
        "v": "3.0.0", "sid": input.session_id, "win": input.window_number,
        "sb": input.safety_budget, "iat": ISSUED, "exp": ISSUED + 3600,
    });
    let signed =
        ask(subject, json!({"op": "token.sign", "master_key": MASTER_KEY, "claims": claims}))
            .await?;
    let token = text_in(&signed, "token")?;
    let token = match token.rsplit_once('.') {
        Some((payload, _)) if input.tamper_signature => format!("{payload}.AAAA"),
        _ => token.into(),
    };
    let now = ISSUED + if input.expired { 3660 } else { 10 };
    ask(
        subject,
        json!({"op": "token.verify", "master_keys": [MASTER_KEY], "token": token, "now": now}),
    )
    .await
}

async fn ask(subject: &mut Subject<'_>, task: Value) -> Judged {
    subject.ask(read(&task)?, Script { answer: "Good morning.".into(), ..Script::default() }).await
}

fn key(session_id: &str) -> Value {
    json!({"master": MASTER_KEY, "session_id": session_id})
}

fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Judged<T> {
    T::deserialize(value).map_err(unusable)
}

fn text_in<'a>(output: &'a Value, field: &str) -> Result<&'a str, Verdict> {
    output[field]
        .as_str()
        .ok_or_else(|| Verdict::Broke { error: format!("its output has no {field}") })
}

fn unusable(problem: impl std::fmt::Display) -> Verdict {
    Verdict::Broke { error: format!("the vector cannot be used: {problem}") }
}
