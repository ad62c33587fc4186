//! The grammar, inheritance, and what the gate makes of calls and answers.

use crp_core::*;
use crp_policy::*;
use serde_json::{Value, json};
use strum::VariantNames;

fn policy(text: &str) -> Policy {
    text.parse().unwrap()
}

#[test]
fn a_policy_is_written_back_in_one_form() {
    for (typed, written) in [
        ("HALT-ON critical ;halt-on High;\r\n", "halt-on HIGH"),
        ("require-grounding 0.7; require-grounding 1", "require-grounding 1.00"),
        ("require-oversight halt; oversight auto", "oversight halt"),
        ("allow-tools a, b; allow-tools c", "allow-tools 'none'"),
        (
            "block-tools b when Data_Residency=eu; block-tools a",
            "block-tools a; block-tools b when data_residency=EU",
        ),
        (
            "block-tools a when arguments.tool=x and path=/etc/*",
            "block-tools a when path=/etc/* arguments.tool=x",
        ),
        (
            "require-oversight-for evaluate; max-hops = 3",
            "max-hops=3; require-oversight-for VERIFY",
        ),
        (
            "profile=balanced; halt-on MEDIUM",
            "halt-on MEDIUM; warn-on HIGH; require-grounding 0.60",
        ),
    ] {
        assert_eq!(policy(typed).to_string(), written);
        assert_eq!(policy(written), policy(typed));
    }
    for name in SafetyProfile::VARIANTS {
        let named = policy(&format!("profile={name}"));
        assert_eq!(serde_json::from_value::<Policy>(json!(named)).unwrap(), named);
    }
}

