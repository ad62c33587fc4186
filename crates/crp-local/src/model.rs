//! The embedded model as a [`Provider`].

use std::{fs::File, io::BufReader, path::Path, sync::Arc};

use async_trait::async_trait;
use candle_core::{Device, Error, quantized::gguf_file::Content, utils::with_threadpool};
use crp_core::{
    CapabilityProfile, Contract, Message, ModelReply, ModelRequest, Provider, ProviderError,
    text::one_line,
};
use tokio::sync::{Mutex, oneshot};

use crate::{
    Hub, LocalError, ModelSource,
    decode::Decoder,
    error::blocking,
    llama::{Llama, entry},
    template::ChatTemplate,
    vocabulary::Vocabulary,
};

/// A quantised Llama-architecture model in this process. It decodes greedily, one request at a
/// time, on all cores.
pub struct LocalModel {
    id: String,
    window: usize,
    template: ChatTemplate,
    vocabulary: Arc<Vocabulary>,
    decoder: Arc<Mutex<Decoder>>,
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

    fn open(id: String, path: &Path) -> candle_core::Result<Self> {
        let mut file = File::open(path)?;
        let gguf = Content::read(&mut BufReader::new(&file))
            .map_err(|error| Error::msg(format!("it is not a whole GGUF file: {error}")))?;
        let llama = Llama::load(&gguf, &mut file, &Device::cuda_if_available(0)?)?;
        let vocabulary = Arc::new(Vocabulary::load(&gguf, llama.vocabulary_size)?);
        let template = ChatTemplate::new(
            entry(&gguf.metadata, "tokenizer.chat_template")?.to_string()?,
            vocabulary.named_token(&gguf, "tokenizer.ggml.bos_token_id"),
            vocabulary.named_token(&gguf, "tokenizer.ggml.eos_token_id"),
        )
        .map_err(Error::msg)?;
        let window = llama.context_length;
        let decoder = Arc::new(Mutex::new(Decoder::new(llama, vocabulary.clone())?));
        Ok(Self { id, window, template, vocabulary, decoder })
    }

    fn prompt(&self, request: &ModelRequest) -> Result<Vec<u32>, ProviderError> {
        let plain = |message: &Message| {
            Message::new(message.role, self.vocabulary.as_plain_text(&message.content))
        };
        let messages: Vec<_> = request.messages.iter().map(plain).collect();
        let mut text = self.template.render(&messages).map_err(failed)?;
        if matches!(request.contract, Contract::ToolCall(_)) {
            text.push_str(self.template.call_opener);
        }
        Ok(self.vocabulary.encode(&text))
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

    fn count_tokens(&self, text: &str) -> usize {
        self.vocabulary.encode(&self.vocabulary.as_plain_text(text)).len()
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        let prompt = self.prompt(request)?;
        if prompt.len() >= self.window {
            return Err(ProviderError::ContextOverflow {
                tokens: prompt.len(),
                window: self.window,
            });
        }
        let max_tokens = request.max_tokens.min(self.window - prompt.len());
        let schema = request.contract.schema().cloned();
        let mut decoder = self.decoder.clone().lock_owned().await;
        // The receiver goes when this future is dropped, which tells the decoder to stop.
        let (sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let reply = with_threadpool(|| {
                decoder.generate(&prompt, schema.as_ref(), max_tokens, || sender.is_closed())
            });
            sender.send(reply).ok();
        });
        receiver.await.map_err(failed)?.map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use crp_core::{FinishReason, Role};
    use serde_json::{Value, json};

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
    async fn two_alternating_prompts_are_each_read_once() {
        let model = tiny().await;
        let [first, second] =
            ["When is high water at the harbour?", "Something else altogether, today."]
                .map(|text| request(text, Contract::Text, 4));
        let cold = model.complete(&first).await.unwrap();
        model.complete(&second).await.unwrap();
        let warm = model.complete(&first).await.unwrap();
        assert_eq!(
            (cold.usage.cached_tokens, warm.usage.cached_tokens),
            (0, warm.usage.prompt_tokens - 1)
        );
        assert_eq!((cold.text, cold.finish), (warm.text, FinishReason::Length));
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
