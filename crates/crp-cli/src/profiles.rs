//! `crp profiles`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use crp_harness::{
    Catalog, Fault, Harness,
    catalog::{Profile, SHIPPED},
};
use serde_json::{Value, json};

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
        terminal::json(&Value::from_iter(
            listed.iter().map(|(profile, lacks)| row(profile, lacks)),
        ))?;
    } else {
        terminal::output(
            &Vec::from_iter(listed.iter().map(|(profile, lacks)| entry(profile, lacks))).join("\n"),
        )?;
    }
    Ok(Exit::Complete)
}

fn row(profile: &Profile, lacks: &[Fault]) -> Value {
    let Profile { id, version, description, enabled, readiness, reason, rein, model, .. } = profile;
    json!({
        "id": id, "version": version, "description": description, "enabled": enabled, "readiness": readiness,
        "reason": reason, "rein": rein, "model": model, "sandbox": profile.sandbox.kind(),
        "tools": Vec::from_iter(profile.tools.keys()), "lacks": lacks,
    })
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
