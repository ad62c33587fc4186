//! Several requests in one session.

use crp_core::SafetyBudget;

use crate::{Client, Dispatch, Error, safety::Safety};

/// A session of a [`Client`]. Each request may refer to the earlier ones, and is given what they
/// found. One runs at a time.
pub struct Conversation<'a> {
    client: &'a Client,
    name: String,
}

impl<'a> Conversation<'a> {
    pub(crate) fn new(client: &'a Client, name: String) -> Self {
        Self { client, name }
    }

    /// What [`Client::session`] finds it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What is left of its safety budget. This reads the session, and so may block.
    pub fn budget(&self) -> Result<SafetyBudget, Error> {
        let (store, ceiling) =
            (&**self.client.sessions(), self.client.shared.budget.unwrap_or_default());
        let kept = store
            .find(&self.name)?
            .map(|found| Safety::read(store, &found.session_id))
            .transpose()?;
        Ok(kept.unwrap_or_default().budget.min(ceiling))
    }

    /// Takes the next message. If the session is waiting at a checkpoint, and the message is not a
    /// request of its own, it is the answer. Otherwise an unfinished request is given up.
    pub fn send(&self, message: impl Into<String>) -> Dispatch<'a> {
        Dispatch::new(self.client, Some(self.name.clone()), Some(message.into()))
    }

    /// Goes on with the last request, after a crash, a question, a stop or an approval that nobody
    /// was there to give. If it has ended for good, this gives its result again.
    pub fn resume(&self) -> Dispatch<'a> {
        Dispatch::new(self.client, Some(self.name.clone()), None)
    }
}
