//! What a session keeps of its safety from one run to the next.

use crp_core::{SafetyBudget, SessionId, chain::SignedWindow};
use crp_cso::{Record, SessionError, SessionStore, Slot};
use crp_policy::{Gate, Policy, Terms};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Safety {
    pub policy: Policy,
    /// As the last window left it.
    pub budget: SafetyBudget,
    pub window: Option<SignedWindow>,
}

impl Safety {
    pub(crate) fn read(
        store: &dyn SessionStore,
        session: &SessionId,
    ) -> Result<Self, SessionError> {
        let stored = store.slot(session, Slot::Safety)?;
        Ok(stored.map(|stored| serde_json::from_str(&stored)).transpose()?.unwrap_or_default())
    }

    pub(crate) fn record(&self) -> Result<Record, SessionError> {
        Ok(Record::Slot(Slot::Safety, serde_json::to_string(self)?))
    }

    /// The gate for a request. The session keeps its policy, which can then only tighten.
    pub(crate) fn admit(&mut self, client: &Gate, terms: &Terms) -> Result<Gate, Error> {
        let asked = client.policy().merged(&terms.policy);
        self.policy = if terms.policy.is_empty() {
            self.policy.merged(&asked)
        } else {
            self.policy.bequeath(&asked).map_err(Box::new)?
        };
        Ok(Gate::new(self.policy.clone())
            .reporting(client.report_only().merged(&terms.report_only)))
    }
}
