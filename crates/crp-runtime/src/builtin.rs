//! The built-in tools. All are read-only.

mod files;

use std::time::{Duration, Instant};

use crp_core::{CapabilityDescriptor, FnTool};
pub(crate) use files::Folder;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

/// `9^9^9` is short to write.
const CALCULATION_TIME: Duration = Duration::from_secs(2);
const EXPRESSION_BYTES: usize = 500;
/// The parser recurses deeply on each bracket and sign.
const CALCULATION_STACK_BYTES: usize = 128 * 1024 * 1024;

/// `work` as the tool `server.name`, run off the async threads.
fn tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    server: &str,
    name: &str,
    description: &str,
    work: impl Fn(A) -> Result<String, String> + Clone + Send + Sync + 'static,
) -> FnTool {
    let call = move |arguments| {
        let work = work.clone();
        async {
            tokio::task::spawn_blocking(move || work(arguments))
                .await
                .map_err(|error| error.to_string())?
        }
    };
    let mut tool = FnTool::new(&format!("{server}.{name}"), description, call)
        .expect("built-in tools have legal ids and take structs");
    let CapabilityDescriptor { metadata, .. } = tool.descriptor_mut();
    metadata.provider = Some(server.into());
    metadata.extra.insert("name".into(), name.into());
    tool
}

/// A tool with an intent is not offered for a step that has nothing to do with it.
fn only_for(intent: &str, mut tool: FnTool) -> FnTool {
    tool.descriptor_mut().serves_intents.push(intent.into());
    tool
}

#[derive(Deserialize, JsonSchema)]
struct Calculation {
    /// Such as (12.5 + 3) * 4
    expression: String,
}

struct Deadline(Instant);

impl fend_core::Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        Instant::now() > self.0
    }
}

pub(crate) fn calculator() -> FnTool {
    let description = "Calculate arithmetic exactly: add, subtract, multiply, divide, times, plus, minus, percent.";
    only_for(
        "calculate",
        tool("builtin", "calculate", description, |Calculation { expression }| {
            let thread = std::thread::Builder::new()
                .stack_size(CALCULATION_STACK_BYTES)
                .spawn(move || calculate(&expression));
            thread
                .map_err(|error| error.to_string())?
                .join()
                .map_err(|_| "it cannot be calculated")?
        }),
    )
}

fn calculate(expression: &str) -> Result<String, String> {
    if expression.len() > EXPRESSION_BYTES {
        return Err(format!("the expression is longer than {EXPRESSION_BYTES} characters"));
    }
    // The rest of fend's syntax defines functions, which can recurse without end.
    if let Some(other) =
        expression.chars().find(|&c| !c.is_ascii_alphanumeric() && !" +-*/^%().,!×÷°".contains(c))
    {
        return Err(format!("{other:?} is not arithmetic"));
    }
    // Nor can its dice, such as 999d999, be interrupted.
    if expression.as_bytes().windows(2).any(|pair| pair[0] == b'd' && pair[1].is_ascii_digit()) {
        return Err("dice are not arithmetic".into());
    }
    let deadline = Deadline(Instant::now() + CALCULATION_TIME);
    match fend_core::evaluate_with_interrupt(expression, &mut fend_core::Context::new(), &deadline)
    {
        Ok(result) if !result.get_main_result().contains(|c: char| c.is_ascii_digit()) => {
            Err("the expression has no value".into())
        }
        Ok(result) => Ok(result.get_main_result().to_owned()),
        Err(error) if error == "interrupted" => Err("the numbers are too large".into()),
        Err(error) => Err(error),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// An IANA name such as Europe/Oslo. Leave out for local time.
    time_zone: Option<String>,
}

pub(crate) fn clock() -> FnTool {
    let clock = tool(
        "builtin",
        "current_time",
        "Get the current time, today's date and the day of the week.",
        |Place { time_zone }| {
            let show =
                |time: &jiff::ZonedDateTime| time.strftime("%A %-d %B %Y, %H:%M").to_string();
            let here = jiff::ZonedDateTime::now();
            // A small model names a zone even when the user named none, so local time always comes too.
            let there = time_zone
                .map(|zone| here.in_tz(&zone).map(|time| format!("\nIn {zone}: {}", show(&time))));
            Ok(format!(
                "Local time: {}{}",
                show(&here),
                there.transpose().map_err(|error| error.to_string())?.unwrap_or_default()
            ))
        },
    );
    only_for("time", clock)
}
