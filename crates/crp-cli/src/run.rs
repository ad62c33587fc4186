//! `crp run`.

use std::sync::Arc;

use anyhow::Result;
use console::style;
use crp::{CapabilityProfile, Client, Grounding, RunResult, Status};

use crate::{
    arguments::Run,
    exit::{Exit, Interrupt},
    live, setup,
    terminal::{self, brief, note},
};

pub async fn run(arguments: Run, interrupt: &Interrupt) -> Result<Exit> {
    crp::stl::check_request(&arguments.request).map_err(crp::Error::from)?;
    let client = interrupt.guard(client(&arguments)).await?;
    let result = client
        .dispatch_positioned(&arguments.request)
        .on_event(|signed| {
            if !arguments.quiet {
                live::show(&signed.event)
            }
        })
        .until(interrupt.wait())
        .await;
    let shown = result
        .map_err(Into::into)
        .and_then(|result| show(&result, arguments.json).map(|()| result.status));
    client.shut_down().await;
    Ok(if interrupt.happened() { Exit::Interrupted } else { shown?.into() })
}

async fn client(arguments: &Run) -> Result<Client> {
    let waiting_for = |task| {
        if !arguments.quiet {
            terminal::spin(task)
        }
    };
    // Tools come first: a mistake in them should not wait for a download.
    waiting_for("starting the tools");
    let toolbox = arguments.tools.toolbox().await?;
    let policy = arguments.gate.policy(&toolbox)?;
    waiting_for("loading the model");
    let provider = arguments.model.provider().await?;
    let needs_ranking = toolbox.descriptors().len() > CapabilityProfile::SmallLocal.max_tools();
    let embedder = if needs_ranking { arguments.model.retrieval.embedder().await? } else { None };
    let builder = arguments.model.client(provider, toolbox, setup::store(embedder))?;
    Ok(builder.policy(policy).reviewer(Arc::new(arguments.gate.approve)).build().await?)
}

fn show(result: &RunResult, json: bool) -> Result<()> {
    let has_answer = result.continuation_windows > 0;
    terminal::clear_bar();
    if json {
        terminal::output(&serde_json::to_string(result)?)?;
    } else if has_answer || result.status == Status::Waiting {
        terminal::output(&result.text)?;
    }
    let remark = |label: &str, text: &str| {
        note(format_args!("{} {}", style(label).yellow().for_stderr(), brief(text, 1000)))
    };
    match (result.status, result.grounding) {
        (Status::Complete, Grounding::ContextGrounded) => {}
        (Status::Complete, Grounding::Parametric) => {
            remark("note:", "no tool was used, so this is the model's own knowledge")
        }
        (Status::Complete, Grounding::Mixed) => {
            remark("note:", &format!("the tools did not return {}", result.unsupported.join(", ")))
        }
        (Status::Complete, Grounding::Unverifiable) => {
            remark("note:", "this does not draw on what the tools returned")
        }
        (Status::Waiting, _) => {
            remark("waiting:", "add the answer to the request, and run it again")
        }
        (Status::Stopped, _) if has_answer => {
            remark("stopped:", "the answer was cut off at the limit on a reply's length")
        }
        (Status::Stopped, _) => remark("stopped:", &result.text),
        (Status::Halted, _) => {
            let unattended = result
                .clarifications
                .last()
                .and_then(|asked| asked.resolution.as_ref())
                .is_some_and(|response| response.reviewer == "auto-fallback");
            let gated = result
                .halt
                .as_ref()
                .is_some_and(|halt| halt.halt_point == crp::protocol::State::ToolSelected);
            let advice = if unattended && gated {
                " Run at a terminal to be asked, or pass --approve all."
            } else {
                ""
            };
            remark("halted:", &format!("{}{advice}", result.text));
        }
        (Status::Failed, _) => terminal::error(&result.text),
    }
    Ok(())
}
