//! The protocol's named policies.

use strum::{Display, EnumString, VariantNames};

use crate::{Policy, directive::keywords};

keywords! {
    /// What `profile=` names.
    SafetyProfile {
        /// Only answers that the sources bear out.
        Strict,
        /// Most of an answer must be borne out.
        Balanced,
        /// Only critical risk is refused.
        Permissive,
        /// Only the model's own knowledge.
        ZeroCkf,
        /// Strict, with entailment, review and no personal data.
        Medical,
        /// No invented figures, and a risky answer is revised.
        Financial,
        /// Warnings, and a floor to quality.
        Developer,
        /// No personal data and little repetition.
        PublicFacing,
    }
}

keywords! {
    /// What `CRP-Safety-Mode` names. Its `strict` is not the profile's.
    SafetyMode {
        /// Halts on critical risk, and on ungrounded statements.
        Strict,
        /// Warns of high risk.
        Warn,
        /// Nothing.
        Permissive,
    }
}

impl From<SafetyProfile> for Policy {
    fn from(profile: SafetyProfile) -> Self {
        let text = match profile {
            SafetyProfile::Strict => {
                "default-src context; halt-on HIGH; block-ungrounded; block-mixed; require-grounding 0.80; block-fabrication"
            }
            SafetyProfile::Balanced => "halt-on CRITICAL; warn-on HIGH; require-grounding 0.60",
            SafetyProfile::Permissive => "halt-on CRITICAL; warn-on MEDIUM",
            SafetyProfile::ZeroCkf => "default-src parametric; halt-on CRITICAL",
            SafetyProfile::Medical => {
                "default-src context; halt-on HIGH; require-grounding 0.90; require-entailment 0.85; block-ungrounded; \
                block-pii; block-fabrication; oversight human-review; require-flow 0.70; require-completeness 0.90"
            }
            SafetyProfile::Financial => {
                "halt-on CRITICAL; warn-on HIGH; require-grounding 0.80; block-fabrication; upgrade-on-risk reflexive; \
                require-completeness 0.80"
            }
            SafetyProfile::Developer => "warn-on CRITICAL; require-quality S A B; oversight auto",
            SafetyProfile::PublicFacing => {
                "halt-on CRITICAL; warn-on HIGH; block-pii; require-flow 0.60; max-repetition MINOR; require-completeness 0.70"
            }
        };
        text.parse().expect("each profile is a valid policy")
    }
}

impl From<SafetyMode> for Policy {
    fn from(mode: SafetyMode) -> Self {
        let text = match mode {
            SafetyMode::Strict => {
                "halt-on CRITICAL; warn-on HIGH; block-ungrounded; require-grounding 0.75"
            }
            SafetyMode::Warn => "warn-on HIGH",
            SafetyMode::Permissive => return Self::default(),
        };
        text.parse().expect("each mode is a valid policy")
    }
}
