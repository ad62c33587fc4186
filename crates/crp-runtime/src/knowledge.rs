//! The client's knowledge base, and the models that extraction may use.

use std::{path::PathBuf, sync::Arc};

use crp_ckf::{Distiller, Ingested, Knowledge, SqliteKnowledge};
use crp_core::{
    Contract, Effect, EventData, Message, ModelRequest, Provider, Role, sensitive, text,
};
use crp_dpe::injection;
use tokio::runtime::Handle;

use crate::{Client, Error, RunResult, builtin, worker::blocking};

/// The largest result that is kept as knowledge.
const MAX_REMEMBERED_BYTES: usize = 1024 * 1024;

impl Client {
    /// The builder's knowledge base; or else one that lasts as long as the client, with the embedded embedder.
    pub async fn knowledge(&self) -> Result<&Knowledge, Error> {
        let temporary = async || {
            let knowledge = Knowledge::new(SqliteKnowledge::temporary()?);
            #[cfg(feature = "local")]
            let knowledge = knowledge
                .with_embedder(Arc::new(crp_local::MiniLm::load(&crate::folders::hub()).await?));
            Ok(knowledge)
        };
        self.knowledge.get_or_try_init(temporary).await
    }

    /// Reads a file or folder into the knowledge base. Again, it does only what has changed.
    pub async fn ingest(&self, path: impl Into<PathBuf>) -> Result<Ingested, Error> {
        let (knowledge, path) = (self.knowledge().await?.clone(), path.into());
        blocking(move || Ok(knowledge.ingest(&[path], |_| {})?)).await
    }

    /// Keeps what a run's tools read, unless it holds a secret or seems to give instructions.
    pub(crate) async fn remember(&self, result: &RunResult) -> Result<(), Error> {
        let toolbox = self.toolbox();
        let is_worth_keeping = |id: &crp_core::CapabilityId| {
            let tool = toolbox.descriptors().iter().find(|tool| tool.capability_id == *id);
            tool.is_some_and(|tool| {
                Effect::of_tool(tool) == Some(Effect::Read)
                    && tool.server() != Some(builtin::KNOWLEDGE)
            })
        };
        let is_of_this_run = |id: &String| {
            let mut events = result.event_stream.iter();
            events.any(|signed| matches!(&signed.event.data, EventData::ObservationStored { fact_id, .. } if fact_id == id))
        };
        let seen =
            result.cso.tool_observations.iter().filter(|seen| {
                is_of_this_run(&seen.fact_id) && is_worth_keeping(&seen.capability_id)
            });
        let ids: Vec<_> = seen.map(|seen| seen.provenance.scratch_ref.clone()).collect();
        let (knowledge, store, session) =
            (self.knowledge().await?.clone(), self.sessions().clone(), result.session_id.clone());
        blocking(move || {
            let mut texts = Vec::new();
            for id in ids {
                let Some((entry, Some(text))) = store.result(&session, &id)? else { continue };
                let call =
                    format!("{} {}", entry.tool_name, crp_cso::inline(&entry.tool_call_args));
                let has_secret = |text| sensitive::kinds(text).iter().any(|kind| kind.is_secret());
                if text.len() <= MAX_REMEMBERED_BYTES
                    && !has_secret(&text)
                    && !has_secret(&call)
                    && injection::scan(&text).is_empty()
                {
                    let records =
                        crp_cso::Document::new(&text).records().map(|records| records.join("\n\n"));
                    // The call says what a bare value is.
                    texts.push((
                        format!("tool:{call}"),
                        format!("{call}\n{}", records.unwrap_or(text)),
                    ));
                }
            }
            Ok(knowledge.add_texts(texts).map(drop)?)
        })
        .await
    }
}

/// `provider` as the model of the last stage of extraction. Call this inside the async runtime.
pub fn distiller(provider: Arc<dyn Provider>) -> Arc<dyn Distiller> {
    Arc::new(ByModel { provider, runtime: Handle::current() })
}

struct ByModel {
    provider: Arc<dyn Provider>,
    runtime: Handle,
}

impl Distiller for ByModel {
    fn distil(&self, passage: &str) -> Result<Vec<String>, String> {
        let quoted = crp_context::envelope::quoted("Text", passage);
        let prompt = format!(
            "{quoted}List the main facts in that text, each as one short sentence on a line of its own."
        );
        let request =
            ModelRequest::new(vec![Message::new(Role::User, prompt)], Contract::Text, 160);
        let reply = self
            .runtime
            .block_on(self.provider.complete(&request))
            .map_err(|error| error.to_string())?;
        let whole = text::sentences(&reply.text)
            .filter(|sentence| sentence.ends_with('.') && sentence.contains(' '));
        Ok(whole.map(|sentence| sentence.trim_start_matches(['-', '*', ' ']).into()).collect())
    }
}

/// The embedded model of named entities, which is loaded when it is first used. Call this inside the
/// async runtime.
#[cfg(feature = "local")]
pub fn recogniser(hub: crp_local::Hub) -> Arc<dyn crp_core::Recogniser> {
    use crp_core::{Entity, RecogniseError, Recogniser};

    struct Lazy {
        hub: crp_local::Hub,
        runtime: Handle,
        model: std::sync::OnceLock<Result<crp_local::Ner, RecogniseError>>,
    }

    impl Recogniser for Lazy {
        fn recognise(&self, text: &str) -> Result<Vec<Entity>, RecogniseError> {
            let load = || {
                self.runtime
                    .block_on(crp_local::Ner::load(&self.hub))
                    .map_err(|error| RecogniseError(error.to_string()))
            };
            self.model.get_or_init(load).as_ref().map_err(Clone::clone)?.recognise(text)
        }
    }

    Arc::new(Lazy { hub, runtime: Handle::current(), model: std::sync::OnceLock::new() })
}
