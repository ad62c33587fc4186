//! Holds the examples in the manual, in the released manual and in `--help` to what the command takes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{CommandFactory, Parser, error::ErrorKind};
use crp::mcp::{McpConfig, Variables};
use regex::Regex;

use crate::{arguments::Cli, config::Config};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "compatibility/released-manual.md"].map(|page| root.join(page));
    let pages = pages.chain(others).filter(|path| path.extension().unwrap() == "md");
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let block = Regex::new(&format!(r"(?s)```{language}\r?\n(.*?)```")).unwrap();
    let of =
        |text: String| Vec::from_iter(block.captures_iter(&text).map(|found| found[1].to_owned()));
    pages().into_iter().flat_map(|(_, text)| of(text)).collect()
}

#[test]
fn every_command_line_is_one_that_it_takes() {
    let (mut scripts, mut count) = (blocks("sh"), 0);
    for command in Cli::command().get_subcommands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(&format!("crp {}", command.get_name())), "{command} has no example");
        scripts.push(help);
    }
    for line in scripts.join("\n").replace("\\\n", " ").lines() {
        let words = shlex::split(line).unwrap_or_default();
        for command in words.split(|word| ["|", ">", "&"].contains(&&**word)) {
            if command.first().is_some_and(|program| program == "crp") {
                let refused = Cli::try_parse_from(command)
                    .err()
                    .filter(|error| error.kind() != ErrorKind::DisplayHelp);
                assert!(refused.is_none(), "{line}: {}", refused.unwrap());
                count += 1;
            }
        }
    }
    assert!(count > 50);
}

#[test]
fn every_configuration_is_one_that_it_reads() {
    for text in blocks("toml") {
        if text.starts_with("contract") {
            crp_harness::Catalog::parse([("the manual", &*text)]).unwrap();
        } else if !text.starts_with("[dependencies]") {
            Config::parse(&text, "/crp.toml".as_ref()).unwrap();
        }
    }
    for text in blocks("jsonc?")
        .iter()
        .filter(|text| text.contains("mcpServers") && text.contains("command"))
    {
        let config = McpConfig::parse(&text.replace("${", "{"), &Variables::default()).unwrap();
        assert_eq!(config.problems, []);
    }
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(['`', '\''], "")
    };
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}
