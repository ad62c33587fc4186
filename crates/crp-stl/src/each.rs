//! Steps that run once for each item of a list: how one is worded, which items it means, and how
//! an item gives a call's arguments.

mod files;
mod listed;
mod mapping;
mod picking;
mod shape;

pub(crate) use files::files_in;
pub(crate) use listed::Listed;
pub(crate) use mapping::Mapping;
pub(crate) use picking::Picking;
pub(crate) use shape::{Setting, Shape, Source};
