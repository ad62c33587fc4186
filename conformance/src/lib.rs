//! A conformance suite for any implementation of the protocol (CRP-SPEC-014).
//!
//! A vector gives an [`Implementation`] a [`Task`], and holds its output to a pattern. The
//! implementation is never told what is expected. In a whole run the runner plays the model, the
//! tools and the reviewer, so what ran and what was shown are seen, and not taken on trust.

mod adapter;
mod junit;
mod own;
mod pattern;
mod remote;
mod report;
mod stage;
mod subject;
mod suite;
pub mod task;
mod upstream;
mod vector;

pub use adapter::{Adapter, line_schemas, serve};
pub use own::Own;
pub use pattern::Difference;
pub use remote::Remote;
pub use report::{Outcome, Report, Tally, Verdict};
pub use stage::{Cue, Response, Stage};
pub use subject::{Implementation, Reply};
pub use suite::{LoadError, Suite};
pub use task::Task;
pub use vector::{Level, VectorFile};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
