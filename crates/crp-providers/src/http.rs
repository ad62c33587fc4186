//! A model on a server: one request, with its retries and fallbacks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use crp_core::{
    CapabilityProfile, FinishReason, Message, ModelReply, ModelRequest, Provider, ProviderError,
    ReplyFault, Role, TextSink, ToolSpec, text::shorten,
};

use crate::{
    Endpoint,
    assembly::Assembly,
    contract::Check,
    refusal::Refusal,
    request::{Body, Lessons, fingerprint, legal_name},
    retry::waits,
    server::{Api, Forcing},
};

/// How often a reply that breaks its contract is asked for again.
const REASKS: usize = 2;
const REFUSED_CONTRACTS_KEPT: usize = 1024;
/// A window of no more than this holds only the smallest frames.
const SMALL_WINDOW: usize = 4096;
/// A server that cuts a prompt still keeps more tokens than this.
const LEAST_KEPT: usize = 256;

/// A model behind an HTTP API.
pub struct HttpProvider {
    endpoint: Endpoint,
    model: String,
    id: String,
    window: usize,
    lessons: Mutex<Lessons>,
}

impl HttpProvider {
    /// Asks the server about `model`. A `window` is used if the server can give that much, or does not say.
    pub async fn connect(
        endpoint: Endpoint,
        model: &str,
        window: Option<usize>,
    ) -> Result<Self, ProviderError> {
        let server = endpoint.server;
        let about = endpoint.describe(model).await.map_err(|refusal| endpoint.explain(&refusal))?;
        let (usual, most) = match server.api {
            // A request sets the window. Keeping one that is large enough saves loading the model again.
            Api::Ollama => {
                (about.context_window.max(Some(server.usual_window)), about.largest_window)
            }
            _ => (about.context_window, about.context_window),
        };
        if window.or(usual).is_none() && !server.is_hosted() {
            let taken = server.usual_window;
            tracing::warn!(
                "{} does not give its window, which is taken to be {taken} tokens; see --context-window",
                endpoint.shown_url()
            );
        }
        let window =
            window.or(usual).unwrap_or(server.usual_window).min(most.unwrap_or(usize::MAX));
        let is_untaken = |field: &str| {
            about.fields.as_ref().is_some_and(|taken| taken.iter().all(|name| name != field))
        };
        let untaken = server.hints.iter().filter(|hint| is_untaken(hint.field));
        let lessons = Lessons {
            hints: untaken.map(|hint| (hint.field, hint.values.len())).collect(),
            ..Lessons::default()
        };
        Ok(Self {
            id: format!("{}:{model}", server.name()),
            model: model.into(),
            endpoint,
            window,
            lessons: lessons.into(),
        })
    }

    fn lessons(&self) -> MutexGuard<'_, Lessons> {
        self.lessons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks again, with the reason, until the reply keeps its contract.
    async fn checked(
        &self,
        request: &ModelRequest,
        on_text: Option<&TextSink<'_>>,
    ) -> Result<ModelReply, ProviderError> {
        let check = Check::of(&request.contract).map_err(ProviderError::Failed)?;
        let (mut request, mut reasks) = (request.clone(), 0);
        loop {
            let mut reply = self.reply(&request, on_text).await?;
            let fault = match check.apply(&reply.text) {
                _ if !reply.calls.is_empty() && !request.tools.is_empty() => return Ok(reply),
                _ if reply.finish == FinishReason::Length && !matches!(check, Check::None) => {
                    ReplyFault::CutOff
                }
                Ok(text) => {
                    reply.text = text.into();
                    return Ok(reply);
                }
                Err(problem) => ReplyFault::Malformed(problem),
            };
            if reasks == REASKS || fault == ReplyFault::CutOff {
                return Err(ProviderError::BadReply { fault, reply: reply.into() });
            }
            reasks += 1;
            let complaint = format!(
                "Your reply {:?} could not be used: {fault}. Try again.",
                shorten(&reply.text, 200)
            );
            match request.messages.last_mut().filter(|last| last.role == Role::User) {
                Some(last) => last.content = format!("{}\n\n{complaint}", last.content),
                None => request.messages.push(Message::new(Role::User, complaint)),
            }
        }
    }

