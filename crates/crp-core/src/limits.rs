//! Sizes past which input is refused. `docs/limits.md` lists them for users.

/// The longest request, checked before it is tokenised. The model's window is usually tighter.
pub const MAX_REQUEST_BYTES: usize = 256 * 1024;

/// The largest result of one tool call.
pub const MAX_RESULT_BYTES: usize = 64 * 1024 * 1024;

/// The largest reply read from a model server.
pub const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;

/// The largest MCP configuration file.
pub const MAX_CONFIG_BYTES: usize = 4 * 1024 * 1024;
