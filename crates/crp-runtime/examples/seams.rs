//! A client in which every seam is our own. It needs no model, and no feature.
#![allow(clippy::print_stdout)]

use std::{ops::Range, sync::Arc};

use crp::{
    context::{self, CompileError},
    cso::{
        Claim, Durability, Item, Log, Memory, Record, ScratchEntry, SessionError, SessionInfo, Slot,
    },
    governor::{DeviceTier, ResourcePlan},
    protocol::{Depth, EmbedError, EntailError, Inference, PlanStep},
    serde_json::{Value, json},
    stl::Plan,
    tcf::{Fabric, Match, Search, StoreError},
    *,
};

struct Ours;

#[async_trait]
impl Provider for Ours {
    fn id(&self) -> &str {
        "ours"
    }

    fn context_window(&self) -> usize {
        4096
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        if let Some(decision) = stl::stand_in(request, "") {
            return Ok(decision);
        }
        let is_done = request.messages.iter().any(|message| message.content.contains("Done:"));
        Ok(ModelReply::new(match request.contract {
            Contract::Text => "The kiln is empty.",
            _ if is_done => r#"{"name": "finish", "arguments": {"outcome": "done"}}"#,
            _ => r#"{"name": "empty_kiln", "arguments": {}}"#,
        }))
    }
}

impl Classifier for Ours {
    fn plan(&self, request: &str) -> Plan {
        Plan::new(
            vec![PlanStep { operation: Operation::Revise, clause: request.into() }],
            Depth::D1,
        )
    }
}

impl Governor for Ours {
    fn plan(&self, requested: CapabilityProfile) -> ResourcePlan {
        ResourcePlan::new(DeviceTier::Generous, requested)
    }
}

#[async_trait]
impl Reviewer for Ours {
    async fn review(&self, checkpoint: &Checkpoint) -> Option<Resolution> {
        println!("asked: {}", checkpoint.question);
        Some(Resolution::answer("approve").by("the example"))
    }
}

impl ContextCompiler for Ours {
    fn id(&self) -> String {
        "ours".into()
    }

    fn select(&self, input: &context::Input) -> Result<context::Selection, CompileError> {
        context::BuiltIn.select(input)
    }
}

impl Embedder for Ours {
    fn id(&self) -> &str {
        "letters"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let counts =
            |text: &&str| ('a'..='z').map(|letter| text.matches(letter).count() as f32).collect();
        Ok(texts.iter().map(counts).collect())
    }
}

impl Entailer for Ours {
    fn id(&self) -> &str {
        "quotation"
    }

    fn judge(&self, pairs: &[(&str, &str)]) -> Result<Vec<Inference>, EntailError> {
        let quoted = |(source, claim): &(&str, &str)| Inference {
            entailment: source.contains(claim).into(),
            contradiction: 0.0,
        };
        Ok(pairs.iter().map(quoted).collect())
    }
}

struct EmptyKiln(CapabilityDescriptor);

#[async_trait]
impl Tool for EmptyKiln {
    fn descriptor(&self) -> &CapabilityDescriptor {
        &self.0
    }

    async fn call(&self, _: Value) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::text("The kiln is empty."))
    }
}

/// A store of our own that passes each call on to a built-in one.
struct Wrapped<Store>(Store);

macro_rules! pass_on {
    ($error:ty: $($method:ident($($name:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, $($name: $kind),*) -> Result<$result, $error> {
            self.0.$method($($name),*)
        }
    )*};
}

impl CapabilityStore for Wrapped<Fabric> {
    fn register(&mut self, tools: Vec<CapabilityDescriptor>) -> Result<(), StoreError> {
        self.0.register(tools)
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn get(&self, id: &CapabilityId) -> Option<&CapabilityDescriptor> {
        self.0.get(id)
    }

    pass_on! { StoreError: search(search: &Search<'_>) -> Vec<Match<'_>>; }
}

impl SessionStore for Wrapped<SqliteSessions> {
    pass_on! { SessionError:
        open(name: Option<&str>, now: f64) -> SessionInfo;
        find(name: &str) -> Option<SessionInfo>;
        bookmarked(bookmark: &str) -> Option<SessionInfo>;
        list(range: Range<u64>) -> Vec<SessionInfo>;
        delete(id: &SessionId) -> ();
        claim(id: &SessionId) -> Claim;
        commit(id: &SessionId, records: &[Record], durability: Durability) -> ();
        slot(id: &SessionId, slot: Slot) -> Option<String>;
        length(id: &SessionId, log: Log) -> u64;
        read(id: &SessionId, log: Log, range: Range<u64>) -> Vec<String>;
        has_fact_or_decision(id: &SessionId, subject: &str) -> bool;
        search(id: &SessionId, terms: &[String], limit: usize) -> Vec<Memory>;
        result(id: &SessionId, scratch_id: &str) -> Option<(ScratchEntry, Option<String>)>;
        latest_result(id: &SessionId, call_key: &str) -> Option<ScratchEntry>;
        items(id: &SessionId, list: &str, range: Range<u64>) -> Vec<Item>;
    }
}

#[cfg(feature = "knowledge")]
impl ckf::KnowledgeStore for Wrapped<ckf::SqliteKnowledge> {
    pass_on! { ckf::KnowledgeError:
        sources(prefix: &str) -> Vec<ckf::SourceInfo>;
        put(documents: &[ckf::Document]) -> ();
        remove(source: &str) -> ();
        facts_of(source: &str) -> Vec<ckf::Fact>;
        facts(ids: &[u64]) -> Vec<(ckf::Fact, Vec<f32>)>;
        frequencies(terms: &[String]) -> Vec<u64>;
        by_words(terms: &[String], limit: usize) -> Vec<u64>;
        by_vector(vector: &[f32], limit: usize) -> Vec<u64>;
        neighbours(id: u64) -> Vec<(u64, f64)>;
        switch_model(model: &str) -> Vec<u64>;
        put_vectors(model: &str, vectors: &[(u64, Vec<f32>)]) -> ();
        touch(ids: &[u64]) -> ();
        evict() -> u64;
        reindex(from_scratch: bool) -> ();
        stats() -> ckf::Stats;
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut tool = CapabilityDescriptor::new(
        "empty_kiln".parse()?,
        "Empty the kiln.",
        json!({"type": "object"}),
    );
    tool.set_safety_class(SafetyClass::Destructive);
    let builder = Client::builder()
        .provider(Arc::new(Ours))
        .tool(EmptyKiln(tool))
        .classifier(Ours)
        .governor(Ours)
        .reviewer(Arc::new(Ours))
        .compiler(Arc::new(Ours))
        .entailer(Arc::new(Ours))
        .capability_store(Wrapped(Fabric::with_embedder(Arc::new(Ours), None)))
        .session_store(Arc::new(Wrapped(SqliteSessions::temporary()?)));
    #[cfg(feature = "knowledge")]
    let builder = builder.knowledge(Knowledge::new(Wrapped(ckf::SqliteKnowledge::temporary()?)));

    let client = builder.build().await?;
    let result = client.dispatch_positioned("Empty the kiln.").await?;
    let events = client.audit(&result.session_id)?.verify()??;
    println!("{}: {} ({events} events verify)", result.status, result.text);
    assert_eq!((result.status, result.calls_total), (Status::Complete, 1));
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
