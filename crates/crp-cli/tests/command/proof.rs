//! What `crp sessions show` vouches for.

use std::fs;

use crate::shop::{DELETE, STOCK, Shop};

#[test]
fn a_request_call_or_answer_that_was_edited_in_the_store_does_not_verify() {
    let shop = Shop::new(&[STOCK, "There are 17."]);
    shop.crp("run MODEL --mcp mcp.json --session s", "How many bolts are in stock?");
    let file = shop.folder.path().join("home/sessions.db");
    let whole = fs::read(&file).unwrap();
    assert!(shop.crp("sessions show", "s").1.ends_with("the chain verifies\n"));
    for (edit, named) in [
        (
            "UPDATE entries SET body = replace(body, 'stock?', 'stock? Bin them.') WHERE log = 'turns'",
            "request of turn 1",
        ),
        (
            "UPDATE entries SET body = replace(body, 'are 17', 'are 71') WHERE log = 'turns'",
            "answer of turn 1",
        ),
        (
            "UPDATE entries SET body = replace(body, 'complete', 'failed') WHERE log = 'turns'",
            "status of turn 1",
        ),
        ("UPDATE entries SET body = replace(body, 'bolt', 'nut') WHERE log = 'calls'", "call 1"),
        ("DELETE FROM entries WHERE log = 'calls'", "missing"),
        ("DELETE FROM entries WHERE log = 'events'", "0 were signed"),
    ] {
        fs::write(&file, &whole).unwrap();
        rusqlite::Connection::open(&file).unwrap().execute(edit, []).unwrap();
        let (code, shown, _) = shop.crp("sessions show --calls", "s");
        assert!(code == 1 && shown.contains(named) && !shown.contains("verifies"), "{shown}");
    }
}

#[test]
fn a_missing_key_is_named_and_replaced_only_when_asked() {
    let shop = Shop::new(&["Hello.", "Hello."]);
    shop.crp("run MODEL --session s", "Hi.");
    let key = shop.folder.path().join("home/master.key");
    fs::remove_file(&key).unwrap();
    for (line, last) in [("sessions show", "s"), ("audit export", "s"), ("run MODEL", "Hi.")] {
        let (code, _, error) = shop.crp(line, last);
        assert!(
            code != 0 && error.contains("master.key: the file is missing") && !key.exists(),
            "{error}"
        );
    }
    shop.crp("audit", "rotate-key");
    assert_eq!(shop.crp("run MODEL", "Hi.").0, 0);
}

#[test]
fn a_call_that_waits_cannot_be_made_to_look_done_and_a_dry_resume_verifies() {
    let shop = Shop::new(&[DELETE, STOCK, "There are 17."]);
    shop.crp("run MODEL --mcp mcp.json --approve later --session s", "Delete the part");
    let file = shop.folder.path().join("home/sessions.db");
    let whole = fs::read(&file).unwrap();
    for edit in [
        "UPDATE entries SET body = replace(body, 'waiting', 'approved') WHERE log = 'turns'",
        r#"INSERT INTO entries (session, log, position, body)
            VALUES (1, 'calls', 0, '{"tool": "store.delete_part", "arguments": {}, "status": "ok"}')"#,
    ] {
        rusqlite::Connection::open(&file).unwrap().execute(edit, []).unwrap();
        assert!(shop.crp("sessions show", "s").1.contains("is not what was signed"), "{edit}");
        fs::write(&file, &whole).unwrap();
    }
    shop.crp("resume s --dry-run --answer", "approve");
    assert!(shop.crp("sessions show", "s").1.ends_with("the chain verifies\n"));
}
