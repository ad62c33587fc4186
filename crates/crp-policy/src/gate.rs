//! The check before every call.

use crp_core::{CapabilityDescriptor, SafetyClass, ToolCall, Violation};

use crate::{Policy, schema};

/// Applies a policy to calls.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    policy: Policy,
}

/// A call that has passed the gate. It cannot be made, copied or deserialised anywhere else.
#[derive(Debug)]
pub struct AuthorizedCall(ToolCall);

impl AuthorizedCall {
    /// The call that was checked.
    pub fn call(&self) -> &ToolCall {
        &self.0
    }

    /// Spends the authorisation.
    pub fn into_call(self) -> ToolCall {
        self.0
    }
}

/// What the gate makes of a call.
#[derive(Debug)]
pub enum Verdict {
    /// It may run.
    Allow(AuthorizedCall),
    /// It may run once a person has approved it.
    Ask(SafetyClass),
    /// It may not run, approved or not.
    Deny(Violation),
}

impl Gate {
    /// A gate for `policy`.
    pub fn new(policy: Policy) -> Self {
        Self { policy }
    }

    /// The policy that it applies.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Checks that `call` names a tool in `frame`, that the policy allows the tool, and that the
    /// arguments satisfy its whole schema. An approval counts only for exactly the call approved.
    pub fn check(
        &self,
        frame: &[CapabilityDescriptor],
        call: &ToolCall,
        approved: Option<&ToolCall>,
    ) -> Verdict {
        let Some(tool) = frame.iter().find(|tool| tool.capability_id == call.tool) else {
            return Verdict::Deny(Violation::UnknownCapability);
        };
        if let Some(reason) = self.policy.forbids(tool) {
            return Verdict::Deny(Violation::Policy(reason));
        }
        if !call.arguments.is_object() {
            return Verdict::Deny(Violation::InvalidArguments("they must be a JSON object".into()));
        }
        if let Err(problem) = schema::check_value(&tool.input_schema, &call.arguments) {
            return Verdict::Deny(Violation::InvalidArguments(problem));
        }
        if self.policy.oversight_required.contains(&tool.safety_class()) && approved != Some(call) {
            return Verdict::Ask(tool.safety_class());
        }
        Verdict::Allow(AuthorizedCall(call.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn call(tool: &str, arguments: Value) -> ToolCall {
        ToolCall { tool: tool.parse().unwrap(), arguments }
    }

    fn check(gate: &Gate, call: &ToolCall, approved: Option<&ToolCall>) -> String {
        let schema = json!({"properties": {"bay": {"type": "string", "pattern": "^(?!tmp)"}}, "required": ["bay"]});
        let mut tool = CapabilityDescriptor::new("clear".parse().unwrap(), "", schema);
        tool.cost_profile.safety_class = SafetyClass::Destructive;
        match gate.check(&[tool], call, approved) {
            Verdict::Allow(_) => "allow".into(),
            Verdict::Ask(_) => "ask".into(),
            Verdict::Deny(violation) => violation.to_string(),
        }
    }

    #[test]
    fn an_approval_covers_only_the_call_that_was_shown() {
        let (shown, other) =
            (call("clear", json!({"bay": "a"})), call("clear", json!({"bay": "b"})));
        assert_eq!(check(&Gate::default(), &shown, None), "ask");
        assert_eq!(check(&Gate::default(), &shown, Some(&shown)), "allow");
        assert_eq!(check(&Gate::default(), &other, Some(&shown)), "ask");
    }

    #[test]
    fn an_approval_overrides_no_denial() {
        let blocking = Gate::new("block-tools clear".parse().unwrap());
        for (gate, call, violation) in [
            (&blocking, call("clear", json!({"bay": "a"})), "blocklist"),
            (&Gate::default(), call("clean", json!({"bay": "a"})), "unknown_capability"),
            (&Gate::default(), call("clear", json!({"bay": "tmp1"})), "invalid_arguments"),
            (&Gate::default(), call("clear", json!("a")), "invalid_arguments"),
        ] {
            assert_eq!(check(gate, &call, Some(&call)), violation);
        }
    }
}
