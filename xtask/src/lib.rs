//! Only so that the manual's examples are compiled.

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Library;
