//! Keys, chains and tokens.

use crp::protocol::{
    audit::{Entry, Verifier},
    chain::{self, Chain, Integrity, Keyring, SignedWindow},
    token::{Claims, Expected},
};
use serde_json::{Map, Value, json};

use super::Fallible;
use crate::task::{AuditEvent, Key, Window};

pub(super) fn chain(key: &Key) -> Fallible<Chain> {
    Ok(Chain::new(&key.master.parse()?, key.session_id.parse()?))
}

pub(super) fn derive(key: &Key) -> Fallible {
    let (keys, session) = (key.master.parse::<Keyring>()?, key.session_id.parse()?);
    let master = keys.current();
    Ok(
        json!({"token_key": hex::encode(master.token_key(&session)), "chain_key": hex::encode(master.chain_key(&session))}),
    )
}

fn signed(window: Window) -> SignedWindow {
    let Window { window_number, timestamp, response_hash, report_hash, parents, hmac } = window;
    let window = chain::Window { window_number, timestamp, response_hash, report_hash, parents };
    SignedWindow { window, hmac: hmac.unwrap_or_default() }
}

pub(super) fn sign_window(key: &Key, window: Window) -> Fallible {
    Ok(json!({"hmac": chain(key)?.sign_window(signed(window).window).hmac}))
}

pub(super) fn verify_windows(key: &Key, windows: Vec<Window>, trusted: Option<&str>) -> Fallible {
    let integrity =
        chain(key)?.verify_windows(&Vec::from_iter(windows.into_iter().map(signed)), trusted);
    let broken_at = if let Integrity::Broken(number) = integrity { Some(number) } else { None };
    Ok(json!({"integrity": integrity.to_string(), "broken_at": broken_at}))
}

pub(super) fn sign_events(key: &Key, events: Vec<AuditEvent>) -> Fallible {
    let (chain, mut entries) = (chain(key)?, Vec::new());
    for AuditEvent { event_type, timestamp, data } in events {
        entries.push(Entry::sign(&chain, &event_type, data, timestamp, entries.last()));
    }
    Ok(json!({"entries": entries}))
}

pub(super) fn verify_entries(key: &Key, entries: Vec<Value>) -> Fallible {
    let mut verifier = Verifier::new(key.master.parse()?);
    for entry in entries {
        if let Err(broken) = verifier.push(&serde_json::from_value::<Entry>(entry)?.to_line()) {
            return Ok(json!({"valid": false, "broken_at": broken.entry}));
        }
    }
    Ok(json!({"valid": true}))
}

pub(super) fn sign_token(master_key: &str, claims: Map<String, Value>) -> Fallible {
    Ok(
        json!({"token": serde_json::from_value::<Claims>(claims.into())?.sign(&master_key.parse()?)?}),
    )
}

pub(super) fn verify_token(
    master_keys: &[String],
    token: &str,
    now: u64,
    [chain_tip, scope, nonce]: [Option<&str>; 3],
) -> Fallible {
    let keys = Vec::from_iter(master_keys.iter().rev().map(String::as_str)).join("\n").parse()?;
    let mut expected = Expected::default();
    (expected.chain_tip, expected.scope, expected.nonce) = (chain_tip, scope, nonce);
    Ok(
        match Claims::verify(token, &keys, now)
            .and_then(|claims| claims.check(&expected).map(|()| claims))
        {
            Ok(claims) => json!({"status": "VALID", "http_status": 200, "claims": claims}),
            Err(error) => {
                json!({"status": <&str>::from(error), "http_status": error.http_status()})
            }
        },
    )
}
