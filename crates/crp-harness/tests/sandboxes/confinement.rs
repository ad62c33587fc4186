use std::{fs, os::unix::fs::PermissionsExt};

use crp_harness::{Cause, Harness, Outcome, Phase};

use crate::site::{GIVEN, KINDS, Kind, Site, catalog, harness};

#[tokio::test]
async fn an_edit_comes_back_as_a_patch_and_nothing_is_left() {
    let site = Site::new();
    for kind in KINDS {
        let task =
            format!("{} echo Closed >sign.txt; printf '%s|' \"$1\" \"$GIVEN\"", site.litter());
        let execution = harness(&site.sandbox(kind)).execute(&site.request(&task)).await;
        assert_eq!(
            execution.status,
            Outcome::Complete,
            "{:?} {}",
            execution.faults,
            execution.work.log
        );
        assert_eq!(execution.work.text, format!("m-1|{GIVEN}|"));
        assert!(execution.patch.ends_with("-Open\n+Closed\n"));
        site.assert_clean(&format!("{kind:?}"));
    }
}

/// Each probe succeeds with no bubblewrap, or as the profile grants, so none passes by being broken.
#[tokio::test]
async fn the_original_the_home_folder_our_variables_and_the_network_are_out_of_reach() {
    let site = Site::new();
    let (original, home) = (site.path("shop/sign.txt"), std::env::home_dir().unwrap());
    let probes = [
        ("original", format!("cat {original:?}")),
        ("home", format!("ls {home:?}")),
        ("variables", "grep -qs CARGO_MANIFEST_DIR= /proc/[0-9]*/environ".into()),
        ("network", format!("bash -c ': </dev/tcp/127.0.0.1/{}'", site.port)),
    ];
    let task = probes
        .map(|(name, probe)| format!("if {probe} >/dev/null 2>&1; then printf '{name} '; fi\n"))
        .concat();
    // A path that may be read does not show the original that it holds.
    let around = format!("{}, read-only = [{:?}]", site.sandbox(Kind::Local), site.path(""));
    for (sandbox, reached) in [
        (site.sandbox(Kind::Local), ""),
        (site.sandbox(Kind::Remote), ""),
        (around, ""),
        (site.sandbox(Kind::Local) + ", network = true", "network "),
        (site.sandbox(Kind::Unconfined), "original home variables network "),
    ] {
        let execution = harness(&sandbox).execute(&site.request(&task)).await;
        assert_eq!(
            (execution.status, &*execution.work.text),
            (Outcome::Complete, reached),
            "{sandbox}"
        );
    }
}

#[tokio::test]
async fn the_system_is_read_only_and_the_limits_hold() {
    let site = Site::new();
    for (task, outcome) in [
        (
            "head -c 9000000 /dev/zero | tail -c 9000000 >/dev/null; head -c 900000 /dev/zero >/tmp/a",
            Outcome::Complete,
        ),
        ("head -c 90000000 /dev/zero | tail -c 90000000 >/dev/null", Outcome::Failed),
        ("head -c 2000000 /dev/zero >/tmp/a", Outcome::Failed),
        ("test -w /usr", Outcome::Failed),
        ("grep -q 'CapEff:.*[1-9a-f]$' /proc/self/status", Outcome::Failed),
    ] {
        let execution = harness(&site.sandbox(Kind::Local)).execute(&site.request(task)).await;
        assert_eq!((execution.status, execution.faults), (outcome, Vec::new()), "{task}");
    }
}

#[tokio::test]
async fn a_program_is_brought_in_from_wherever_it_is_but_never_from_the_original() {
    let site = Site::new();
    let run = async |folder: &str| {
        let (folder, rein) = (site.path(folder), r#"kind = "command", command = ["greeter"]"#);
        let path = format!("{}:/usr/bin:/usr/local/bin", folder.display());
        let harness = Harness::new(catalog(&site.sandbox(Kind::Local), rein, 60));
        harness.variable("OURS", "1").variable("PATH", path).execute(&site.request("Ada")).await
    };
    assert!(run("").await.faults[0].message.contains("greeter is not on PATH"));
    for name in ["greeter", "shop/greeter"] {
        fs::write(site.path(name), "#!/usr/bin/env sh\necho Hello, $(cat)").unwrap();
        fs::set_permissions(site.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    assert_eq!(run("").await.work.text, "Hello, Ada\n");
    assert!(run("shop").await.faults[0].message.contains("original workspace"));
}

#[tokio::test]
async fn a_host_that_refuses_us_or_is_unknown_or_is_down_refuses_the_request() {
    let mut site = Site::new();
    let remote = site.sandbox(Kind::Unconfined);
    for (sandbox, cause) in [
        (remote.replace("/user\"", "/stranger\""), Cause::TransportUnauthorised),
        (remote.replace("known_hosts", "config"), Cause::TransportUnauthorised),
        (remote.replace("boxes", "absent"), Cause::TransportUnavailable),
        (remote.clone(), Cause::TransportUnavailable),
    ] {
        if sandbox == remote {
            site.sshd.kill().and_then(|()| site.sshd.wait()).unwrap();
        }
        let execution = harness(&sandbox).execute(&site.request("echo Closed >sign.txt")).await;
        assert_eq!(
            (execution.status, execution.faults[0].cause),
            (Outcome::Refused, cause),
            "{:?}",
            execution.faults
        );
        assert!(execution.evidence.phases.iter().all(|record| record.phase != Phase::Start));
        site.assert_clean(&sandbox);
    }
}
