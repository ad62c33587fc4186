//! Classes of device.

use crp_core::CapabilityProfile;
use strum::Display;
use sysinfo::{MemoryRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::{Governor, ResourcePlan};

const GIB: u64 = 1 << 30;

/// A class of device. As a [`Governor`], it also caps the profile by the protocol's table, which
/// [`ResourceGovernor`](crate::ResourceGovernor) does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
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
        let memory = system.map_or(0, |mut system| {
            // A limit may be on the container, or on this process's own group inside it.
            let own = sysinfo::get_current_pid().ok().and_then(|pid| {
                system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
                system.process(pid)?.cgroup_limits()
            });
            let limits = own.into_iter().chain(system.cgroup_limits());
            limits.map(|limits| limits.total_memory).fold(system.total_memory(), u64::min)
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
