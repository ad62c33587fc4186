//! The each move, up to the point where every item's calls are known.

use crp_core::{
    CapabilityDescriptor, CapabilityId, Effect, EventData, FinishReason, ModelReply, ToolCall,
    random_id, recovery, schema::closed, text,
};
use crp_cso::{Item, ItemEnding, Record, excerpt};
use serde_json::{Value, json};

use super::{
    Advance, Run,
    frames::{Prompt, capabilities},
    moves::{MAX_CALLS, Reply},
    state::{Consultation, Decision, Each, Offered, Selection, State},
};
use crate::{
    Environment,
    agenda::TaskKind,
    batch::{Batch, List, Origin, PAGE, Planned, Stage},
    findings::{Held, Kind, marked, quotation},
    frame::{
        moves::{Move, Offer},
        prompt::Form,
    },
    inventory::{Role, call_at, path_parameters},
    lesson,
    lookup::Need,
    pattern,
};

/// The most files of a folder that the runtime reads by itself.
const MAX_FILES_READ: u64 = 200;
/// A small model writes the calls of so few items one by one, which it does better than a pattern.
const MAX_ONE_BY_ONE: u64 = 12;
const WRITTEN_CHARS: usize = 2000;

impl Run {
    /// Goes through the rows of the held result `name`: all of them, or those that the model is to `choose`.
    pub(super) fn begin_list(
        &mut self,
        name: &str,
        tools: Vec<CapabilityId>,
        choose: bool,
    ) -> Advance {
        let Some(held) = self.findings.named(name).cloned() else {
            return self.refuse(format!("no result is held as {}", text::one_line(name, 60)));
        };
        self.accept("each", &held.name);
        let selection = if choose {
            Selection::Choosing { next: 0, chosen: Vec::new() }
        } else {
            Selection::All
        };
        self.go_through(&held, List::new(tools), selection, Origin::Model)
    }

    /// Reads every file of `folder`, if there are not too many and nobody need be asked.
    pub(super) fn read_files(&mut self, folder: &Held, env: &Environment<'_>) -> Advance {
        let server = folder.place.as_ref().and_then(|(server, _)| env.inventory.server(server));
        let Some(reader) = server.and_then(|server| env.inventory.in_role(server, Role::Reader))
        else {
            return Ok(());
        };
        let call = call_at(reader, "{{path}}", json!({}));
        if folder.rows > MAX_FILES_READ || !self.may_read_unasked(&call, env)? {
            return Ok(());
        }
        let list = List { pattern: vec![call], ..List::new(vec![reader.capability_id.clone()]) };
        self.go_through(folder, list, Selection::All, Origin::Runtime)
    }

    fn go_through(
        &mut self,
        source: &Held,
        mut list: List,
        selection: Selection,
        origin: Origin,
    ) -> Advance {
        self.findings.mark_used(|held| held.name == source.name);
        list.place = source.place.clone().filter(|_| source.kind != Kind::File);
        let source = source.scratch_id.clone();
        self.go(State::Listing(
            Each {
                source,
                list,
                is_listed: false,
                page: [].into(),
                selection,
                is_one_by_one: false,
                previous: None,
                origin,
            }
            .into(),
        ))
    }

    pub(super) fn prepare_list(&mut self, mut each: Each, env: &Environment<'_>) -> Advance {
        let List { id, total, written, .. } = each.list.clone();
        let next = match each.selection.clone() {
            selection if !each.is_listed => {
                let only = if let Selection::Only(only) = selection { Some(only) } else { None };
                return self.consult(
                    Consultation::OfState,
                    Need::List { list: id, scratch_id: each.source, only },
                );
            }
            Selection::Choosing { next, chosen }
                if next >= total
                    && (chosen.is_empty() || chosen.len() as u64 == total)
                    && self.may_read_contents(&each) =>
            {
                return self.choose_by_contents(&each);
            }
            Selection::Choosing { next, chosen } if next >= total => {
                (each.selection, each.is_listed, each.list.id) =
                    (Selection::Only(chosen), false, random_id("lst_", 8));
                return self.go(State::Listing(each.into()));
            }
            Selection::Choosing { next, .. } => next,
            _ if total == 0 => return self.on_no_items(each.origin),
            _ if written >= total || !each.list.pattern.is_empty() => {
                let stage =
                    if each.list.tools.is_empty() { Stage::Ready } else { Stage::Unchecked };
                return self.go(State::Acting(
                    Batch { stage, ..Batch::over(each.list, each.origin) }.into(),
                ));
            }
            _ => written,
        };
        let Some(item) = each.page.front() else {
            return self.consult(
                Consultation::OfState,
                Need::Items { list: id, range: next..next + PAGE },
            );
        };
        let shown = format!(
            "The item to deal with now:\n{}",
            quotation(&self.describe(item, self.full_allowance() / 2))
        );
        if let Selection::Choosing { .. } = each.selection {
            self.ask_which(&each, env)
        } else if each.list.tools.is_empty() {
            self.check_iterations()?;
            let prompt = Prompt::new(
                Form::Text,
                "Do that for this one item. Reply only with what you write for it.",
            );
            self.ask(Some(Decision::OfState), Prompt { subject: Some(shown), ..prompt }, env)
        } else if let Some((server, path)) = self.file_to_edit(&each, env) {
            self.ask_for_item_edits(&server, &path, env)
        } else {
            self.ask_for_item_calls(&each, item, shown, env)
        }
    }

