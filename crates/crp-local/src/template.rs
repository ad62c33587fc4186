//! The model's own chat template.

use crp_core::Message;
use minijinja::{Environment, Error, ErrorKind, context, value::Serde};

pub(crate) struct ChatTemplate {
    environment: Environment<'static>,
    /// What the model was trained to write before a call's JSON.
    pub call_opener: &'static str,
}

impl ChatTemplate {
    pub(crate) fn new(source: &str, bos_token: String, eos_token: String) -> Result<Self, Error> {
        let mut environment = Environment::new();
        // The settings that the transformers library renders these templates with.
        environment.set_syntax(
            minijinja::syntax::SyntaxConfig::builder()
                .trim_blocks(true)
                .lstrip_blocks(true)
                .build()?,
        );
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);
        environment.add_template_owned("chat", source.to_owned())?;
        let call_opener = match source {
            _ if source.contains("<tool_call>") => "<tool_call>\n",
            // SmolLM2's format is in its model card rather than its template.
            _ if source.contains("SmolLM") => "<tool_call>[",
            _ => "",
        };
        Ok(Self { environment, call_opener })
    }

    /// The prompt up to where the model's reply begins.
    pub(crate) fn render(&self, messages: &[Message]) -> Result<String, Error> {
        let template = self.environment.get_template("chat")?;
        template.render(context! { messages => Serde(messages), add_generation_prompt => true })
    }
}
