//! After a result: is the step done, does it need another call, or does it open a new step?

use crp_core::{CapabilityDescriptor, CapabilityProfile, Effect, mention, text};
use crp_cso::{Document, Item, ScratchEntry};

use super::{
    Advance, Environment, Phase, Run,
    findings::{Finding, Kind},
    tasks::Origin,
    walk::Walk,
};
use crate::{
    bearings::Errand,
    demand::Demand,
    each::{Shape, files_in},
    question,
};

/// A result with more codes than this does not point at any of them.
const MAX_LEADS: usize = 4;
/// The most files that are read to answer a question which did not ask for each of them.
const MAX_FILES_UNASKED: usize = 200;

enum Next {
    Done,
    /// Another call for the same step.
    Again,
    Inspect,
    Step(Box<Errand>),
    EachFile,
}

impl Run {
    pub(super) fn follow(
        &mut self,
        tool: &CapabilityDescriptor,
        entry: &ScratchEntry,
        result: &Document<'_>,
        env: &Environment<'_>,
    ) -> Advance {
        let is_open = matches!(self.task().origin, Origin::User | Origin::Lead)
            && Effect::of_tool(tool) == Some(Effect::Read)
            && !self.demand().wants_change();
        // A step that the next one runs over is there for its list.
        let feeds_a_loop = self
            .tasks
            .get(self.at + 1)
            .is_some_and(|next| text::says(&next.title, "each every them"));
        let next = if is_open && !feeds_a_loop {
            self.next_after(tool, entry, result, env)
        } else {
            Next::Done
        };
        match next {
            Next::Again => self.integrate("tool-grounded", false),
            Next::Inspect => {
                self.integrate("tool-grounded", false)?;
                self.position()?;
                self.phase = Phase::Inspecting;
                Ok(())
            }
            Next::Step(errand) if self.may_follow_a_lead() => {
                self.add(*errand, Origin::Lead)?;
                self.integrate("tool-grounded", true)
            }
            Next::EachFile if self.may_follow_a_lead() => {
                let mut walk = Walk::new(Shape::read_each_file(&self.task().question), false);
                walk.result = Some(entry.scratch_id.clone());
                self.add(Errand::retrieve("Read each of those files".into()), Origin::Lead)?.walk =
                    Some(walk.into());
                self.integrate("tool-grounded", true)
            }
            _ => self.integrate("tool-grounded", true),
        }
    }

