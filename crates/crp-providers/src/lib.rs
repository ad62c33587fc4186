//! Model servers as [`Provider`](crp_core::Provider)s, and a provider that records and replays
//! another's replies.
//!
//! A request carries the prompt, the reply's schema and, if the server has one, an API key. No
//! `CRP-*` header is ever sent (Axiom 4).

mod dialect;
mod http;
mod recording;
mod server;

pub use http::HttpProvider;
pub use recording::{Recording, RecordingError};
pub use server::Server;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
