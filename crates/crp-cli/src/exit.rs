//! Exit codes, and stopping on a signal.

use std::{fmt, io, process::ExitCode};

use crp::{
    Status,
    cso::SessionError,
    local::LocalError,
    mcp::McpError,
    protocol::{Breach, Violation},
    providers::RecordingError,
    tcf::StoreError,
};
use tokio::sync::watch;

use crate::terminal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Complete = 0,
    Failed = 1,
    BadInput = 2,
    Halted = 3,
    Waiting = 4,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Complete => Self::Complete,
            Status::Failed => Self::Failed,
            Status::Halted | Status::Stopped => Self::Halted,
            Status::Waiting => Self::Waiting,
        }
    }
}

/// An error that carries its own exit code.
#[derive(Debug)]
struct Coded(Exit, String);

impl fmt::Display for Coded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Coded {}

/// An error that is the user's to correct.
pub fn bad_input(message: impl ToString) -> anyhow::Error {
    Coded(Exit::BadInput, message.to_string()).into()
}

/// Prints `error` on one line, and says whose fault it was.
pub fn report(error: &anyhow::Error) -> Exit {
    terminal::error(&crp::protocol::text::error_chain(error.as_ref()));
    let of_local = |error: &LocalError| {
        if matches!(error, LocalError::Unusable { .. }) { Exit::BadInput } else { Exit::Failed }
    };
    if let Some(Coded(exit, _)) = error.downcast_ref() {
        return *exit;
    }
    match error.downcast_ref() {
        Some(crp::Error::Refused {
            breach: Breach { violation: Violation::InvalidArguments(_), .. },
            ..
        }) => Exit::BadInput,
        Some(crp::Error::Refused { .. }) => Exit::Halted,
        Some(crp::Error::Local(error)) => of_local(error),
        Some(
            crp::Error::Tool(_)
            | crp::Error::Crashed(_)
            | crp::Error::Unwritable { .. }
            | crp::Error::Knowledge(_)
            | crp::Error::Session(
                SessionError::Busy(_) | SessionError::Format { .. } | SessionError::Storage(_),
            )
            | crp::Error::Capabilities(StoreError::Embedding(_) | StoreError::Other(_)),
        ) => Exit::Failed,
        Some(_) => Exit::BadInput,
        None if error.is::<RecordingError>()
            || matches!(error.downcast_ref(), Some(SessionError::NotFound(_)))
            || matches!(error.downcast_ref(), Some(McpError::Config { .. })) =>
        {
            Exit::BadInput
        }
        None => error.downcast_ref().map_or(Exit::Failed, of_local),
    }
}

/// Ctrl-C, and on Unix also SIGTERM and SIGHUP.
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From now on a signal no longer ends the process, so that its children are ended first.
    pub fn listen() -> io::Result<Self> {
        let (sender, receiver) = watch::channel(false);
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(SignalKind::hangup())?,
            ]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        for mut signal in signals {
            let sender = sender.clone();
            tokio::spawn(async move { sender.send_replace(signal.recv().await.is_some()) });
        }
        Ok(Self(receiver))
    }

    pub fn happened(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn wait(&self) {
        self.0.clone().wait_for(|&happened| happened).await.ok();
    }

    /// Drops `work` at a signal, which kills any servers that it started.
    pub async fn guard<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.wait() => Err(Coded(Exit::Interrupted, "interrupted".into()).into()),
            done = work => done,
        }
    }
}
