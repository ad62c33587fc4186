//! The safety budget and its circuit breaker (CRP-SPEC-012).

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RiskLevel;

const WHOLE: u16 = 10_000;

/// How much risk a session may still deliver. It starts at 1, and never recovers.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "f64", into = "f64")]
pub struct SafetyBudget(u16);

/// The state of a budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    /// Above 0.50.
    Healthy,
    /// From 0.25: results carry a warning.
    Caution,
    /// Above 0.10: risky answers are held for review.
    Low,
    /// Above 0: the session can do no more.
    Depleted,
    /// Nothing is left.
    Exhausted,
}

/// The state of the breaker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Circuit {
    /// Work goes on.
    Closed,
    /// Work goes on, with a warning.
    HalfOpen,
    /// Every run halts.
    Open,
}

/// The value is not a budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a safety budget is a number from 0 to 1")]
pub struct BudgetError;

impl SafetyBudget {
    /// What a session starts with.
    pub const FULL: Self = Self(WHOLE);

    /// What is left, from 0 to 1, to four places.
    pub fn remaining(self) -> f64 {
        f64::from(self.0) / f64::from(WHOLE)
    }

    /// What is left after an answer at this risk.
    #[must_use]
    pub fn charged(self, risk: RiskLevel) -> Self {
        Self(self.0.saturating_sub(match risk {
            RiskLevel::Low => 0,
            RiskLevel::Medium => 500,
            RiskLevel::High => 1500,
            RiskLevel::Critical => 3500,
        }))
    }

    /// Its state.
    pub fn health(self) -> Health {
        match self.0 {
            0 => Health::Exhausted,
            1..=1000 => Health::Depleted,
            1001..2500 => Health::Low,
            2500..=5000 => Health::Caution,
            _ => Health::Healthy,
        }
    }

    /// The state of its breaker.
    pub fn circuit(self) -> Circuit {
        match self.health() {
            Health::Healthy => Circuit::Closed,
            Health::Caution | Health::Low => Circuit::HalfOpen,
            Health::Depleted | Health::Exhausted => Circuit::Open,
        }
    }
}

impl Default for SafetyBudget {
    fn default() -> Self {
        Self::FULL
    }
}

impl TryFrom<f64> for SafetyBudget {
    type Error = BudgetError;

    fn try_from(share: f64) -> Result<Self, BudgetError> {
        let parts = || Self((share * f64::from(WHOLE)).round() as u16);
        (0.0..=1.0).contains(&share).then(parts).ok_or(BudgetError)
    }
}

impl From<SafetyBudget> for f64 {
    fn from(budget: SafetyBudget) -> Self {
        budget.remaining()
    }
}

impl FromStr for SafetyBudget {
    type Err = BudgetError;

    fn from_str(text: &str) -> Result<Self, BudgetError> {
        text.parse::<f64>().map_err(|_| BudgetError)?.try_into()
    }
}

impl fmt::Display for SafetyBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.remaining())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bound_falls_on_the_protocols_side() {
        let states = ["0.5001", "0.5", "0.25", "0.2499", "0.1001", "0.1", "0"].map(|text| {
            let budget: SafetyBudget = text.parse().unwrap();
            format!("{} {}", budget.health(), budget.circuit())
        });
        assert_eq!(
            states.join(", "),
            "healthy closed, caution half-open, caution half-open, low half-open, low half-open, depleted open, exhausted open"
        );
        assert!(["1.1", "-0.1", "NaN"].iter().all(|text| text.parse::<SafetyBudget>().is_err()));
    }

    #[test]
    fn charges_add_up_exactly_and_stop_at_nothing() {
        use RiskLevel::*;
        let left =
            [Low, Medium, High, High].into_iter().fold(SafetyBudget::FULL, SafetyBudget::charged);
        assert_eq!(left.to_string(), "0.65");
        assert_eq!(left.charged(Critical).charged(Critical).to_string(), "0.0");
    }
}