#[test]
fn a_mistake_is_pointed_at() {
    for (text, said) in [
        (" ; ", "empty"),
        (
            "block-pii; halt_on HIGH",
            "character 12, \"halt_on HIGH\": there is no such directive; did you mean halt-on?",
        ),
        ("strict", "profile=strict"),
        ("block-pii; profile=strict", "must come first"),
        ("halt-on LOW", "MEDIUM, HIGH or CRITICAL"),
        ("require-flow 0.755", "two decimals"),
        ("require-flow 1.01", "from 0 to 1"),
        ("block-tools", "at least one"),
        ("block-tools a/b", "a/b"),
        ("block-tools a block-pii", "put a ';' before block-pii"),
        ("block-tools a when", "needs a condition"),
        ("block-tools a when and", "needs a condition"),
        ("block-tools a when path='x'", "no quotes"),
        ("halt-on HIGH when tool=a", "only a rule for calls"),
        ("rate-limit 0/5", "CALLS/SECONDS"),
        ("report-uri file:///x", "http"),
        ("connector-budget=0.6", "0 to 0.5"),
        (&"block-pii;".repeat(1001), "1000 directives"),
        (&"é".repeat(40_000), "65536 bytes"),
    ] {
        let error = text.parse::<Policy>().unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_child_may_only_tighten() {
    for (parent, child, loosened) in [
        ("halt-on CRITICAL; report-to a", "halt-on HIGH; block-pii", None),
        ("allow-tools a b; block-tools c", "allow-tools a; block-tools c d", None),
        ("halt-on HIGH", "halt-on CRITICAL", Some("halt-on")),
        ("block-mixed; block-pii", "block-pii", Some("block-mixed")),
        ("oversight halt", "oversight human-review", Some("oversight")),
        ("block-tools a", "block-tools a when tool=a", Some("block-tools")),
        ("rate-limit 5/60", "rate-limit 6/60", Some("rate-limit")),
        ("data-residency EU", "data-residency US", Some("data-residency")),
        ("block-pii", "block-pii; default-src context ckf", Some("default-src")),
    ] {
        let refusal = policy(parent).bequeath(&policy(child)).err();
        assert_eq!(refusal.as_ref().map(|refusal| refusal.directive.as_str()), loosened, "{child}");
        assert_eq!(policy(parent).bequeath(&Policy::default()), Ok(policy(parent)));
    }
    let body = json!(policy("halt-on HIGH").bequeath(&policy("halt-on CRITICAL")).unwrap_err());
    assert_eq!(
        [&body["error"], &body["parent_value"], &body["child_value"]],
        ["safety_policy_inheritance_violation", "HIGH", "CRITICAL"]
    );
}

fn post() -> CapabilityDescriptor {
    let mut tool = CapabilityDescriptor::new("post".parse().unwrap(), "", true.into());
    tool.data_residency = Some("US".into());
    tool.allowed_policy_domains = vec!["Retail".into()];
    tool
}

fn verdict(gate: &Gate, situation: &Situation<'_>, arguments: Value) -> String {
    match gate.check(
        situation,
        &[post()],
        &ToolCall { tool: post().capability_id, arguments },
        None,
    ) {
        Verdict::Allow(_) => "allow".into(),
        Verdict::Ask(wanted) => format!("ask {}", wanted.concern),
        Verdict::Deny(breach) => breach.violation.to_string(),
    }
}

#[test]
fn the_first_reason_against_a_tool_wins() {
    let directives = [
        "block-tools post",
        "allow-tools b",
        "block-classes read-only",
        "data-residency eu",
        "policy-domain medical",
        "policy-domain retail",
    ];
    let reasons = (0..6).map(|from| policy(&directives[from..].join(";")).forbids(&post(), None));
    assert_eq!(
        reasons.flatten().map(|reason| reason.to_string()).collect::<Vec<_>>(),
        [
            "blocklist",
            "not-in-allowlist",
            "safety-class-blocked:read-only",
            "data-residency-conflict:US!=EU",
            "policy-domain-mismatch"
        ]
    );
}

#[test]
fn a_rule_for_calls_applies_when_its_conditions_hold() {
    let allowance = Allowance::default();
    let mut situation = Situation::new(&allowance, 0.0);
    (situation.operation, situation.calls_in_step) = (Some(Operation::Retrieve), Some(2));
    situation.users_words = "Log in with glaze-77";
    for (text, arguments, expected) in [
        ("block-tools post when data_residency=US", json!({}), "allow"),
        ("block-tools post when data_residency=US; data-residency us", json!({}), "blocklist"),
        ("block-parameter post to", json!({"to": null}), "blocked_parameter"),
        (
            "block-parameter post to when to=*.org",
            json!({"to": ["a.com", "B.ORG"]}),
            "blocked_parameter",
        ),
        ("block-parameter post to when to=*.org", json!({"to": "a.com"}), "allow"),
        ("block-tools post when to=keys/*", json!({"to": "/srv/a/../keys/./b"}), "blocklist"),
        ("block-tools post when to=keys/*", json!({"to": "/srv/monkeys/b"}), "allow"),
        ("block-tools post when bay=5", json!({"bay": 5.0}), "blocklist"),
        ("max-tool-calls-per-operation 2", json!({}), "max_tool_calls_exceeded"),
        ("max-tool-calls-per-operation 3", json!({}), "allow"),
        ("require-oversight-for RETRIEVE", json!({}), "ask policy"),
        ("require-oversight-for * when safety_class=mutating", json!({}), "allow"),
        ("require-oversight-for *; block-parameter post to", json!({"to": 1}), "blocked_parameter"),
        ("block-pii", json!({"to": "kiln@example.org"}), "personal_data:email_address"),
        ("warn-on HIGH", json!({"to": "kiln@example.org", "password": "glaze-77"}), "allow"),
        ("warn-on HIGH", json!({"body": "see\npassword=Z2xhemU=="}), "ask password"),
    ] {
        assert_eq!(verdict(&Gate::new(policy(text)), &situation, arguments), expected, "{text}");
    }
}

#[test]
fn a_rate_limit_looks_back_over_its_period() {
    let (gate, mut allowance) = (Gate::new(policy("rate-limit 2/60")), Allowance::default());
    let call = ToolCall { tool: post().capability_id, arguments: json!({}) };
    let allowed = [0.0, 30.0, 59.0, 60.0, 89.0, 90.0].map(|now| {
        let is_allowed = verdict(&gate, &Situation::new(&allowance, now), json!({})) == "allow";
        if is_allowed {
            gate.record_call(&mut allowance, None, &post(), &call, now);
        }
        is_allowed
    });
    assert_eq!(allowed, [true, true, false, true, false, true]);
}

#[test]
fn the_worst_consequence_for_an_answer_wins() {
    let mut answer = Assessment::new(RiskLevel::High, Grounding::Mixed);
    (answer.factual_claims, answer.grounding, answer.completeness) = (2, Some(0.5), Some(0.5));
    let ruling = |gate: Gate, budget: &str, may_revise| {
        let (ruling, warnings) = gate.judge(&answer, budget.parse().unwrap(), may_revise);
        format!("{} {}", format!("{ruling:?}").split('(').next().unwrap(), warnings.len())
    };
    for (text, first, last) in [
        (
            "halt-on CRITICAL; warn-on HIGH; require-grounding 0.5; require-flow 1",
            "Deliver 1",
            "Deliver 1",
        ),
        ("require-grounding 0.6", "Halt 0", "Halt 0"),
        ("require-grounding 0.6; upgrade-on-risk reflexive", "Revise 0", "Halt 0"),
        ("require-entailment 0.1", "Halt 0", "Halt 0"),
        ("require-completeness 0.6", "Revise 1", "Deliver 1"),
        ("require-completeness 0.6; default-src context", "Halt 1", "Halt 1"),
        ("oversight human-review", "Hold 0", "Hold 0"),
    ] {
        assert_eq!(
            [true, false].map(|again| ruling(Gate::new(policy(text)), "1", again)),
            [first, last],
            "{text}"
        );
    }
    assert_eq!(ruling(Gate::default(), "0.2", true), "Hold 0");
    assert_eq!(
        ruling(Gate::default().reporting(policy("halt-on HIGH; block-mixed")), "1", true),
        "Deliver 2"
    );
}

#[test]
fn headers_merge_to_the_tighter_terms() {
    let terms = Terms::from_headers([
        ("crp-safety-mode", "WARN"),
        ("CRP-Safety-Policy", "warn-on CRITICAL; halt-on CRITICAL"),
        ("CRP-Accept-Risk", "medium"),
        ("CRP-Tool-Blocklist", " b, a "),
        ("CRP-Agent-Safety-Budget", "0.4"),
        ("CRP-Safety-Hallucination-Risk", "not for a request"),
        ("Accept", "*/*"),
    ])
    .unwrap();
    assert_eq!(terms.policy.to_string(), "halt-on HIGH; warn-on HIGH; block-tools a b");
    assert_eq!(terms.budget.remaining(), 0.4);
    for (name, value, said) in [
        ("CRP-Tool-Blocklist", "a when tool=b", "list of ids"),
        ("CRP-Agent-Session-Parent", "x", "crp_sess_"),
        ("CRP-Anything", &"a".repeat(9000), "8192 bytes"),
    ] {
        let error = Terms::from_headers([(name, value)]).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(said), "{error}");
    }
}

#[test]
fn a_condition_run_into_a_list_is_not_taken_for_tools() {
    let error = "block-tools wipe,when urgent".parse::<Policy>().unwrap_err();
    assert!(error.problem.contains("`when`"), "{error}");
}
