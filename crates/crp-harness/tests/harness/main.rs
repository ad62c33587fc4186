//! The harness, in a sandbox that is only a folder. It needs `sh`, `tar` and `git`.
#![cfg(unix)]

mod evidence;
mod patches;
mod refusals;
mod rig;
