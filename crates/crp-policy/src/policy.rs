//! Which tools may run, and which need approval.

use std::{collections::BTreeSet, str::FromStr};

use crp_core::{CapabilityDescriptor, CapabilityId, RejectionReason, SafetyClass, text::shorten};

/// The limits of a session. The default allows every tool, and asks before destructive and
/// human-oversight ones.
///
/// It parses from directives separated by `;`: `allow-tools ID…` and `block-tools ID…`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// If set, the only tools that may run.
    pub allowed_tools: Option<BTreeSet<CapabilityId>>,
    /// Tools that may not run.
    pub blocked_tools: BTreeSet<CapabilityId>,
    /// Classes that may not run.
    pub blocked_classes: BTreeSet<SafetyClass>,
    /// Classes that run only with approval.
    pub oversight_required: BTreeSet<SafetyClass>,
    /// The jurisdiction that data must stay in.
    pub data_residency: Option<String>,
    /// The session's policy domain.
    pub domain: Option<String>,
}

/// A policy's text is wrong.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the policy is wrong at {directive:?}: {problem}")]
pub struct PolicyError {
    directive: String,
    problem: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            allowed_tools: None,
            blocked_tools: BTreeSet::new(),
            blocked_classes: BTreeSet::new(),
            oversight_required: [SafetyClass::Destructive, SafetyClass::HumanOversight].into(),
            data_residency: None,
            domain: None,
        }
    }
}

impl Policy {
    /// The first reason, in the protocol's order, that `tool` may not run.
    pub fn forbids(&self, tool: &CapabilityDescriptor) -> Option<RejectionReason> {
        let domains = &tool.allowed_policy_domains;
        if self.blocked_tools.contains(&tool.capability_id) {
            Some(RejectionReason::Blocklist)
        } else if self
            .allowed_tools
            .as_ref()
            .is_some_and(|allowed| !allowed.contains(&tool.capability_id))
        {
            Some(RejectionReason::NotInAllowlist)
        } else if self.blocked_classes.contains(&tool.safety_class()) {
            Some(RejectionReason::SafetyClassBlocked(tool.safety_class()))
        } else if let (Some(tool), Some(session)) = (&tool.data_residency, &self.data_residency)
            && !tool.eq_ignore_ascii_case(session)
        {
            Some(RejectionReason::DataResidencyConflict {
                tool: tool.clone(),
                session: session.clone(),
            })
        } else if self
            .domain
            .as_ref()
            .is_some_and(|domain| !domains.is_empty() && !domains.contains(domain))
        {
            Some(RejectionReason::PolicyDomainMismatch)
        } else {
            None
        }
    }
}

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong = |directive: &str, problem: &str| PolicyError {
            directive: shorten(directive, 80),
            problem: problem.into(),
        };
        let mut directives =
            text.split(';').map(str::trim).filter(|directive| !directive.is_empty()).peekable();
        directives.peek().ok_or_else(|| wrong(text, "it is empty"))?;
        let mut policy = Self::default();
        for directive in directives {
            let mut words =
                directive.split([' ', '\t', '\r', '\n', ',']).filter(|word| !word.is_empty());
            let name = words.next().unwrap_or_default().to_lowercase();
            if !matches!(name.as_str(), "allow-tools" | "block-tools") {
                return Err(wrong(directive, "the directives are allow-tools and block-tools"));
            }
            let ids = words.map(str::parse).collect::<Result<BTreeSet<CapabilityId>, _>>();
            let ids = ids.map_err(|error| wrong(directive, &error.to_string()))?;
            match (name.as_str(), &mut policy.allowed_tools) {
                _ if ids.is_empty() => {
                    return Err(wrong(directive, "it needs at least one tool id"));
                }
                ("block-tools", _) => policy.blocked_tools.extend(ids),
                // A repeated directive can only tighten.
                (_, Some(allowed)) => allowed.retain(|id| ids.contains(id)),
                (_, allowed) => *allowed = Some(ids),
            }
        }
        Ok(policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reason_wins() {
        let mut tool = CapabilityDescriptor::new("a".parse().unwrap(), "", true.into());
        tool.data_residency = Some("US".into());
        tool.allowed_policy_domains = vec!["retail".into()];
        let mut policy: Policy = "Allow-Tools a, b; allow-tools b; block-tools a;".parse().unwrap();
        policy.blocked_classes.insert(SafetyClass::ReadOnly);
        policy.data_residency = Some("EU".into());
        policy.domain = Some("medical".into());

        type Lift = fn(&mut Policy);
        let lifts: [(&str, Lift); 5] = [
            ("blocklist", |policy| policy.blocked_tools.clear()),
            ("not-in-allowlist", |policy| policy.allowed_tools = None),
            ("safety-class-blocked:read-only", |policy| policy.blocked_classes.clear()),
            ("data-residency-conflict:US!=EU", |policy| policy.data_residency = None),
            ("policy-domain-mismatch", |policy| policy.domain = None),
        ];
        for (reason, lift) in lifts {
            assert_eq!(policy.forbids(&tool).unwrap().to_string(), reason);
            lift(&mut policy);
        }
        assert_eq!(policy.forbids(&tool), None);
    }

    #[test]
    fn a_directive_is_never_ignored() {
        for (text, named) in [
            (" ; ", "empty"),
            ("block-tools a; halt-on HIGH", "halt-on HIGH"),
            ("block-tools", "at least one"),
            ("block-tools a/b", "a/b"),
        ] {
            assert!(text.parse::<Policy>().unwrap_err().to_string().contains(named), "{text}");
        }
    }
}
