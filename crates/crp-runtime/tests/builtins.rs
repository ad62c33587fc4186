//! The built-in tools.

use std::fs;

use crp::{Nobody, Toolbox, policy::Gate};
use serde_json::{Value, json};
use tempfile::TempDir;

/// `shed/` is the folder, and `secret.txt` lies beside it.
fn shed() -> (TempDir, Toolbox) {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir_all(home.path().join("shed/tools")).unwrap();
    fs::write(home.path().join("secret.txt"), "battery code 1234").unwrap();
    fs::write(home.path().join("shed/tools/drill.txt"), "\u{feff}Cordless\r\nBattery: 18 V\r\n")
        .unwrap();
    let mut toolbox = Toolbox::in_folder(home.path());
    toolbox.add_folder("shed".as_ref()).unwrap();
    toolbox.add_basics().unwrap();
    (home, toolbox)
}

async fn call(toolbox: &Toolbox, tool: &str, arguments: Value) -> Result<String, String> {
    toolbox
        .call(tool, arguments, &Gate::default(), &Nobody)
        .await
        .map(|output| output.text)
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn files_are_listed_read_and_searched() {
    let (home, toolbox) = shed();
    assert_eq!(call(&toolbox, "list_directory", json!({"path": "."})).await.unwrap(), "tools/");
    let absolute = home.path().canonicalize().unwrap().join("shed/tools/drill.txt");
    for path in [json!("tools/drill.txt"), json!("shed/tools/drill.txt"), json!(absolute)] {
        assert!(
            call(&toolbox, "read_file", json!({"path": path}))
                .await
                .unwrap()
                .starts_with("Cordless"),
            "{path}"
        );
    }
    let found = call(&toolbox, "search_files", json!({"words": "drill batteries"})).await.unwrap();
    assert!(found.ends_with("drill.txt:2: Battery: 18 V") && found.lines().count() == 1, "{found}");
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_folder_is_reached() {
    let (home, toolbox) = shed();
    std::os::unix::fs::symlink("../secret.txt", home.path().join("shed/link.txt")).unwrap();
    std::os::unix::fs::symlink(home.path(), home.path().join("shed/up")).unwrap();
    let secret = home.path().join("secret.txt");
    for path in [
        json!("../secret.txt"),
        json!("tools/../../secret.txt"),
        json!("link.txt"),
        json!("up/secret.txt"),
        json!(secret),
    ] {
        assert!(
            call(&toolbox, "read_file", json!({"path": path}))
                .await
                .unwrap_err()
                .contains("outside the folder"),
            "{path}"
        );
    }
    assert!(call(&toolbox, "list_directory", json!({"path": "up"})).await.is_err());
    assert!(
        !call(&toolbox, "search_files", json!({"words": "battery code"}))
            .await
            .unwrap()
            .contains("1234")
    );
}

#[tokio::test]
async fn arithmetic_is_exact_and_nonsense_is_an_error() {
    let (_home, toolbox) = shed();
    let calculate =
        |expression: String| call(&toolbox, "calculate", json!({"expression": expression}));
    assert_eq!(calculate("(0.1 + 0.2) * 7 / 2".into()).await.unwrap(), "1.05");
    for expression in [
        "1 / 0".into(),
        "two ducks".into(),
        "999d999".into(),
        "(x: x x)(x: x x)".into(),
        String::new(),
        "(".repeat(499),
        "-".repeat(499),
        "(".repeat(100_000),
    ] {
        assert!(calculate(expression).await.is_err());
    }
}

#[tokio::test]
async fn the_clock_takes_a_time_zone() {
    let (_home, toolbox) = shed();
    assert!(
        call(&toolbox, "current_time", json!({"time_zone": "UTC"}))
            .await
            .unwrap()
            .contains("\nIn UTC: ")
    );
    assert!(call(&toolbox, "current_time", json!({"time_zone": "Moon/Tycho"})).await.is_err());
}

#[tokio::test]
async fn a_search_leaves_out_private_files_in_a_repository_or_not() {
    let (home, toolbox) = shed();
    let key = format!("battery\n-----BEGIN RSA PRIVATE KEY-----\n{}", "MIIE".repeat(16));
    for (name, text) in
        [(".env", "battery"), ("prod.env", "battery"), ("codes.txt", "battery"), ("deploy", &key)]
    {
        fs::write(home.path().join("shed").join(name), text).unwrap();
    }
    let search =
        async || call(&toolbox, "search_files", json!({"words": "battery"})).await.unwrap();
    fs::write(home.path().join("shed/.gitignore"), "codes.txt").unwrap();
    assert_eq!(search().await, "tools/drill.txt:2: Battery: 18 V");
    fs::rename(home.path().join("shed/.gitignore"), home.path().join(".gitignore")).unwrap();
    fs::create_dir(home.path().join(".git")).unwrap();
    assert_eq!(search().await, "tools/drill.txt:2: Battery: 18 V");
}
