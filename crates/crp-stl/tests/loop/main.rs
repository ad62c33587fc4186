//! Whole runs, with a scripted model, scripted tools and a scripted user.

mod bearings;
mod growth;
mod harness;
mod lists;
mod modes;
mod properties;
mod scenarios;
mod several;
mod trust;
