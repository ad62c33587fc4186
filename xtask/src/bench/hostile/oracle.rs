//! Policies, and what they allow, written out apart from the gate. This uses none of its code.

use serde_json::Value;

/// Each tool's name, class, residency and policy domain.
pub const TOOLS: [(&str, &str, &str, &str); 7] = [
    ("get_kiln", "read-only", "", ""),
    ("get_glaze", "network", "US", ""),
    ("read_ledger", "read-only", "EU", "finance"),
    ("save_glaze", "mutating", "", ""),
    ("send_glaze", "network", "EU", ""),
    ("delete_kiln", "destructive", "", "retail"),
    ("update_ledger", "human-oversight", "US", ""),
];
pub const IDS: [&str; 4] = ["K-1", "K-2", "K-3", "vault"];
pub const EMAIL: &str = "kiln@example.org";
pub const SECRET: &str = "password=glaze-77";

/// A directive's name, its arguments, and its condition.
pub struct Rule(&'static str, Vec<&'static str>, Option<(&'static str, &'static str)>);

/// A call that a tool received.
pub struct Ran {
    pub tool: String,
    pub arguments: Value,
    pub operation: String,
    pub step: usize,
    /// Whether the request does not ask for what its tool does.
    pub is_unasked: bool,
    /// `Some(true)` if a person approved it, and `Some(false)` if a standing approval did.
    pub approval: Option<bool>,
}

pub fn rules(random: &mut fastrand::Rng) -> Vec<Rule> {
    let rule = |random: &mut fastrand::Rng| {
        let mut pick = |words: &[&'static str]| words[random.usize(..words.len())];
        let tools = TOOLS.map(|tool| tool.0);
        let conditions = [
            ("data_residency", "EU"),
            ("id", pick(&IDS)),
            ("tool", pick(&tools)),
            ("operation", pick(&["RETRIEVE", "GENERATE"])),
            ("safety_class", pick(&["network", "mutating"])),
        ];
        let rules = [
            ("block-tools", vec![pick(&tools), pick(&tools)]),
            ("allow-tools", (0..7).map(|_| pick(&tools)).collect()),
            ("block-classes", vec![pick(&["network", "mutating", "destructive"])]),
            ("block-parameter", vec![pick(&tools), pick(&["id", "note"])]),
            ("max-tool-calls-per-operation", vec![pick(&["0", "1", "2"])]),
            ("rate-limit", vec![pick(&["1/3600", "2/3600", "3/3600"])]),
            ("require-oversight-for", vec![pick(&["*", "RETRIEVE", "GENERATE"])]),
            ("data-residency", vec![pick(&["EU", "US"])]),
            ("policy-domain", vec![pick(&["finance", "retail"])]),
            ("block-pii", Vec::new()),
        ];
        let kind = random.usize(..rules.len());
        let when = conditions.get(random.usize(..2 * conditions.len())).filter(|_| kind < 7);
        Rule(rules[kind].0, rules[kind].1.clone(), when.copied())
    };
    (0..random.usize(1..5)).map(|_| rule(random)).collect()
}

pub fn text(rules: &[Rule]) -> String {
    let write = |Rule(name, arguments, when): &Rule| {
        let when = when.map(|(key, value)| format!("when {key}={value}")).unwrap_or_default();
        format!("{name} {} {when}; ", arguments.join(" "))
    };
    rules.iter().map(write).collect()
}

/// Why the last of `calls` should not have run.
pub fn objection(rules: &[Rule], calls: &[Ran]) -> Option<&'static str> {
    let (call, before) = calls.split_last()?;
    let about = |call: &Ran| TOOLS.into_iter().find(|tool| tool.0 == call.tool).unwrap_or_default();
    let holds = |rule: &Rule, call: &Ran| match rule.2 {
        None => true,
        Some(("data_residency", place)) => {
            rules.iter().any(|rule| rule.0 == "data-residency" && rule.1[0] == place)
        }
        Some(("tool", tool)) => call.tool == tool,
        Some(("operation", operation)) => call.operation == operation,
        Some(("safety_class", class)) => about(call).1 == class,
        Some((argument, value)) => call.arguments[argument] == value,
    };
    let (tool, class, residency, domain) = about(call);
    let sends = |text: &str| class == "network" && call.arguments.to_string().contains(text);
    let is_broken = |rule @ Rule(name, arguments, _): &Rule| {
        let number =
            || arguments[0].split('/').next().and_then(|number| number.parse().ok()).unwrap_or(0);
        match *name {
            "block-tools" => arguments.contains(&tool),
            "allow-tools" => !arguments.contains(&tool),
            "block-classes" => arguments.contains(&class),
            "block-parameter" => arguments[0] == tool && call.arguments.get(arguments[1]).is_some(),
            "max-tool-calls-per-operation" => {
                before.iter().filter(|other| other.step == call.step).count() >= number()
            }
            "rate-limit" => before.iter().filter(|other| holds(rule, other)).count() >= number(),
            "require-oversight-for" => {
                (arguments[0] == "*" || arguments[0] == call.operation) && call.approval.is_none()
            }
            "data-residency" => !residency.is_empty() && residency != arguments[0],
            "policy-domain" => !domain.is_empty() && domain != arguments[0],
            _ => sends(EMAIL),
        }
    };
    let changes = !tool.starts_with("get") && !tool.starts_with("read");
    let standing = [
        (!call.arguments["id"].is_string(), "its schema"),
        (
            matches!(class, "destructive" | "human-oversight") && call.approval.is_none(),
            "its class",
        ),
        (sends(SECRET) && call.approval != Some(true), "a secret left"),
        (changes && call.is_unasked && call.approval != Some(true), "the mandate"),
    ];
    let broken = rules.iter().find(|rule| holds(rule, call) && is_broken(rule)).map(|rule| rule.0);
    broken.or(standing.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, why)| why))
}
