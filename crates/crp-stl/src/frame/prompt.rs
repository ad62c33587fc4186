//! A frame as chat messages.
//!
//! What never changes comes first, so that prefix caches hit, and the user's words come last. It
//! reads as the chats that small models are trained on: given labelled fields, they repeat them.

use crp_core::{Contract, Message, ModelRequest, Operation, Role};

use super::{OperationFrame, contract, signature};

/// What a chat template adds around two messages and the start of the reply.
const TEMPLATE_TOKENS: usize = 24;

const CALLING: &str = "You are an expert in calling functions. Choose the function that does what the user asks, \
    and copy its arguments exactly from what you are told. Leave out optional arguments that the user does not give. \
    Reply only with a call: {\"name\": \"function_name\", \"arguments\": {...}}";
const WRITING: &str = "You are a helpful assistant.";
const REPORTING: &str = "You are a helpful assistant. Tools have already been run for the user. \
    Answer briefly from their results, and copy names and numbers exactly.";

/// `prose_chars` bounds each description of a tool or argument.
pub(crate) fn render(
    frame: &OperationFrame,
    prose_chars: usize,
    max_tokens: usize,
) -> ModelRequest {
    let mut parts = frame.frame_content.clone();
    let (system, contract) = match &frame.tool_positioning_frame {
        Some(tools) => {
            let offered = tools.capabilities.iter().map(|tool| {
                signature::describe(&tool.name, &tool.assignment, &tool.input_schema, prose_chars)
            });
            let ways_out = contract::ways_out()
                .map(|(name, when, schema)| signature::describe(name, when, &schema, when.len()));
            let functions = offered.chain(ways_out).collect::<Vec<_>>().join(", ");
            // In the user's turn, a small model takes a table's columns for the request.
            let known: String = parts.drain(..).map(|part| format!("\n\n{part}")).collect();
            let system = format!(
                "{CALLING}\n\nYou have access to the following tools:\n<tools>[{functions}]</tools>{known}"
            );
            (system, Contract::ToolCall(contract::reply_schema(&tools.capabilities)))
        }
        None if parts.is_empty() => (WRITING.into(), Contract::Text),
        None => (REPORTING.into(), Contract::Text),
    };

    let compass = &frame.goal_compass;
    if !compass.this_operation_serves.is_empty() {
        parts.push(format!(
            "I asked: \"{}\" {} {}",
            compass.ultimate_goal, compass.this_operation_serves, compass.fit_constraint
        ));
    }
    parts.push(frame.assignment.clone());
    if frame.operation_type == Operation::Clarify {
        parts.push("Reply with only the question to ask me.".into());
    }
    let messages =
        vec![Message::new(Role::System, system), Message::new(Role::User, parts.join("\n\n"))];
    ModelRequest::new(messages, contract, max_tokens)
}

pub(crate) fn tokens(request: &ModelRequest, count: &dyn Fn(&str) -> usize) -> usize {
    request.messages.iter().map(|message| count(&message.content)).sum::<usize>() + TEMPLATE_TOKENS
}
