//! The date and time.

use crp_core::FnTool;
use jiff::ZonedDateTime;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{only_for, tool};

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// An IANA name such as Europe/Oslo. Leave out for local time.
    time_zone: Option<String>,
}

pub(crate) fn clock() -> FnTool {
    let description = "Get the current time, today's date and the day of the week.";
    only_for("time", tool("builtin", "current_time", description, now))
}

/// A small model names a zone even when the user named none, so local time always comes too.
fn now(Place { time_zone }: Place) -> Result<String, String> {
    let show = |time: &ZonedDateTime| time.strftime("%A %-d %B %Y, %H:%M").to_string();
    let here = ZonedDateTime::now();
    let local = format!("Local time: {}", show(&here));
    let Some(zone) = time_zone else { return Ok(local) };
    let there = here.in_tz(&zone).map_err(|error| error.to_string())?;
    Ok(format!("{local}\nIn {zone}: {}", show(&there)))
}
