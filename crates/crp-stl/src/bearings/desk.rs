//! Which of each server's tools can orient a step.

use std::{collections::BTreeMap, path::Path};

use crp_core::{CapabilityDescriptor, CapabilityId, Effect, SafetyClass, ServerInfo, text};
use crp_cso::Freshness;

const INSTRUCTIONS_CHARS: usize = 400;

/// What is known about the servers before any call, and which of their tools can tell more.
#[derive(Debug, Clone, Default)]
pub struct Desk {
    working_folder: Option<String>,
    pub(super) servers: Vec<Server>,
    /// Tools of any server that give a list of some kind of thing.
    listers: Vec<CapabilityDescriptor>,
    /// Tools that tell the time now.
    pub(super) clocks: Vec<CapabilityId>,
    pub(super) zones: Vec<String>,
    pub(super) tools: BTreeMap<CapabilityId, CapabilityDescriptor>,
}

#[derive(Debug, Clone)]
pub(super) struct Server {
    pub name: String,
    pub roots: Vec<String>,
    instructions: Option<String>,
    /// Lists what the server holds; takes a path or nothing.
    pub overview: Option<CapabilityDescriptor>,
    /// Describes one of those things by name.
    pub detail: Option<CapabilityDescriptor>,
    /// Searches for any text.
    pub search: Option<CapabilityDescriptor>,
    /// Reads a text file by its path.
    pub reader: Option<CapabilityDescriptor>,
    /// Runs an SQL `SELECT`.
    pub sql: Option<CapabilityDescriptor>,
    /// Makes a folder.
    pub folder_maker: Option<CapabilityDescriptor>,
    pub tools: Vec<CapabilityId>,
}

impl Desk {
    /// Finds each server's look-up tools among `tools`.
    pub fn new(
        working_folder: Option<&Path>,
        servers: &[ServerInfo],
        tools: &[CapabilityDescriptor],
    ) -> Self {
        let server = |info: &ServerInfo| {
            let find = |cues: &str, suits: fn(&CapabilityDescriptor, &[&str]) -> bool| {
                let own = tools
                    .iter()
                    .filter(|tool| tool.server() == Some(&info.name) && only_looks(tool, cues));
                let suitable = own.filter(|tool| suits(tool, &tool.required().collect::<Vec<_>>()));
                // The shortest name is the plainest tool: `list_directory`, not `…_with_sizes`.
                suitable.min_by_key(|tool| tool.name().len()).cloned()
            };
            let own = || tools.iter().filter(|tool| tool.server() == Some(&info.name));
            Server {
                name: info.name.clone(),
                tools: own().map(|tool| tool.capability_id.clone()).collect(),
                reader: find("read cat", |tool, required| {
                    let is_other =
                        |word: &String| text::listed("media binary image directory", word);
                    matches!(required, [name] if is_path_parameter(name))
                        && !text::name_words(tool.name()).iter().any(is_other)
                        && !tool.description().to_lowercase().contains("deprecated")
                }),
                sql: find("read query select", |tool, required| {
                    matches!(required, ["query" | "sql"])
                        && ["SELECT", "SQL"].iter().any(|cue| tool.description().contains(cue))
                }),
                folder_maker: own().find(|tool| makes_folders(tool)).cloned(),
                roots: info.roots.iter().map(|root| root.display().to_string()).collect(),
                instructions: info
                    .instructions
                    .as_ref()
                    .map(|advice| text::one_line(advice, INSTRUCTIONS_CHARS)),
                overview: find("list ls", |_, required| {
                    required.len() <= 1 && required.iter().all(|name| is_path_parameter(name))
                }),
                detail: find("describe schema columns", |_, required| required.len() == 1),
                // The user's words go only to a tool that promises to keep them to itself.
                search: find("search find lookup", |tool, required| {
                    let private =
                        tool.is_closed_world() && tool.safety_class() == SafetyClass::ReadOnly;
                    private
                        && matches!(required, [name] if text::listed("query q term text name search keyword", name))
                }),
            }
        };
        Self {
            working_folder: working_folder.map(|folder| folder.display().to_string()),
            servers: servers.iter().map(server).collect(),
            listers: tools.iter().filter(|tool| lists(tool)).cloned().collect(),
            clocks: tools
                .iter()
                .filter(|tool| {
                    tool.name().contains("time") && Freshness::of(tool) == Freshness::Realtime
                })
                .map(|tool| tool.capability_id.clone())
                .collect(),
            zones: Vec::new(),
            tools: tools.iter().map(|tool| (tool.capability_id.clone(), tool.clone())).collect(),
        }
    }

