//! Figures and rows from results of each format.

use crp_cso::{Document, Inquiry};
use serde_json::json;

fn rows() -> impl Iterator<Item = [String; 4]> {
    (0..400).map(|n| {
        [
            format!("J-{n}"),
            ["Oslo", "Port Ember"][n % 2].into(),
            ["sold", "lost", "sold", "kept"][n % 4].into(),
            format!("{}.5", n % 10),
        ]
    })
}

fn csv(separator: &str, line_end: &str) -> String {
    let header = ["jar", "town", "status", "weight_kg"].join(separator);
    std::iter::once(header)
        .chain(rows().map(|row| row.join(separator)))
        .collect::<Vec<_>>()
        .join(line_end)
}

#[test]
fn a_table_gives_the_same_figures_however_it_was_saved() {
    let records: Vec<_> = rows().map(|[jar, town, status, weight]| json!({"jar": jar, "town": town, "status": status, "weight_kg": weight})).collect();
    for text in [
        csv(",", "\n") + "\nTotal,,,2000",
        csv("\t", "\r\n"),
        csv(";", "\n\n").replace(".5", ",5"),
        format!("\u{feff}Jars of 2025,,,\r\n\r\n{}\r\n,,,\r\n", csv(",", "\r\n")),
        format!("{:#}", json!({"page": 1, "jars": records})),
    ] {
        for (question, expected) in [
            ("How many jars went to port ember?", "is 200."),
            ("How many jars in Oslo are not sold?", "is 0."),
            ("How many jars went to Bergen?", "is 0."),
            ("How many jars weigh over 8?", "is 80."),
            ("How many jars weigh no more than 1.5?", "is 80."),
            ("What is the total weight of lost jars?", "is 550."),
            ("What is the average weight?", "is 5."),
            ("Which kept jar is the heaviest?", "weight_kg: 9"),
            ("Where is J-7?", "jar: J-7, town: Port Ember"),
            ("Show rows 3 to 4", "jar: J-2"),
        ] {
            let reading = Document::new(&text).read(question, 300);
            assert!(
                reading.text.contains(expected) && reading.text.len() <= 300,
                "{question}: {reading:?} from {text:.60}"
            );
        }
    }
}

#[test]
fn how_many_of_a_thing_is_its_stock_and_not_its_rows() {
    let shelves = Document::new("item,shelf,in_stock\nlid,A,31\ncork,A,7\ncork,B,5");
    for (question, expected) in
        [("How many lids are in stock?", "31"), ("How many corks are in stock?", "is 12.")]
    {
        let reading = shelves.read(question, 300);
        assert!(reading.text.contains(expected), "{question}: {reading:?}");
    }
}

#[test]
fn a_condition_that_is_not_understood_gives_no_figure() {
    for question in [
        "How many jars were cracked?",
        "How many jars were sold in 2024?",
        "How many different towns?",
        "How many jars per town?",
    ] {
        assert!(!Document::new(&csv(",", "\n")).read(question, 300).is_computed, "{question}");
    }
}

#[test]
fn lines_are_counted_and_a_wrong_inquiry_says_what_to_change() {
    let log: String = (0..500)
        .map(|n| {
            format!("{} job {n} took {} ms\n", if n % 5 == 0 { "ERROR" } else { "INFO" }, n % 3)
        })
        .collect();
    assert!(
        Document::new(&log)
            .read("How many errors are in var/job.log?", 200)
            .text
            .ends_with("is 100.")
    );
    let inquire = |text: &str, inquiry| {
        Document::new(text).inquire(&serde_json::from_value::<Inquiry>(inquiry).unwrap(), 200)
    };
    assert!(
        inquire(&log, json!({"action": "sum", "column": "took", "to": 3}))
            .unwrap()
            .text
            .ends_with("is 3.")
    );
    assert!(
        inquire(&csv(",", "\n"), json!({"action": "sum", "column": "cost"}))
            .unwrap_err()
            .contains("there are jar, town")
    );
    assert!(inquire(&log, json!({"from": 900, "to": 2})).unwrap().is_guess);
}
