use std::{fs, process::Command};

use crp_harness::{Cause, Outcome};

use crate::rig::Rig;

fn shell(rig: &Rig, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).current_dir(rig.workspace()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_patch_does_to_the_original_what_was_done_to_the_copy() {
    let edits = r#"echo Closed >sign.txt; rm old/gone; mkdir -p 'new dir'; echo x >'new dir/é "q"'; : >empty
        printf 'a\r\nc\r\n' >dos.txt; printf '\0\1' >binary; chmod +x run; ln -s /etc/passwd link; ln run twin"#;
    for more in ["", r"; printf 'caf\351\n' >latin.txt"] {
        let [rig, direct] = [(); 2].map(|()| Rig::new());
        for rig in [&rig, &direct] {
            [("old/gone", "1"), ("run", "2"), ("dos.txt", "a\r\nb\r\n")]
                .iter()
                .for_each(|(name, text)| rig.write(name, text));
            rig.write(".gitattributes", "* text=auto diff\n");
        }
        let execution =
            rig.harness(&[]).unwrap().execute(&rig.request(&format!("{edits}{more}"))).await;
        assert_eq!(execution.status, Outcome::Complete, "{:?}", execution.faults);
        assert!(execution.patch.contains("\n+Closed\n"));
        assert_eq!(execution.evidence.counts.files_changed, 9 + u64::from(!more.is_empty()));
        assert_eq!(shell(&rig, "cat sign.txt"), "Open\n");

        fs::write(rig.folder.path().join("patch"), execution.patch).unwrap();
        shell(&rig, "rm .gitattributes; git apply ../patch; test -x run; test -h link");
        shell(&direct, &format!("rm .gitattributes; {edits}{more}"));
        let sums = "find . -type f -exec cksum {} + | sort";
        assert_eq!(shell(&rig, sums), shell(&direct, sums));
    }
}

#[tokio::test]
async fn what_git_ignores_goes_in_only_if_asked_for_and_never_comes_back() {
    let rig = Rig::new();
    shell(&rig, "git init -q; printf '.env\\nbuild/\\n' >.gitignore; echo KEY >.env");
    let task = "ls -A; mkdir -p build .git sub/.git; echo 1 | tee .env build/out .git/config sub/.git/config >/dev/null; mkfifo pipe";
    for (edit, seen) in [
        ("", ".gitignore\nsign.txt\n"),
        ("copy-ignored = true", ".env\n.git\n.gitignore\nsign.txt\n"),
    ] {
        let harness = rig.harness(&[&format!("enabled => {edit}\nenabled")]).unwrap();
        let execution = harness.execute(&rig.request(task)).await;
        assert_eq!(
            (execution.status, &*execution.work.text, &*execution.patch),
            (Outcome::Complete, seen, "")
        );
    }
}

#[tokio::test]
async fn work_that_fails_or_is_cut_short_still_gives_its_changes() {
    let rig = Rig::new();
    let begin = "echo Closed >sign.txt; echo so far; echo oh >&2;";
    let failed = rig.harness(&[]).unwrap().execute(&rig.request(&format!("{begin} exit 7"))).await;
    assert_eq!(
        (failed.status, failed.work.exit_code, &*failed.work.log),
        (Outcome::Failed, Some(7), "oh\n")
    );
    let harness = rig.harness(&["seconds = 60 => seconds = 3"]).unwrap();
    let late = harness.execute(&rig.request(&format!("{begin} exec sleep 60"))).await;
    assert_eq!(late.status, Outcome::TimedOut);
    for execution in [failed, late] {
        assert!(execution.patch.contains("+Closed") && execution.work.text == "so far\n");
    }

    let grown =
        rig.harness(&[]).unwrap().execute(&rig.request("head -c 2000000 /dev/zero >big")).await;
    assert_eq!((grown.status, grown.faults[0].cause), (Outcome::Failed, Cause::TooLarge));
}

#[tokio::test]
async fn no_odd_file_or_rule_loses_an_edit() {
    let rig = Rig::new();
    shell(
        &rig,
        r"git init -q ..; printf '[z-a]\n*.log\nbuild/\n' >../.gitignore; echo 1 >kept.log; git add -f kept.log; ln -s ./a//b/ link",
    );
    let task =
        "echo 2 >>kept.log; rm link; mkdir build; echo 3 >build/a; ln build/a twin; chmod 0 build";
    let execution = rig.harness(&[]).unwrap().execute(&rig.request(task)).await;
    assert_eq!((execution.faults, execution.evidence.counts.files_ignored), (Vec::new(), 1));
    fs::write(rig.folder.path().join("patch"), execution.patch).unwrap();
    assert_eq!(
        shell(&rig, "git -C .. apply --directory=shop patch; test ! -h link; cat kept.log twin"),
        "1\n2\n3\n"
    );

    shell(&rig, "mkdir logs; touch logs/a.log logs/a.txt");
    let execution = rig.harness(&[]).unwrap().execute(&rig.request("rm -r logs; touch logs")).await;
    assert_eq!(
        (execution.faults[0].cause, execution.evidence.counts.files_changed),
        (Cause::Obstacle, 2)
    );

    shell(&rig, "git rm -qf --cached kept.log; echo '*' >../.gitignore");
    let execution = rig.harness(&[]).unwrap().execute(&rig.request("cp sign.txt new")).await;
    assert!(execution.patch.contains("+Open"), "{execution:?}");
}
