//! Development tasks.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod bench;
mod schemas;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write schemas/ from the types
    Schemas,
    /// Check that our descriptor schema accepts and rejects the same documents as this one
    Agree { schema: std::path::PathBuf },
    /// Measure long jobs, the loop's own cost, safety and the engine
    Bench(Box<bench::Options>),
    /// A process that the scale test measures or kills
    #[command(hide = true, subcommand)]
    Child(bench::Child),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Schemas => schemas::write(),
        Task::Agree { schema } => schemas::agreement::check(&schema),
        Task::Bench(options) => bench::run(*options).await,
        Task::Child(child) => child.run().await,
    }
}
