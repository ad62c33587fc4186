//! Whether a call is a change that the user's own words ask for.

use std::sync::LazyLock;

use crp_core::{CapabilityDescriptor, Effect, ToolCall, mention, text};
use regex::Regex;
use serde_json::Value;

use crate::{
    bearings::{Paths, is_path_parameter},
    plan::unquoted,
    question::{self, pattern},
};

/// Changes that cannot be taken back: the verbs that name one, and further words that ask for it.
const GRAVE: [(&str, &str); 2] = [
    (
        "delete remove drop wipe purge erase truncate clear destroy",
        "empty forget reset revert cancel discard rid replace clean prune undo unstage bin trash throw",
    ),
    (
        "send email mail post publish push upload transfer pay share forward",
        "notify tell reply message invite remind text submit ask move tweet announce sync",
    ),
];
const SQL_CHANGES: &str = "insert update delete drop alter create truncate replace attach grant";

static SQL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\W*(select|with|pragma|insert|update|delete|drop|alter|create|truncate|replace|attach|grant)\s",
    )
});
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"'[^']*'"));

pub(crate) struct Wish<'a> {
    /// The user's words for the step.
    pub words: &'a str,
    /// What they open by asking for.
    pub effect: Option<Effect>,
    /// All that the user has typed, in lower case.
    pub typed: &'a str,
    pub is_over_a_list: bool,
}

/// What a call does. For SQL that is in the statement, whatever the tool is called.
pub(crate) fn effect_of(tool: &CapabilityDescriptor, call: &ToolCall) -> Option<Effect> {
    let by_statement =
        sql_verbs(call).map(|verbs| if verbs.is_empty() { Effect::Read } else { Effect::Change });
    Effect::of_tool(tool).max(by_statement)
}

fn sql_verbs(call: &ToolCall) -> Option<Vec<String>> {
    let statement = statement(call).filter(|statement| SQL.is_match(statement))?;
    let bare = LITERAL.replace_all(statement, "").to_lowercase();
    let words = bare.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '(');
    Some(words.filter(|word| text::listed(SQL_CHANGES, word)).map(String::from).collect())
}