    /// The server and the path of the next item, if a small model is to patch each of a few files.
    fn file_to_edit(&self, each: &Each, env: &Environment<'_>) -> Option<(String, String)> {
        let ([id], (server, _)) = (&each.list.tools[..], each.list.place.as_ref()?) else {
            return None;
        };
        let is_a_patcher = |tool: &&CapabilityDescriptor| {
            Role::Patcher.suits(tool) && tool.server() == Some(server)
        };
        env.inventory
            .tool(id)
            .filter(is_a_patcher)
            .filter(|_| each.is_one_by_one && !self.is_free())?;
        Some((server.clone(), each.page.front()?.field("path")?.into()))
    }

    pub(super) fn on_listed(&mut self, mut each: Each, total: Result<u64, String>) -> Advance {
        let total = match total {
            Ok(total) => total,
            Err(problem) => {
                return self.set_back(format!("The list could not be made: {problem}."));
            }
        };
        (each.list.total, each.is_listed) = (total, true);
        if !matches!(each.selection, Selection::Choosing { .. }) {
            each.selection = Selection::All;
            each.is_one_by_one = !self.is_free() && total <= MAX_ONE_BY_ONE;
            self.journal.note(EventData::ItemsListed { total });
        }
        self.go(State::Listing(each.into()))
    }

    pub(super) fn on_page_to_prepare(&mut self, each: Each, items: Vec<Item>) -> Advance {
        if items.is_empty() {
            return self.set_back("The list is no longer kept.".into());
        }
        self.go(State::Listing(Each { page: items.into(), ..each }.into()))
    }

    /// A small model takes all of the files or none when their names do not tell.
    fn may_read_contents(&self, each: &Each) -> bool {
        let is_a_folder = self
            .findings
            .all()
            .iter()
            .any(|held| held.scratch_id == each.source && held.kind == Kind::Folder);
        is_a_folder && !self.is_free() && !self.task().progress.needs_contents
    }

    fn choose_by_contents(&mut self, each: &Each) -> Advance {
        let folder = self
            .findings
            .all()
            .iter()
            .find(|held| held.scratch_id == each.source)
            .map(|held| (held.name.clone(), false));
        (self.progress().needs_contents, self.progress().list) = (true, folder);
        self.go(State::Working)
    }

    fn on_no_items(&mut self, origin: Origin) -> Advance {
        if origin == Origin::Model {
            let held = self.derive(
                "each",
                "going through the list".into(),
                Kind::Query,
                "No item was meant, so nothing was done.".into(),
            );
            self.findings.add(held);
            if self.task().kind == TaskKind::Change {
                self.changes.note_nothing_to_do();
                self.agenda.finish_task();
            } else {
                self.progress().has_no_list = true;
            }
        }
        self.go(State::Working)
    }

    /// An item's fields, in about `max_bytes`.
    fn describe(&self, item: &Item, max_bytes: usize) -> String {
        let is_implied = |name: &str| {
            name == "name" && item.field("path").is_some_and(|path| path.ends_with(&item.label))
        };
        let fields = item.fields.iter().filter(|(name, _)| !is_implied(name));
        let fields = fields.map(|(name, value)| {
            format!(
                "{name}: {}",
                excerpt(value, &self.cue_words(), max_bytes).text.replace('\n', "; ")
            )
        });
        text::shorten(&Vec::from_iter(fields).join(", "), max_bytes + 200)
    }

