//! What a dispatch has to know about its task's meaning. As in a run, the model decides.

use crp_core::{EventData, ModelReply, ModelRequest};
use crp_output::recovery;
use crp_text as text;

use crate::{few_shot::Topic, frame::prompt};

const TASK_CHARS: usize = 600;

/// A choice between two labels, of which the first is the usual case.
pub struct DispatchChoice {
    topic: Topic,
    subject: String,
}

impl DispatchChoice {
    /// Whether `task` needs a whole document to be read, as a summary does.
    pub fn needs_whole_document(task: &str) -> Self {
        Self { topic: Topic::Scope, subject: text::one_line(task, TASK_CHARS) }
    }

    /// Whether `task` goes on with the subject of `earlier`.
    pub fn follows(task: &str, earlier: &str) -> Self {
        let [task, earlier] = [task, earlier].map(|text| text::one_line(text, TASK_CHARS));
        Self { topic: Topic::Subject, subject: format!("Earlier: {earlier}\nNow: {task}") }
    }

    /// The prompt with the most worked examples that leaves `max_tokens` of `window` free, and its tokens.
    pub fn request(
        &self,
        window: usize,
        max_tokens: usize,
        count_tokens: &dyn Fn(&str) -> usize,
    ) -> Option<(ModelRequest, usize)> {
        (0..=self.topic.examples()).rev().find_map(|examples| {
            let request = self.topic.request(&self.subject, examples, max_tokens);
            let tokens = prompt::tokens(&request, count_tokens);
            (tokens + max_tokens <= window).then_some((request, tokens))
        })
    }

    /// Whether the model said that it is so, and the event that records that. An invalid reply means no.
    pub fn read(&self, reply: &ModelReply) -> (bool, EventData) {
        let json = serde_json::from_str(recovery::without_thinking(&reply.text));
        let is_so = json.ok().and_then(|json| self.topic.read(&json)).unwrap_or(false);
        (is_so, self.topic.decided(is_so))
    }
}
