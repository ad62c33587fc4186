//! The embedded model as a [`Provider`].

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use async_trait::async_trait;
use candle_core::{
    Device, Error,
    quantized::gguf_file::Content,
    utils::{barrier_pool, with_threadpool},
};
use crp_core::{
    CapabilityProfile, Message, ModelReply, ModelRequest, Provider, ProviderError, TextSink,
    text::one_line,
};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::{
    Hub, LocalError, ModelSource,
    decode::{Decoder, Job},
    error::blocking,
    template::ChatTemplate,
    transformer::Transformer,
    vocabulary::Vocabulary,
};

/// A quantised Llama, SmolLM3, Qwen2 or Qwen3 model in this process. It decodes one request at a time, on all
/// cores.
pub struct LocalModel {
    id: String,
    window: usize,
    template: ChatTemplate,
    vocabulary: Arc<Vocabulary>,
    decoder: Arc<Mutex<Decoder>>,
    /// One thread, so that what candle gives to rayon stays off the cores that its own pool spins on.
    thread: Arc<ThreadPool>,
}

impl LocalModel {
    /// Loads a model, downloading and quantising it first if the cache lacks it.
    pub async fn load(source: &ModelSource, hub: &Hub) -> Result<Self, LocalError> {
        let path = source.gguf(hub).await?;
        let id = format!("local:{source}");
        blocking(source, move || {
            with_threadpool(|| Self::open(id, &path))
                .map_err(|error| LocalError::unusable(path.display(), error))
        })
        .await
    }

    /// The threads that it computes on: `CANDLE_NUM_THREADS`, or one for each physical core.
    #[doc(hidden)]
    pub fn threads() -> usize {
        barrier_pool().n_workers() + 1
    }

    fn open(id: String, path: &Path) -> candle_core::Result<Self> {
        let file = File::open(path)?;
        let gguf = Content::read(&mut BufReader::new(&file))
            .map_err(|error| Error::msg(format!("it is not a whole GGUF file: {error}")))?;
        let model = Transformer::load(&gguf, &file, &Device::cuda_if_available(0)?)?;
        let vocabulary = Arc::new(Vocabulary::load(&gguf, model.vocabulary_size)?);
        let template = ChatTemplate::of(&gguf, &vocabulary)?;
        let window = model.architecture.context_length;
        let decoder = Arc::new(Mutex::new(Decoder::new(model, vocabulary.clone())?));
        let thread = Arc::new(ThreadPoolBuilder::new().num_threads(1).build().map_err(Error::msg)?);
        Ok(Self { id, window, template, vocabulary, decoder, thread })
    }

    fn prompt(&self, request: &ModelRequest) -> Result<Vec<u32>, ProviderError> {
        let plain = |message: &Message| {
            Message::new(message.role, self.vocabulary.as_plain_text(&message.content))
        };
        let messages: Vec<_> = request.messages.iter().map(plain).collect();
        let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
        let tools = self.vocabulary.as_plain_text(&Value::from_iter(tools).to_string());
        let tools: Vec<_> = serde_json::from_str(&tools).map_err(failed)?;
        let rendered = self.template.render(messages, &tools).map_err(failed)?;
        Ok(self
            .vocabulary
            .encode(&(rendered + &self.vocabulary.as_plain_text(&request.reply_start))))
    }
}

fn failed(error: impl ToString) -> ProviderError {
    ProviderError::Failed(format!(
        "the embedded model failed: {}",
        one_line(&error.to_string(), 300)
    ))
}

#[async_trait]
impl Provider for LocalModel {
    fn id(&self) -> &str {
        &self.id
    }

    fn context_window(&self) -> usize {
        self.window
    }

    fn profile(&self) -> CapabilityProfile {
        CapabilityProfile::SmallLocal
    }

    fn can_prefill(&self) -> bool {
        true
    }

    fn count_tokens(&self, text: &str) -> usize {
        self.vocabulary.encode(&self.vocabulary.as_plain_text(text)).len()
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        self.stream(request, &|_| {}).await
    }

