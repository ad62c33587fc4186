use std::{future::pending, process::Stdio, sync::Arc};

use crp::{Status, async_trait};
use crp_harness::{
    Cause, Fault, Harness, Outcome,
    Phase::{self, *},
    Rein, Sandbox, Stop, Transport, Work,
};
use tokio::sync::Notify;

use crate::site::{KINDS, SHELL, Site, catalog, eventually, harness};

const PHASES: [Phase; 9] =
    [Resolve, Create, Phase::Transport, Start, Dispatch, Summarise, CleanUp, Destroy, Report];

#[derive(Clone, Copy)]
struct Trap {
    phase: Phase,
    panics: bool,
}

impl Trap {
    fn spring(self, phase: Phase) -> Result<(), Fault> {
        assert!(phase != self.phase || !self.panics, "injected");
        if phase == self.phase { Err(Cause::Rein.fault("injected")) } else { Ok(()) }
    }
}

struct Faulty(Box<dyn Sandbox>, Trap);

#[async_trait]
impl Sandbox for Faulty {
    async fn create(&mut self) -> Result<(), Fault> {
        self.0.create().await.and(self.1.spring(Create))
    }

    fn transport(&self) -> Result<Arc<dyn Transport>, Fault> {
        self.1.spring(Phase::Transport).and(self.0.transport())
    }

    async fn end_processes(&mut self) -> Result<(), Fault> {
        self.1.spring(Summarise)?;
        self.0.end_processes().await
    }

    async fn destroy(&mut self) -> Result<(), Fault> {
        self.1.spring(Destroy)?;
        self.0.destroy().await
    }
}

/// Starts processes, and never ends them.
struct Careless(Arc<Site>, Trap);

#[async_trait]
impl Rein for Careless {
    async fn prepare(&mut self) -> Result<(), Fault> {
        self.1.spring(Resolve)
    }

    async fn start(&mut self, transport: Arc<dyn Transport>) -> Result<(), Fault> {
        let words =
            transport.wrap(&["sh".into(), "-c".into(), format!("{} wait", self.0.litter())])?;
        tokio::process::Command::new(&words[0])
            .args(&words[1..])
            .stdin(Stdio::null())
            .spawn()
            .unwrap();
        eventually("they start", || sleepers(&self.0) == 2);
        self.1.spring(Start)
    }

    async fn dispatch(&mut self, _: &str, _: &Stop) -> Result<Work, Fault> {
        self.1.spring(Dispatch).map(|()| Work::new(Status::Complete, ""))
    }

    async fn clean_up(&mut self) -> Result<(), Fault> {
        self.1.spring(CleanUp)
    }
}

fn sleepers(site: &Site) -> usize {
    site.processes().iter().filter(|line| line.starts_with("sleep")).count()
}

#[tokio::test]
async fn a_fault_or_a_panic_in_any_phase_leaves_no_process_and_no_folder() {
    let site = Arc::new(Site::new());
    for (kind, phase, panics) in KINDS
        .into_iter()
        .flat_map(|kind| PHASES.map(|phase| [(kind, phase, false), (kind, phase, true)]))
        .flatten()
    {
        let (trap, shared) = (Trap { phase, panics }, site.clone());
        let real =
            catalog(&site.sandbox(kind), SHELL, 60).profile("trial").unwrap().sandbox.clone();
        let harness =
            Harness::new(catalog(r#"kind = "custom", name = "faulty""#, r#"kind = "custom""#, 60))
                .variable("OURS", "1")
                .evidence_file(if phase == Report { "/dev/full" } else { "/dev/null" })
                .sandbox("faulty", move |resolved| {
                    Ok(Box::new(Faulty(resolved.sandbox(&real)?, trap)))
                })
                .rein("agent", move |_| Ok(Box::new(Careless(shared.clone(), trap))));
        let (execution, case) =
            (harness.execute(&site.request("Go.")).await, format!("{kind:?} {phase} {panics}"));

        let mut failed = execution.evidence.phases.iter().filter(|record| record.fault.is_some());
        assert_eq!(
            (failed.next().map_or(Report, |record| record.phase), execution.faults.len()),
            (phase, 1),
            "{case}"
        );
        assert!(matches!(execution.status, Outcome::Refused | Outcome::Failed), "{case}");
        // One that was never destroyed goes by itself, a moment later.
        eventually(&case, || phase != Destroy || site.is_clean());
        eventually(&case, || site.processes().iter().all(|line| !line.contains("ssh")));
        site.assert_clean(&case);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interruption_in_any_phase_or_a_timeout_or_a_dropped_future_leaves_nothing() {
    let site = Arc::new(Site::new());
    let request = site.request(&format!("{} echo Closed >sign.txt; wait", site.litter()));
    let has_begun = async || {
        let site = site.clone();
        tokio::task::spawn_blocking(move || eventually("they start", || sleepers(&site) == 2))
            .await
            .unwrap();
    };
    for kind in KINDS {
        for phase in &PHASES[..4] {
            let signal = Arc::new(Notify::new());
            let sender = signal.clone();
            let harness = harness(&site.sandbox(kind))
                .on_phase(move |now| _ = (now == *phase).then(|| sender.notify_one()));
            assert_eq!(
                harness.execute_until(&request, signal.notified()).await.status,
                Outcome::Interrupted
            );
            site.assert_clean(&format!("{kind:?} {phase}"));
        }
        assert_eq!(
            harness(&site.sandbox(kind)).execute_until(&request, has_begun()).await.status,
            Outcome::Interrupted
        );
        site.assert_clean(&format!("{kind:?} interrupted"));

        let brief = Harness::new(catalog(&site.sandbox(kind), SHELL, 6)).variable("OURS", "1");
        let execution = brief.execute_until(&request, pending()).await;
        assert!(
            execution.status == Outcome::TimedOut && execution.patch.contains("+Closed"),
            "{:?}",
            execution.faults
        );
        site.assert_clean(&format!("{kind:?} timed out"));

        let harness = harness(&site.sandbox(kind));
        tokio::select! {
            execution = harness.execute(&request) => panic!("{execution:?}"),
            () = has_begun() => {}
        }
        eventually("it goes by itself", || site.is_clean());
    }
}
