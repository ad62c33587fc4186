//! `crp conformance`.

use std::process::Command;

use serde_json::{Value, json};

#[test]
fn every_vector_passes_through_our_own_adapter() {
    let crp = env!("CARGO_BIN_EXE_crp");
    let conformance = |adapter: &str| {
        let output = Command::new(crp)
            .args(["conformance", "--json", "--command", adapter])
            .output()
            .unwrap();
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (code, report) = conformance(&format!("'{crp}' conformance --adapter"));
    let total = report["vectors"].as_array().unwrap().len();
    assert_eq!((code, &report["passed"]), (Some(0), &json!(total)), "{report}");

    let (code, report) = conformance("false");
    assert_eq!((code, &report["failed"]), (Some(1), &json!(total)));
}