    async fn reply(
        &self,
        request: &ModelRequest,
        on_text: Option<&TextSink<'_>>,
    ) -> Result<ModelReply, ProviderError> {
        let (least, likely) = self.size(request);
        if least >= self.window {
            return Err(ProviderError::ContextOverflow {
                tokens: likely.max(least),
                window: self.window,
            });
        }
        let (assembly, body) = self.exchange(request, likely.max(least), on_text).await?;
        let (mut reply, fault) = assembly.into_reply(body.limit);
        self.notice_truncation(reply.usage.prompt_tokens, least, likely).await?;
        reply.fallbacks = body.fallbacks(&self.endpoint.server, request);
        if let Some(fault) = fault {
            return Err(ProviderError::BadReply { fault, reply: reply.into() });
        }
        reply.text =
            body.lowered.and_then(|lowered| lowered.restore(&reply.text)).unwrap_or(reply.text);

        // The model knows the tools by their legal names.
        let mut shown = request.clone();
        shown.tools.iter_mut().for_each(|tool| tool.name = legal_name(&tool.name));
        if let crp_core::ToolChoice::Named(name) = &mut shown.tool_choice {
            *name = legal_name(name);
        }
        let mut reply = reply.held_to(&shown)?;
        for call in &mut reply.calls {
            let own = request.tools.iter().find(|tool| legal_name(&tool.name) == call.name);
            own.inspect(|tool| call.name.clone_from(&tool.name));
        }
        Ok(reply)
    }

    async fn exchange(
        &self,
        request: &ModelRequest,
        tokens: usize,
        on_text: Option<&TextSink<'_>>,
    ) -> Result<(Assembly, Body), ProviderError> {
        let server = &self.endpoint.server;
        let path = match server.api {
            Api::OpenAi => "chat/completions",
            Api::Ollama => "/api/chat",
            Api::Anthropic => "messages",
        };
        let mut waits = waits();
        loop {
            let sizes = (self.window, self.window.saturating_sub(tokens));
            let body = Body::new(server, &self.model, sizes, request, &self.lessons());
            let mut assembly = Assembly::default();
            let mut take = |piece| {
                let has_grown = assembly.absorb(server.api, &piece);
                on_text.inspect(|on_text| {
                    Some(assembly.fresh_text()).filter(|text| !text.is_empty()).map_or((), on_text)
                });
                has_grown
            };
            let ended = self.endpoint.exchange(path, Some(&body.json), &mut take).await;
            // Words that have been handed on cannot be taken back.
            let may_repeat = !assembly.has_given_text();
            let Err(refusal) = ended.and_then(|is_closed| assembly.check_ending(is_closed)) else {
                if assembly.was_crowded_out(body.limit)
                    && !std::mem::replace(&mut self.lessons().thinks, true)
                    && may_repeat
                {
                    continue;
                }
                return Ok((assembly, body));
            };
            // Ollama reads a call itself, and quotes one that is broken.
            if refusal.is_about("error parsing tool call") {
                let fault = ReplyFault::Malformed("its call was not whole".into());
                return Err(ProviderError::BadReply { fault, reply: ModelReply::new("").into() });
            } else if refusal.is_overflow() {
                let (tokens, window) = refusal.sizes().unwrap_or((tokens, self.window));
                // With no sizes that bear it out, the server's own words say more.
                if tokens.saturating_add(body.limit) > window {
                    return Err(ProviderError::ContextOverflow { tokens, window });
                }
            } else if may_repeat && self.give_way(&refusal, &body, request) {
                continue;
            }
            if !(may_repeat && self.endpoint.sit_out(&refusal, &mut waits).await) {
                return Err(self.endpoint.explain(&refusal));
            }
        }
    }

