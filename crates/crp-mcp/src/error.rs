//! Why a server cannot be used.

/// Why a configuration, or one server in it, cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The file as a whole is wrong.
    #[error("cannot use the MCP config {file}: {problem}")]
    Config {
        /// Its path.
        file: String,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// One server's entry is wrong.
    #[error("the MCP server {server:?} is misconfigured: {problem}")]
    Entry {
        /// Its name.
        server: String,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// A server did not start, or did not list its tools.
    #[error("the MCP server {server:?} did not start: {problem}")]
    Start {
        /// Its name.
        server: String,
        /// What happened, and what to do.
        problem: String,
    },
}
