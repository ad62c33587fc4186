//! One typed tool and the embedded model: the request runs as RETRIEVE, then SYNTHESISE.
#![allow(clippy::print_stdout)]

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    port: u16,
}

async fn lookup(Lookup { port }: Lookup) -> Result<&'static str, &'static str> {
    let services = [(22, "SSH: remote login"), (443, "HTTPS: web traffic, encrypted with TLS")];
    services.iter().find(|known| known.0 == port).map(|known| known.1).ok_or("unknown port")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let about = "Look up the service on a TCP port.";
    let client = crp::Client::builder().read_only_fn("lookup_port", about, lookup).build().await?;
    let request = "Look up the service on port 443, then summarise what it is used for";
    let result = client.dispatch_positioned(request).await?;
    println!("{:?} {} {}\n{}", result.operations, result.status, result.grounding, result.text);
    Ok(())
}
