//! `crp mcp serve`.

use std::sync::Arc;

use anyhow::Result;
use clap::Subcommand;
use crp::{
    Provider, async_trait,
    protocol::{ModelReply, ModelRequest, ProviderError},
};
use crp_gateway::mcp::McpFront;

use crate::{
    exit::{Exit, Interrupt},
    options::Options,
    reviewer::Unattended,
    serve, store, terminal,
};

#[derive(Subcommand)]
pub enum McpCommand {
    /// Offer all the tools as three, find_tools, call_tool and run_request, on standard input and output
    #[command(after_help = "The host's model can approve nothing: see --approve.")]
    Serve {
        #[command(flatten)]
        options: Options,
    },
}

/// Holds the place of the model until a request needs it.
struct Unloaded;

#[async_trait]
impl Provider for Unloaded {
    fn id(&self) -> &str {
        "unloaded"
    }

    fn context_window(&self) -> usize {
        0
    }

    async fn complete(&self, _: &ModelRequest) -> Result<ModelReply, ProviderError> {
        Err(ProviderError::Failed("the model has not been loaded".into()))
    }
}

pub async fn execute(
    McpCommand::Serve { options }: McpCommand,
    interrupt: &Interrupt,
) -> Result<Exit> {
    let prepare = async {
        let (toolbox, store) =
            (options.toolbox(&std::env::current_dir()?, true, true).await?, store::chosen());
        let builder = options.builder(toolbox, async { Ok(Arc::new(Unloaded) as _) }).await?;
        let builder = builder.reviewer(Arc::new(Unattended(options.common.gate.approve)));
        let client = builder.session_store(store.sessions()?).build().await?;
        let has_knowledge = options.knowledge || options.remember;
        if has_knowledge {
            serve::with_knowledge(&client, &options, store).await
        } else {
            Ok(client)
        }
    };
    let (client, model) = (interrupt.guard(prepare).await?, Arc::new(options.common.model));
    terminal::clear_bar();
    let front = McpFront::new(client.clone()).with_late_model(move || {
        let model = model.clone();
        async move { model.provider().await }
    });
    let talked = interrupt
        .guard(async { Ok(front.talk(tokio::io::stdin(), tokio::io::stdout()).await?) })
        .await;
    client.shut_down().await;
    talked.map(|()| Exit::Complete)
}
