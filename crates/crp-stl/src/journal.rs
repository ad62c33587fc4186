//! The operation state machine. A run's state changes only here, and always with an event.

use crp_core::{Event, EventData, Operation, State};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Journal {
    state: State,
    pub operation: Option<Operation>,
    pub operation_index: usize,
    /// The time that the driver last gave.
    pub now: f64,
    /// How many events there have been.
    pub length: u64,
    unread: Vec<Event>,
}

/// The protocol has no such edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("there is no transition from {0} to {1}")]
pub(crate) struct IllegalTransition(State, State);

impl Journal {
    /// Starts in `INTENT_CLASSIFIED`, which `classified` describes.
    pub(crate) fn new(classified: EventData, now: f64) -> Self {
        let mut journal = Self {
            state: State::IntentClassified,
            operation: None,
            operation_index: 0,
            now,
            length: 0,
            unread: Vec::new(),
        };
        journal.push(String::new(), classified);
        journal
    }

    /// Starts again after a halt, which is final for the passes before it.
    pub(crate) fn restart(&mut self, classified: EventData) {
        self.state = State::IntentClassified;
        self.push("resumed".into(), classified);
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Records an event, and takes its transition if it has one.
    pub(crate) fn record(
        &mut self,
        detail: impl Into<String>,
        data: EventData,
    ) -> Result<(), IllegalTransition> {
        if let Some(next) = data.enters() {
            if !self.state.leads_to(next) {
                return Err(IllegalTransition(self.state, next));
            }
            self.state = next;
        }
        self.push(detail.into(), data);
        Ok(())
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.unread)
    }

    fn push(&mut self, detail: String, data: EventData) {
        let Self { state, operation, operation_index, now: timestamp, .. } = *self;
        self.length += 1;
        self.unread.push(Event { state, operation, operation_index, detail, timestamp, data });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_illegal_transition_changes_nothing() {
        let mut journal = Journal::new(
            EventData::IntentClassified { plan: Vec::new(), depth: crp_core::Depth::D1 },
            0.0,
        );
        assert!(journal.record("", EventData::OperationVerified).is_err());
        assert_eq!((journal.state(), journal.take_events().len()), (State::IntentClassified, 1));
    }
}
