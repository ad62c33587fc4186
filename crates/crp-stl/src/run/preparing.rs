//! Between passes: which task is next, what it refers to, and what it needs first.

use crp_core::{Operation, mention, text};

use super::{
    Advance, Consultation, Environment, Phase, Run,
    findings::{Finding, Kind},
    tasks::{Origin, Stage, Task},
    walk::Walk,
};
use crate::{
    Classifier, CueClassifier, Status,
    bearings::Paths,
    each::{Setting, Shape, Source},
    question, reference,
};

impl Run {
    pub(super) fn prepare(&mut self, env: &Environment<'_>) -> Advance {
        let next = self.tasks.iter().find(|task| task.is_pending() && task.parked.is_none());
        let parked = self.tasks.iter().filter(|task| task.parked.is_some()).count();
        if parked > 0 && !(parked < self.permits(env) && next.is_some_and(Task::stands_alone)) {
            return self.start_parked();
        }
        let Some(id) = next.map(|task| task.id) else { return self.close() };
        self.take_in_hand(id);
        let is_gathering = self.task().walk.as_ref().is_some_and(|walk| walk.is_over());
        if let Some(most) =
            self.max_iterations().filter(|&most| self.totals.iterations >= most && !is_gathering)
        {
            return self.pause(
                Status::Stopped,
                "max_iterations",
                format!("The run reached its limit of {most} iterations."),
            );
        }
        match self.task().stage {
            Stage::New => {
                self.task_mut().stage = Stage::Resolved;
                self.resolve_references()
            }
            Stage::Resolved => {
                self.task_mut().stage = Stage::Planned;
                self.add_prerequisites(env)
            }
            Stage::Planned => {
                self.task_mut().stage = Stage::Ready;
                if self.has_something_to_recall() {
                    self.phase = Phase::Consulting(Consultation::Recall);
                }
                Ok(())
            }
            _ if self.task().walk.is_some() => self.walk_on(env),
            _ => self.begin_pass(env),
        }
    }

    fn max_iterations(&self) -> Option<u64> {
        let usual = self.is_reacting().then_some(super::reacting::MAX_ITERATIONS);
        self.settings.guard.max_iterations.or(usual)
    }

    /// The calls that may start together, within what the guard has left.
    pub(super) fn permits(&self, env: &Environment<'_>) -> usize {
        let left = self
            .max_iterations()
            .map_or(u64::MAX, |most| most.saturating_sub(self.totals.iterations));
        env.permits.get().min(usize::try_from(left).unwrap_or(usize::MAX)).max(1)
    }

    fn begin_pass(&mut self, env: &Environment<'_>) -> Advance {
        self.position()?;
        self.progress().offered.clear();
        if let Some((tool, call)) = self.task_mut().errand.take() {
            let is_forbidden =
                env.gate.check_offer(&tool, Some(self.task().step.operation)).is_err();
            if is_forbidden && self.task().is_optional() {
                return self.integrate("selection-only", true);
            } else if !is_forbidden {
                self.progress().offered.push(tool);
                return self.select(call);
            }
        }
        if let Some(selected) = self.select_queued() {
            return selected;
        }
        self.phase = match self.task().step.operation {
            _ if self.is_reacting() => Phase::Selecting,
            Operation::Clarify => Phase::Writing,
            _ if question::is_remark(&self.request) => Phase::Writing,
            _ if question::is_general(&self.task().step.clause) => Phase::Selecting,
            _ => Phase::Searching,
        };
        Ok(())
    }

    /// Rewords the step so that it stands alone, or asks what it means.
    fn resolve_references(&mut self) -> Advance {
        let clause = self.task().step.clause.clone();
        let Some((asked, answered)) = self.antecedent() else {
            let person = reference::with_person(&clause, "").filter(|_| {
                mention::mentions(&clause).is_empty() && text::sentences(&clause).nth(1).is_none()
            });
            return match (
                reference::dangling(&clause).filter(|_| self.demand().wants_change()),
                person,
            ) {
                _ if self.at > 0 || question::is_general(&clause) || self.has_earlier_turns() => {
                    Ok(())
                }
                (Some(words), _) => self.ask(&format!("What do you mean by \"{words}\"?")),
                (_, Some(_))
                    if text::words(&clause)
                        .take(4)
                        .any(|word| text::listed("he she his her him", &word)) =>
                {
                    self.ask("Who do you mean?")
                }
                _ => Ok(()),
            };
        };
        let again = reference::repeated(&asked, &clause).filter(|_| self.tasks.len() == 1);
        if let Some(Ok([step])) =
            again.map(|again| <[_; 1]>::try_from(CueClassifier.plan(&again).steps))
        {
            let (task, again) = (self.task_mut(), step.clause.clone());
            task.step = step;
            (task.title, task.question) = (again.clone(), again.clone());
            self.request = again;
            return Ok(());
        }
        if !reference::refers_back(&clause) && reference::dangling(&clause).is_none() {
            return Ok(());
        }
        let name = question::focus(&answered, &asked, |line| question::new_name(line, &asked))
            .or_else(|| {
                question::new_name(&asked, "")
                    .filter(|_| question::new_name(&answered, &asked).is_none())
            });
        // After "What is the port in a.ini?", "it" is the port.
        let is_about_the_file = question::wanted(&asked).is_empty() || clause.contains(" file");
        let file = question::focus(&answered, &asked, question::file_in)
            .filter(|file| !asked.contains(file) && self.at == 0)
            .or(question::file_in(&asked).filter(|_| is_about_the_file));
        let reworded = name
            .and_then(|name| reference::with_person(&clause, name))
            .or_else(|| reference::with_ordinal(&clause, &asked, &answered))
            .or_else(|| {
                reference::with_finding(
                    &clause,
                    question::focus(&answered, &asked, Some).filter(|_| self.at > 0)?,
                )
            })
            .or_else(|| reference::with_file(&clause, file?));
        let names_its_own = question::file_in(&clause).is_some() || clause.contains(" table");
        match reworded {
            Some(reworded) => {
                self.request = self.request.replacen(&clause, &reworded, 1);
                self.task_mut().question.clone_from(&reworded);
                self.task_mut().step.clause = reworded;
            }
            None if self.at == 0 => {
                self.findings
                    .push(Finding::Exchange { asked: asked.clone(), answered: Some(answered) });
                if !names_its_own {
                    self.task_mut().context = asked;
                }
            }
            None => {}
        }
        Ok(())
    }

