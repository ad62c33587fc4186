//! MCP servers as [`Tool`](crp_core::Tool)s, over stdio and streamable HTTP.
//!
//! [`McpConfig`] reads the `mcpServers` file that other clients use, and [`McpServer::connect`]
//! starts one server and lists its tools. `rmcp`'s types go no further than this crate.

mod config;
mod error;
mod process;
mod server;
mod tool;

pub use config::{McpConfig, ServerConfig, Transport};
pub use error::McpError;
pub use process::Process;
pub use server::McpServer;
pub use tool::describe_listing;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
