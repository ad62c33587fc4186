//! Calls that the runtime can write by itself, for the steps that it adds to a plan.

use std::collections::BTreeSet;

use crp_core::{CapabilityDescriptor, CapabilityId, Operation, PlanStep, ToolCall, text};
use serde_json::Map;

use super::{Desk, desk::Server, names};

/// A step of the runtime's own, with its call if that needs no model.
pub(crate) struct Errand {
    pub step: PlanStep,
    pub call: Option<(CapabilityDescriptor, ToolCall)>,
}

impl Errand {
    pub(crate) fn retrieve(clause: String) -> Self {
        Self { step: PlanStep { operation: Operation::Retrieve, clause }, call: None }
    }

    /// With `subject` as the one argument of `tool`, if there is such a tool.
    fn by(self, tool: Option<&CapabilityDescriptor>, subject: &str) -> Self {
        let call = |tool: &CapabilityDescriptor| {
            let arguments: Map<_, _> =
                tool.required().map(|name| (name.to_owned(), subject.into())).collect();
            (
                tool.clone(),
                ToolCall { tool: tool.capability_id.clone(), arguments: arguments.into() },
            )
        };
        Self { call: tool.map(call), ..self }
    }
}

impl Desk {
    pub(crate) fn read_file(&self, path: &str, near: Option<&str>) -> Errand {
        Errand::retrieve(format!("Read {path}"))
            .by(self.pick(near, |server| server.reader.as_ref()), path)
    }

    pub(crate) fn list_folder(&self, path: &str) -> Errand {
        let lister = self.pick(None, |server| {
            server.overview.as_ref().filter(|tool| tool.required().next().is_some())
        });
        Errand::retrieve(format!("List the files in the {path} folder")).by(lister, path)
    }

    pub(crate) fn read_table(&self, table: &str) -> Errand {
        let query = select_all(table);
        let tool = self.pick(None, |server| server.sql.as_ref()).filter(|_| query.is_some());
        Errand::retrieve(format!("Show all the rows of the {table} table"))
            .by(tool, &query.unwrap_or_default())
    }

    pub(crate) fn list_kind(&self, noun: &str) -> Errand {
        let lister = self.lister_of(noun).filter(|tool| tool.required().next().is_none());
        Errand::retrieve(format!("List every {noun}")).by(lister, "")
    }

    pub(crate) fn look_up_name(&self, name: &str) -> Errand {
        Errand::retrieve(format!("Look up {name}")).by(
            self.pick(None, |server| server.search.as_ref().filter(|_| server.roots.is_empty())),
            name,
        )
    }

    pub(crate) fn make_folder(&self, path: &str, near: Option<&str>) -> Errand {
        let step = PlanStep {
            operation: Operation::Generate,
            clause: format!("Create the folder {path}"),
        };
        Errand { step, call: None }.by(self.pick(near, |server| server.folder_maker.as_ref()), path)
    }

    /// The tool of the server `near`, or else of the only server that has one.
    fn pick(
        &self,
        near: Option<&str>,
        tool: fn(&Server) -> Option<&CapabilityDescriptor>,
    ) -> Option<&CapabilityDescriptor> {
        let own = self.servers.iter().find(|server| Some(server.name.as_str()) == near);
        let mut all = self.servers.iter().filter_map(tool);
        own.and_then(tool).or_else(|| all.next().filter(|_| all.next().is_none()))
    }

    /// Whether `clause` names a repository or database, which `file` is no part of.
    pub(crate) fn names_store_beside(&self, clause: &str, file: &str) -> bool {
        self.servers.iter().filter(|server| server.reader.is_none()).any(|server| {
            let mut roots = server
                .roots
                .iter()
                .filter_map(|root| std::path::Path::new(root).file_name()?.to_str());
            roots.any(|root| names(clause, root) && file.contains('/') && !file.contains(root))
                || server.sql.is_some()
                    && ["database", "table"].iter().any(|word| names(clause, word))
        })
    }

    /// The tool of the same server that creates the kind of thing which `tool` could not find to
    /// add to.
    pub(crate) fn maker_after(
        &self,
        tool: &CapabilityDescriptor,
        error: &str,
    ) -> Option<CapabilityId> {
        let kind = text::terms(error)
            .next()
            .filter(|_| tool.name().starts_with("add") && error.contains("not found"))?;
        let makes_it = |id: &&CapabilityId| {
            let name = self
                .tool(id)
                .map(|tool| text::name_words(tool.name()).join(" "))
                .unwrap_or_default();
            name.starts_with("create ") && text::terms(&name).any(|term| term == kind)
        };
        self.server_of(tool)?.tools.iter().find(makes_it).cloned()
    }

    /// `tool` and the others of its server.
    pub(crate) fn fellows(&self, tool: &CapabilityDescriptor) -> BTreeSet<CapabilityId> {
        let others = self.server_of(tool).into_iter().flat_map(|server| &server.tools);
        others.chain([&tool.capability_id]).cloned().collect()
    }

    /// Whether `tool` is of a server that keeps the user's own files, rows or notes.
    pub(crate) fn keeps_things(&self, tool: &CapabilityDescriptor) -> bool {
        self.server_of(tool).is_some_and(|server| {
            !server.roots.is_empty()
                || [&server.search, &server.reader, &server.sql].iter().any(|tool| tool.is_some())
        })
    }
}

/// `None` unless the name is a plain identifier, so that it cannot be anything more.
pub(super) fn select_all(table: &str) -> Option<String> {
    is_identifier(table).then(|| format!("SELECT * FROM {table}"))
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