    fn next_after(
        &mut self,
        tool: &CapabilityDescriptor,
        entry: &ScratchEntry,
        result: &Document<'_>,
        env: &Environment<'_>,
    ) -> Next {
        let question = self.task().question.clone();
        let Some(reading) = self.latest_seen().map(|seen| seen.evidence.reading.clone()) else {
            return Next::Done;
        };
        let seen: Vec<_> = self
            .findings
            .iter()
            .filter_map(Finding::seen)
            .map(|seen| seen.evidence.words())
            .collect();
        let seen = seen.join("\n");
        let missing = question::missing(&question, &seen);
        let is_first = self.task().progress.tried.len() == 1;

        let is_empty = result.is_empty()
            || (reading.text.len() < 40
                && reading.text.starts_with("No ")
                && reading.text.contains(" found"));
        // A search by name misses a file that is named otherwise.
        let searched = entry.tool_call_args["path"].as_str().filter(|folder| {
            entry.tool_call_args.get("pattern").is_some()
                && question.contains(folder)
                && *folder != "."
        });
        if let Some(folder) = searched.filter(|_| is_empty && !question::wants_names(&question)) {
            self.recast_latest(Kind::Read, Kind::Passing);
            return Next::Step(env.desk.list_folder(folder).into());
        }
        if is_empty
            && is_first
            && tool.required().next().is_some()
            && self.task().origin == Origin::User
            && question::file_in(&question).is_none()
        {
            self.progress().hint =
                Some("That found nothing. If other arguments could find it, try those.".into());
            return Next::Again;
        }
        if let Some(files) = files_in(entry, result, false) {
            let files: Vec<_> = files.take(MAX_FILES_UNASKED + 1).collect();
            // "Find the lease, and tell me who signed it" is for what the file says.
            let next = self.tasks.get(self.at + 1).filter(|next| {
                mention::mentions(&next.title).is_empty() && !Demand(&next.step).wants_change()
            });
            let question =
                next.map_or(question, |next| format!("{} {}", self.task().question, next.title));
            let missing = question::missing(&question, &seen);
            let can_read = env.desk.read_file("", tool.server()).call.is_some();
            return match file_meant(&files, &question) {
                _ if !can_read
                    || files.is_empty()
                    || question::wants_names(&question)
                    || (missing.is_empty() && !question::sums_up(&question)) =>
                {
                    Next::Done
                }
                Some(path) => Next::Step(env.desk.read_file(path, tool.server()).into()),
                None if files.len() <= MAX_FILES_UNASKED => Next::EachFile,
                None => Next::Done,
            };
        }
        let name = text::name_words(tool.name());
        let asks_for_layout =
            text::says(&question, "columns fields schema structure describe tables");
        if is_first
            && !asks_for_layout
            && name.iter().any(|word| text::listed("describe schema tables", word))
        {
            self.progress().passed_over.insert(tool.capability_id.clone());
            return Next::Again;
        }
        let is_large_model = self.cso.capability_profile != CapabilityProfile::SmallLocal;
        let is_unsure =
            reading.is_guess || (is_large_model && reading.part.is_some() && !missing.is_empty());
        if is_unsure
            && !question::wanted(&question).is_empty()
            && !self.demand().reasons()
            && self.task().step.operation != crp_core::Operation::Synthesise
        {
            return Next::Inspect;
        }
        if missing.is_empty() || question::sums_up(&question) {
            return Next::Done;
        }

        let unread = |line| {
            question::file_in(line).filter(|file| {
                file.contains('/')
                    && !entry.tool_call_args.to_string().contains(file)
                    && question::shares_a_word(&question, line)
            })
        };
        if let Some(errand) = question::focus(&reading.text, &question, unread)
            .map(|file| env.desk.read_file(file, tool.server()))
            && errand
                .call
                .as_ref()
                .is_some_and(|(reader, _)| reader.capability_id == tool.capability_id)
        {
            return Next::Step(errand.into());
        }
        let asks_who = text::words(&question).next().is_some_and(|word| word == "who")
            && !question.contains(" and ");
        let about_a_person = !asks_who && text::says(&question, "whoever person who their his her");
        let stranger = question::focus(&reading.text, &question, |line| {
            question::new_name(line, &format!("{question} {}", entry.tool_call_args))
        });
        if let Some(errand) = stranger
            .filter(|_| about_a_person && self.pending() == 1)
            .map(|name| env.desk.look_up_name(name))
            .filter(|errand| errand.call.is_some())
        {
            return Next::Step(errand.into());
        }
        if !is_first || self.task().origin != Origin::User || self.follows_a_hunch() {
            return Next::Done;
        }
        // A list or a search may lead to a tool of the same server; anything else, only elsewhere.
        let points_on = name.iter().any(|word| word == "list") && !question::wants_names(&question);
        // Another tool can add nothing unless the result gives it something to go on.
        let is_lead = |word: &str| {
            !question.contains(word)
                && (mention::is_code(word)
                    || text::name_words(word).last().is_some_and(|last| last == "id"))
        };
        let words = reading.text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
        if !(points_on
            || env.desk.keeps_things(tool)
            || words.into_iter().any(is_lead)
            || question::new_name(&reading.text, &question).is_some())
        {
            return Next::Done;
        }
        let fellows =
            if points_on { [tool.capability_id.clone()].into() } else { env.desk.fellows(tool) };
        let progress = self.progress();
        progress.passed_over.extend(fellows);
        progress.is_looking_on = true;
        Next::Again
    }

    /// The few codes that the file read for this step has, and the request does not.
    pub(super) fn leads(&self) -> Vec<String> {
        let latest = self
            .findings
            .iter()
            .rev()
            .find_map(Finding::seen)
            .filter(|seen| seen.kind == Kind::Read && self.follows_a_hunch());
        let words = latest
            .into_iter()
            .flat_map(|seen| seen.evidence.reading.text.split_whitespace())
            .map(mention::bare);
        let codes: Vec<_> = words
            .filter(|word| mention::is_code(word) && !self.request.contains(word))
            .map(String::from)
            .collect();
        if codes.len() <= MAX_LEADS { codes } else { Vec::new() }
    }

    /// The cue, with those codes and a name from the same file.
    pub(super) fn cue_with_leads(&self) -> String {
        let latest =
            self.findings.iter().rev().find_map(Finding::seen).filter(|_| self.follows_a_hunch());
        let name =
            latest.and_then(|seen| question::new_name(&seen.evidence.reading.text, &self.request));
        name.into_iter()
            .map(String::from)
            .chain(self.leads())
            .fold(self.cue(), |cue, lead| format!("{cue} about {lead}"))
    }
}

/// The one file that a question means: the only one, the first or last by name, or the one whose
/// name has the most of its words.
fn file_meant<'a>(files: &'a [Item], question: &str) -> Option<&'a str> {
    let paths = || files.iter().filter_map(|file| file.field("path"));
    let says = |cues| text::says(question, cues);
    let is_dated = files.iter().all(|file| file.label.contains(|c: char| c.is_ascii_digit()));
    match files {
        [_] => paths().next(),
        _ if is_dated && says("last latest newest recent") => paths().max(),
        _ if is_dated && says("first earliest oldest") => paths().min(),
        _ if question::sums_up(question) => None,
        _ => {
            let lacking = |path: &&str| question::missing(question, path).len();
            let best = paths().min_by_key(lacking)?;
            (paths().filter(|path| lacking(path) == lacking(&best)).count() == 1).then_some(best)
        }
    }
}
