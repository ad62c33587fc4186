//! One typed tool and the embedded model: the request runs as RETRIEVE, then SYNTHESISE.
#![allow(clippy::print_stdout)]

use crp::{Client, FnTool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    port: u16,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lookup = FnTool::new(
        "lookup_port",
        "Look up the service on a TCP port.",
        |Lookup { port }| async move {
            let services =
                [(22, "SSH: remote login"), (443, "HTTPS: web traffic, encrypted with TLS")];
            services
                .iter()
                .find(|service| service.0 == port)
                .map(|service| service.1)
                .ok_or("unknown port")
        },
    )?;
    let client = Client::builder().tool(lookup).build().await?;
    let result = client
        .dispatch_positioned("Look up the service on port 443, then summarise what it is used for")
        .await?;
    println!("{:?} {} {}\n{}", result.operations, result.status, result.grounding, result.text);
    Ok(())
}