    /// The first items of the page that fit in a frame, each with a label of its own and a line.
    fn candidates(&self, each: &Each) -> Vec<(String, String)> {
        let (mut shown, mut room) = (Vec::<(String, String)>::new(), self.full_allowance() * 3 / 5);
        for item in &each.page {
            let is_taken = shown.iter().any(|(label, _)| *label == item.label);
            let label = if is_taken {
                format!("{} (row {})", item.label, shown.len() + 1)
            } else {
                item.label.clone()
            };
            let is_news =
                |(name, value): &(String, String)| name != "path" || !value.ends_with(&item.label);
            let rest = Item::row(
                item.fields.iter().skip(1).filter(|field| is_news(field)).cloned().collect(),
            );
            let line = format!(
                "- {label}{}{}",
                if rest.fields.is_empty() { "" } else { " | " },
                self.describe(&rest, self.full_allowance() / 5)
            );
            if line.len() > room && !shown.is_empty() {
                break;
            }
            room = room.saturating_sub(line.len());
            shown.push((label, line));
        }
        shown
    }

    fn ask_which(&mut self, each: &Each, env: &Environment<'_>) -> Advance {
        let mut candidates = self.candidates(each);
        // A heading over bullet points is none of them.
        if candidates.iter().any(|(label, _)| label.starts_with("- ") || label.starts_with("* ")) {
            candidates.retain(|(label, _)| !label.trim_start_matches('#').starts_with(' '));
        }
        let (labels, lines): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        let chosen = json!({"type": "array", "items": {"type": "string", "enum": labels}, "maxItems": labels.len()});
        let schema = closed(json!({"items": {"anyOf": [chosen, {"type": "null"}]}}));
        let shown = lines.join("\n");
        self.note_injection(&shown);
        let subject = |run: &Self, bytes: usize| {
            let is_other = |held: &Held| !held.is_used && held.kind != Kind::Folder;
            format!(
                "{}Items:\n{}\n\n{}Task: {}",
                run.quoted(is_other, bytes / 4),
                marked(shown.clone()),
                run.days_sought().unwrap_or_default(),
                run.words_for_a_list()
            )
        };
        self.ask_after(&lesson::CHOOSE, Decision::OfState, &subject, &schema, env)
    }

