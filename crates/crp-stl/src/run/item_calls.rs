//! The call for each item of a list: chosen by the model or given by a mapping, and approved.

use super::{Advance, Phase, Run, walk::Walk};
use crate::{
    bearings::{is_path_parameter, is_root_parameter, makes_folders},
    demand::is_harmless,
    each::Mapping,
};
use crp_core::{Breach, CapabilityDescriptor, Concern, EventData, ToolCall, Violation, text};
use crp_cso::{Item, ItemEnding};
use crp_policy::Checkpoint;

/// The items that an approval names.
const ITEMS_NAMED: usize = 10;

impl Run {
    /// The item that the model is choosing a call for.
    fn item_in_hand(&self) -> Option<&Item> {
        self.task().walk.as_ref().and_then(|walk| walk.page.get(walk.chosen.len()))
    }

    /// The code of the item in hand, the first time that a call fails to have it. From then on the
    /// reply is held to it.
    pub(super) fn miscopied_code(&mut self, call: &ToolCall) -> Option<String> {
        let item = self.item_in_hand().filter(|item| !item.is_row)?;
        let (code, arguments) =
            (item.field("id")?.to_owned(), call.arguments.to_string().to_lowercase());
        let wants_title = self.task().walk.as_ref()?.shape.wants_titles();
        let is_missing = !wants_title && !arguments.contains(&code.to_lowercase());
        (is_missing && !std::mem::replace(&mut self.walk()?.copies_codes, true)).then_some(code)
    }

    /// Whether `call` is the last item's again, with nothing of the item in hand.
    pub(super) fn is_last_items(&self, call: &ToolCall) -> bool {
        let sample = self.task().walk.as_ref().and_then(|walk| walk.sample.as_ref());
        sample.zip(self.item_in_hand()).is_some_and(|((last, made), item)| {
            let arguments = call.arguments.to_string();
            made == call
                && last != item
                && !item.fields.iter().any(|(_, value)| {
                    !value.is_empty() && arguments.contains(&format!("\"{value}\""))
                })
        })
    }

    /// The value of a required argument that the item in hand settles: a folder to make inside the
    /// one that is named, or a code that the model has shown it cannot copy.
    pub(super) fn value_from_item(
        &self,
        tool: &CapabilityDescriptor,
        parameter: &str,
        folders: &[String],
    ) -> Option<String> {
        let (walk, item) = self.task().walk.as_ref().zip(self.item_in_hand())?;
        tool.required().filter(|name| !is_root_parameter(name)).eq([parameter]).then_some(())?;
        let name = item.field("id").filter(|_| !item.is_row).unwrap_or(&item.label);
        let is_search =
            !item.is_row && tool.name().starts_with("search") && text::listed("query q", parameter);
        match folders {
            [folder]
                if makes_folders(tool)
                    && !walk.shape.body().contains(['<', '{'])
                    && !item.is_row =>
            {
                Some(format!("{}/{name}", folder.trim_end_matches('/')))
            }
            _ => Some(name.into())
                .filter(|_| (walk.copies_codes || is_search) && !is_path_parameter(parameter)),
        }
    }

    pub(super) fn on_item_choice(&mut self, call: ToolCall) -> Advance {
        // Every item is done with the same tool.
        self.progress().offered.retain(|tool| tool.capability_id == call.tool);
        let changes = self.demand().effect() != Some(crp_core::Effect::Read)
            && !self.task().progress.offered.iter().all(is_harmless);
        self.phase = Phase::Preparing;
        let Some(walk) = self.walk() else { return Ok(()) };
        walk.changes |= changes;
        let sample = (walk.page[walk.chosen.len()].clone(), call.clone());
        let learnt = walk
            .sample
            .as_ref()
            .filter(|_| walk.mapping.is_none())
            .and_then(|earlier| Mapping::learn(earlier, &sample, &walk.shape.body()));
        walk.sample = Some(sample);
        walk.chosen.push_back(call);
        let Some(mapping) = learnt else { return Ok(()) };
        let pattern = mapping.pattern();
        walk.chosen.clear();
        walk.mapping = Some(mapping);
        self.journal.record("", EventData::MappingLearnt { pattern })
    }

    /// Whether `call` is one that an approval of the whole step showed, and raises nothing graver.
    pub(super) fn is_covered(&self, call: &ToolCall, concern: Concern) -> bool {
        let approval = self.task().walk.as_ref().and_then(|walk| walk.approver.as_ref());
        approval.is_some_and(|(_, shown)| *shown == concern || !concern.needs_a_person())
            && self.is_mapped(call)
    }

    fn is_mapped(&self, call: &ToolCall) -> bool {
        let mapped = |walk: &Walk| walk.mapping.as_ref()?.apply(walk.page.front()?);
        self.task().walk.as_deref().and_then(mapped).as_ref() == Some(call)
    }

    pub(super) fn approval_of_all(&self, concern: Concern, call: &ToolCall) -> Option<Checkpoint> {
        let walk = self.task().walk.as_ref().filter(|_| self.is_mapped(call))?;
        let (pattern, left) = (walk.mapping.as_ref()?.pattern(), walk.total? - walk.cursor);
        let named: Vec<_> =
            walk.page.iter().take(ITEMS_NAMED).map(|item| item.label.as_str()).collect();
        let others = left - named.len() as u64;
        let others = if others > 0 { format!(" and {others} more") } else { String::new() };
        let mut checkpoint = Checkpoint::approval(self.task().step.operation, call, concern);
        let class = Checkpoint::label(concern);
        checkpoint.question = format!(
            "Run {} ({class}) {left} times, with {} for each of {}{others}? The first has {}.",
            call.tool,
            pattern.arguments,
            named.join(", "),
            call.arguments
        );
        Some(checkpoint)
    }

    /// An item whose values break the schema fails alone. Any other denial halts the run.
    pub(super) fn on_denial(&mut self, call: &ToolCall, breach: &Breach) -> Advance {
        if matches!(breach.violation, Violation::InvalidArguments(_)) && self.is_mapped(call) {
            let error = breach.explain(call.tool.as_str());
            if self.journal.state() == crp_core::State::ToolSelected {
                self.journal.record(
                    "",
                    EventData::ToolExecuted {
                        status: crp_core::CallStatus::ValidationFailed,
                        error: Some(error.clone()),
                    },
                )?;
            }
            return self.end_item(ItemEnding::Failed(error));
        }
        let will_pass = matches!(breach.violation, Violation::RateLimited { .. });
        self.halt_until(call.tool.as_str(), breach, will_pass.then(|| self.phase.clone()))
    }

    /// The model has no call for an item, or only the one that failed.
    pub(super) fn skip_item(&mut self) -> Advance {
        if let Some(walk) = self.walk().filter(|walk| !walk.chosen.is_empty()) {
            walk.goes_alone = true;
            self.phase = Phase::Preparing;
            return Ok(());
        }
        let error = self.progress().setback.take();
        self.end_item(ItemEnding::Failed(
            error.unwrap_or_else(|| "the model found no call for it".into()),
        ))
    }
}
