//! The HMAC chain over a session's events (CRP-SPEC-011).
//!
//! Each entry's hash covers its content, and its signature covers that hash and the one before.

mod canonical;

use std::fmt;

use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Event, SessionId};

const NO_PREVIOUS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// The secret that every session's keys derive from.
#[derive(Clone)]
pub struct MasterKey([u8; 32]);

impl MasterKey {
    /// A new random key.
    pub fn random() -> Self {
        let mut bytes = [0; 32];
        crate::id::fill_random(&mut bytes);
        Self(bytes)
    }

    /// A key that was stored.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The secret itself, for storing.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(…)")
    }
}

/// An event with its place in the chain.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignedEvent {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Its position, from 0.
    pub sequence: u64,
    /// Hex SHA-256 of its canonical content.
    pub entry_hash: String,
    /// The previous entry's hash; zeros at the start.
    pub previous_hash: String,
    /// Hex HMAC-SHA256 of both hashes.
    pub signature: String,
}

/// The first entry that does not verify.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the event chain is broken at entry {0}")]
pub struct BrokenChain(pub u64);

/// Signs and verifies the events of one session.
pub struct Chain {
    session: SessionId,
    key: [u8; 32],
}

impl Chain {
    /// Derives the session's chain key.
    pub fn new(master: &MasterKey, session: SessionId) -> Self {
        let mut key = [0; 32];
        Hkdf::<Sha256>::new(Some(session.as_str().as_bytes()), &master.0)
            .expand(b"crp-session-hmac-v3", &mut key)
            .expect("32 bytes is within HKDF's output limit");
        Self { session, key }
    }

    /// Links `event` after `previous`, or starts the chain with it.
    pub fn sign(&self, event: Event, previous: Option<&SignedEvent>) -> SignedEvent {
        let (sequence, previous_hash) = link_after(previous);
        let entry_hash = self.event_hash(&event, sequence);
        let signature = hex::encode(self.mac(&entry_hash, previous_hash).finalize().into_bytes());
        SignedEvent { event, sequence, entry_hash, previous_hash: previous_hash.into(), signature }
    }

    /// Checks every hash, link and signature from the start of the chain.
    pub fn verify(&self, events: &[SignedEvent]) -> Result<(), BrokenChain> {
        self.verify_after(None, events)
    }

    /// Checks a stretch of the chain that follows `previous`, so that a long one can be checked a
    /// page at a time.
    pub fn verify_after<'a>(
        &self,
        mut previous: Option<&'a SignedEvent>,
        events: &'a [SignedEvent],
    ) -> Result<(), BrokenChain> {
        for entry in events {
            let mac = self.mac(&entry.entry_hash, &entry.previous_hash);
            let whole = (entry.sequence, entry.previous_hash.as_str()) == link_after(previous)
                && entry.entry_hash == self.event_hash(&entry.event, entry.sequence)
                && hex::decode(&entry.signature)
                    .is_ok_and(|signature| mac.verify_slice(&signature).is_ok());
            if !whole {
                return Err(BrokenChain(link_after(previous).0));
            }
            previous = Some(entry);
        }
        Ok(())
    }

    /// The hex HMAC of `message` under the chain key.
    pub fn seal(&self, message: &str) -> String {
        hex::encode(self.keyed().chain_update(message).finalize().into_bytes())
    }

    fn event_hash(&self, event: &Event, sequence: u64) -> String {
        self.entry_hash(json!(event), (&event.data).into(), sequence, event.timestamp)
    }

    fn entry_hash(
        &self,
        data: serde_json::Value,
        event_type: &str,
        sequence: u64,
        timestamp: f64,
    ) -> String {
        let mut entry = json!({
            "event_type": event_type,
            "sequence": sequence,
            "session_id": self.session,
            "timestamp": timestamp,
        });
        // Inside `json!` it would be copied.
        entry["data"] = data;
        sha256_hex(&canonical::to_string(entry))
    }

    fn mac(&self, entry_hash: &str, previous_hash: &str) -> Hmac<Sha256> {
        self.keyed().chain_update(format!("{entry_hash}:{previous_hash}"))
    }

    fn keyed(&self) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.key).expect("HMAC takes a key of any length")
    }
}

fn link_after(previous: Option<&SignedEvent>) -> (u64, &str) {
    previous.map_or((0, NO_PREVIOUS), |entry| (entry.sequence + 1, &entry.entry_hash))
}

/// The hex SHA-256 of `text`.
pub fn sha256_hex(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EventData, State};

    fn chain() -> Chain {
        let session = serde_json::from_value(json!("crp_sess_0123456789abcdef")).unwrap();
        Chain::new(&MasterKey::from_bytes(std::array::from_fn(|i| i as u8)), session)
    }

    #[test]
    fn matches_the_protocols_known_answers() {
        let chain = chain();
        assert_eq!(
            hex::encode(chain.key),
            "1b99533d3f87c1473946269b1be14b25fa9c46b0d21f5be29f9cca602f24973d"
        );
        let hash = chain.entry_hash(json!({"s": "é", "n": 1}), "TOOL_CALL", 0, 1000.5);
        assert_eq!(hash, "f78eeea19c87b4991468cc88705cc68d43b4b1b4f3357a7286aabb7279ad0133");
        let signature = hex::encode(chain.mac(&hash, NO_PREVIOUS).finalize().into_bytes());
        assert_eq!(signature, "6fb1f5b27641266f1ea8de8e2c1206e0a415d1450c2570eafa73165bbb76fb75");
    }

    #[test]
    fn an_edit_a_gap_or_another_key_breaks_the_chain() {
        let chain = chain();
        let mut events: Vec<SignedEvent> = Vec::new();
        for n in 0..3 {
            let event = Event {
                state: State::OperationVerified,
                operation: None,
                operation_index: n,
                detail: "é".into(),
                timestamp: 1_700_000_000.123_456_7,
                data: EventData::OperationVerified,
            };
            events.push(chain.sign(event, events.last()));
        }
        let events: Vec<SignedEvent> = serde_json::from_str(&json!(events).to_string()).unwrap();
        assert_eq!(chain.verify(&events), Ok(()));

        let mut edited = events.clone();
        edited[1].event.detail = "e".into();
        assert_eq!(chain.verify(&edited), Err(BrokenChain(1)));
        assert_eq!(chain.verify(&[events[0].clone(), events[2].clone()]), Err(BrokenChain(1)));
        let stranger = Chain::new(&MasterKey::random(), chain.session.clone());
        assert_eq!(stranger.verify(&events), Err(BrokenChain(0)));
    }
}
