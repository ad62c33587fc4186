//! Finds "for each X in Y" in a clause, and words the step for one item.

use std::sync::LazyLock;

use crp_core::{
    Effect,
    mention::{self, MentionKind},
    text,
};
use crp_cso::Item;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::Picking;
use crate::{
    plan::{PASTED, unquoted},
    question::{self, pattern},
};

static QUANTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?<lead>\b(?:for|go through|look through|loop over|look at) )?\b(?<word>each|every|all)\b(?: one\b)?(?: of\b)?(?: (?:the|my|our)\b)?(?<back> (?:them|those|these)\b)?",
    )
});
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?: listed| mentioned| named)? (?:in|from|under|inside|of) (?:the |my |our )?(?<place>[^\s,;?]*[^\s,;?.])(?: (?<kind>folder|directory|table|file)\b)?",
    )
});
static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^ (that|which|whose|where|older|newer|larger|smaller|bigger|over|containing|starting|beginning|ending|named|called|matching|created|modified|with (\S+ in (the|their|its) name|(an? )?(\w+ )+(over|under|above|below|of|than)|status))\b[^,;]*?(?<end>[,;]| in | into | to |\.?$|\. )",
    )
});
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[<{](\w[\w ]*)[>}]"));
/// Words that end the name of the items.
const AFTER_NOUN: &str = "beginning called containing ending except inside listed matching mentioned named older newer starting under using";
const PERIODS: &str = "day days week month year time hour minute morning evening night other \
    monday tuesday wednesday thursday friday saturday sunday weekday weekend";
/// What is done to a file's text in one go.
const EDITING_VERBS: &str = "capitalise capitalize change clear correct delete edit fix mark number remove replace reword rewrite sort tick";
/// Places that are no folder.
const NOT_FOLDERS: &str =
    "list result results turn order parallel repo repository database db memory total use progress";
/// What one SQL statement does to all rows at once.
const SQL_VERBS: &str = "add change clear count decrease delete double drop erase get give increase list lower mark raise \
    reduce remove reset set show sum update";

/// An instruction with a gap for an item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    before: String,
    after: String,
    pub picking: Picking,
    pub source: Source,
}

/// Where the items are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Source {
    Folder(String),
    File(String),
    Table(String),
    /// With a tool that lists such things.
    Kind,
    /// In the latest result.
    Earlier,
    /// In the request.
    Listed,
}

impl Source {
    /// Whether it is a folder whose name does not look like a path.
    fn is_bare_word(&self) -> bool {
        matches!(self, Self::Folder(name) if mention::path(name).is_none())
    }
}

/// What the words of a clause are read against.
pub(crate) struct Setting<'a> {
    pub effect: Option<Effect>,
    /// Whether a tool lists folders.
    pub has_folders: bool,
    /// Whether a tool lists this kind of thing.
    pub has_lister: &'a dyn Fn(&str) -> bool,
    /// Whether an earlier result is a list of this kind of thing.
    pub is_about_earlier: &'a dyn Fn(&str) -> bool,
}

impl Shape {
    pub(super) fn listed(before: &str, after: &str, noun: &str) -> Self {
        let picking = Picking { noun: noun.into(), ..Picking::default() };
        Self { before: before.into(), after: after.into(), picking, source: Source::Listed }
    }

    /// Reads each file of the latest result, which is a listing.
    pub(crate) fn read_each_file(question: &str) -> Self {
        let picking = Picking { noun: "file".into(), about: question.into(), ..Picking::default() };
        Self { before: "Read ".into(), after: String::new(), picking, source: Source::Earlier }
    }

