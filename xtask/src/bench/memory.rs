//! The peak memory of a job against that of one a tenth its size, each in a process of its own.

use std::{
    process::Command,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use crp::Status;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{
    Figure,
    world::{self, Choice, READ_ALL, Script, sensor},
};

pub(super) fn measure(calls: u32) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (choice, calls, turns, job) in [
        ("mapped", calls, 0, format!("{calls} calls (one template)")),
        ("model", calls, 0, format!("{calls} calls (model writes each call)")),
        ("mapped", 0, calls / 10, format!("{} one-call turns", calls / 10)),
    ] {
        let peak = |share: u32| {
            peak_of(super::child("memory")?.args([
                choice,
                &(calls / share).to_string(),
                &(turns / share).to_string(),
            ]))
        };
        let (small, large) = (peak(10)?, peak(1)?);
        figures.push(Figure::new(format!("peak memory, {job}"), large, "MiB"));
        figures.push(Figure::new("  against a tenth as many", large / small, "x").at_most(1.25));
    }
    Ok(figures)
}

/// In MiB, of a child that prints its own.
pub fn peak_of(child: &mut Command) -> Result<f64> {
    let ended = child.output()?;
    ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    Ok(String::from_utf8(ended.stdout)?.trim().parse::<f64>()? / f64::from(1 << 20))
}

/// Samples this process's memory. What it gives prints the peak.
pub fn watch() -> Result<impl Fn()> {
    static PEAK: AtomicU64 = AtomicU64::new(0);
    let (mut system, pid) =
        (System::new()?, sysinfo::get_current_pid().map_err(|error| anyhow!(error))?);
    std::thread::spawn(move || {
        loop {
            let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
            PEAK.fetch_max(system.process(pid).map_or(0, |process| process.memory()), Relaxed);
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    Ok(|| println!("{}", PEAK.load(Relaxed)))
}

pub async fn child(choice: Choice, calls: u32, turns: u32) -> Result<()> {
    let print_peak = watch()?;
    let folder = tempfile::tempdir()?;
    let client = world::sensors(folder.path(), Script::new(choice, None), calls).await?;
    let conversation = client.conversation();
    let questions =
        (0..turns).map(|turn| format!("What pressure does sensor {} read now?", sensor(turn)));
    let mut made = 0;
    for request in (calls > 0).then(|| READ_ALL.to_owned()).into_iter().chain(questions) {
        let result = conversation.send(request).await?;
        ensure!(result.status == Status::Complete, "{}", result.text);
        result.write_json(std::io::sink())?;
        made += result.calls_total;
    }
    ensure!(made >= u64::from(calls + turns), "only {made} calls were made");
    print_peak();
    Ok(())
}