    /// Adds the names of the time zones, so that the runtime can copy the one that a city is in.
    #[must_use]
    pub fn with_time_zones(self, names: impl IntoIterator<Item = String>) -> Self {
        // The rest are old aliases, such as "US/Central" and "Japan".
        let regions = "Africa America Antarctica Asia Atlantic Australia Europe Indian Pacific UTC";
        let is_current =
            |name: &String| text::listed(regions, name.split('/').next().unwrap_or_default());
        Self { zones: names.into_iter().filter(is_current).collect(), ..self }
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &CapabilityId> {
        self.tools.keys()
    }

    pub(crate) fn tool(&self, id: &CapabilityId) -> Option<&CapabilityDescriptor> {
        self.tools.get(id)
    }

    /// The tool that lists things of the kind `noun`.
    pub(crate) fn lister_of(&self, noun: &str) -> Option<&CapabilityDescriptor> {
        let kind = text::terms(noun).last()?;
        let has_kind = |words: &str| text::terms(words).any(|term| term == kind);
        let named =
            self.listers.iter().find(|tool| has_kind(&text::name_words(tool.name()).join(" ")));
        let described = |tool: &&CapabilityDescriptor| {
            text::sentences(tool.description()).take(1).any(has_kind)
        };
        named.or_else(|| self.listers.iter().find(described))
    }

    pub(super) fn server_of(&self, tool: &CapabilityDescriptor) -> Option<&Server> {
        self.servers.iter().find(|server| Some(server.name.as_str()) == tool.server())
    }

    /// What holds for `tool` without any look-up. A model that `has_paths` to copy is not told
    /// the folder, which it would only put in front of them.
    pub(super) fn standing_notes(
        &self,
        tool: &CapabilityDescriptor,
        has_paths: bool,
    ) -> impl Iterator<Item = String> + use<> {
        let server = self.server_of(tool);
        let roots = server.map(|server| server.roots.join(", ")).filter(|roots| !roots.is_empty());
        let place = if let Some((name, _)) =
            tool.parameters().find(|(name, _)| is_root_parameter(name))
        {
            roots.or_else(|| self.working_folder.clone()).map(|roots| format!("{name} is {roots}"))
        } else if !has_paths && tool.parameters().any(|(name, _)| is_path_parameter(name)) {
            roots
                .or_else(|| self.working_folder.clone())
                .map(|roots| format!("Paths are relative to {roots}"))
        } else {
            None
        };
        place.into_iter().chain(server.and_then(|server| server.instructions.clone()))
    }
}

/// Whether the name has one of `cues` and no hint of a change. A tool with no annotations is
/// classed as destructive; it can still be used, but the gate will ask first.
fn only_looks(tool: &CapabilityDescriptor, cues: &str) -> bool {
    let words = text::name_words(tool.name());
    matches!(tool.safety_class(), SafetyClass::ReadOnly | SafetyClass::Destructive)
        && tool.dependencies.is_empty()
        && words.iter().take(2).any(|word| text::listed(cues, word))
        && Effect::of_tool(tool) != Some(Effect::Change)
        && words.iter().all(|word| Effect::of_verb(word) != Some(Effect::Change))
        && (tool.safety_class() == SafetyClass::ReadOnly
            || Effect::of_tool(tool) == Some(Effect::Read))
}

/// By its name: `list_kilns`, or `get_kilns` with nothing to fill in.
fn lists(tool: &CapabilityDescriptor) -> bool {
    let words = text::name_words(tool.name());
    let is_plural =
        words.last().is_some_and(|word| word.ends_with('s')) && tool.required().next().is_none();
    Effect::of_tool(tool) == Some(Effect::Read)
        && !tool.required().any(is_path_parameter)
        && (is_plural || words.iter().any(|word| text::listed("list all", word)))
}

pub(crate) fn makes_folders(tool: &CapabilityDescriptor) -> bool {
    let name = text::name_words(tool.name()).join("_");
    text::listed(
        "mkdir create_directory create_folder create_dir make_directory make_folder",
        &name,
    ) && matches!(tool.required().collect::<Vec<_>>()[..], [name] if is_path_parameter(name))
}

pub(crate) fn is_path_parameter(name: &str) -> bool {
    let words = text::name_words(name);
    !is_root_parameter(name)
        && words.last().is_some_and(|word| {
            text::listed("path file filename filepath dir directory folder", word)
        })
}

/// An argument that says where a tool works, rather than what it works on.
pub(crate) fn is_root_parameter(name: &str) -> bool {
    match &text::name_words(name)[..] {
        [place, kind] => {
            text::listed("repo repository root project workspace working", place)
                && text::listed("path dir directory root", kind)
        }
        [word] => word == "cwd",
        _ => false,
    }
}
