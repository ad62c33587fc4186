//! `crp tools`.

use anyhow::Result;
use crp::{
    CapabilityDescriptor, CapabilityStore,
    policy::Gate,
    protocol::Choice,
    tcf::{Query, select},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    arguments::{Call, List, Search},
    exit::{Exit, bad_input},
    files, setup,
    terminal::{self, brief, output},
};

pub async fn list(arguments: List) -> Result<Exit> {
    let toolbox = arguments.tools.toolbox().await?;
    let tools = toolbox.descriptors().to_vec();
    toolbox.shut_down().await;
    if arguments.json {
        let row = |tool: &CapabilityDescriptor| {
            json!({
                "id": tool.capability_id, "server": tool.server(), "name": tool.name(), "safety_class": tool.safety_class(),
                "description": tool.description(), "input_schema": tool.input_schema,
            })
        };
        terminal::json(&tools.iter().map(row).collect::<Value>())?;
    } else {
        let width = tools.iter().map(|tool| tool.capability_id.as_str().len()).max().unwrap_or(0);
        for tool in &tools {
            output(&format!(
                "{:width$}  {:15}  {}",
                tool.capability_id,
                tool.safety_class(),
                brief(tool.description(), 60)
            ))?;
        }
    }
    Ok(Exit::Complete)
}

pub async fn call(arguments: Call) -> Result<Exit> {
    let values = serde_json::from_str(&arguments.arguments);
    let values = values.map_err(|error| {
        bad_input(format!(
            r#"the arguments are not JSON ({error}); write them as '{{"name": "value"}}'"#
        ))
    })?;
    let toolbox = arguments.tools.toolbox().await?;
    let gate = Gate::new(setup::policy(arguments.gate.policy.as_ref(), &toolbox)?);
    let result = toolbox.call(&arguments.id, values, &gate, &arguments.gate.approve).await;
    toolbox.shut_down().await;
    let result = result?;
    if arguments.json {
        terminal::json(&result)?
    } else {
        output(&result.text)?
    }
    Ok(Exit::Complete)
}

pub async fn search(arguments: Search) -> Result<Exit> {
    #[derive(Deserialize)]
    struct Line {
        query: String,
    }
    let queries = match &arguments.queries {
        Some(file) => files::json_lines::<Line>(file)?.into_iter().map(|line| line.query).collect(),
        None => Vec::from_iter(arguments.query),
    };
    let tools = if let Some(file) = &arguments.catalogue {
        files::catalogue(file)?
    } else {
        let toolbox = arguments.tools.toolbox().await?;
        let tools = toolbox.descriptors().to_vec();
        toolbox.shut_down().await;
        tools
    };
    let mut store = setup::store(arguments.retrieval.embedder().await?);
    let rank = move || {
        store.register(tools).map_err(crp::Error::from)?;
        terminal::clear_bar();
        for text in &queries {
            let offered = ranked(&store, text, arguments.k)?;
            if arguments.json {
                terminal::json(&offered.iter().map(|(_, tool)| tool.name()).collect::<Value>())?;
            } else {
                let lines = offered.iter().map(|(choice, tool)| {
                    format!(
                        "\n  {:.2}  {}  {}",
                        choice.score,
                        brief(tool.name(), 128),
                        brief(tool.description(), 60)
                    )
                });
                output(&format!("{}{}", brief(text, 160), lines.collect::<String>()))?;
            }
        }
        Ok(Exit::Complete)
    };
    tokio::task::spawn_blocking(rank).await?
}

/// The `count` best tools for `text`, however poorly they match.
pub fn ranked(
    store: &dyn CapabilityStore,
    text: &str,
    count: usize,
) -> Result<Vec<(Choice, CapabilityDescriptor)>> {
    let mut query = Query::new(text, count);
    query.fill = true;
    Ok(select(store, &query, &|_| None)?.offered)
}
