//! A workspace, a catalogue to vary, and a sandbox that confines nothing.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use crp::async_trait;
use crp_harness::{Actor, Catalog, ExecutionRequest, Fault, Harness, Sandbox, Transport};
use tempfile::TempDir;

pub const CATALOG: &str = r#"
contract = "1.0"

[[rein]]
id = "sh"
version = "2.0.0"
kind = "command"
command = ["sh", "-e"]

[[rein]]
id = "loop"
version = "1.0.0"
kind = "positioned"
capabilities = ["mcp", "policy"]

[[profile]]
id = "trial"
version = "1.2.3"
enabled = true
readiness = "ready"
rein = "sh"
model = "script"
policy = ""
tools = {}
env = {}
sandbox = { kind = "custom", name = "bare" }
limits = { seconds = 60, memory-mib = 512, workspace-mib = 1 }
"#;

pub struct Rig {
    pub folder: TempDir,
    pub made: Arc<AtomicUsize>,
}

/// The catalogue with each `OLD => NEW` made.
pub fn edited(edits: &[&str]) -> String {
    edits.iter().fold(CATALOG.into(), |text: String, edit| {
        let (old, new) = edit.split_once(" => ").unwrap();
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

impl Rig {
    pub fn new() -> Self {
        let rig = Self { folder: tempfile::tempdir().unwrap(), made: Arc::default() };
        rig.write("sign.txt", "Open\n");
        rig
    }

    pub fn workspace(&self) -> PathBuf {
        self.folder.path().join("shop")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.workspace().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    pub fn harness(&self, edits: &[&str]) -> Result<Harness, Fault> {
        let (catalog, made) =
            (Catalog::parse([("ours.toml", &*edited(edits))])?, self.made.clone());
        Ok(Harness::new(catalog).sandbox("bare", move |resolved| {
            let variables =
                resolved.environment().into_iter().map(|(name, value)| format!("{name}={value}"));
            Ok(Box::new(Bare { made: made.clone(), variables: variables.collect(), folder: None }))
        }))
    }

    pub fn request(&self, task: &str) -> ExecutionRequest {
        ExecutionRequest::new(Actor::Atm, "trial", self.workspace(), task)
    }
}

struct Bare {
    made: Arc<AtomicUsize>,
    variables: Vec<String>,
    folder: Option<TempDir>,
}

struct Way(String, Vec<String>);

#[async_trait]
impl Sandbox for Bare {
    async fn create(&mut self) -> Result<(), Fault> {
        self.made.fetch_add(1, SeqCst);
        self.folder = tempfile::tempdir().ok();
        Ok(())
    }

    fn transport(&self) -> Result<Arc<dyn Transport>, Fault> {
        let folder = self.folder.as_ref().map(TempDir::path).and_then(Path::to_str).unwrap();
        Ok(Arc::new(Way(folder.into(), self.variables.clone())))
    }

    async fn end_processes(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    async fn destroy(&mut self) -> Result<(), Fault> {
        self.folder = None;
        Ok(())
    }
}

impl Transport for Way {
    fn workspace(&self) -> &str {
        &self.0
    }

    fn wrap(&self, command: &[String]) -> Result<Vec<String>, Fault> {
        let enter =
            ["sh", "-c", r#"cd "$0" && exec env -i PATH="$PATH" "$@""#, &self.0].map(String::from);
        Ok([&enter[..], &self.1, command].concat())
    }
}
