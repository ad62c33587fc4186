//! Sizes an agent's work to the device that it runs on (CRP-SPEC-049, 050).
//!
//! A governor shapes work. It never refuses a call or shortens a job.

mod tier;
mod watch;

use std::{fmt, num::NonZeroUsize, time::Duration};

pub use crp_core as protocol;
use crp_core::{CapabilityProfile, Depth};
pub use tier::DeviceTier;
pub use watch::ResourceGovernor;

/// Decides how much a run may ask of the device.
pub trait Governor: Send + Sync {
    /// The plan for a run that asks for `requested`.
    fn plan(&self, requested: CapabilityProfile) -> ResourcePlan;

    /// How to go on, asked before each step. The default never slows down.
    fn pace(&self, plan: &ResourcePlan) -> Pace {
        Pace::new(plan.concurrency, Duration::ZERO)
    }
}

/// How much a run may ask of the device. It displays as the `CRP-Resource-Plan` header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourcePlan {
    /// The class of device.
    pub tier: DeviceTier,
    /// The profile that frames are sized for.
    pub profile: CapabilityProfile,
    /// The most read-only calls at once.
    pub concurrency: NonZeroUsize,
    /// The greatest depth, which bounds the steps that the runtime adds and none that were asked for.
    pub depth: Depth,
    /// The windows that one text may take.
    pub continuation_windows: usize,
    /// The bytes of reported results that a session keeps whole, beside those that are pinned.
    pub cache_bytes: u64,
}

impl ResourcePlan {
    /// What `tier` can bear, with frames sized for `profile`.
    pub fn new(tier: DeviceTier, profile: CapabilityProfile) -> Self {
        let (concurrency, depth, continuation_windows, cache_mib) = match tier {
            DeviceTier::Constrained => (NonZeroUsize::MIN, Depth::D3, 2, 256),
            DeviceTier::Standard => (NonZeroUsize::MIN, Depth::D4, 3, 512),
            DeviceTier::Generous => (NonZeroUsize::MIN.saturating_add(1), Depth::D5, 4, 2048),
        };
        Self {
            tier,
            profile,
            concurrency,
            depth,
            continuation_windows,
            cache_bytes: cache_mib << 20,
        }
    }
}

impl fmt::Display for ResourcePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tier, profile, concurrency, depth, continuation_windows, cache_bytes } = self;
        write!(
            f,
            "tier={tier}; profile={profile}; concurrency={concurrency}; depth={depth}; continuation={continuation_windows}; cache-mib={}",
            cache_bytes >> 20
        )
    }
}

/// How to take the next step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pace {
    /// The calls that may start together.
    pub permits: NonZeroUsize,
    /// How long to wait first.
    pub pause: Duration,
    /// The memory that the process holds, if the governor watches that.
    pub resident_bytes: Option<u64>,
}

impl Pace {
    /// Waits for `pause`, then starts at most `permits` calls.
    pub fn new(permits: NonZeroUsize, pause: Duration) -> Self {
        Self { permits, pause, resident_bytes: None }
    }
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
