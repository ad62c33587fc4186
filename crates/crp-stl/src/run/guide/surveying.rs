//! Shows a small model what a server holds, once its own call there has missed.
//!
//! It guesses names and search words rather than list what there is. So the runtime tries the server's tools that need
//! no argument, and holds the result that has the most of the step's words. Of a database it holds the rows that the request names.

use std::collections::BTreeSet;

use crp_core::{CapabilityDescriptor, Effect, ToolCall, text};
use serde_json::Value;

use super::viewing::worth;
use crate::{
    Environment,
    agenda::TaskKind,
    batch::{Batch, Origin},
    changes::Repeat,
    findings::Kind,
    inventory::{Role, Server, is_root_parameter, known_effect},
    run::{Advance, Run, Suspend, calendar::is_a_date, state::State},
};

impl Run {
    pub(super) fn survey(&mut self, env: &Environment<'_>) -> Advance {
        let progress = &self.task().progress;
        let has_missed =
            progress.last_setback().is_some() || (progress.looks > 0 && progress.wanted.is_some());
        let is_due = has_missed && !progress.has_surveyed && progress.sought.is_none();
        let server = progress.tried.as_ref().and_then(|name| env.inventory.server(name));
        let Some(server) =
            server.filter(|server| is_due && env.inventory.in_role(server, Role::Lister).is_none())
        else {
            return Ok(());
        };
        if let Some(selector) = env.inventory.in_role(server, Role::Selector) {
            let has_found = self.task().kind != TaskKind::Change
                && self.hold_coded_rows(&self.goal.words(), server, selector, env)?;
            self.progress().has_surveyed = true;
            if has_found {
                self.findings.mark_used(|held| held.kind == Kind::Query && held.rows == 0);
                self.start_afresh();
                return Err(Suspend::Moved);
            }
            return Ok(());
        }
        let calls = env.inventory.tools().filter_map(|tool| bare_call(server, tool));
        let calls = calls.filter(|call| self.changes.repeat(call) == Repeat::No).collect();
        let views = self.try_calls(calls, env)?;
        self.progress().has_surveyed = true;
        let words = format!(
            "{} {}",
            self.cue_words(),
            self.task().progress.wanted.as_deref().unwrap_or_default()
        );
        let said = BTreeSet::from_iter(text::terms(&words).filter(|term| term.len() > 2));
        let bearing = views
            .into_iter()
            .map(|(call, shown)| (worth(&shown, &said), call))
            .filter(|((_, shared, _), _)| *shared > 0);
        let Some((_, best)) = bearing.max_by_key(|(worth, _)| *worth) else { return Ok(()) };
        self.start_afresh();
        self.go(State::Acting(Batch::of([best], Origin::Runtime).into()))
    }

    /// What has been found may be all that a step which reads needs.
    fn start_afresh(&mut self) {
        match self.task().kind {
            TaskKind::Change => {}
            TaskKind::Fetch => self.agenda.finish_task(),
            _ => {
                let progress = self.progress();
                progress.forget_tools();
                progress.passed_over.clear();
                (progress.setback, progress.earlier_setback, progress.setbacks) = (None, None, 0);
                (progress.has_queried, progress.has_found_none) = (false, false);
            }
        }
    }
}

/// A call of one of the server's tools that reads, and needs nothing but its root. A search by dates has too much to show.
fn bare_call(server: &Server, tool: &CapabilityDescriptor) -> Option<ToolCall> {
    let is_plain = tool.server() == Some(&server.name) && known_effect(tool) == Some(Effect::Read);
    let root = |name: &str| match &server.roots[..] {
        [root] if is_root_parameter(name) => Some((name.to_owned(), Value::from(&**root))),
        _ => None,
    };
    let arguments = tool.required().map(root).collect::<Option<_>>().map(Value::Object)?;
    let is_a_search = server.roots.is_empty() && tool.parameters().any(is_a_date);
    (is_plain && !is_a_search).then(|| ToolCall { tool: tool.capability_id.clone(), arguments })
}
