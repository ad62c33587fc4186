//! The one rule for which files of a folder are private. The file tools and ingesting both follow it.
//!
//! A private file is read only if the user [names](Folder::is_named) it. Everything here blocks.

mod folder;
mod keys;
mod naming;

pub use folder::{Folder, Found, Private, Unreadable};
pub use keys::has_private_key;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
