//! Policies, halts, budgets and analysis.

use crp::{
    Operation, Policy, RiskLevel, SafetyBudget, Terms,
    dpe::{Engine, Source, Subject},
    policy::{Gate, Loosened, Ruling},
    protocol::{AnswerFault, Assessment, Breach, Halt, SessionId, State, Violation},
};
use serde_json::{Map, Value, json};

use super::{Fallible, Unsupported, named};
use crate::task::{Analysis, Headers};

const LISTS: [&str; 4] = ["default-src", "require-quality", "allow-tools", "block-tools"];

fn directives(policy: &Policy) -> Map<String, Value> {
    let entry = |text: String| match text.split_once([' ', '=']) {
        None => (text, true.into()),
        Some((name, words)) if LISTS.contains(&name) => (name.into(), words.split(' ').collect()),
        Some((name, word)) => (name.into(), word.parse::<f64>().map_or(word.into(), Value::from)),
    };
    policy.directives().iter().map(ToString::to_string).map(entry).collect()
}

pub(super) fn parse(policy: &str) -> Value {
    policy.parse().map_or(
        json!({"valid": false}),
        |policy| json!({"valid": true, "directives": directives(&policy)}),
    )
}

pub(super) fn inherit(parent: &str, child: Option<&str>) -> Fallible {
    let child = child.map(str::parse).transpose()?.unwrap_or_default();
    Ok(match parent.parse::<Policy>()?.bequeath(&child) {
        Ok(policy) => json!({"status": 200, "directives": directives(&policy)}),
        Err(loosened) => json!({"status": Loosened::HTTP_STATUS, "body": loosened}),
    })
}

pub(super) fn terms(headers: &Headers) -> Result<Terms, crp::policy::HeaderError> {
    Terms::from_headers(headers.iter().map(|(name, value)| (&**name, &**value)))
}

pub(super) fn header_policy(headers: &Headers) -> Fallible {
    Ok(json!({"directives": directives(&terms(headers)?.policy)}))
}

pub(super) fn judge(policy: Policy, given: &Analysis) -> Fallible {
    let mut answer = Assessment::new(given.risk.parse()?, named(&given.attribution)?);
    (answer.factual_claims, answer.ungrounded_claims, answer.fabrications) =
        (4, given.ungrounded_claims, given.fabrications);
    (answer.grounding, answer.entailment, answer.flow) =
        (Some(given.grounding), Some(given.entailment), Some(given.flow));
    (answer.repetition, answer.has_personal_data) = (given.repetition.parse()?, given.pii);
    let action = match Gate::new(policy).judge(&answer, SafetyBudget::FULL, true) {
        (Ruling::Deliver, warnings) if warnings.is_empty() => "PASS",
        (Ruling::Deliver, _) => "WARN",
        (Ruling::Revise(_), _) => "REDISPATCH",
        (Ruling::Hold(_), _) => {
            return Err(Unsupported("no action stands for a review".into()).into());
        }
        (Ruling::Halt(_), _) => "HALT",
    };
    Ok(json!({"action": action}))
}

fn halted(breach: &Breach) -> Halt {
    Halt::new(&SessionId::random(), State::OperationPositioned, Operation::Generate, "", breach)
}

pub(super) fn halt(reason: &str, risk: RiskLevel) -> Fallible {
    let faults = [
        AnswerFault::Risk(risk),
        AnswerFault::Grounding,
        AnswerFault::Source,
        AnswerFault::Quality,
    ];
    let violations = faults.map(Violation::Answer).into_iter().chain([Violation::BudgetDepleted]);
    let halt = violations
        .map(|violation| halted(&violation.into()))
        .find(|halt| halt.crp_halt_reason == reason);
    let halt = halt.ok_or_else(|| Unsupported(format!("nothing halts for {reason}")))?;
    Ok(json!({"status": halt.http_status(), "headers": halt.headers, "body": halt}))
}

pub(super) fn charge(mut budget: SafetyBudget, risks: &[String]) -> Fallible {
    for risk in risks {
        budget = budget.charged(risk.parse()?);
    }
    let status = Gate::default()
        .check_budget(budget)
        .map_or_else(|breach| halted(&breach).http_status(), |()| 200);
    Ok(
        json!({"budget": budget, "health": budget.health().to_string(), "circuit": budget.circuit().to_string(), "status": status}),
    )
}

pub(super) fn analyse(response: String, facts: Vec<String>, prior: Option<String>) -> Fallible {
    let mut subject = Subject::new(response);
    subject.sources =
        facts.into_iter().enumerate().map(|(id, fact)| Source::new(id.to_string(), fact)).collect();
    subject.earlier.extend(prior);
    let report = Engine::new().analyse(&subject)?;
    let fidelity = report.fidelity.as_ref();
    Ok(json!({
        "fabrication_count": fidelity.map(|found| found.fabrications.len()),
        "distortion_count": fidelity.map(|found| found.distortions.len()),
        "contradiction_count": report.contradictions.len(),
        "repetition": report.repetition.level,
    }))
}