    /// `None` if one call can do the whole clause.
    pub(crate) fn of(clause: &str, setting: &Setting<'_>) -> Option<Self> {
        let changes = setting.effect != Some(Effect::Read);
        let blanked = unquoted(clause);
        let own = &blanked[..PASTED.find(&blanked).map_or(blanked.len(), |mark| mark.start())];
        let found = QUANTIFIER.captures(own)?;
        let (start, noun_start) = (found.get_match().start(), found.get_match().end());
        let mut end = noun_start + noun_length(&own[noun_start..]);
        let noun = own[noun_start..end].trim();
        let is_all = found["word"].eq_ignore_ascii_case("all");
        let is_back = found.name("back").is_some();
        let is_a_rate = own[..start].trim_end().ends_with(|c: char| c.is_ascii_digit());
        let is_period =
            noun.split(' ').next().is_some_and(|word| text::listed(PERIODS, &word.to_lowercase()));
        if is_period || (noun.is_empty() && !is_back && (is_all || is_a_rate)) {
            return None;
        }

        let mut condition = take_condition(clause, own, &mut end);
        let place = PLACE.captures(&own[end..]).filter(|place| place.get_match().start() == 0);
        let is_of_files = ["file", "folder"].iter().any(|word| noun.contains(word));
        let source = place.as_ref().and_then(|place| source_at(place, &clause[end..], is_of_files));
        let source = match source
            .filter(|source| !is_back && (setting.has_folders || !source.is_bare_word()))
        {
            Some(source) => {
                end += place.map_or(0, |place| place.get_match().end());
                condition.push_str(&take_condition(clause, own, &mut end));
                source
            }
            None if (is_back || !is_all) && (setting.is_about_earlier)(noun) => Source::Earlier,
            None => {
                match path_beside(&own[..start], &own[end..]).filter(|_| !is_all) {
                    Some(path) if path.kind == MentionKind::File => Source::File(path.text.into()),
                    Some(path) => Source::Folder(path.text.into()),
                    None if (setting.has_lister)(noun) => {
                        // "In staging" is then a condition, though perhaps not one that can be met.
                        condition.extend(place.map(|place| place[0].to_owned()));
                        Source::Kind
                    }
                    None => return None,
                }
            }
        };

        let mut before = clause[..start].to_owned();
        if let Source::File(place) | Source::Folder(place) = &source
            && place.contains(['.', '/'])
        {
            before = text::sentences(&format!("{before}_"))
                .filter(|sentence| !sentence.contains(place.as_str()) || sentence.ends_with('_'))
                .collect::<Vec<_>>()
                .join(" ");
            before.pop();
        }
        let mut after = &clause[end..];
        if let Source::File(place) | Source::Folder(place) = &source
            && let Some(pointer) = text::sentences(after).skip(1).find(|sentence| {
                sentence.ends_with(place.as_str()) || sentence.ends_with(&format!("{place}."))
            })
        {
            after = after.strip_suffix(pointer).unwrap_or(after).trim_end();
        }
        let rest = format!("{before} {after}");
        let lead = found.name("lead").map(|_| if before.is_empty() { "For " } else { "for " });
        let verb = Effect::opening_word(&rest).unwrap_or_default();
        let needs_no_loop = match source {
            Source::Table(_) => {
                question::file_in(&rest).is_none() && (!changes || text::listed(SQL_VERBS, &verb))
            }
            Source::File(_)
                if lead.is_none()
                    && text::listed(EDITING_VERBS, &verb)
                    && !before.contains(" for ") =>
            {
                true
            }
            Source::File(_) if is_all => !changes,
            _ if changes => false,
            Source::Kind if is_all => {
                question::wanted(&rest).is_empty() || question::wants_names(clause)
            }
            _ => {
                verb == "search"
                    || (question::wanted(&rest).is_empty()
                        && text::listed("list show find what which tell give", &verb))
            }
        };
        let picking = Picking {
            noun: noun.into(),
            condition,
            hints: unquoted(&rest).into(),
            about: String::new(),
            is_strict: changes,
        };
        (!needs_no_loop).then(|| Self {
            before: before + lead.unwrap_or_default(),
            after: after.into(),
            picking,
            source,
        })
    }

    /// The instruction for one item. A row's cells follow on a line of their own.
    pub(crate) fn word(&self, item: &Item) -> String {
        let fill = |text| {
            PLACEHOLDER.replace_all(text, |name: &Captures<'_>| {
                match item.field(&name[1].replace(' ', "_")) {
                    Some(value) => value.to_owned(),
                    None if item.is_row => name[0].to_owned(),
                    None => {
                        item.field("stem").or(item.field("id")).unwrap_or(&item.label).to_owned()
                    }
                }
            })
        };
        let noun = self.picking.noun.rsplit(' ').next().unwrap_or_default().trim_end_matches('s');
        let name = match (
            item.field("path").filter(|_| !item.is_row),
            item.field("id").filter(|_| !item.is_row),
        ) {
            (Some(path), _) if path.contains(' ') => format!("the file \"{path}\""),
            (Some(path), _) => path.to_owned(),
            (_, Some(id)) if !self.wants_titles() => id.to_owned(),
            // These nouns would make a tool for tables seem the right one.
            _ if text::listed("row record entry line item", noun) => item.label.clone(),
            _ => format!("{noun} {}", item.label),
        };
        let instruction = format!("{}{}{}", fill(&self.before), name.trim(), fill(&self.after));
        // Where the request says which cells go where, a small model would copy the others in too.
        let body = self.body();
        let is_named = |field: &str| {
            text::name_words(field).iter().any(|word| {
                word.len() > 2 && PLACEHOLDER.replace_all(&body, "").to_lowercase().contains(word)
            })
        };
        let is_spelt_out =
            PLACEHOLDER.is_match(&body) && item.fields.iter().any(|(field, _)| is_named(field));
        let details = item
            .fields
            .iter()
            .filter(|(field, _)| item.is_row && (!is_spelt_out || is_named(field)));
        let details: Vec<_> = details
            .map(|(field, value)| format!("{field}: {}", text::one_line(value, 120)))
            .collect();
        if details.is_empty() {
            instruction
        } else {
            format!("{instruction}\n({})", text::shorten(&details.join(", "), 600))
        }
    }

    /// Whether its folder is only a word that follows "in", and may be something else.
    pub(crate) fn is_place_a_guess(&self) -> bool {
        self.source.is_bare_word() && !self.picking.noun.contains("file")
    }

    /// Whether a line is wanted for more than the code in it.
    pub(crate) fn wants_titles(&self) -> bool {
        text::says(&self.body(), "title titles description summary text")
    }

    /// The instruction without any item.
    pub(crate) fn body(&self) -> String {
        format!("{} {}", self.before, self.after)
    }
}