    /// What was last asked and found: in this run, or else in the turn before.
    fn antecedent(&self) -> Option<(String, String)> {
        let found = self.findings.iter().rev().find_map(|finding| match finding {
            Finding::Result(seen) if seen.kind != Kind::Earlier => {
                Some((seen.question.clone(), seen.evidence.reading.text.clone()))
            }
            _ => None,
        });
        let exchange = self.cso.last_exchange.as_ref().filter(|_| self.at == 0);
        found.or(exchange.map(|exchange| (exchange.asked.clone(), exchange.answered.clone())))
    }

    /// Adds the step that gets a list to run over, or reads a file that another tool's call needs.
    fn add_prerequisites(&mut self, env: &Environment<'_>) -> Advance {
        let (desk, clause) = (env.desk, self.task().step.clause.clone());
        if question::is_general(&clause) || self.task().step.operation == Operation::Clarify {
            return Ok(());
        }
        let (changes, earlier) = (self.demand().wants_change(), self.antecedent());
        let is_about_earlier = |noun: &str| {
            let mentioned = earlier.as_ref().is_some_and(|(asked, answered)| {
                question::missing(noun, &format!("{asked} {answered}")).is_empty()
            });
            self.latest_result().is_some()
                && (mentioned || (self.at > 0 && desk.lister_of(noun).is_none()))
        };
        let setting = Setting {
            effect: self.demand().effect(),
            has_folders: desk.list_folder(".").call.is_some(),
            has_lister: &|noun| desk.lister_of(noun).is_some(),
            is_about_earlier: &is_about_earlier,
        };
        if let Some(mut shape) = Shape::of(&clause, &setting) {
            let errand = match &shape.source {
                Source::Folder(path) => Some(desk.list_folder(path)),
                Source::File(path) => Some(desk.read_file(path, None)),
                Source::Table(name) => Some(desk.read_table(name)),
                Source::Kind => Some(desk.list_kind(&shape.picking.noun)),
                Source::Earlier | Source::Listed => {
                    shape.picking.about = earlier.map(|(asked, _)| asked).unwrap_or_default();
                    None
                }
            };
            let task = self.task_mut();
            (task.walk, task.stage) = (Some(Walk::new(shape, changes).into()), Stage::Ready);
            return errand
                .map_or(Ok(()), |errand| self.add(errand, Origin::Prerequisite).map(drop));
        }
        let Some((file, has_target)) = Paths::of(&clause, std::iter::empty()).drawn_on() else {
            return Ok(());
        };
        let moves = self
            .demand()
            .verb()
            .is_some_and(|verb| text::listed("move rename stage add commit", &verb));
        let is_read = self.findings.iter().any(
            |finding| matches!(finding, Finding::Result(seen) if seen.evidence.call.contains(file)),
        );
        let errand = desk.read_file(file, None);
        if errand.call.is_some()
            && !is_read
            && !moves
            && ((changes && has_target) || desk.names_store_beside(&clause, file))
        {
            self.add(errand, Origin::Hunch)?;
        }
        Ok(())
    }
}

impl Task {
    /// Whether it only reads something that it names itself, so that it need not wait for the
    /// steps before it.
    fn stands_alone(&self) -> bool {
        let clause = &self.step.clause;
        let names =
            !mention::mentions(clause).is_empty() || clause.contains(|c: char| c.is_ascii_digit());
        self.step.operation == Operation::Retrieve
            && self.origin == Origin::User
            && self.walk.is_none()
            && names
            && !reference::refers_back(clause)
            && !text::says(clause, "each every")
    }
}
