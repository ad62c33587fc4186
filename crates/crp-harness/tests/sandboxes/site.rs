//! A workspace, a folder for sandboxes, and an SSH server of its own.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command},
    time::Duration,
};

use crp_harness::{Actor, Catalog, ExecutionRequest, Harness};
use tempfile::TempDir;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Local,
    Remote,
    Unconfined,
}

pub const KINDS: [Kind; 3] = [Kind::Local, Kind::Remote, Kind::Unconfined];

pub struct Site {
    folder: TempDir,
    pub sshd: Child,
    pub port: u16,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("a site's ").tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let set_up = format!(
            r#"mkdir shop boxes; echo Open >shop/sign.txt
            for key in host user stranger; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            echo "[127.0.0.1]:{port} $(cat host.pub)" >known_hosts
            printf '%s\n' 'ListenAddress 127.0.0.1:{port}' "HostKey \"$PWD/host\"" "AuthorizedKeysFile \"$PWD/user.pub\"" \
                'StrictModes no' 'PidFile none' 'PasswordAuthentication no' 'KbdInteractiveAuthentication no' >config"#
        );
        assert!(
            Command::new("sh")
                .args(["-ec", &set_up])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        let sshd = Command::new("/usr/sbin/sshd")
            .arg("-Df")
            .arg(folder.path().join("config"))
            .spawn()
            .unwrap();
        eventually("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { folder, sshd, port }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn sandbox(&self, kind: Kind) -> String {
        let [boxes, key, hosts] = ["boxes", "user", "known_hosts"].map(|name| self.path(name));
        let ssh = format!(
            r#"kind = "ssh", host = "127.0.0.1", port = {}, identity-file = {key:?}, known-hosts = {hosts:?}"#,
            self.port
        );
        match kind {
            Kind::Local => format!(r#"kind = "bubblewrap", folder = {boxes:?}"#),
            Kind::Remote => format!("{ssh}, folder = {boxes:?}, bubblewrap = true"),
            Kind::Unconfined => {
                format!("{ssh}, folder = {boxes:?}, bubblewrap = false, network = true")
            }
        }
    }

    pub fn request(&self, task: &str) -> ExecutionRequest {
        ExecutionRequest::new(Actor::Adm, "trial", self.path("shop"), task)
    }

    /// A script that leaves processes behind it, which [`Self::processes`] knows by their argument.
    pub fn litter(&self) -> String {
        let sleep = format!("sleep {}.5 </dev/null >/dev/null 2>&1 &", self.port);
        format!("{sleep} setsid {sleep} mkdir -p locked/in; chmod 500 locked; sleep 0.2;")
    }

    /// The command lines of the litter, and of whatever names the folder of sandboxes.
    pub fn processes(&self) -> Vec<String> {
        let marks = [
            format!("sleep\0{}.5", self.port),
            format!("{}/boxes", self.folder.path().to_str().unwrap().rsplit(' ').next().unwrap()),
        ];
        let lines = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("cmdline")).ok());
        lines.filter(|line| marks.iter().any(|mark| line.contains(mark))).collect()
    }

    pub fn is_clean(&self) -> bool {
        fs::read_dir(self.path("boxes")).unwrap().count() == 0 && self.processes().is_empty()
    }

    pub fn assert_clean(&self, case: &str) {
        assert!(self.is_clean(), "{case}: {:?}", self.processes());
        assert_eq!(fs::read_dir(self.path("shop")).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(self.path("shop/sign.txt")).unwrap(), "Open\n");
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.sshd.kill().and_then(|()| self.sshd.wait()).unwrap();
    }
}

pub fn catalog(sandbox: &str, rein: &str, seconds: u32) -> Catalog {
    let text = format!(
        r#"contract = "1.0"
        rein = [{{ id = "agent", version = "1.0.0", {rein} }}]
        [[profile]]
        id = "trial"
        version = "1.0.0"
        enabled = true
        readiness = "ready"
        rein = "agent"
        model = "m-1"
        policy = ""
        tools = {{}}
        env.GIVEN = {{ from-env = "OURS" }}
        sandbox = {{ {sandbox} }}
        limits = {{ seconds = {seconds}, memory-mib = 64, workspace-mib = 1 }}"#
    );
    Catalog::parse([("", &*text)]).unwrap()
}

pub const SHELL: &str = r#"kind = "command", command = ["sh", "-es", "{model}"]"#;
pub const GIVEN: &str = "it's \"$HOME\"\n`id`\n";

pub fn harness(sandbox: &str) -> Harness {
    Harness::new(catalog(sandbox, SHELL, 60)).variable("OURS", GIVEN)
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let pause = || std::thread::sleep(Duration::from_millis(20));
    assert!((0..1000).inspect(|_| pause()).any(|_| holds()), "{what}");
}
