//! A frame as chat messages.
//!
//! What never changes comes first, so that prefix caches hit. The rest reads as the chats that
//! small models are trained on: given labelled fields, they repeat them. Whatever a tool returned
//! goes in the user's turn, never among the standing instructions.

use crp_context::envelope::TEMPLATE_TOKENS;
use crp_core::{Contract, Message, ModelRequest, Role, ToolSpec, schema::closed};
use serde_json::json;

use super::{OperationFrame, contract, signature};

/// Close to what small models are trained on, so that their first tokens show whether they would
/// have called at all.
const CALLING: &str = "You are an expert in composing functions. You are given a question and a set of possible functions. \
    Make one or more function calls to do what is asked, and copy the arguments exactly from what you are told. \
    Leave out optional arguments that the user does not give.\n\
    If none of the functions can be used, point it out (no_tool) and refuse to answer. \
    If the question lacks the parameters required by the function, also point it out (ask_user).\n\n\
    The output MUST be in this format, with NO other text. If no function call is needed, make the list empty.\n\
    <tool_call>[\n{\"name\": \"function_name\", \"arguments\": {\"argument1\": \"value1\", \"argument2\": \"value2\"}},\n\
    ... (more calls as required)\n]</tool_call>";
/// A store gets one call at a time, and any question may be for it, so this can be shorter.
const CALLING_A_STORE: &str = "You are an expert in calling functions. Choose the function that does what the user asks, \
    and copy its arguments exactly from what you are told. Leave out optional arguments that the user does not give. \
    If no function can help, call no_tool. If you must ask the user something first, call ask_user with a \"question\". \
    Reply only with a call: {\"name\": \"function_name\", \"arguments\": {...}}";
const REACTING: &str = "You are a helpful assistant. Call tools when you need them. The output of calls that you have \
    already made is shown, so do not repeat them. Once the request is done, answer briefly, in plain words.";
/// The `structured_output_mode` in which tools are in the model's own format, and it may also answer.
pub(crate) const NATIVE: &str = "tool-call";
/// The way out of that mode's frame.
pub(crate) const FIND_TOOLS: &str = "find_other_tools";
const WRITING: &str = "You are a helpful assistant.";
const REPORTING: &str = "You are a helpful assistant. Use the tool output to reply briefly, in plain words. Copy names and numbers exactly.";

/// `prose_chars` bounds each description of a tool or argument.
pub(crate) fn render(
    frame: &OperationFrame,
    prose_chars: usize,
    max_tokens: usize,
) -> ModelRequest {
    let native = frame
        .tool_positioning_frame
        .as_ref()
        .filter(|tools| tools.constraints.structured_output_mode == NATIVE);
    let (system, contract) = match &frame.tool_positioning_frame {
        _ if native.is_some() => (REACTING.into(), Contract::Text),
        Some(tools) => {
            let functions: Vec<_> = tools
                .capabilities
                .iter()
                .map(|tool| signature::describe(tool, prose_chars))
                .collect();
            let calling = if tools.constraints.is_for_a_store { CALLING_A_STORE } else { CALLING };
            let system = format!(
                "{calling}\n\nYou have access to the following tools:\n<tools>[{}]</tools>",
                functions.join(", ")
            );
            (system, contract::of(tools))
        }
        None if frame.frame_content.is_empty() => (WRITING.into(), Contract::Text),
        None => (REPORTING.into(), Contract::Text),
    };

    let system = match frame.instructions.as_str() {
        "" => system,
        instructions => format!("{system}\n\n{instructions}"),
    };

    let compass = &frame.goal_compass;
    let mut user: String = frame.frame_content.iter().flat_map(|part| [part, "\n\n"]).collect();
    if !compass.this_operation_serves.is_empty() {
        user.push_str(&format!(
            "I asked: \"{}\" {}\n",
            compass.ultimate_goal, compass.this_operation_serves
        ));
    }
    user.push_str(&frame.assignment);
    // Put before the request, a table's columns are taken for a table to create.
    if !frame.bearings.is_empty() {
        user.push_str(&format!("\n({})", frame.bearings));
    }
    if !compass.fit_constraint.is_empty() {
        user.push_str(&format!("\n{}", compass.fit_constraint));
    }
    let messages = vec![Message::new(Role::System, system), Message::new(Role::User, user)];
    let mut request = ModelRequest::new(messages, contract, max_tokens);
    if let Some(native) = native {
        let wanted =
            closed(json!({"for": {"type": "string", "description": "What a tool should do."}}));
        let finder = ToolSpec::new(FIND_TOOLS, "Use only if no other tool fits.", wanted);
        let tools = native.capabilities.iter().map(|tool| signature::native(tool, prose_chars));
        request.tools = tools.chain([finder]).collect();
    }
    request
}

pub(crate) fn tokens(request: &ModelRequest, count: &dyn Fn(&str) -> usize) -> usize {
    let start = Some(&request.reply_start).filter(|start| !start.is_empty());
    request
        .messages
        .iter()
        .map(|message| &message.content)
        .chain(start)
        .map(|text| count(text))
        .chain(
            request
                .tools
                .iter()
                .map(|tool| count(&json!({"type": "function", "function": tool}).to_string())),
        )
        .sum::<usize>()
        + TEMPLATE_TOKENS
}
