//! Master keys, and the keys that a session derives from them (CRP-SPEC-015).

use std::{fmt, str::FromStr};

use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::SessionId;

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

    /// The key of a session's chains and seals.
    pub fn chain_key(&self, session: &SessionId) -> [u8; 32] {
        self.derive(session, "crp-session-hmac-v3")
    }

    /// The key of a session's tokens.
    pub fn token_key(&self, session: &SessionId) -> [u8; 32] {
        self.derive(session, "crp-session-sign-v3")
    }

    fn derive(&self, session: &SessionId, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        Hkdf::<Sha256>::new(Some(session.as_str().as_bytes()), &self.0)
            .expand(purpose.as_bytes(), &mut key)
            .expect("32 bytes is within HKDF's output limit");
        key
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(…)")
    }
}

/// The master key that signs, and the earlier ones that still verify what they signed.
///
/// As text it is one key a line, in hex, the newest last.
#[derive(Debug, Clone)]
pub struct Keyring {
    /// Newest first, and never empty.
    keys: Vec<MasterKey>,
}

/// A keyring's text has no key, or a line that is not one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it must have one or more keys, each a line of 64 hex digits")]
pub struct KeyringError;

impl Keyring {
    /// Signs with `key` from now on.
    pub fn rotate(&mut self, key: MasterKey) {
        self.keys.insert(0, key);
    }

    /// The key that signs.
    pub fn current(&self) -> &MasterKey {
        &self.keys[0]
    }

    /// Every key, newest first.
    pub fn keys(&self) -> &[MasterKey] {
        &self.keys
    }

    /// The secrets themselves, for storing.
    pub fn expose(&self) -> String {
        self.keys.iter().rev().map(|key| hex::encode(key.0) + "\n").collect()
    }
}

impl From<MasterKey> for Keyring {
    fn from(key: MasterKey) -> Self {
        Self { keys: vec![key] }
    }
}

impl FromStr for Keyring {
    type Err = KeyringError;

    fn from_str(text: &str) -> Result<Self, KeyringError> {
        let key = |line| hex::FromHex::from_hex(line).map(MasterKey).map_err(|_| KeyringError);
        let keys: Vec<_> = text.split_whitespace().rev().map(key).collect::<Result<_, _>>()?;
        if keys.is_empty() { Err(KeyringError) } else { Ok(Self { keys }) }
    }
}

pub(crate) fn mac(key: &[u8; 32], message: &str) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length").chain_update(message)
}
