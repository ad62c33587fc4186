//! What a person at the desk would know, and a small model would otherwise invent: the folders
//! that a server works in, what its tables hold, whether it has heard of a name.
//!
//! Nothing here knows a particular server. Look-up tools are recognised by their names and
//! arguments, and each look-up passes the gate like any other call.

mod advice;
mod desk;
mod errands;
mod paths;
mod zones;

use std::{collections::BTreeSet, sync::LazyLock};

use crp_core::{
    CapabilityDescriptor, CapabilityId, ToolCall,
    mention::{self, MentionKind},
    text,
};
use crp_cso::Document;
pub use desk::Desk;
use desk::Server;
pub(crate) use desk::{is_path_parameter, is_root_parameter, makes_folders};
pub(crate) use errands::Errand;
pub(crate) use paths::Paths;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Map;

/// The most look-ups that are kept at a time.
const MAX_PROBES: usize = 16;
/// The most names searched for, and items described, for one step.
const MAX_SUBJECTS: usize = 2;
/// The most names kept from one listing, and the most of them that a note shows.
const MAX_ITEMS: usize = 1000;
const ITEMS_SHOWN: usize = 20;
/// How much of a look-up's result is read.
const READ_BYTES: usize = 256 * 1024;

/// The `name` fields of records, in JSON or in Python's print of it.
static NAME_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"["'](?:\w+_)?name["']\s*:\s*["']([^"']+)["']"#).expect("the pattern is valid")
});

/// The look-ups made so far in a run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bearings {
    sightings: Vec<Sighting>,
    /// The notes that took no look-up, and have been given.
    standing: BTreeSet<String>,
}

