//! `crp run`, `crp chat` and `crp resume`.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use clap::ArgMatches;
use clap::Args;
use crp::{
    Client, PositionedDispatch, Resolution, RunResult, Terms,
    cso::{SessionError, SessionInfo, Slot},
    protocol::chain::SignedEvent,
};

use crate::{
    exit::{Exit, Interrupt, bad_input},
    kept::Kept,
    live::Live,
    options::{DisplayOptions, Options},
    show, store, terminal,
};

#[derive(Args)]
pub struct Run {
    /// What you want done
    pub request: String,
    #[command(flatten)]
    pub chat: Chat,
}

#[derive(Args)]
pub struct Chat {
    /// Continue the session with this name or id, or begin one with this name
    #[arg(long, value_name = "NAME")]
    pub session: Option<String>,
    #[command(flatten)]
    pub display: DisplayOptions,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Resume {
    /// Its name or id [default: the last one used]
    pub session: Option<String>,
    /// The answer to what it asked: some text, approve or deny, retry or skip
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub answer: Option<String>,
    #[command(flatten)]
    pub display: DisplayOptions,
    #[command(flatten)]
    pub options: Options,
}

pub async fn run(arguments: Run, given: &ArgMatches, interrupt: &Interrupt) -> Result<Exit> {
    crp::stl::check_request(&arguments.request).map_err(crp::Error::from)?;
    let Chat { session, display, .. } = arguments.chat;
    let seat = Seat::take(session.as_deref(), false, display, given, interrupt).await?;
    let ended = seat.attend(seat.client.session(&seat.session).send(arguments.request), true).await;
    seat.leave(ended.map(|result| result.status.into())).await
}

pub async fn resume(arguments: Resume, given: &ArgMatches, interrupt: &Interrupt) -> Result<Exit> {
    let seat =
        Seat::take(arguments.session.as_deref(), true, arguments.display, given, interrupt).await?;
    let dispatch = seat.client.session(&seat.session).resume();
    let dispatch = arguments
        .answer
        .map(Resolution::answer)
        .into_iter()
        .fold(dispatch, PositionedDispatch::answer);
    let ended = seat.attend(dispatch, true).await;
    seat.leave(ended.map(|result| result.status.into())).await
}

/// Ends with the last turn's exit code.
pub async fn chat(arguments: Chat, given: &ArgMatches, interrupt: &Interrupt) -> Result<Exit> {
    let seat = Seat::take(arguments.session.as_deref(), false, arguments.display, given, interrupt)
        .await?;
    let conversation = seat.client.session(&seat.session);
    let mut exit = Exit::Complete;
    let ended = loop {
        terminal::clear_bar();
        if io::stdin().is_terminal() {
            write!(io::stderr(), "> ").ok();
        }
        let message =
            match interrupt.guard(async { terminal::read_line().await.map_err(bad_input) }).await {
                Ok(Some(line)) if !matches!(line.trim(), "/exit" | "/quit") => line,
                ended => break ended.map(|_| exit),
            };
        let message = message.trim_start_matches('\u{feff}').trim();
        let dispatch = match message {
            "" => continue,
            "/resume" => conversation.resume(),
            _ => conversation.send(message),
        };
        // One bad message is no reason to lose the conversation.
        exit = seat
            .attend(dispatch, false)
            .await
            .map_or_else(|error| crate::exit::report(&error), |result| result.status.into());
    };
    seat.leave(ended).await
}

/// A client in a session.
struct Seat<'a> {
    client: Client,
    /// The session's name if it is fit to type, or else its id.
    session: String,
    setup: String,
    live: Mutex<Live>,
    display: DisplayOptions,
    interrupt: &'a Interrupt,
}

impl<'a> Seat<'a> {
    async fn take(
        name: Option<&str>,
        resumes: bool,
        display: DisplayOptions,
        given: &ArgMatches,
        interrupt: &'a Interrupt,
    ) -> Result<Self> {
        let store = store::chosen().sessions()?;
        let found = match name {
            Some(name) => store.find(name),
            None if resumes => {
                let has_a_run = |session: &SessionInfo| {
                    matches!(store.slot(&session.session_id, Slot::Run), Ok(Some(_)))
                };
                store.list(0..u64::MAX).map(|all| all.into_iter().find(has_a_run))
            }
            None => Ok(None),
        };
        let found = found.map_err(crp::Error::from)?;
        if resumes && found.as_ref().is_none_or(|session| session.last_turn.is_none()) {
            let problem = name.map_or("there is no session to resume".into(), |name| {
                SessionError::NotFound(name.into()).to_string()
            });
            return Err(bad_input(format!("{problem}; see `crp sessions list`")));
        }
        let kept = Kept::merge(&*store, found.as_ref(), given, resumes)?;
        let options = kept.options()?;
        let client =
            interrupt.guard(options.client(&kept.folder, store.clone(), display.quiet)).await?;
        let session =
            found.map_or_else(|| store.open(name, crp::now()), Ok).map_err(crp::Error::from)?;
        let is_unfinished = session.last_turn.as_ref().is_some_and(|turn| turn.status.is_none());
        if is_unfinished && !resumes {
            show::remark(
                "note:",
                "this session's last request did not finish, and a new one gives it up",
            );
        }
        let session = handle(&session);
        Ok(Self {
            client,
            live: Mutex::new(Live::new(&session, display)),
            session,
            setup: kept.into_stored()?,
            display,
            interrupt,
        })
    }

    /// Runs `dispatch` and shows it. `is_last` if the command ends with it.
    async fn attend<'b>(
        &'b self,
        dispatch: PositionedDispatch<'b>,
        is_last: bool,
    ) -> Result<RunResult> {
        let show = |signed: &SignedEvent| {
            self.live.lock().unwrap_or_else(PoisonError::into_inner).show(&signed.event)
        };
        // Given as the request's own, a looser policy than the session's is refused, not passed over.
        let mut terms = Terms::default();
        terms.policy = self.client.policy().clone();
        let dispatch =
            dispatch.terms(terms).with_setup(self.setup.clone()).until(self.interrupt.wait());
        let result = dispatch.on_event(show).on_text(terminal::draft).await?;
        let resume = format!("crp resume {}", self.session);
        show::result(
            &result,
            self.display.json,
            (is_last || self.interrupt.happened()).then_some(&resume),
        )?;
        Ok(result)
    }

    async fn leave(self, ended: Result<Exit>) -> Result<Exit> {
        // A session in which nothing was asked is only clutter.
        let store = self.client.session_store();
        if let Ok(Some(SessionInfo { session_id, last_turn: None, .. })) = store.find(&self.session)
        {
            store.delete(&session_id).ok();
        }
        self.client.shut_down().await;
        if self.interrupt.happened() { Ok(Exit::Interrupted) } else { ended }
    }
}

fn handle(session: &SessionInfo) -> String {
    let is_plain =
        |name: &&String| !name.starts_with('-') && name.chars().all(crp::CapabilityId::allows);
    session
        .name
        .as_ref()
        .filter(is_plain)
        .map_or_else(|| session.session_id.to_string(), String::clone)
}
