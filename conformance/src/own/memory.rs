//! The CSO and the scratch buffer.

use std::sync::Arc;

use crp::{
    CapabilityProfile, SessionStore, SqliteSessions, ToolCall,
    cso::{Cso, Document, Durability, Freshness, Record, ScratchEntry, Session},
    protocol::chain::{Chain, MasterKey},
};
use serde_json::{Map, Value, json};

use super::Fallible;

/// A CSO with these fields, and otherwise empty.
fn cso(fields: Map<String, Value>) -> Fallible<Cso> {
    let mut whole = json!(Cso::new("", CapabilityProfile::default(), 0.0));
    fields.into_iter().for_each(|(field, value)| whole[field] = value);
    Ok(serde_json::from_value(whole)?)
}

/// A new session, with the entries of `cso` moved into it.
fn session(cso: &mut Cso) -> Fallible<Session> {
    let store = Arc::new(SqliteSessions::temporary()?);
    let session = Session::new(store.clone(), store.open(None, 0.0)?.session_id);
    session.commit(cso.take_records().collect(), Durability::Process)?;
    Ok(session)
}

pub(super) fn invalidate(fields: Map<String, Value>, fact_id: String) -> Fallible {
    let mut cso = cso(fields)?;
    let session = session(&mut cso)?;
    session.commit(vec![Record::Invalidate(fact_id)], Durability::Process)?;
    session.fill(&mut cso)?;
    Ok(json!({"cso": cso}))
}

pub(super) fn relay(prior: Map<String, Value>, next: Map<String, Value>) -> Fallible {
    let (prior, mut next) = (cso(prior)?, cso(next)?);
    let session = session(&mut next)?;
    next.follow(&prior);
    let preservation = session.relay(&prior, 0.0)?;
    session.fill(&mut next)?;
    next.seal(&Chain::new(&MasterKey::random().into(), session.id().clone()));
    Ok(json!({"preservation": preservation, "cso": next}))
}

pub(super) fn seal(chain: &Chain, fields: Map<String, Value>) -> Fallible {
    let mut cso = cso(fields)?;
    cso.seal(chain);
    Ok(json!({"cso_hmac": cso.cso_hmac}))
}

pub(super) fn stale(freshness: Freshness, age: f64) -> Fallible {
    let call = ToolCall { tool: "any".parse()?, arguments: json!({}) };
    Ok(
        json!({"stale": ScratchEntry::new(&call, &Document::new(""), freshness, 0.0).is_stale(age, None)}),
    )
}
