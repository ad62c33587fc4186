//! Jobs of changes, killed at random moments and resumed. The tool writes each change to a ledger,
//! which is the truth that the session is held to.

use std::{
    collections::HashSet,
    convert::Infallible,
    fs::{self, File},
    io::Write,
    path::Path,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use crp::{
    FnTool, Resolution, SafetyClass, SessionStore, SqliteSessions, Status,
    cso::{Log, Session},
    protocol::{
        CallRecord, CallStatus,
        chain::{Chain, SignedEvent},
    },
};

use super::{
    Figure,
    world::{self, Choice, Nothing, One, Script},
};

const PARCELS: usize = 30;
const SESSION: &str = "job";

#[derive(Default)]
struct Tally {
    kills: u32,
    questions: u32,
    lost: usize,
    repeated: usize,
    broken: u32,
}

pub(super) fn measure(kills: u32) -> Result<Vec<Figure>> {
    let (mut tally, mut random) = (Tally::default(), fastrand::Rng::with_seed(9));
    let start = Instant::now();
    job(&mut tally, |_| None)?;
    let whole = start.elapsed();
    while tally.kills < kills {
        job(&mut tally, |so_far| (so_far < kills).then(|| whole.mul_f64(random.f64())))?;
    }
    Ok(vec![
        Figure::new("processes killed", tally.kills.into(), "kills").at_least(kills.into()),
        Figure::new(
            "  that left a change in doubt, which was asked about",
            tally.questions.into(),
            "kills",
        ),
        Figure::new("  finished calls or shown events lost", tally.lost as f64, "").at_most(0.0),
        Figure::new("  changes made twice", tally.repeated as f64, "calls").at_most(0.0),
        Figure::new("  chains that do not verify", tally.broken.into(), "chains").at_most(0.0),
    ])
}

/// Runs one job to its end, giving each process the time that `lifetime` allows.
fn job(tally: &mut Tally, mut lifetime: impl FnMut(u32) -> Option<Duration>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ledger = || fs::read_to_string(folder.path().join("ledger")).unwrap_or_default();
    let (mut shown, mut answer, mut skipped) = (String::new(), None, HashSet::new());
    loop {
        let mut command = super::child("stamp")?;
        command
            .arg(folder.path())
            .args(answer.take())
            .stdout(File::create(folder.path().join("shown"))?);
        let mut child = command.stdin(Stdio::null()).spawn()?;
        if let Some(lifetime) = lifetime(tally.kills) {
            std::thread::sleep(lifetime);
            child.kill()?;
        }
        let code = child.wait()?.code();
        let said = fs::read_to_string(folder.path().join("shown"))?;
        shown.push_str(&said);
        let asked = said.lines().last().and_then(|line| line.strip_prefix("asked "));
        match (code, asked) {
            (None, _) => tally.kills += 1,
            // As a user would, look whether it happened.
            (Some(0), Some(parcel)) => {
                let is_done = ledger().lines().any(|line| line == parcel);
                skipped.extend(is_done.then(|| parcel.to_owned()));
                answer = Some(if is_done { "skip" } else { "retry" });
                tally.questions += 1;
            }
            _ => break ensure!(code == Some(0), "a job failed"),
        }
    }

    let store = Arc::new(SqliteSessions::open_in(folder.path())?);
    let id = store.open(Some(SESSION), 0.0)?.session_id;
    let session = Session::new(store, id.clone());
    tally.broken += u32::from(
        session
            .verify(&Chain::new(&world::key().into(), id), session.tail(Log::Events, u64::MAX)?)?
            .is_err(),
    );
    let events: HashSet<_> = session
        .latest::<SignedEvent>(Log::Events, u64::MAX)?
        .into_iter()
        .map(|event| event.signature)
        .collect();
    tally.lost +=
        shown.lines().filter(|line| !line.starts_with("asked ") && !events.contains(*line)).count();
    let (calls, ledger) = (session.latest::<CallRecord>(Log::Calls, u64::MAX)?, ledger());
    for parcel in parcels() {
        let made = ledger.lines().filter(|line| *line == parcel).count();
        let is_recorded = calls.iter().any(|call| {
            call.arguments["id"] == *parcel
                && (call.status == CallStatus::Ok || skipped.contains(&parcel))
        });
        tally.repeated += made.saturating_sub(1);
        tally.lost += usize::from(made == 0 || !is_recorded);
    }
    Ok(())
}

fn parcels() -> Vec<String> {
    (0..PARCELS).map(|number| format!("P-{number}")).collect()
}

/// A tool that writes each change to the ledger in `folder`.
pub fn stamp(folder: &Path) -> Result<FnTool> {
    let ledger = Arc::new(File::options().create(true).append(true).open(folder.join("ledger"))?);
    let stamp = move |One { id }| {
        let ledger = ledger.clone();
        async move {
            // A kill may come on either side of the change.
            tokio::time::sleep(Duration::from_millis(1)).await;
            (&*ledger).write_all(format!("{id}\n").as_bytes())?;
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok::<_, std::io::Error>("stamped")
        }
    };
    Ok(FnTool::new("mark_parcel", "Mark a parcel as sent.", stamp)?
        .with_safety(SafetyClass::Mutating))
}

/// Prints the signature of each event, and `asked PARCEL` if it ends at a question.
pub async fn child(folder: &Path, answer: Option<String>) -> Result<()> {
    let list = |Nothing {}| async { Ok::<_, Infallible>(parcels()) };
    let builder = world::builder(folder, Script::new(Choice::Mapped, None))?
        .tool(FnTool::new("list_parcels", "List the ids.", list)?.read_only())
        .tool(stamp(folder)?);
    let client = builder.reviewer(Arc::new(crp::ApproveAll)).build().await?;
    let has_begun =
        client.session_store().find(SESSION)?.is_some_and(|session| session.last_turn.is_some());
    let conversation = client.session(SESSION);
    let dispatch = if has_begun {
        conversation.resume()
    } else {
        conversation.send("Mark every parcel as sent.")
    };
    let dispatch =
        answer.map(Resolution::answer).into_iter().fold(dispatch, crp::PositionedDispatch::answer);
    let result = dispatch.on_event(|signed| println!("{}", signed.signature)).await?;
    match result.clarifications.last().and_then(|asked| asked.checkpoint.context.as_ref()) {
        Some(call) if result.status == Status::Waiting => {
            println!("asked {}", call.arguments["id"].as_str().unwrap_or_default())
        }
        _ => ensure!(result.status == Status::Complete, "{}", result.text),
    }
    Ok(())
}
