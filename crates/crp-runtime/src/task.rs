//! A dispatch: one task, with no tools, over the knowledge base or a text of any length.
//!
//! A `Job` is a coroutine of the driver. `material` finds what a window could hold, `window` compiles and sends one,
//! `map_reduce` reads a long input in parts, and `verdict` puts the text through the gate.

mod documents;
mod job;
mod map_reduce;
mod material;
mod passage;
mod reporting;
mod result;
mod verdict;
mod window;
mod writing;

use crp_ckf::Found;
use crp_context::{GroundingMode, TaskIntent};
use crp_core::{
    cache,
    chain::{SignedEvent, sha256_hex},
};
use crp_policy::Terms;
use crp_text as text;
use futures::future::BoxFuture;

use self::job::Job;
pub use self::result::{
    DispatchResult, InjectionMarker, QualityReport, SecurityFlags, Source, Telemetry,
};
use crate::{
    Client, Error,
    blocking::blocking,
    builtin::if_relevant,
    driver::{Coroutine, Hooks},
    start::{REQUEST_CHARS, Start},
};

/// A task that runs when awaited.
#[must_use = "a task does nothing until it is awaited"]
pub struct Dispatch<'a> {
    client: &'a Client,
    intent: TaskIntent,
    start: Start,
    hooks: Hooks<'a>,
}

/// Names the facts that bear on a task.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ETag {
    /// As `CRP-Context-ETag` has it.
    pub value: String,
    /// Whether there are any.
    pub has_facts: bool,
}

impl Client {
    /// Does a task with what the knowledge base has on it, in as many windows as it takes.
    pub fn dispatch(&self, intent: impl Into<TaskIntent>) -> Dispatch<'_> {
        let start = Start { request: Some(String::new()), ..Start::default() };
        Dispatch { client: self, intent: intent.into(), start, hooks: Hooks::default() }
    }

    /// The ETag of the facts that bear on a task, and whether there are any. While it stays the same, so
    /// does what a dispatch of that task has to go on.
    pub async fn etag(&self, intent: &TaskIntent) -> Result<ETag, Error> {
        let knowledge = self.knowledge.get().filter(|_| intent.grounding != GroundingMode::Open);
        let task = [&intent.description, &intent.task_input]
            .into_iter()
            .find(|task| !task.trim().is_empty());
        let searched = knowledge.cloned().zip(task.map(|task| text::shorten(task, REQUEST_CHARS)));
        blocking(move || {
            let found =
                searched.map(|(known, task)| known.search(&task, *material::OFFERED.start()));
            let found = if_relevant(found.transpose()?.unwrap_or_default());
            let named =
                |Found { fact, .. }: &Found| (material::id(fact.id), sha256_hex(&fact.text));
            let named = Vec::from_iter(found.iter().map(named));
            let value = cache::etag(named.iter().map(|(id, hash)| (&**id, &**hash)));
            Ok(ETag { value, has_facts: !named.is_empty() })
        })
        .await
    }

    /// Answers from the knowledge base, with sources. If nothing there bears on the question, it
    /// fails, and the model is not asked for an answer.
    pub fn ask(&self, question: impl Into<String>) -> Dispatch<'_> {
        let mut intent = TaskIntent::from(question.into());
        intent.grounding = GroundingMode::ContextStrict;
        self.dispatch(intent)
    }
}

impl<'a> Dispatch<'a> {
    /// Makes it a turn of the session with this name or id, so that it may refer to earlier ones.
    pub fn in_session(mut self, name: impl ToString) -> Self {
        self.start.session = Some(name.to_string());
        self
    }

    /// Tightens the client's policy and budget, for the rest of the session.
    pub fn terms(mut self, terms: Terms) -> Self {
        self.start.terms = terms;
        self
    }

    /// Calls `observer` with each event, once it is stored.
    pub fn on_event(mut self, observer: impl FnMut(&SignedEvent) + Send + 'a) -> Self {
        self.hooks.observer = Box::new(observer);
        self
    }

    /// As [`PositionedDispatch::on_text`](crate::PositionedDispatch::on_text).
    pub fn on_text(mut self, listener: impl Fn(&str) + Send + Sync + 'a) -> Self {
        self.hooks.listener = Some(Box::new(move |_, text| listener(text)));
        self
    }

    /// Ends as `stopped`, with the text so far, when `interruption` completes.
    pub fn until(mut self, interruption: impl Future<Output = ()> + Send + 'a) -> Self {
        self.hooks.interruption = Box::pin(interruption);
        self
    }

    async fn run(self) -> Result<DispatchResult, Error> {
        let Self { client, intent, start, hooks } = self;
        intent.validate()?;
        let driver = client.driver(None);
        let (shared, resources) = (client.shared.clone(), driver.resources);
        let knowledge =
            client.knowledge.get().filter(|_| intent.grounding != GroundingMode::Open).cloned();
        let begin = move |events| {
            let mut job = Coroutine::new(|port| async move {
                let mut job = Job::begin(shared, &start, resources, intent, knowledge, port)?;
                job.turn.recorder.send_events_to(events);
                job.run().await
            });
            // Its windows are stored as they are written, so its turn must be closed.
            job.ends_on_drop = true;
            Ok(job)
        };
        let result = driver.drive(begin, hooks).await?;
        driver.report(&result.session_id, result.halt.as_ref(), &result.warnings).await;
        Ok(result)
    }
}

impl<'a> IntoFuture for Dispatch<'a> {
    type Output = Result<DispatchResult, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
