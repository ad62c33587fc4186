//! What the release promises rest on: the programs of this manual and of the released one compile, and `tests/stored`
//! opens data of each format.

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Library;

#[cfg(doctest)]
#[doc = include_str!("../released-manual.md")]
struct ReleasedManual;