    /// The model's choice among items, or its text or edits for one.
    pub(super) fn on_item_reply(
        &mut self,
        mut each: Each,
        reply: &ModelReply,
        json: &Value,
        env: &Environment<'_>,
    ) -> Advance {
        let shown = self.candidates(&each);
        let Selection::Choosing { next, chosen } = &mut each.selection else {
            let Some((server, path)) = self.file_to_edit(&each, env) else {
                return self.on_item_text(each, reply);
            };
            let calls = self.calls_for_item_edits(&server, &path, &json["edits"], env)?;
            return self.keep_item_calls(each, calls);
        };
        let labels = match json.get("items") {
            Some(Value::Array(labels))
                if labels.iter().all(|label| shown.iter().any(|(own, _)| label == own)) =>
            {
                labels
            }
            Some(Value::Null) if self.is_free() => {
                return self.set_back(
                    "The items do not show which are meant. Look that up, or finish.".into(),
                );
            }
            Some(Value::Null)
                if self.may_read_contents(&each)
                    || (self.task().progress.sought.is_some()
                        && !self.task().progress.needs_contents) =>
            {
                return self.choose_by_contents(&each);
            }
            Some(Value::Null) => return self.fetch_what_tells_items_apart(),
            _ => return self.refuse(r#"it needs "items", from those that are shown"#.into()),
        };
        self.accept("items", &json["items"].to_string());
        chosen.extend(
            shown
                .iter()
                .zip(*next..)
                .filter(|((label, _), _)| labels.iter().any(|own| own == label))
                .map(|(_, position)| position),
        );
        *next += shown.len() as u64;
        each.page.drain(..shown.len());
        self.go(State::Listing(each.into()))
    }

    fn on_item_text(&mut self, mut each: Each, reply: &ModelReply) -> Advance {
        let ending = match recovery::without_thinking(&reply.text).trim() {
            "" => return self.refuse("it was empty".into()),
            written
                if reply.finish != FinishReason::Stop
                    || written.chars().count() > WRITTEN_CHARS =>
            {
                ItemEnding::Failed("its text was too long".into())
            }
            written => ItemEnding::Done(written.into()),
        };
        self.progress().refusals.clear();
        self.journal.totals.iterations += 1;
        let Some(item) = each.page.pop_front() else { return Ok(()) };
        let position = each.list.written;
        each.list.written += 1;
        self.note_item_ended(&mut each.list, position, item.label, ending);
        self.close_pass("direct-generation")?;
        self.go(State::Listing(each.into()))
    }

    fn ask_for_item_calls(
        &mut self,
        each: &Each,
        item: &Item,
        shown: String,
        env: &Environment<'_>,
    ) -> Advance {
        let tools: Vec<&CapabilityDescriptor> =
            each.list.tools.iter().filter_map(|id| env.inventory.tool(id)).collect();
        if tools.len() < each.list.tools.len() {
            return self.set_back("A tool for the list is no longer there.".into());
        }
        let notes = self.notes(&tools, env)?;
        let offers = Vec::from_iter(match self.is_free() {
            true => (!each.is_one_by_one).then_some(Offer::OneByOne),
            false => (self.may_fetch_for_items(each, env) && self.may_offer_a_fetch(tools[0], env))
                .then_some(Offer::LookUp),
        });
        let mut tools = capabilities(&tools, &offers);
        if let ([id], [shown]) = (&each.list.tools[..], &mut tools[..])
            && let Some((tool, fields)) = env
                .inventory
                .tool(id)
                .zip(shown.input_schema.get_mut("properties").and_then(Value::as_object_mut))
            && self.task().progress.setback.is_none()
        {
            self.keep_to_what_is_given(tool, fields);
        }
        let max_calls = if self.is_free() { MAX_CALLS } else { tools.len() };
        let (subject, question) = if each.is_one_by_one {
            if let Some((tool, path)) = each
                .list
                .tools
                .first()
                .and_then(|id| env.inventory.tool(id))
                .zip(item.field("path").filter(|_| each.list.place.is_some()))
            {
                self.narrow_mover(tool, path, &mut tools[0].input_schema, env)?;
            }
            let previous = each.previous.as_ref().map(|(label, arguments)| {
                format!(
                    "For {label} the arguments were {}\n",
                    text::shorten(&arguments.to_string(), 400)
                )
            });
            (
                previous.unwrap_or_default() + &shown,
                "Make the call for this one item, and no other.".to_owned(),
            )
        } else {
            tools
                .iter_mut()
                .for_each(|tool| tool.input_schema = pattern::loosened(&tool.input_schema));
            if let ([id], [shown]) = (&each.list.tools[..], &mut tools[..])
                && let Some(tool) = env.inventory.tool(id)
            {
                self.narrow_template(tool, item, &mut shown.input_schema);
            }
            let field = |(name, value): &(String, String)| {
                format!("\"{{{{{name}}}}}\" is its {name}, such as {}", text::one_line(value, 60))
            };
            let fields = Vec::from_iter(item.fields.iter().map(field)).join("\n");
            let first = item.fields.first().map_or("", |(name, _)| name);
            let question = format!(
                "Write one template, which I will fill in for each item. Use placeholders such as \"{{{{{first}}}}}\", never one item's own values."
            );
            (
                format!(
                    "There are {} items. In a template for an item:\n{}",
                    each.list.total,
                    quotation(&fields)
                ),
                question,
            )
        };
        self.note_injection(&subject);
        // The item comes last, so that a prefix cache holds all before it.
        let question = format!("{subject}\n{question}");
        self.ask(
            None,
            Prompt {
                tools,
                max_calls,
                notes,
                subject: Some(String::new()),
                has_examples: each.is_one_by_one,
                ..Prompt::new(Form::Call(offers), question)
            },
            env,
        )
    }

    /// Whether a small model may have a value looked up that every item's call needs.
    fn may_fetch_for_items(&self, each: &Each, env: &Environment<'_>) -> bool {
        let tool = each.list.tools.first().and_then(|id| env.inventory.tool(id));
        !self.is_free()
            && each.list.written == 0
            && self.task().kind == TaskKind::Change
            && tool.is_some_and(|tool| {
                path_parameters(tool).next().is_none()
                    && tool.required().count() > 1
                    && self.may_fetch_for(tool, env)
            })
    }

    pub(super) fn on_item_calls(
        &mut self,
        mut each: Each,
        offered: &Offered,
        reply: &ModelReply,
        env: &Environment<'_>,
    ) -> Advance {
        let calls = match self.read_reply(offered, reply, each.is_one_by_one, env)? {
            None => return Ok(()),
            Some(Reply::Calls(calls)) => calls,
            Some(Reply::Move(Move::OneByOne {})) => {
                return self.go(State::Listing(Each { is_one_by_one: true, ..each }.into()));
            }
            Some(Reply::Move(Move::LookUpFirst { what })) => return self.fetch_first(&what),
            Some(_) => return self.refuse("it has no call".into()),
        };
        let Some(item) = each.page.front().cloned() else { return Ok(()) };
        let shown = self.describe(&item, self.full_allowance());
        if self.may_fetch_for_items(&each, env) && self.doubts(&calls, &shown, env)? {
            return Ok(());
        }
        if each.is_one_by_one {
            let is_the_same = |(label, arguments): &(String, Value)| {
                *label != item.label && *arguments == calls[0].arguments
            };
            // A look-up that does not depend on the item is for no list.
            if !self.is_free()
                && self.task().kind != TaskKind::Change
                && each.list.written == 1
                && each.previous.as_ref().is_some_and(is_the_same)
            {
                if let Some((source, _)) = self.progress().list.take() {
                    self.findings.mark_unused(&source);
                }
                self.progress().has_no_list = true;
                return self.go(State::Working);
            }
            return self.keep_item_calls(each, calls);
        } else if let Err(problem) = self.check_pattern(&calls, &item, each.list.total, env) {
            // Without a template the model writes each call itself.
            if self.note_refusal(problem) {
                self.progress().refusals.clear();
                each.is_one_by_one = true;
            }
            return self.go(State::Listing(each.into()));
        } else {
            calls.iter().for_each(|pattern| {
                self.journal.note(EventData::MappingLearnt { pattern: pattern.clone() })
            });
            each.list.pattern = calls;
        }
        self.progress().refusals.clear();
        self.go(State::Listing(each.into()))
    }

    /// `calls` are those of the next item.
    fn keep_item_calls(&mut self, mut each: Each, calls: Vec<ToolCall>) -> Advance {
        if let Some(mut item) = each.page.pop_front() {
            each.previous = calls.first().map(|call| (item.label.clone(), call.arguments.clone()));
            item.calls = calls;
            self.journal.keep(Record::Item {
                list: each.list.id.clone(),
                position: each.list.written,
                item,
            });
            each.list.written += 1;
        }
        self.progress().refusals.clear();
        self.go(State::Listing(each.into()))
    }

    fn check_pattern(
        &self,
        calls: &[ToolCall],
        first: &Item,
        total: u64,
        env: &Environment<'_>,
    ) -> Result<(), String> {
        let names: Vec<_> =
            calls.iter().flat_map(|call| pattern::references(&call.arguments)).collect();
        if let Some(unknown) = names.iter().find(|name| first.field(name).is_none()) {
            return Err(format!("an item has no {{{{{}}}}}", text::one_line(unknown, 60)));
        } else if names.is_empty() && total > 1 {
            return Err("it has no placeholder, so it is the same for every item".into());
        }
        let is_invalid =
            |planned: &Planned| match self.verdict(&planned.call, Effect::Read, None, false, env) {
                crp_policy::Verdict::Deny(crp_core::Breach {
                    violation: crp_core::Violation::InvalidArguments(problem),
                    ..
                }) if planned.fault.is_none() => Some(problem),
                _ => None,
            };
        plan_item(calls, first, 0, env)
            .iter()
            .find_map(is_invalid)
            .map_or(Ok(()), |problem| Err(format!("its arguments are wrong: {problem}")))
    }
}

/// An item's own calls, or else those that `template` gives for it.
pub(super) fn plan_item(
    template: &[ToolCall],
    item: &Item,
    position: u64,
    env: &Environment<'_>,
) -> Vec<Planned> {
    let planned =
        |call| Planned { item: Some((position, item.label.clone())), ..Planned::new(call) };
    if !item.calls.is_empty() {
        return item.calls.iter().cloned().map(planned).collect();
    }
    let fill = |call: &ToolCall| {
        let tool = env.inventory.tool(&call.tool).ok_or("its tool is no longer there")?;
        pattern::fill(call, tool, &|name| item.field(name))
    };
    match template.iter().map(fill).collect::<Result<Vec<_>, String>>() {
        Ok(calls) => calls.into_iter().map(planned).collect(),
        Err(fault) => template
            .iter()
            .take(1)
            .map(|call| Planned { fault: Some(fault.clone()), ..planned(call.clone()) })
            .collect(),
    }
}
