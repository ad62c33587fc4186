//! What bearings add to a frame: notes, and the values that an argument may take.

use std::{collections::BTreeSet, sync::LazyLock};

use crp_core::{CapabilityDescriptor, Effect, mention, text};
use regex::Regex;

use super::{
    Bearings, Desk, Paths, Purpose, Sighting,
    desk::{is_path_parameter, is_root_parameter},
    names,
};

static HOW_MANY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:how many|count the|number of) \w+(?: \w+)?")
        .expect("the pattern is valid")
});

impl Bearings {
    /// What to tell the model before it fills in the arguments of the `offered` tools.
    pub(crate) fn notes(
        &self,
        desk: &Desk,
        clause: &str,
        offered: &[CapabilityDescriptor],
        with_overview: bool,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for server in offered.iter().filter_map(|tool| desk.server_of(tool)) {
            let seen = || {
                self.sightings
                    .iter()
                    .filter(|seen| seen.server == server.name && seen.note.is_some())
            };
            let named = |seen: &&Sighting| matches!(&seen.purpose, Purpose::Detail(subject) | Purpose::Search(subject) | Purpose::Locate(_, subject) if clause.contains(subject) || names(clause, subject));
            // The particulars of what the user named are worth more than a list of everything.
            let particulars: Vec<_> = seen().filter(named).collect();
            // Once the step's folder is known, the names beside it only end up in the path.
            let lists_folder =
                server.overview.as_ref().is_some_and(|tool| tool.required().next().is_some());
            let with_overview = with_overview
                && !(lists_folder
                    && self.items_named(&server.name, clause).any(|item| !item.contains('.')));
            let overview = seen().filter(|seen| {
                with_overview && particulars.is_empty() && seen.purpose == Purpose::Overview
            });
            notes.extend(
                particulars.iter().copied().chain(overview).filter_map(|seen| seen.note.clone()),
            );
        }
        if offered
            .iter()
            .any(|tool| tool.description().contains("SQL") && self.counts_rows(tool, clause))
        {
            notes.push("count with SELECT COUNT(*)".into());
        }
        let names_path = clause.split_whitespace().any(|word| mention::path(word).is_some());
        notes.extend(
            offered
                .iter()
                .flat_map(|tool| desk.standing_notes(tool, names_path || !notes.is_empty()))
                .collect::<Vec<_>>(),
        );
        let mut seen = BTreeSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        notes
    }

    /// What holds for the `offered` tools without a look-up, and has not been taken before.
    pub(crate) fn take_standing_notes(
        &mut self,
        desk: &Desk,
        offered: &[CapabilityDescriptor],
    ) -> Vec<String> {
        let notes = offered.iter().flat_map(|tool| desk.standing_notes(tool, false));
        notes.filter(|note| self.standing.insert(note.clone())).collect()
    }

    /// The only sensible values of an argument, so that the runtime copies one and the model does
    /// not retype it. Empty if the argument should be left to the model. Unless the clause
    /// `stands_alone`, it may mean a path that an earlier step found.
    pub(crate) fn known_values(
        &self,
        desk: &Desk,
        clause: &str,
        tool: &CapabilityDescriptor,
        parameter: &str,
        stands_alone: bool,
    ) -> Vec<String> {
        let Some(server) = desk.server_of(tool) else { return Vec::new() };
        let paths = Paths::of(clause, self.items_named(&server.name, clause));
        let is_search =
            server.search.as_ref().is_some_and(|search| search.capability_id == tool.capability_id);
        let on_files = text::name_words(tool.name()).iter().any(|word| word == "file");
        if is_root_parameter(parameter) && !server.roots.is_empty() {
            [server.roots.clone(), paths.folders()].concat()
        } else if is_path_parameter(parameter) && Effect::of_tool(tool) == Some(Effect::Read) {
            // With nothing named, a listing or a search starts at the top.
            Some(paths.existing())
                .filter(|named| !named.is_empty() || on_files || !stands_alone)
                .unwrap_or_else(|| server.roots.clone())
        } else if on_files && is_path_parameter(parameter) {
            paths.to_change(clause)
        } else if on_files && matches!(parameter, "source" | "src") {
            paths.sources()
        } else if on_files && matches!(parameter, "destination" | "dest") {
            Vec::from_iter(paths.destination())
        } else if parameter == "pattern"
            && tool.description().contains("glob")
            && Effect::of_tool(tool) == Some(Effect::Read)
        {
            Vec::from_iter(Paths::glob(clause))
        } else if is_search && tool.required().any(|name| name == parameter) {
            self.names_found(&server.name, clause).map(String::from).collect()
        } else {
            Vec::new()
        }
    }

    /// The folders of the server of `tool` that `clause` names.
    pub(crate) fn folders(
        &self,
        desk: &Desk,
        tool: &CapabilityDescriptor,
        clause: &str,
    ) -> Vec<String> {
        let server = desk.server_of(tool).map_or("", |server| &server.name);
        Paths::of(clause, self.items_named(server, clause)).folders()
    }

    /// Whether `clause` asks how many rows there are, and not for a quantity kept in one.
    fn counts_rows(&self, tool: &CapabilityDescriptor, clause: &str) -> bool {
        let is_rows = |counted: &str| text::says(counted, "rows records entries");
        let is_table =
            |counted| self.items_named(tool.server().unwrap_or_default(), counted).next().is_some();
        HOW_MANY
            .find(clause)
            .is_some_and(|counted| is_rows(counted.as_str()) || is_table(counted.as_str()))
    }
}
