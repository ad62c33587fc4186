//! The servers that are known by name.

use crp_core::CapabilityProfile;

use crate::dialect::Dialect;

/// A kind of model server: where it usually listens, and how it is spoken to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Server {
    name: &'static str,
    pub(crate) dialect: Dialect,
    pub(crate) base_url: &'static str,
    /// The environment variable with its API key. No server is sent another's key.
    pub(crate) key_variable: &'static str,
    pub(crate) profile: CapabilityProfile,
}

impl Server {
    /// Every known server.
    pub const ALL: &[Self] = &[
        Self {
            dialect: Dialect::Ollama,
            ..Self::local("ollama", "http://127.0.0.1:11434", "OLLAMA_API_KEY")
        },
        Self::local("llamacpp", "http://127.0.0.1:9931/v1", "LLAMA_API_KEY"),
        Self::local("vllm", "http://127.0.0.1:8000/v1", "VLLM_API_KEY"),
        Self::local("sglang", "http://127.0.0.1:30000/v1", "SGLANG_API_KEY"),
        Self::local("lmstudio", "http://127.0.0.1:1234/v1", "LM_API_TOKEN"),
        Self {
            dialect: Dialect::OpenAiOwn,
            ..Self::hosted("openai", "https://api.openai.com/v1", "OPENAI_API_KEY")
        },
        Self::hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ];

    const fn local(name: &'static str, base_url: &'static str, key_variable: &'static str) -> Self {
        Self {
            name,
            dialect: Dialect::OpenAi,
            base_url,
            key_variable,
            profile: CapabilityProfile::CapableLocal,
        }
    }

    const fn hosted(
        name: &'static str,
        base_url: &'static str,
        key_variable: &'static str,
    ) -> Self {
        Self { profile: CapabilityProfile::Frontier, ..Self::local(name, base_url, key_variable) }
    }

    /// The server with this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|server| server.name.eq_ignore_ascii_case(name))
    }

    /// Its name in `--model NAME:MODEL`.
    pub fn name(&self) -> &'static str {
        self.name
    }
}
