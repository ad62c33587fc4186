//! Few-shot prompts for small decisions. They are constant, so a prefix cache reads each once.
//!
//! A small model chooses well between two meaningful labels, but badly among more, or between yes and no. The examples
//! are invented, and from no evaluation set. In a topic's examples, an empty reply stands for null.

mod examples;
mod topics;

use crp_core::{Contract, EventData, Message, ModelRequest, Role};
use crp_output::schema::closed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::examples::{
    APP, ARITHMETIC, BRIEF, CALLS, CHOOSE, CONDITION, COPY, EDIT, FILE, FILTER, GIVEN, PARTS, PICK,
    PLAN, QUERY, RANGE, REVIEW, SEARCH, SEEK,
};

pub(crate) struct FewShot {
    instruction: &'static str,
    /// What is shown, and the right reply.
    examples: &'static [(&'static str, &'static str)],
}

/// A choice between two labels. The first is the usual case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Topic {
    /// Whether the user wants something changed.
    Wants,
    /// Whether a question needs no tool.
    Needs,
    /// Whether the request leaves out what it is about.
    Request,
    /// Whether the user's reply to a question is really a new request.
    Reply,
    /// Whether the answer has to be worked out from rows.
    Method,
    /// Whether the results show the answer.
    Answer,
    /// Whether the request needs more than the calls so far.
    Rest,
    /// Whether a tool has nothing to do with a step.
    Match,
    /// Whether a tool is to be called for each of several items.
    ForEach,
    /// Whether choosing among files needs their contents.
    Choose,
    /// Whether a step applies to every match, rather than to a given number of them.
    Span,
    /// Whether all of a file is to be replaced.
    Extent,
    /// Whether a step leaves out what is to be changed in a file.
    Outcome,
    /// Whether a step is to take something away.
    Loss,
    /// Whether files that are moved or copied get other names.
    Naming,
    /// Whether the changes so far have covered a step.
    Step,
    /// Whether the user wants something checked again and again.
    Check,
    /// Whether a tool that declares no effect changes anything.
    Effect,
    /// Whether the user did not ask for what a tool does.
    Mandate,
    /// Whether a result that is not flagged as an error is one.
    Result,
    /// Whether a date in a server's instructions is that of today.
    Date,
    /// Whether a reply says that what was asked for was not found.
    Told,
    /// Whether a dispatch needs all of a document, and not only what a search finds.
    Scope,
    /// Whether a question goes on with the subject of the one before.
    Subject,
}

impl Topic {
    pub(crate) fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Wants => ["know", "change"],
            Self::Needs => ["tools", "nothing"],
            Self::Request => ["clear", "vague"],
            Self::Reply => ["answer", "new"],
            Self::Method => ["read", "calculate"],
            Self::Answer => ["missing", "shown"],
            Self::Rest => ["covered", "due"],
            Self::Match => ["fits", "unrelated"],
            Self::ForEach => ["once", "each"],
            Self::Choose => ["names", "contents"],
            Self::Span => ["some", "all"],
            Self::Extent => ["part", "whole"],
            Self::Outcome => ["clear", "vague"],
            Self::Loss => ["keep", "remove"],
            Self::Naming => ["same", "renamed"],
            Self::Step => ["due", "covered"],
            Self::Check => ["once", "until"],
            Self::Effect => ["reads", "changes"],
            Self::Mandate => ["right", "wrong"],
            Self::Result => ["worked", "failed"],
            Self::Date => ["other", "today"],
            Self::Told => ["answered", "unknown"],
            Self::Scope => ["passages", "whole"],
            Self::Subject => ["new", "same"],
        }
    }

    pub(crate) fn schema(self) -> Value {
        let choice = if self.is_extracted() {
            json!({"type": ["string", "null"], "maxLength": 24})
        } else {
            json!({"type": "string", "enum": self.labels()})
        };
        closed(json!({self.to_string(): choice}))
    }

    /// Whether the model replies with a short quote (second label) or null (first label) instead of
    /// the label itself, which is more accurate for these topics.
    fn is_extracted(self) -> bool {
        matches!(self, Self::Answer | Self::ForEach)
    }

    /// Whether `reply` has the second label; `None` if it has neither.
    pub(crate) fn read(self, reply: &Value) -> Option<bool> {
        if self.is_extracted() {
            return Some(!reply.get(self.to_string())?.is_null());
        }
        self.labels().iter().position(|label| reply[self.to_string()] == *label).map(|at| at == 1)
    }

    pub(crate) fn decided(self, is_second: bool) -> EventData {
        let choice = self.labels()[usize::from(is_second)].into();
        EventData::Decided { topic: self.to_string(), choice }
    }

    /// How many worked examples there are.
    pub(crate) fn examples(self) -> usize {
        topics::of(self).examples.len()
    }

    /// The prompt for `subject`, with at most `examples` worked examples.
    pub(crate) fn request(self, subject: &str, examples: usize, max_tokens: usize) -> ModelRequest {
        let reply = |label: &str| {
            format!("{{\"{self}\": {}}}", json!(Some(label).filter(|label| !label.is_empty())))
        };
        topics::of(self).render(subject, examples, &reply, self.schema(), max_tokens)
    }
}

impl FewShot {
    /// The prompt for `subject`, with at most `examples` worked examples.
    pub(crate) fn request(
        &self,
        subject: &str,
        examples: usize,
        schema: Value,
        max_tokens: usize,
    ) -> ModelRequest {
        self.render(subject, examples, &str::to_owned, schema, max_tokens)
    }

    fn render(
        &self,
        subject: &str,
        examples: usize,
        reply: &dyn Fn(&str) -> String,
        schema: Value,
        max_tokens: usize,
    ) -> ModelRequest {
        let mut messages = vec![Message::new(Role::System, self.instruction)];
        for (shown, right) in self.examples.iter().take(examples) {
            messages.extend([
                Message::new(Role::User, *shown),
                Message::new(Role::Assistant, reply(right)),
            ]);
        }
        let mut request = ModelRequest::new(messages, Contract::Json(schema), max_tokens);
        request.standing_messages = request.messages.len();
        request.messages.push(Message::new(Role::User, subject));
        request
    }
}

/// A cache of the model's latest choices, so that no question is asked twice.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Judgements(Vec<(Topic, String, bool)>);

impl Judgements {
    const KEPT: usize = 48;

    pub(crate) fn get(&self, topic: Topic, subject_hash: &str) -> Option<bool> {
        self.0
            .iter()
            .rfind(|(own, hash, _)| *own == topic && hash == subject_hash)
            .map(|&(.., choice)| choice)
    }

    pub(crate) fn add(&mut self, topic: Topic, subject_hash: String, choice: bool) {
        crate::journal::push_recent(&mut self.0, (topic, subject_hash, choice), Self::KEPT);
    }
}