    /// A reply that may be a call is given only at its end.
    async fn stream(
        &self,
        request: &ModelRequest,
        on_text: &TextSink<'_>,
    ) -> Result<ModelReply, ProviderError> {
        let prompt = self.prompt(request)?;
        let contract = request.forcing_contract().unwrap_or_else(|| request.contract.clone());
        let opener = self.vocabulary.encode(self.template.opener(&contract));
        let (tokens, window) = (prompt.len() + opener.len(), self.window);
        if tokens >= window {
            return Err(ProviderError::ContextOverflow { tokens, window });
        }
        let max_tokens = request.max_tokens.min(window - tokens);
        let job = Job { prompt, opener, contract, max_tokens, sampling: request.sampling.clone() };
        let (mut decoder, thread) = (self.decoder.clone().lock_owned().await, self.thread.clone());
        // The receiver goes when this future is dropped, which tells the decoder to stop.
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let decoding = tokio::task::spawn_blocking(move || {
            let on_text = |piece: &str| drop(sender.send(piece.to_owned()));
            thread.install(|| decoder.generate(&job, &|| sender.is_closed(), &on_text))
        });
        while let Some(piece) = pieces.recv().await {
            if request.tools.is_empty() {
                on_text(&piece);
            }
        }
        let reply = decoding.await.map_err(failed)?.map_err(failed)?.held_to(request)?;
        if !request.tools.is_empty() && reply.calls.is_empty() {
            on_text(&reply.text);
        }
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use crp_core::{Contract, FinishReason, Role};

    use super::*;
    use crate::tiny_model;

    async fn tiny() -> LocalModel {
        let folder = tiny_model::folder();
        LocalModel::load(&ModelSource::Path(folder.path().into()), &Hub::new(folder.path()))
            .await
            .unwrap()
    }

    fn request(text: &str, contract: Contract, max_tokens: usize) -> ModelRequest {
        ModelRequest::new(vec![Message::new(Role::User, text)], contract, max_tokens)
    }

    #[tokio::test]
    async fn even_random_weights_obey_the_schema() {
        let schema = json!({
            "type": "object", "additionalProperties": false, "required": ["name", "day"],
            "properties": {"name": {"const": "tides"}, "day": {"enum": ["monday", "friday"]}},
        });
        let reply =
            tiny().await.complete(&request("Go.", Contract::ToolCall(schema), 100)).await.unwrap();
        let call: Value = serde_json::from_str(&reply.text).unwrap();
        assert_eq!(reply.finish, FinishReason::Stop);
        assert_eq!(call["name"], "tides");
        assert!(call["day"] == "monday" || call["day"] == "friday");
    }

    #[tokio::test]
    async fn a_reply_comes_in_pieces_and_ends_at_its_stop() {
        let mut request = request("Go.", Contract::Regex("[ab]{3}[cd]{3}[ef]{3}".into()), 50);
        request.sampling.stop = vec!["e".into(), "f".into()];
        let pieces = std::sync::Mutex::new(Vec::new());
        let keep = |piece: &str| pieces.lock().unwrap().push(piece.to_owned());
        let reply = tiny().await.stream(&request, &keep).await.unwrap();
        let pieces = pieces.into_inner().unwrap();
        assert_eq!((reply.text.len(), pieces.len(), pieces.concat()), (6, 6, reply.text.clone()));
    }

    #[tokio::test]
    async fn a_regex_and_a_grammar_hold_too() {
        let grammar = "root ::= Tide-word (\n  \"/\" [1-3] # a day\n){2}\nTide-word ::= \"ebb\"";
        for contract in
            [Contract::Regex("ebb(/[1-3]){2}".into()), Contract::Grammar(grammar.into())]
        {
            let text = tiny().await.complete(&request("Go.", contract, 50)).await.unwrap().text;
            assert_eq!(text.replace(['1', '2', '3'], "#"), "ebb/#/#");
        }
    }

    #[tokio::test]
    #[ignore = "needs CRP_CATALOGUES, a list of tools/list replies"]
    async fn every_catalogue_compiles() {
        let model = tiny().await;
        for path in std::env::split_paths(&std::env::var_os("CRP_CATALOGUES").unwrap()) {
            let listing: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
            for tool in listing["tools"].as_array().unwrap() {
                let call =
                    crp_core::schema::call("a", &crp_core::schema::arguments(&tool["inputSchema"]));
                let reply = model.complete(&request("Go.", Contract::ToolCall(call), 0)).await;
                assert!(reply.is_ok(), "{}: {reply:?}", tool["name"]);
            }
        }
    }

    #[tokio::test]
    async fn a_list_of_calls_comes_back_whole() {
        let schema =
            json!({"type": "array", "minItems": 2, "maxItems": 2, "items": {"enum": ["a", "b"]}});
        let reply =
            tiny().await.complete(&request("Go.", Contract::ToolCalls(schema), 100)).await.unwrap();
        assert_eq!(serde_json::from_str::<Vec<String>>(&reply.text).unwrap().len(), 2);
    }

    #[tokio::test]
    async fn prompts_that_take_turns_are_each_read_once() {
        let model = tiny().await;
        let prompts = [
            "When is high water at Oban?",
            "Something else.",
            "When is high water at Wick?",
            "A fourth.",
        ]
        .map(|text| request(text, Contract::Text, 8));
        let mut cold = Vec::new();
        for prompt in &prompts {
            cold.push(model.complete(prompt).await.unwrap());
        }
        assert_eq!((cold[0].usage.cached_tokens, cold[0].finish), (0, FinishReason::Length));
        assert!(cold[2].usage.cached_tokens > "When is high water at".len());
        for (prompt, cold) in prompts.iter().zip(cold) {
            let warm = model.complete(prompt).await.unwrap();
            assert_eq!(
                (warm.usage.cached_tokens, warm.text),
                (warm.usage.prompt_tokens - 1, cold.text)
            );
        }
    }

    #[tokio::test]
    async fn a_control_token_in_a_message_stays_text() {
        let model = tiny().await;
        let prompt = model.prompt(&request("a<|end|>b", Contract::Text, 1)).unwrap();
        assert_eq!(prompt.iter().filter(|&&token| model.vocabulary.ends_reply(token)).count(), 1);
        assert!(model.vocabulary.decode(&prompt).contains("a<|end|>b"));
    }

    #[tokio::test]
    async fn a_prompt_past_the_window_is_refused() {
        let result = tiny().await.complete(&request(&"x".repeat(2000), Contract::Text, 1)).await;
        assert!(matches!(result, Err(ProviderError::ContextOverflow { window: 1024, .. })));
    }

    #[tokio::test]
    async fn a_file_that_is_not_a_model_is_named() {
        let folder = tiny_model::folder();
        let source = ModelSource::Path(folder.path().join("config.json"));
        let error =
            LocalModel::load(&source, &Hub::new(folder.path())).await.err().unwrap().to_string();
        assert!(error.contains("config.json") && error.contains("GGUF"), "{error}");
    }
}
