//! `crp profiles`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use crp_harness::{
    Catalog, Fault, Harness,
    catalog::{Profile, SHIPPED},
};

use crate::{
    exit::{Exit, bad_input},
    terminal::{self, brief},
};

#[derive(Args)]
pub struct CatalogOptions {
    /// A folder of .toml files, in place of the catalogue that is built in
    #[arg(long, alias = "catalogue", value_name = "DIR")]
    catalog: Option<PathBuf>,
}

#[derive(Args)]
pub struct Profiles {
    #[command(flatten)]
    catalog: CatalogOptions,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Print the catalogue that is built in, to begin your own from
    #[arg(long, exclusive = true)]
    shipped: bool,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Listed<'a> {
    id: &'a str,
    version: String,
    description: &'a str,
    enabled: bool,
    readiness: crp_harness::catalog::Readiness,
    reason: &'a str,
    rein: &'a str,
    model: &'a str,
    sandbox: &'a str,
    tools: Vec<&'a String>,
    /// What stands in its way on this machine.
    lacks: &'a [Fault],
}

impl<'a> Listed<'a> {
    fn of(profile: &'a Profile, lacks: &'a [Fault]) -> Self {
        let Profile { id, description, reason, rein, model, .. } = profile;
        let (version, enabled, readiness) =
            (profile.version.to_string(), profile.enabled, profile.readiness);
        let (sandbox, tools) = (profile.sandbox.kind(), profile.tools.keys().collect());
        Self {
            id,
            version,
            description,
            enabled,
            readiness,
            reason,
            rein,
            model,
            sandbox,
            tools,
            lacks,
        }
    }
}

impl CatalogOptions {
    pub fn load(&self) -> Result<Catalog, Fault> {
        self.catalog.as_deref().map_or_else(|| Ok(Catalog::shipped()), Catalog::load)
    }
}

pub async fn list(arguments: Profiles) -> Result<Exit> {
    if arguments.shipped {
        return terminal::output(SHIPPED.trim_end()).map(|()| Exit::Complete);
    }
    let (harness, mut listed) =
        (Harness::new(arguments.catalog.load().map_err(bad_input)?), Vec::new());
    for profile in harness.catalog().profiles() {
        listed.push((profile, harness.lacks(profile).await));
    }
    if arguments.json {
        terminal::json(&Vec::from_iter(
            listed.iter().map(|(profile, lacks)| Listed::of(profile, lacks)),
        ))?;
    } else {
        terminal::output(
            &Vec::from_iter(listed.iter().map(|(profile, lacks)| entry(profile, lacks))).join("\n"),
        )?;
    }
    Ok(Exit::Complete)
}

fn entry(profile: &Profile, lacks: &[Fault]) -> String {
    let Profile { id, version, description, enabled, readiness, reason, rein, model, .. } = profile;
    let tools = profile.tools.keys().map(|name| format!(", tools {name}"));
    let uses = format!(
        "rein {rein}, model {model}, sandbox {}{}",
        profile.sandbox.kind(),
        String::from_iter(tools)
    );
    let lines = [("", description), ("uses", &uses), ("why", reason)];
    let lines = lines.into_iter().chain(lacks.iter().map(|lack| ("lacks", &lack.message)));
    let lines = lines
        .filter(|(_, text)| !text.is_empty())
        .map(|(label, text)| format!("\n  {label:6}{}", brief(text, 400)));
    let enabled = if *enabled { "enabled" } else { "disabled" };
    format!("{id} {version}: {enabled}, {readiness}{}", String::from_iter(lines))
}
