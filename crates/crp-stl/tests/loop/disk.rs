//! A server of files in memory.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crp_core::{SafetyClass::*, *};

use crate::harness::*;

/// Texts by path. A path that ends in a slash is an empty folder.
#[derive(Clone)]
pub struct Disk(Rc<RefCell<BTreeMap<String, String>>>);

impl Disk {
    pub fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(Rc::new(RefCell::new(
            files.into_iter().map(|(path, text)| (path.into(), text.into())).collect(),
        )))
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.borrow().keys().filter(|path| !path.ends_with('/')).cloned().collect()
    }

    pub fn text(&self, path: &str) -> String {
        self.0.borrow()[path].clone()
    }

    /// With a tool that sends a message, and approval in advance.
    pub fn world(&self, profile: CapabilityProfile) -> World {
        let tools = vec![
            tool("disk.list_folder", "List a folder.", ReadOnly, &["path"]),
            tool("disk.read_file", "Read a file.", ReadOnly, &["path"]),
            tool("disk.write_file", "Write a file.", Destructive, &["path", "content"]),
            tool("disk.move_file", "Move a file.", Mutating, &["source", "destination"]),
            tool("disk.delete_file", "Delete a file.", Destructive, &["path"]),
            tool("disk.make_folder", "Make a folder.", Mutating, &["path"]),
            tool("post.send", "Send a message.", Mutating, &["to", "text"]),
        ];
        let disk = self.clone();
        let results: Results = Box::new(move |call| {
            disk.run(call).map(ToolOutput::text).ok_or(ToolError::Failed("no such place".into()))
        });
        let servers = vec![ServerInfo::new("disk"), ServerInfo::new("post")];
        World {
            profile,
            servers,
            results,
            approves_all: true,
            window: 16_384,
            ..World::new(tools, "")
        }
    }

    fn run(&self, call: &ToolCall) -> Option<String> {
        let (mut files, given) =
            (self.0.borrow_mut(), |name: &str| call.arguments[name].as_str().unwrap().to_owned());
        let has_folder = |files: &BTreeMap<String, String>, path: &str| {
            path.rsplit_once('/').is_none_or(|(folder, _)| {
                files.keys().any(|other| other.starts_with(&format!("{folder}/")))
            })
        };
        match call.tool.as_str() {
            "disk.list_folder" => {
                let prefix = if given("path") == "." { String::new() } else { given("path") + "/" };
                let names = files
                    .keys()
                    .filter_map(|path| path.strip_prefix(&prefix))
                    .map(|rest| rest.split_inclusive('/').next().unwrap_or_default());
                let names: BTreeSet<_> = names.collect();
                return (!names.is_empty()).then(|| Vec::from_iter(names).join("\n"));
            }
            "disk.read_file" => return files.get(&given("path")).cloned(),
            "disk.write_file" => has_folder(&files, &given("path"))
                .then(|| drop(files.insert(given("path"), given("content"))))?,
            "disk.move_file" => {
                has_folder(&files, &given("destination")).then_some(())?;
                let text = files.remove(&given("source"))?;
                files.insert(given("destination"), text);
            }
            "disk.delete_file" => drop(files.remove(&given("path"))?),
            "disk.make_folder" => drop(files.insert(given("path") + "/", String::new())),
            _ => {}
        }
        Some("ok".into())
    }
}
