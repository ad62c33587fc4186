//! `crp ingest`, `crp ask` and `crp knowledge`.

use std::fs;

use crate::shop::{Shop, parse};

#[test]
fn what_is_ingested_is_searched_answered_from_and_removed() {
    let shop = Shop::new(&["The bolts are on shelf 14."]);
    let question = "Which shelf are the bolts on?";
    let (code, _, error) = shop.crp("ask MODEL", question);
    assert!(code == 2 && error.contains("crp ingest"), "{error}");

    fs::create_dir(shop.folder.path().join("notes")).unwrap();
    shop.write("notes/parts.md", "# Stores\n\nThe bolts are on shelf 14.\u{1b}[2J");
    shop.write("notes/scan.pdf", "not a PDF");
    let (code, out, error) = shop.crp("ingest", "notes");
    assert!(code == 0 && out.starts_with("1 read") && error.contains("scan.pdf"), "{out}{error}");
    assert!(
        parse(&shop.crp("knowledge search -k 1 --json", question).1)[0]["source"]
            .as_str()
            .unwrap()
            .ends_with("parts.md")
    );
    assert!(!shop.crp("knowledge search", question).1.contains('\u{1b}'));

    shop.write("home/crp.toml", "[symbolic]\ncommand = ['no-such-prolog']");
    let (code, out, error) =
        shop.crp("ask MODEL --session q --explain --compiler symbolic", question);
    assert_eq!(
        (code, &*out),
        (0, "The bolts are on shelf 14.\n\nSources:\n  notes/parts.md, line 3, Stores\n")
    );
    assert!(error.contains("within-target") && error.contains("symbolic-unavailable"), "{error}");
    shop.write("trail", &shop.crp("audit export", "q").1);
    assert_eq!(shop.crp("audit verify", "trail").0, 0);

    assert_eq!(shop.crp("knowledge remove", "notes").1, "1 removed\n");
    assert_eq!(shop.crp("knowledge list", "--json").1, "[]\n");
}
