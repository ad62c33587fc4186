//! The client's knowledge base, and the models that extraction may use.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use crp_ckf::{Distiller, Ingested, Knowledge, SqliteKnowledge};
use crp_core::{
    Contract, Effect, EventData, Message, ModelRequest, Provider, Role, sensitive, text,
};
use crp_cso::{Document, Log, Observation, ScratchEntry, Session};
use crp_dpe::injection;
use tokio::runtime::Handle;

use crate::{Client, Error, RunResult, builtin, worker::blocking};

/// The largest result that is kept as knowledge.
const MAX_REMEMBERED_BYTES: usize = 1024 * 1024;
const REMEMBERED_AT_ONCE: usize = 64;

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

    /// The same client with another knowledge base.
    #[must_use]
    pub fn with_knowledge(&self, knowledge: Knowledge) -> Self {
        Self { knowledge: Arc::new(knowledge.into()), ..self.clone() }
    }

    /// Reads a file or folder into the knowledge base. Again, it does only what has changed.
    pub async fn ingest(&self, path: impl Into<PathBuf>) -> Result<Ingested, Error> {
        let (knowledge, path) = (self.knowledge().await?.clone(), path.into());
        blocking(move || Ok(knowledge.ingest(&[path], |_| {})?)).await
    }

    /// Keeps what a run's tools read, unless it holds a secret or seems to give instructions.
    pub(crate) async fn remember(&self, result: &RunResult) -> Result<(), Error> {
        let toolbox = self.toolbox();
        let readers = toolbox.descriptors().iter().filter(|tool| {
            Effect::of_tool(tool) == Some(Effect::Read)
                && !tool.is_run_by_caller()
                && tool.server() != Some(builtin::KNOWLEDGE)
        });
        let readers: BTreeSet<_> = readers.map(|tool| tool.capability_id.clone()).collect();
        let session = Session::new(self.sessions().clone(), result.session_id.clone());
        let (knowledge, result) = (self.knowledge().await?.clone(), result.clone());
        blocking(move || {
            let mut count = 0;
            for signed in result.all_events() {
                count +=
                    u64::from(matches!(signed?.event.data, EventData::ObservationStored { .. }));
            }
            let mut seen: Vec<Observation> = session.latest(Log::Observations, count)?;
            seen.retain(|seen| readers.contains(&seen.capability_id));
            for some in seen.chunks(REMEMBERED_AT_ONCE) {
                let mut texts = Vec::new();
                for seen in some {
                    let stored =
                        session.store().result(session.id(), &seen.provenance.scratch_ref)?;
                    texts.extend(stored.and_then(|(entry, text)| worth_keeping(&entry, text?)));
                }
                if let evicted @ 1.. = knowledge.add_texts(texts)?.evicted {
                    tracing::warn!(
                        "{evicted} passages were evicted from the knowledge base, which is full"
                    );
                }
            }
            Ok(())
        })
        .await
    }
}

/// A result's name as a source, and its text.
fn worth_keeping(entry: &ScratchEntry, text: String) -> Option<(String, String)> {
    // With its bracket, the name of a file that was read does not give the text a format.
    let call = format!("{}({})", entry.tool_name, crp_cso::inline(&entry.tool_call_args));
    let has_secret = |text| sensitive::kinds(text).iter().any(|kind| kind.is_secret());
    if text.len() > MAX_REMEMBERED_BYTES
        || has_secret(&text)
        || has_secret(&call)
        || !injection::scan(&text).is_empty()
    {
        return None;
    }
    let records = Document::new(&text).records().map(|records| records.join("\n\n"));
    // The call says what a bare value is.
    Some((format!("tool:{call}"), format!("{call}\n{}", records.unwrap_or(text))))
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