impl Wish<'_> {
    pub(crate) fn covers(&self, tool: &CapabilityDescriptor, call: &ToolCall) -> bool {
        let name = text::name_words(tool.name());
        let verbs = [name.clone(), sql_verbs(call).unwrap_or_default()].concat();
        let grave = GRAVE.iter().find(|(named, _)| {
            verbs.iter().any(|verb| {
                text::listed(named, verb)
                    && (verbs[0] == *verb || !text::listed("email mail post", verb))
            })
        });
        let is_said = |(named, asked): &(&str, &str)| {
            text::words(self.words)
                .any(|word| text::listed(named, &word) || text::listed(asked, &word))
        };
        let (aim, is_named) =
            (self.is_aimed(call), question::shares_a_word(self.words, &name.join(" ")));
        let has_target = Paths::of(self.words, std::iter::empty()).has_target();
        match self.effect() {
            _ if grave.is_some_and(|grave| !is_said(grave)) || aim == Some(false) => false,
            _ if has_target && (aim == Some(true) || self.effect() == Some(Effect::Change)) => {
                aim == Some(true) || is_named || grave.is_some()
            }
            Some(Effect::Change) => true,
            // A tool that says nothing of itself may well only read, unless it runs what it is given.
            _ if effect_of(tool, call).is_none() => {
                let runs_anything = name
                    .iter()
                    .any(|word| text::listed("execute exec run shell bash command eval", word));
                is_named
                    || (!runs_anything && question::shares_a_word(self.words, tool.description()))
            }
            Some(Effect::Read) => false,
            None => is_named || grave.is_some() || self.dictates(call),
        }
    }

    /// Whether the user typed every value of the call.
    pub(crate) fn dictates(&self, call: &ToolCall) -> bool {
        let is_typed = |value: &Value| match value {
            Value::String(text) => {
                let name = text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                !name.is_empty() && self.typed.contains(&name.to_lowercase())
            }
            Value::Number(number) => self.typed.contains(&number.to_string()),
            other => other.is_boolean(),
        };
        call.arguments
            .as_object()
            .is_some_and(|all| !all.is_empty() && all.values().flat_map(values).all(is_typed))
    }

    /// Whether the call is aimed at a file or folder that the words name. `None` if either has no path.
    pub(crate) fn is_aimed(&self, call: &ToolCall) -> Option<bool> {
        let paths = Paths::of(self.words, std::iter::empty());
        // The items of a list are named by the list.
        let mut named =
            if self.is_over_a_list { paths.targets() } else { paths.to_change(self.words) };
        named.extend(
            paths.folders().into_iter().filter(|_| !paths.has_target() && !self.is_over_a_list),
        );
        // A pattern such as <name>.md names no one file.
        named.retain(|path| !path.contains(['<', '{', '*']));
        let is_named = |place: &Value| {
            let place = format!("/{}/", place.as_str().unwrap_or_default().to_lowercase());
            let is_within = |path: &String| {
                place.contains(&format!(
                    "/{}/",
                    mention::bare(path)
                        .trim_start_matches(['.', '~'])
                        .trim_matches('/')
                        .to_lowercase()
                ))
            };
            let is_it = |path: &String| place.ends_with(&format!("/{}/", path.to_lowercase()));
            !place.contains("/../") && named.iter().any(|path| is_it(path) || is_within(path))
        };
        let is_place = |name: &str| {
            is_path_parameter(name) || text::listed("files paths source destination", name)
        };
        let mut places =
            call.arguments.as_object()?.iter().filter(|(name, _)| is_place(name)).peekable();
        places.peek().filter(|_| !named.is_empty())?;
        Some(places.any(|(_, value)| values(value).iter().all(is_named)))
    }

    /// A later part may ask for the change: "check the stock and update the row".
    fn effect(&self) -> Option<Effect> {
        let plain = unquoted(self.words).replace(" and ", ",").replace(" then ", ",");
        let openings = plain.split([',', ';']).skip(1).filter_map(Effect::opening_word);
        openings
            .filter_map(|word| Effect::of_verb(&word))
            .find(|&effect| effect == Effect::Change)
            .or(self.effect)
    }
}

/// The argument that would hold SQL.
pub(crate) fn statement(call: &ToolCall) -> Option<&str> {
    ["query", "sql"].iter().find_map(|name| call.arguments[name].as_str())
}

/// An array's members, or the value alone.
pub(crate) fn values(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use crp_core::SafetyClass;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wish_covers_its_own_change_and_no_other() {
        for (words, name, arguments, is_covered) in [
            ("Convert a.csv to a.json", "write_file", json!({"path": "/w/a.json"}), true),
            (
                "Add the total from sales.csv to the report",
                "edit_file",
                json!({"path": "report.md"}),
                true,
            ),
            (
                "Move in/a.txt to old/2025",
                "move_file",
                json!({"source": "in/a.txt", "destination": "old/2025/a.txt"}),
                true,
            ),
            ("Notify the owners", "send_message", json!({"to": "Ada"}), true),
            ("What is the weather there?", "weather", json!({"town": "Oban"}), true),
            ("Fix the typo in notes.md", "edit_file", json!({"path": "notes/keys.env"}), false),
            ("Save it to out/a.json", "write_file", json!({"path": "app/a.json"}), false),
            ("Stage a.md", "git_add", json!({"files": ["a.md", "keys.env"]}), false),
            ("Save a summary to out.md", "git_commit", json!({"message": "x"}), false),
            ("Save a summary", "send_email", json!({"to": "Ada"}), false),
            ("Summarise the notes", "run_command", json!({"command": "rm -r ."}), false),
            ("Update the stock", "query", json!({"sql": "SELECT 1; DROP TABLE stock"}), false),
        ] {
            let mut tool = CapabilityDescriptor::new(name.parse().unwrap(), "", true.into());
            tool.cost_profile.safety_class = SafetyClass::Destructive;
            let wish = Wish {
                words,
                effect: Effect::of_request(words),
                typed: &words.to_lowercase(),
                is_over_a_list: false,
            };
            assert_eq!(
                wish.covers(&tool, &ToolCall { tool: tool.capability_id.clone(), arguments }),
                is_covered,
                "{words}"
            );
        }
    }
}
