//! The governor that watches this process while it runs.

use std::{
    num::NonZeroUsize,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use crp_core::CapabilityProfile;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{DeviceTier, Governor, Pace, ResourcePlan};

/// The share of a budget from which work slows down.
const SLOW_FROM: f64 = 0.75;
/// The pause before each step when the memory budget is spent.
const LONGEST_MEMORY_PAUSE: Duration = Duration::from_millis(100);
/// Reading the system's counters costs more than a quick step does.
const SAMPLE_EVERY: Duration = Duration::from_millis(50);
/// The idle time that may be saved up to spend on a burst of work.
const MAX_CREDIT: f64 = 0.5;

/// The default governor: plans by the [`DeviceTier`], and slows down as the process nears its
/// budget of memory or CPU.
pub struct ResourceGovernor {
    tier: DeviceTier,
    cpus: usize,
    cpu_target: Option<f64>,
    memory_budget: Option<u64>,
    concurrency: Option<NonZeroUsize>,
    meter: Mutex<Meter>,
}

struct Meter {
    system: Option<System>,
    last: Option<(Instant, Sample)>,
    load: Load,
}

#[derive(Clone, Copy)]
struct Sample {
    cpu_seconds: f64,
    resident: u64,
    available: u64,
}

/// How much of each budget is in use.
#[derive(Debug, Clone, Copy, Default)]
struct Load {
    memory: f64,
    cpu: f64,
    /// The idle seconds that would bring the CPU back to its target; below zero, those saved up.
    owed: f64,
}

impl ResourceGovernor {
    /// A governor for this machine, with no CPU target. Its memory budget is what the process
    /// holds and could still get.
    pub fn detect() -> Self {
        Self {
            tier: DeviceTier::detect(),
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            cpu_target: None,
            memory_budget: None,
            concurrency: None,
            meter: Mutex::new(Meter {
                system: System::new().ok(),
                last: None,
                load: Load::default(),
            }),
        }
    }

    /// Rests between steps so that the process averages this share of all CPUs, from 0.01 to 1.
    #[must_use]
    pub fn with_cpu_target(self, share: f64) -> Self {
        Self { cpu_target: Some(share.clamp(0.01, 1.0)).filter(|share| !share.is_nan()), ..self }
    }

    /// Slows down as the process nears this many bytes.
    #[must_use]
    pub fn with_memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// Allows this many read-only calls at once, whatever the tier.
    #[must_use]
    pub fn with_concurrency(self, calls: NonZeroUsize) -> Self {
        Self { concurrency: Some(calls), ..self }
    }

    fn load_after(&self, before: Load, earlier: Sample, sample: Sample, seconds: f64) -> Load {
        let budget = self.memory_budget.unwrap_or(sample.resident + sample.available);
        let at_target = self.cpu_target.map_or(0.0, |target| {
            (sample.cpu_seconds - earlier.cpu_seconds) / (target * self.cpus as f64)
        });
        Load {
            memory: sample.resident as f64 / budget.max(1) as f64,
            cpu: at_target / seconds.max(SAMPLE_EVERY.as_secs_f64()),
            owed: (before.owed + at_target - seconds).max(-MAX_CREDIT),
        }
    }
}

impl Governor for ResourceGovernor {
    fn plan(&self, requested: CapabilityProfile) -> ResourcePlan {
        let plan = ResourcePlan::new(self.tier, requested);
        ResourcePlan { concurrency: self.concurrency.unwrap_or(plan.concurrency), ..plan }
    }

    fn pace(&self, plan: &ResourcePlan) -> Pace {
        let mut meter = self.meter.lock().unwrap_or_else(PoisonError::into_inner);
        if meter.last.is_none_or(|(at, _)| at.elapsed() >= SAMPLE_EVERY)
            && let Some(sample) = meter.system.as_mut().and_then(sample)
        {
            let (at, earlier) = meter.last.unwrap_or((Instant::now(), sample));
            meter.load = self.load_after(meter.load, earlier, sample, at.elapsed().as_secs_f64());
            meter.last = Some((Instant::now(), sample));
        }
        let rested = meter.last.map_or(0.0, |(at, _)| at.elapsed().as_secs_f64());
        let resident_bytes = meter.last.map(|(_, sample)| sample.resident);
        Pace { resident_bytes, ..Load { owed: meter.load.owed - rested, ..meter.load }.pace(plan) }
    }
}

impl Load {
    fn pace(self, plan: &ResourcePlan) -> Pace {
        let strained = self.memory.max(self.cpu) >= SLOW_FROM;
        let excess = ((self.memory - SLOW_FROM) / (1.0 - SLOW_FROM)).clamp(0.0, 1.0);
        Pace::new(
            if strained { NonZeroUsize::MIN } else { plan.concurrency },
            LONGEST_MEMORY_PAUSE.mul_f64(excess).max(Duration::from_secs_f64(self.owed.max(0.0))),
        )
    }
}

fn sample(system: &mut System) -> Option<Sample> {
    let pid = sysinfo::get_current_pid().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let process = system.process(pid)?;
    // A container's own "free" leaves out the file cache, which it can have back.
    let in_container =
        process.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Some(Sample {
        cpu_seconds: process.accumulated_cpu_time() as f64 / 1e3,
        resident: process.memory(),
        available: system.available_memory().min(in_container.unwrap_or(u64::MAX)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pace after a second in which the process used `cpu_seconds` and held `resident` of 1,000 bytes.
    fn pace(target: Option<f64>, cpu_seconds: f64, resident: u64) -> (usize, u128) {
        let governor =
            ResourceGovernor { cpus: 2, cpu_target: target, ..ResourceGovernor::detect() };
        let sample = |cpu_seconds| Sample { cpu_seconds, resident, available: 1000 - resident };
        let load = governor.load_after(Load::default(), sample(0.0), sample(cpu_seconds), 1.0);
        let pace = load.pace(&ResourcePlan::new(DeviceTier::Generous, CapabilityProfile::Frontier));
        (pace.permits.get(), pace.pause.as_millis())
    }

    #[test]
    fn it_slows_from_three_quarters_of_a_budget_and_never_stops() {
        assert_eq!(pace(None, 2.0, 740), (2, 0));
        assert_eq!(pace(None, 2.0, 875), (1, 50));
        assert_eq!(pace(None, 2.0, 1000), (1, 100));
        assert_eq!(pace(Some(0.4), 0.5, 0), (2, 0));
        assert_eq!(pace(Some(0.4), 0.7, 0), (1, 0));
        // Two CPU seconds are 40% of two CPUs for two and a half seconds.
        assert_eq!(pace(Some(0.4), 2.0, 0), (1, 1500));
    }

    #[test]
    fn it_sees_the_memory_of_this_process() {
        let governor = ResourceGovernor::detect().with_memory_budget(1);
        let plan = governor.plan(CapabilityProfile::Frontier);
        assert_eq!(governor.pace(&plan).pause, LONGEST_MEMORY_PAUSE);
    }
}