/// A path before the items, or in a later sentence that only says where they are.
fn path_beside<'a>(before: &'a str, after: &'a str) -> Option<mention::Mention<'a>> {
    let later = text::sentences(after)
        .skip(1)
        .filter(|sentence| Effect::of_request(sentence) != Some(Effect::Change));
    std::iter::once(before).chain(later).flat_map(str::split_whitespace).find_map(mention::path)
}

/// The length of the few words that open `rest` and name the items.
fn noun_length(rest: &str) -> usize {
    let mut length = 0;
    for word in rest.strip_prefix(' ').unwrap_or_default().split(' ').take(3) {
        let bare = word.trim_end_matches([',', '.', ';', '?', ':', '!']);
        let lower = bare.to_lowercase();
        // After the noun of "for each file delete it" comes a verb.
        let is_verb = length > 0
            && Effect::of_verb(&lower).is_some()
            && !text::listed("note record commit email", &lower);
        if bare.is_empty()
            || is_verb
            || text::is_stop_word(&lower)
            || text::listed(AFTER_NOUN, &lower)
            || bare.contains(['\'', '’', '\n'])
        {
            break;
        }
        length += 1 + bare.len();
        if bare != word {
            break;
        }
    }
    length
}

fn take_condition(clause: &str, blanked: &str, end: &mut usize) -> String {
    let Some(found) = CONDITION.captures(&blanked[*end..]) else { return String::new() };
    let start = *end;
    *end += found.name("end").map_or(0, |mark| mark.start());
    clause[start..*end].into()
}

/// `words` is the clause from where `place` was matched, with its quotations.
fn source_at(place: &Captures<'_>, words: &str, is_of_files: bool) -> Option<Source> {
    let name =
        words[place.name("place")?.range()].trim_matches(['"', '\'', '`', '“', '”']).to_owned();
    let kind = place.name("kind").map(|kind| kind.as_str().to_lowercase());
    Some(match (kind.as_deref(), mention::path(&name).map(|path| path.kind)) {
        (Some("table"), _) => Source::Table(name),
        (_, Some(MentionKind::File)) => Source::File(name),
        (Some("folder" | "directory"), _) if text::listed("this current working", &name) => {
            Source::Folder(".".into())
        }
        (Some(_), _) | (_, Some(_)) => Source::Folder(name),
        _ if text::is_stop_word(&name)
            || text::listed(NOT_FOLDERS, &name)
            || place[0].starts_with(" of") =>
        {
            return None;
        }
        _ if !is_of_files && !name.starts_with(char::is_lowercase) => return None,
        _ => Source::Folder(name),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(clause: &str) -> Option<Shape> {
        let has_lister = &|noun: &str| noun.contains("kiln");
        Shape::of(
            clause,
            &Setting {
                effect: Effect::of_request(clause),
                has_folders: true,
                has_lister,
                is_about_earlier: &|_| false,
            },
        )
    }

    #[test]
    fn the_item_takes_the_place_of_the_list() {
        let row = Item::row(vec![("code".into(), "G-1".into()), ("hue".into(), "teal".into())]);
        for (clause, item, source, worded) in [
            (
                "Copy all the photos in new to old/2025.",
                Item::path("new/a.png"),
                Source::Folder("new".into()),
                "Copy new/a.png to old/2025.",
            ),
            (
                "Book a slot for each order in todo.md",
                Item::line("K-7 Big urn"),
                Source::File("todo.md".into()),
                "Book a slot for K-7",
            ),
            (
                "For every row in the glazes table, write tags/<code>.md",
                row,
                Source::Table("glazes".into()),
                "For G-1, write tags/G-1.md\n(code: G-1, hue: teal)",
            ),
            (
                "How hot is each oven? They are in ovens.md",
                Item::line("north"),
                Source::File("ovens.md".into()),
                "How hot is oven north?",
            ),
            ("How hot is every kiln?", Item::line("north"), Source::Kind, "How hot is kiln north?"),
        ] {
            let shape = shape(clause).expect(clause);
            assert_eq!((&shape.source, shape.word(&item).as_str()), (&source, worded));
        }
    }

    #[test]
    fn what_one_call_can_do_is_no_loop() {
        for clause in [
            "Delete all the rows with status lost from the orders table",
            "Double the price of every row in the glazes table",
            "How many jars for each town in the sales table?",
            "List all the files in notes/old",
            "List every kiln",
            "Remind me every day",
            "Fix all the typos in notes.md",
            "Commit all the changes in my repo",
            "Write \"for each file in src\" to a.txt",
        ] {
            assert_eq!(shape(clause), None, "{clause}");
        }
    }
}
