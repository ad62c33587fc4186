//! A gateway on loopback, with a scripted model.

mod access;
mod chat;
mod mcp;
mod once;
mod protocol;
mod rig;
mod tools;
