//! Brings the words of requests and the words of tools together.
//!
//! People name things ("notes/plan.md", "the orders table") where tools name kinds ("file", "SQL
//! query"), and use everyday words where tools use technical ones.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use crp_core::{
    CapabilityDescriptor, Effect,
    mention::{self, MentionKind},
    text,
};

/// Everyday words, and what tool descriptions say for them.
const THESAURUS: &[(&str, &str)] = &[
    ("folder folders subfolder dir", "directory"),
    ("repo repos repository", "git repository"),
    ("row rows database db", "database sql query"),
    ("column columns fields", "schema table describe"),
    ("remember remembered memorise memorize told recall forget", "memory knowledge"),
    ("remember memorise memorize note", "add"),
    ("add", "insert"),
    ("stage", "add staging"),
    ("hash sha", "show revision"),
    ("new", "create"),
    ("set change modify correct fix", "update"),
    ("remove erase forget wipe drop", "delete"),
    ("save store put", "write"),
    ("find look locate where somewhere mention mentions", "search"),
    ("last latest recent history", "log"),
    ("untracked uncommitted modified", "status"),
    ("big large bytes permissions", "size info metadata"),
    ("now today date clock", "current time"),
    ("plus minus times multiply multiplied divide divided percent sum squared", "calculate"),
];
/// Phrases whose own words mislead. "The orders table" is where rows are, not a table to create.
static REPHRASINGS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (r"(?i)\b(the|my|our) (\w+) table\b", "$1 $2 database rows"),
        (r"(?i)\bmake (an?)\b", "create $1"),
        (r"(?i)\b(what|which) files (are|do)\b", "list directory files $2"),
        (
            r"(?i)\b(?:look at |find )?the (?:newest|latest|oldest|first|last) file in\b",
            "list the files in",
        ),
        (r"[0-9]( ?[+*×÷^]| [-/x]|% of) ?[0-9(]", "$0 (calculate) "),
    ]
    .map(|(phrase, plainer)| (Regex::new(phrase).expect("the pattern is valid"), plainer))
});
/// What a word from the thesaurus counts for beside one that the user wrote.
const IMPLIED: f64 = 0.7;
/// What a word counts for in a tool's name, first sentence and other text.
const WEIGHTS: [f64; 3] = [2.0, 1.0, 0.3];

/// A request as it is searched for.
pub(crate) struct Wording {
    pub text: String,
    pub terms: BTreeMap<String, f64>,
}

pub(crate) fn of_request(request: &str) -> Wording {
    // What is in a path says nothing of the tool: "logs/app.log" is no request for a git log.
    let kind_of = |word| mention::path(word).map(|path| path.kind);
    let general = |word| match kind_of(word) {
        Some(MentionKind::File) => "file",
        Some(_) => "directory",
        None => word,
    };
    let mut text = request.split_whitespace().map(general).collect::<Vec<_>>().join(" ");
    for (phrase, plainer) in &*REPHRASINGS {
        text = phrase.replace_all(&text, *plainer).into_owned();
    }
    let words: Vec<_> = text::words(&text).collect();
    let has = |list: &str| words.iter().any(|word| text::listed(list, word));
    let mut implied: Vec<_> = THESAURUS
        .iter()
        .filter(|(everyday, _)| has(everyday))
        .map(|(_, technical)| *technical)
        .collect();
    if Effect::of_request(request) != Some(Effect::Change) {
        // To ask about a thing is to ask for it to be read.
        let names_file =
            request.split_whitespace().any(|word| kind_of(word) == Some(MentionKind::File));
        implied.extend(
            (names_file && !implied.contains(&"size info metadata"))
                .then_some("read text contents"),
        );
        implied.extend((!names_file && has("directory folder")).then_some("list"));
        implied.extend(
            (has("row rows database") && !has("tables column columns")).then_some("read select"),
        );
    }

    let mut terms: BTreeMap<_, _> =
        implied.iter().flat_map(|words| text::terms(words)).map(|term| (term, IMPLIED)).collect();
    terms.extend(text::terms(&text).map(|term| (term, 1.0)));
    if !implied.is_empty() {
        text = format!("{text} ({})", implied.join(" "));
    }
    Wording { text, terms }
}

pub(crate) fn of_tool(tool: &CapabilityDescriptor) -> Wording {
    let spaced = |name: &str| text::name_words(name).join(" ");
    let name = spaced(tool.name());
    let mut sentences = text::sentences(tool.description());
    let purpose = format!(
        "{} {} {}",
        sentences.next().unwrap_or_default(),
        tool.serves_intents.join(" "),
        spaced(tool.server().unwrap_or_default())
    );
    let parameters = tool.parameters().flat_map(|(name, schema)| {
        [spaced(name), schema["description"].as_str().unwrap_or_default().into()]
    });
    let details = sentences.map(String::from).chain(parameters).collect::<Vec<_>>().join(" ");

    let mut terms = BTreeMap::new();
    for (part, weight) in [&name, &purpose, &details].into_iter().zip(WEIGHTS) {
        text::terms(part).for_each(|term| *terms.entry(term).or_default() += weight);
    }
    Wording {
        text: text::one_line(
            &format!("{name}: {} {}", tool.description(), tool.serves_intents.join(" ")),
            400,
        ),
        terms,
    }
}
