//! Sizes an agent's work to the device that it runs on (CRP-SPEC-049, 050).
//!
//! A governor shapes work. It never refuses a call or shortens a job.

use std::fmt;

use crp_core::CapabilityProfile;
use strum::Display;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

const GIB: u64 = 1 << 30;

/// Decides how much a run may ask of the device.
pub trait Governor: Send + Sync {
    /// The plan for a run that asks for `requested`.
    fn plan(&self, requested: CapabilityProfile) -> ResourcePlan;
}

/// How much a run may ask of the device. It displays as the `CRP-Resource-Plan` header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourcePlan {
    /// The class of device.
    pub tier: DeviceTier,
    /// The profile that frames are sized for.
    pub profile: CapabilityProfile,
}

impl ResourcePlan {
    /// A plan with frames sized for `profile`.
    pub fn new(tier: DeviceTier, profile: CapabilityProfile) -> Self {
        Self { tier, profile }
    }
}

impl fmt::Display for ResourcePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tier={}; profile={}", self.tier, self.profile)
    }
}

/// A class of device. As a [`Governor`], it caps the profile at what its class can bear.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum DeviceTier {
    /// Under 8 GiB or 4 CPUs, or unknown.
    Constrained,
    /// Under 16 GiB or 8 CPUs.
    Standard,
    /// The rest.
    Generous,
}

impl DeviceTier {
    /// This machine's tier, within its container's limits if it has any.
    pub fn detect() -> Self {
        let system = System::new_with_specifics(
            RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
        );
        let memory = system.map_or(0, |system| {
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
        });
        Self::of(memory, std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The tier of a device with this much memory and this many CPUs.
    pub fn of(memory_bytes: u64, cpus: usize) -> Self {
        match (memory_bytes / GIB, cpus) {
            (..8, _) | (_, ..4) => Self::Constrained,
            (..16, _) | (_, ..8) => Self::Standard,
            _ => Self::Generous,
        }
    }
}

impl Governor for DeviceTier {
    fn plan(&self, requested: CapabilityProfile) -> ResourcePlan {
        let ceiling = match self {
            Self::Constrained => CapabilityProfile::SmallLocal,
            Self::Standard => CapabilityProfile::CapableLocal,
            Self::Generous => CapabilityProfile::Frontier,
        };
        ResourcePlan::new(*self, requested.min(ceiling))
    }
}

#[cfg(test)]
mod tests {
    use CapabilityProfile::*;

    use super::*;

    #[test]
    fn the_profile_is_the_smaller_of_request_and_ceiling() {
        for (memory, cpus, requested, granted) in [
            (0, 16, Frontier, SmallLocal),
            (64 * GIB, 3, Frontier, SmallLocal),
            (8 * GIB, 4, Frontier, CapableLocal),
            (16 * GIB - 1, 8, Frontier, CapableLocal),
            (16 * GIB, 8, Frontier, Frontier),
            (16 * GIB, 8, SmallLocal, SmallLocal),
        ] {
            assert_eq!(DeviceTier::of(memory, cpus).plan(requested).profile, granted);
        }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
