//! Whole runs, with a scripted model, scripted tools and a scripted user.

mod bearings;
mod harness;
mod properties;
mod scenarios;