/// A look-up to make.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub tool: CapabilityDescriptor,
    pub call: ToolCall,
    purpose: Purpose,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Purpose {
    /// What the server holds.
    Overview,
    /// What one of those things is made of.
    Detail(String),
    /// Whether the server knows a name.
    Search(String),
    /// Which column of this table holds this name or code.
    Locate(String, String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Sighting {
    server: String,
    purpose: Purpose,
    items: Vec<String>,
    /// What was learnt, for the model; `None` if nothing was.
    note: Option<String>,
}

impl Bearings {
    /// The next search for a name in `clause`. These come before tools are picked.
    pub(crate) fn next_search(&self, desk: &Desk, clause: &str) -> Option<Probe> {
        let names = mention::mentions(clause)
            .into_iter()
            .filter(|mention| mention.kind == MentionKind::Name);
        names.take(MAX_SUBJECTS).find_map(|name| {
            desk.servers.iter().find_map(|server| {
                self.probe(server.search.as_ref()?, name.text, Purpose::Search(name.text.into()))
            })
        })
    }

    /// The next look at what the servers of the `offered` tools hold.
    pub(crate) fn next_survey(
        &self,
        desk: &Desk,
        clause: &str,
        offered: &[CapabilityDescriptor],
    ) -> Option<Probe> {
        // If the best tool takes no arguments, there is nothing to get wrong.
        offered.first()?.parameters().next()?;
        offered.iter().filter_map(|tool| desk.server_of(tool)).find_map(|server| {
            let overview = server.overview.as_ref()?;
            if overview.required().any(is_path_parameter) && !Paths::may_be_incomplete(clause) {
                return None;
            }
            let root = server.roots.first().map_or(".", String::as_str);
            self.probe(overview, root, Purpose::Overview).or_else(|| {
                let detail = server.detail.as_ref()?;
                let mut named = self.items_named(&server.name, clause).take(MAX_SUBJECTS);
                named.find_map(|item| {
                    self.probe(detail, item, Purpose::Detail(item.into())).or_else(|| {
                        self.locating_queries(server, item, clause)?.take(MAX_SUBJECTS).find_map(
                            |(value, query)| {
                                self.probe(
                                    server.sql.as_ref()?,
                                    &query,
                                    Purpose::Locate(item.into(), value.into()),
                                )
                            },
                        )
                    })
                })
            })
        })
    }

    /// Each name or code in `clause` that does not follow the name of one of the table's columns,
    /// and the query for a row that has it. Neither kind of word can hold a quotation mark.
    fn locating_queries<'a>(
        &'a self,
        server: &Server,
        table: &str,
        clause: &'a str,
    ) -> Option<impl Iterator<Item = (&'a str, String)>> {
        let columns = &self.sighting(&server.name, &Purpose::Detail(table.into()))?.items;
        let names = mention::mentions(clause)
            .into_iter()
            .filter(|mention| mention.kind == MentionKind::Name)
            .map(|name| name.text);
        let codes =
            clause.split_whitespace().map(mention::bare).filter(|word| mention::is_code(word));
        let is_unplaced = move |value: &&str| {
            let before = clause
                .split(value)
                .next()
                .and_then(|before| before.split_whitespace().last())
                .unwrap_or_default();
            // After "to" comes a new value, which no row has yet.
            before != "to" && columns.iter().all(|column| !column.eq_ignore_ascii_case(before))
        };

        let plain: Vec<_> = columns
            .iter()
            .map(String::as_str)
            .filter(|column| errands::is_identifier(column))
            .collect();
        let (all, plain) =
            (errands::select_all(table).filter(|_| !plain.is_empty())?, plain.join(", "));
        Some(
            codes
                .chain(names)
                .filter(is_unplaced)
                .map(move |value| (value, format!("{all} WHERE '{value}' IN ({plain}) LIMIT 1"))),
        )
    }

    fn probe(&self, tool: &CapabilityDescriptor, subject: &str, purpose: Purpose) -> Option<Probe> {
        let done = self.sighting(tool.server()?, &purpose).is_some();
        let arguments: Map<_, _> =
            tool.required().map(|name| (name.to_owned(), subject.into())).collect();
        let call = ToolCall { tool: tool.capability_id.clone(), arguments: arguments.into() };
        (!done && self.sightings.len() < MAX_PROBES).then(|| Probe {
            tool: tool.clone(),
            call,
            purpose,
        })
    }

    /// Keeps what a probe returned, or that it returned nothing. Gives what was learnt.
    pub(crate) fn record(&mut self, probe: Probe, result: Option<&str>) -> Option<String> {
        let server = probe.tool.server().unwrap_or_default().to_owned();
        let result = result.unwrap_or_default().trim();
        let result = &result[..result.floor_char_boundary(READ_BYTES)];
        let items = items(result);
        let list = || text::shorten(&items[..items.len().min(ITEMS_SHOWN)].join(", "), 400);
        let note = match &probe.purpose {
            Purpose::Locate(table, value) => {
                let row = Document::new(result)
                    .items("")
                    .next()
                    .map(|row| row.fields)
                    .unwrap_or_default();
                let column = row.into_iter().find(|(_, cell)| cell == value);
                column.map(|(column, _)| format!("find it in {table} with {column} = '{value}'"))
            }
            _ if items.is_empty() => None,
            Purpose::Overview if probe.tool.required().next().is_some() => {
                Some(format!("The working folder, \".\", holds: {}", list()))
            }
            Purpose::Overview => Some(format!("{server} has: {}", list())),
            Purpose::Detail(item) => Some(format!("{item} has the fields: {}", list())),
            Purpose::Search(name) => {
                let result = result.to_lowercase();
                let found = result.contains(&name.to_lowercase())
                    && !result.starts_with("no ")
                    && !result.contains("not found");
                found.then(|| format!("{name} already exists in {server}"))
            }
        };
        self.sightings.push(Sighting { server, purpose: probe.purpose, items, note: note.clone() });
        note
    }

    /// Forgets all that was learnt, because a call may have changed it. A look-up that gave nothing is not made again.
    pub(crate) fn forget(&mut self) {
        self.sightings.retain(|sighting| sighting.note.is_none());
    }

    /// The servers that are known to hold something that `clause` names.
    pub(crate) fn favoured_servers(&self, desk: &Desk, clause: &str) -> BTreeSet<String> {
        let names_root = |server: &Server| {
            let mut folders = server
                .roots
                .iter()
                .filter_map(|root| std::path::Path::new(root).file_name()?.to_str());
            folders.any(|folder| names(clause, folder))
        };
        let favoured = desk.servers.iter().filter(|server| {
            names_root(server) || self.names_found(&server.name, clause).next().is_some()
        });
        favoured.map(|server| server.name.clone()).collect()
    }

    /// The search tools that have found a name in `clause`.
    pub(crate) fn favoured_tools(&self, desk: &Desk, clause: &str) -> BTreeSet<CapabilityId> {
        let finders = desk
            .servers
            .iter()
            .filter(|server| self.names_found(&server.name, clause).next().is_some());
        finders.filter_map(|server| Some(server.search.as_ref()?.capability_id.clone())).collect()
    }

    fn names_found<'a>(
        &'a self,
        server: &'a str,
        clause: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        self.sightings
            .iter()
            .filter(move |seen| seen.server == server && seen.note.is_some())
            .filter_map(move |seen| match &seen.purpose {
                Purpose::Search(name) if clause.contains(name) => Some(name.as_str()),
                _ => None,
            })
    }

    fn sighting(&self, server: &str, purpose: &Purpose) -> Option<&Sighting> {
        self.sightings.iter().find(|seen| seen.server == server && seen.purpose == *purpose)
    }

    fn items_named<'a>(
        &'a self,
        server: &str,
        clause: &'a str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        let items = self.sighting(server, &Purpose::Overview).map_or(&[][..], |seen| &seen.items);
        items.iter().map(String::as_str).filter(move |item| names(clause, item))
    }
}

/// Whether `item` is a word of `clause`, in the singular or the plural.
pub(crate) fn names(clause: &str, item: &str) -> bool {
    let singular = |word| str::trim_end_matches(word, ['s', '/']);
    clause
        .split_whitespace()
        .map(mention::bare)
        .any(|word| word.len() > 2 && singular(word).eq_ignore_ascii_case(singular(item)))
}

/// The names in a listing: the `name` of each record, each string of an array, or each line.
fn items(listing: &str) -> Vec<String> {
    let mut items: Vec<_> =
        NAME_FIELD.captures_iter(listing).map(|record| record[1].to_owned()).collect();
    if items.is_empty() {
        let untagged = |line: &str| {
            line.trim_start_matches(['-', '*', ' '])
                .rsplit("] ")
                .next()
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        items = serde_json::from_str(listing)
            .unwrap_or_else(|_| listing.lines().map(untagged).collect());
    }
    items.retain(|item| item.contains(char::is_alphanumeric) && !item.starts_with('.'));
    items.iter().take(MAX_ITEMS).map(|item| text::one_line(item, 100)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn listings_in_common_styles_give_the_same_names() {
        for listing in [
            r#"[{"table_name": "kilns", "rows": 3}, {"table_name": "glazes"}]"#,
            "[{'name': 'kilns', 'pk': None}, {'name': 'glazes'}]",
            r#"["kilns", "glazes"]"#,
            "[FILE] .hidden\r\n[DIR] kilns\r\n\r\n- glazes",
        ] {
            assert_eq!(super::items(listing), ["kilns", "glazes"], "{listing}");
        }
    }
}
