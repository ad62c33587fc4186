//! The envelope: how much room a window has for facts, and how they are laid out in it.

use crp_core::{Contract, Message, ModelRequest, Role};

use crate::{Cue, OutputType};

/// What a chat template adds around the messages.
pub const TEMPLATE_TOKENS: usize = 24;

const WRITING: &str = "You are a helpful assistant.";
const READING: &str = "You are a helpful assistant. Use the passages to reply, in plain words. Copy names and numbers exactly.";

/// G, the tokens that are kept for the reply: the caller's figure, or else a default for the window.
pub fn reserve(window: usize, max_output_tokens: Option<usize>) -> usize {
    let most = match window {
        ..=4096 => 384,
        4097..=8192 => 768,
        _ => 16_384,
    };
    max_output_tokens.unwrap_or((window / 4).min(most))
}

/// E = C - S - T - G: the window, less the system prompt, the task and the reserve.
pub fn room(window: usize, system: usize, task: usize, reserve: usize) -> usize {
    [system, task, reserve].into_iter().fold(window, usize::saturating_sub)
}

/// A passage as the model reads it. Nothing in it can close its quotation.
pub fn quoted(label: &str, text: &str) -> String {
    format!("{label}:\n\"\"\"\n{}\n\"\"\"\n\n", text.replace("\"\"\"", "'''"))
}

/// The standing instructions, where the caller has none.
pub fn instructions(has_passages: bool, output: OutputType) -> String {
    let form = match output {
        OutputType::Text => "",
        OutputType::Json => " Reply only with JSON.",
        OutputType::Markdown => " Write in Markdown.",
        OutputType::Code => " Reply only with code.",
    };
    [if has_passages { READING } else { WRITING }, form].concat()
}

/// The prompt. What changes least comes first, and the task last, where a small model heeds it.
pub fn request(
    system: &str,
    passages: &[&str],
    task: &str,
    cue: &Cue,
    max_tokens: usize,
) -> ModelRequest {
    let gap = if cue.notes.is_empty() { "" } else { "\n\n" };
    let user = [&passages.concat(), task, gap, &cue.notes].concat();
    let messages = vec![Message::new(Role::System, system), Message::new(Role::User, user)];
    let mut request = ModelRequest::new(messages, Contract::Text, max_tokens);
    request.reply_start.clone_from(&cue.reply_start);
    request
}

/// Items that are given best first, with the best at both ends, where a model reads most closely.
pub fn best_at_the_ends<T>(ranked: Vec<T>) -> Vec<T> {
    let (mut back, mut front): (Vec<_>, Vec<_>) =
        ranked.into_iter().enumerate().partition(|(rank, _)| rank % 2 == 0);
    back.reverse();
    front.append(&mut back);
    front.into_iter().map(|(_, item)| item).collect()
}
