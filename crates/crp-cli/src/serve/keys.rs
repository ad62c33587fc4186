//! A gateway's API keys, each with its tenant.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;
use crp::protocol::chain::sha256_hex;

use crate::{exit::bad_input, files, store::Tenant};

const LEAST_CHARS: usize = 16;

#[derive(Args)]
pub struct KeyOptions {
    /// Answer only to this API key; keys of one tenant share sessions and knowledge, and no others do
    #[arg(
        long,
        value_name = "[TENANT:]KEY",
        env = "CRP_API_KEYS",
        hide_env_values = true,
        value_delimiter = ','
    )]
    api_key: Vec<String>,
    /// The same, for each line of this file
    #[arg(long, value_name = "FILE")]
    api_keys: Option<PathBuf>,
}

impl KeyOptions {
    /// No error has a key in it.
    pub fn read(&self) -> Result<BTreeMap<String, Tenant>> {
        let (mut keys, typed) = (BTreeMap::new(), self.api_key.iter().map(String::as_str));
        add(&mut keys, typed)
            .map_err(|(at, problem)| bad_input(format!("in API key {at}: {problem}")))?;
        if let Some(path) = &self.api_keys {
            let (text, name) = (files::text(path)?.replace("\r\n", "\n"), path.display());
            add(&mut keys, text.split(['\n', '\r']))
                .map_err(|(at, problem)| bad_input(format!("in {name}, line {at}: {problem}")))?;
            if keys.is_empty() {
                return Err(bad_input(format!("{name} has no keys")));
            }
        }
        Ok(keys)
    }
}

fn add<'a>(
    keys: &mut BTreeMap<String, Tenant>,
    lines: impl Iterator<Item = &'a str>,
) -> Result<(), (usize, &'static str)> {
    for (line, at) in
        lines.map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
    {
        let (key, tenant) = parse(line).map_err(|problem| (at, problem))?;
        if *keys.entry(key.into()).or_insert(tenant.clone()) != tenant {
            return Err((at, "this key is already another tenant's"));
        }
    }
    Ok(())
}

fn parse(line: &str) -> Result<(&str, Tenant), &'static str> {
    let words = Vec::from_iter(line.split([':', ' ', '\t']).filter(|word| !word.is_empty()));
    let (tenant, key) = match words[..] {
        [key] => (format!("key-{}", &sha256_hex(key)[..16]), key),
        [tenant, key] => (tenant.into(), key),
        _ => return Err("write KEY or TENANT:KEY"),
    };
    // What a bearer token may have (RFC 6750).
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "-._~+/".contains(c);
    match key.trim_end_matches('=') {
        key if !key.chars().all(is_fit) => {
            Err("write KEY or TENANT:KEY, where a key has only letters, digits and -._~+/")
        }
        key if key.len() < LEAST_CHARS => {
            Err("a key needs 16 characters or more; `openssl rand -hex 24` makes one")
        }
        _ => Ok((key, tenant.parse()?)),
    }
}

#[test]
fn a_line_is_a_key_however_it_is_typed_or_else_says_what_is_wrong() {
    let read = |text: &str| {
        let mut keys = BTreeMap::new();
        add(&mut keys, text.replace("KEY", "0123456789abcdef==").lines()).map(|()| keys)
    };
    let clean = read("ada:KEY").unwrap();
    assert_eq!(clean["0123456789abcdef=="].name(), "ada");
    for text in ["# ours\n\n Ada : KEY ", "ADA\tKEY", "ada KEY\nada:KEY"] {
        assert_eq!(read(text).unwrap(), clean);
    }
    for (text, named) in [
        ("ada=KEY", "TENANT:KEY"),
        ("ada:short", "16"),
        ("../a:KEY", "name"),
        ("a:KEY\nb:KEY", "another"),
    ] {
        assert!(read(text).unwrap_err().1.contains(named), "{text}");
    }
}
