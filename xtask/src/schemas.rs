//! `schemas/`, from the types.

pub mod agreement;

use std::{fs, path::PathBuf};

use crp::{
    CapabilityDescriptor, Checkpoint, RunResult,
    cso::Cso,
    protocol::{Halt, chain::SignedEvent},
};
use crp_stl::OperationFrame;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, schema_for};

pub fn write() -> anyhow::Result<()> {
    schemas().try_for_each(|(path, text)| fs::write(path, text))?;
    // Only the command's own tests can reach its types.
    let mut test = std::process::Command::new(env!("CARGO"));
    test.args(["test", "--quiet", "--bin", "crp", "schemas::"]).env("CRP_WRITE_SCHEMAS", "1");
    anyhow::ensure!(test.status()?.success(), "the command's schemas were not written");
    Ok(())
}

/// The path and text of each file.
fn schemas() -> impl Iterator<Item = (PathBuf, String)> {
    let [to_adapter, from_adapter] = crp_conformance::line_schemas();
    let schemas = [
        ("adapter-input", to_adapter),
        ("adapter-output", from_adapter),
        ("audit-entry", as_written::<crp::audit::Entry>()),
        ("session-token", as_written::<crp::protocol::token::Claims>()),
        ("violation-report", as_written::<crp::ViolationReport<'_>>()),
        ("capability-descriptor", schema_for!(CapabilityDescriptor)),
        ("catalog", schema_for!(crp_harness::catalog::CatalogFile)),
        ("evidence", as_written::<crp_harness::Evidence>()),
        ("execution", as_written::<crp_harness::Execution>()),
        ("execution-request", schema_for!(crp_harness::ExecutionRequest)),
        ("checkpoint", as_written::<Checkpoint>()),
        ("compiler-input", schema_for!(crp::context::Input)),
        ("compiler-output", as_written::<crp::context::Output>()),
        ("dispatch-result", as_written::<crp::DispatchResult>()),
        ("task-intent", schema_for!(crp::TaskIntent)),
        ("cso", as_written::<Cso>()),
        ("event", as_written::<SignedEvent>()),
        ("halt", as_written::<Halt>()),
        ("mcp-server", crp::mcp::McpConfig::entry_schema()),
        ("openapi", Schema::try_from(crp_gateway::openapi()).expect("it is an object")),
        ("operation-frame", as_written::<OperationFrame>()),
        ("recording-line", crp::providers::Recording::line_schema()),
        ("result", as_written::<RunResult>()),
        ("vector", schema_for!(crp_conformance::VectorFile)),
    ];
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name("schemas");
    schemas.into_iter().map(move |(name, schema)| {
        (folder.join(format!("{name}.json")), format!("{:#}\n", schema.as_value()))
    })
}

/// The schema of what we write, which is stricter than that of what we would read.
fn as_written<T: JsonSchema>() -> Schema {
    SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>()
}

#[test]
fn the_committed_schemas_are_current() {
    for (path, text) in schemas() {
        let committed = fs::read_to_string(&path).unwrap_or_default();
        assert!(
            committed.lines().eq(text.lines()),
            "{} is stale: run `cargo xtask schemas`",
            path.display()
        );
    }
}

#[test]
fn the_vectors_fit_their_schema() {
    let validator =
        jsonschema::validator_for(schema_for!(crp_conformance::VectorFile).as_value()).unwrap();
    for file in
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../conformance/vectors")).unwrap()
    {
        let mut vectors = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        validator.validate(&vectors).unwrap();
        vectors["vectors"][0]["task"]["op"] = "mistyped".into();
        assert!(!validator.is_valid(&vectors));
    }
}
