//! The `crp` command: arguments and display. The work is the library's.

mod arguments;
mod eval;
mod exit;
mod files;
mod key;
mod live;
mod reviewer;
mod run;
mod setup;
mod terminal;
mod tools;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    arguments::{Cli, Command, EvalCommand, ToolsCommand},
    exit::{Exit, Interrupt},
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::start_logging();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(cli.command));
        // A conversion or a read of the terminal may still be blocking a thread.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| exit::report(&error)).into()
}

async fn execute(command: Command) -> anyhow::Result<Exit> {
    let interrupt = Interrupt::listen()?;
    match command {
        Command::Run(arguments) => run::run(arguments, &interrupt).await,
        Command::Tools(ToolsCommand::List(arguments)) => {
            interrupt.guard(tools::list(arguments)).await
        }
        Command::Tools(ToolsCommand::Call(arguments)) => {
            interrupt.guard(tools::call(arguments)).await
        }
        Command::Tools(ToolsCommand::Search(arguments)) => {
            interrupt.guard(tools::search(arguments)).await
        }
        Command::Eval(EvalCommand::Chores(arguments)) => {
            interrupt.guard(eval::chores(arguments)).await
        }
    }
}
