//! A task over the knowledge base, which is spared if the caller has the answer to the same facts.

use axum::{Json, response::IntoResponse};
use crp::{Dispatch, TaskIntent};

use crate::{
    access::Caller,
    body::Body,
    problem::{Answer, Problem, header_map},
    wishes::Wishes,
};

pub(crate) async fn dispatch(
    caller: Caller,
    wishes: Wishes,
    Body(mut intent): Body<TaskIntent>,
) -> Answer {
    intent.validate().map_err(crp::Error::from)?;
    intent.grounding = wishes.grounding.unwrap_or(intent.grounding);
    let (session, shared) = (wishes.session(&caller.client).await?, caller.shared.clone());
    let answer = shared.admission.run(|stop| async move {
        let Caller { shared, client, .. } = caller;
        let etag = client.etag(&intent).await?;
        let conditional = match wishes.weigh(etag.value, etag.has_facts) {
            Ok(headers) => headers,
            Err(answer) => return *answer,
        };
        let dispatch = session.into_iter().fold(client.dispatch(intent), Dispatch::in_session);
        let mut result = dispatch
            .terms(wishes.terms.clone())
            .on_event(|signed| _ = shared.metrics.event(&signed.event.data))
            .until(stop.cancelled())
            .await?;
        result.headers.extend(conditional);
        let headers = wishes.headers(&client, &result)?;
        match &result.halt {
            Some(halt) => Err(Problem::halt(halt, &result.message.unwrap_or_default(), headers)),
            None => Ok((header_map(headers), Json(result)).into_response()),
        }
    });
    answer.await
}