    /// Stops asking for the one thing that `refusal` is about. Says whether there was such a thing.
    fn give_way(&self, refusal: &Refusal, body: &Body, request: &ModelRequest) -> bool {
        let mut lessons = self.lessons();
        // A router does not say which parameter no route has, so the hints go first: they matter least.
        let is_vague = refusal.is_about("requested parameters");
        // What the caller asked for is no hint.
        let is_asked = |field| field == "temperature" && request.sampling.temperature.is_some();
        let hints = self.endpoint.server.hints.iter().filter(|hint| !is_asked(hint.field));
        let mut sent = hints.filter(|hint| body.json.get(hint.field).is_some());
        let named = sent
            .find(|hint| is_vague || refusal.is_about(hint.field) || refusal.is_about(hint.word));
        let is_of_the_choice = refusal.is_about("tool_choice")
            || refusal.is_about("tool choice")
            || (is_vague && named.is_none());
        if body.forcing > Forcing::Nothing && is_of_the_choice {
            lessons.forcing = Some(if body.forcing == Forcing::OneTool {
                Forcing::AnyTool
            } else {
                Forcing::Nothing
            });
        } else if body.is_constrained && named.is_none() && refusal.is_of_the_constraint() {
            if lessons.contracts.len() >= REFUSED_CONTRACTS_KEPT {
                lessons.contracts.clear();
            }
            lessons.contracts.insert(fingerprint(&request.contract));
        } else if let Some(hint) = named {
            let refused = hint
                .values
                .iter()
                .position(|value| value.parse().ok().as_ref() == body.json.get(hint.field));
            lessons.hints.insert(hint.field, refused.map_or(hint.values.len(), |at| at + 1));
        } else {
            return false;
        }
        true
    }

    /// The fewest tokens that any tokenizer could make of the prompt, and a likely count.
    fn size(&self, request: &ModelRequest) -> (usize, usize) {
        let least = |text: &str| {
            let words = text.split_whitespace();
            words
                .map(|word| (word.chars().filter(char::is_ascii_alphanumeric).count() / 8).max(1))
                .sum::<usize>()
        };
        let texts = || request.messages.iter().map(|message| message.content.as_str());
        let tool = |tool: &ToolSpec| self.count_tokens(&serde_json::json!(tool).to_string());
        let likely =
            texts().map(|text| self.count_tokens(text)).chain(request.tools.iter().map(tool));
        (texts().map(least).sum(), likely.sum())
    }

    /// A server that read fewer tokens than were sent has dropped some, unless it has room for them all:
    /// an old Ollama does not count what it had cached.
    async fn notice_truncation(
        &self,
        read: usize,
        least: usize,
        likely: usize,
    ) -> Result<(), ProviderError> {
        if !self.endpoint.server.may_truncate || !(LEAST_KEPT..least).contains(&read) {
            return Ok(());
        }
        let tokens = likely.max(least);
        match self.endpoint.describe(&self.model).await.ok().and_then(|about| about.context_window)
        {
            Some(window) if tokens < window => Ok(()),
            window => {
                Err(ProviderError::ContextOverflow { tokens, window: window.unwrap_or(read) })
            }
        }
    }
}

#[async_trait]
impl Provider for HttpProvider {
    fn id(&self) -> &str {
        &self.id
    }

    fn context_window(&self) -> usize {
        self.window
    }

    fn profile(&self) -> CapabilityProfile {
        if self.window <= SMALL_WINDOW {
            CapabilityProfile::SmallLocal
        } else {
            self.endpoint.server.profile
        }
    }

    async fn complete(&self, request: &ModelRequest) -> Result<ModelReply, ProviderError> {
        self.checked(request, None).await
    }

    /// A reply that may be a call, or has a form to keep, is given only once it has been checked.
    async fn stream(
        &self,
        request: &ModelRequest,
        on_text: &TextSink<'_>,
    ) -> Result<ModelReply, ProviderError> {
        let is_free = request.tools.is_empty() && request.contract == crp_core::Contract::Text;
        let reply = self.checked(request, is_free.then_some(on_text)).await?;
        if !is_free && reply.calls.is_empty() {
            on_text(&reply.text);
        }
        Ok(reply)
    }
}
