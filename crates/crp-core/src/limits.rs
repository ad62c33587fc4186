//! Sizes past which input is refused. `docs/limits.md` lists them for users.

/// The longest request, checked before it is tokenised. The model's window is usually tighter.
pub const MAX_REQUEST_BYTES: usize = 256 * 1024;

/// The largest result of one tool call.
pub const MAX_RESULT_BYTES: usize = 64 * 1024 * 1024;

/// The largest reply read from a model server.
pub const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;

/// The largest MCP configuration file.
pub const MAX_CONFIG_BYTES: usize = 4 * 1024 * 1024;

/// The longest policy.
pub const MAX_POLICY_BYTES: usize = 64 * 1024;

/// The longest value of a `CRP-*` request header.
pub const MAX_HEADER_BYTES: usize = 8 * 1024;

/// The most `CRP-*` headers in a request.
pub const MAX_HEADERS: usize = 100;

/// The longest encoded payload of a session token.
pub const MAX_TOKEN_PAYLOAD_BYTES: usize = 4096;

/// How many times a task may be handed down from agent to agent.
pub const MAX_AGENT_DEPTH: u32 = 5;

/// The largest result that is held as a tree of values and checked against its schema. A tree may take 40 times its text.
pub const MAX_DATA_BYTES: usize = 1024 * 1024;
