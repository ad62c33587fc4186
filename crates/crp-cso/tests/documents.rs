//! Figures and rows from results of each format.

use crp_cso::{Document, Tables};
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

fn query(table: &str, sql: &str) -> Result<String, String> {
    let mut tables = Tables::new()?;
    tables.add("jars", &Document::new(table))?;
    Ok(tables.query(sql)?.rows.concat().join(" "))
}

#[test]
fn a_column_with_a_space_may_be_spelt_either_way() {
    for column in ["`Net kg`", "net_kg"] {
        assert_eq!(
            query("jar,Net kg\na,2\nb,3", &format!("SELECT sum({column}) FROM jars")).as_deref(),
            Ok("5")
        );
    }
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
        for (sql, expected) in [
            ("SELECT count(*) FROM jars WHERE town = 'port ember'", "200"),
            ("SELECT count(*) FROM jars WHERE weight_kg > 8", "80"),
            ("SELECT sum(weight_kg) FROM jars WHERE status = 'lost'", "550"),
            (
                "SELECT status, count(*) FROM jars GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2",
                "sold 200 kept 100",
            ),
        ] {
            assert_eq!(query(&text, sql).as_deref(), Ok(expected), "{sql} on {text:.60}");
        }
        let reading = Document::new(&text).read("Where is J-7?", 300);
        assert!(
            reading.text.contains("jar: J-7, town: Port Ember") && reading.text.len() <= 300,
            "{reading:?}"
        );
    }
}

#[test]
fn long_ids_are_compared_exactly_and_lines_can_be_counted() {
    let orders = "id,total\n9007199254740992001,3\n9007199254740992002,4";
    for id in ["9007199254740992002", "'9007199254740992002'"] {
        assert_eq!(
            query(orders, &format!("SELECT sum(total) FROM jars WHERE id = {id}")).unwrap(),
            "4"
        );
    }
    assert_eq!(
        query("ERROR a\nINFO b\nERROR c", "SELECT count(*) FROM jars WHERE line LIKE 'error%'")
            .unwrap(),
        "2"
    );
}

#[test]
fn a_query_can_only_read_what_it_was_given() {
    for sql in [
        "DELETE FROM jars",
        "ATTACH 'x.db' AS x",
        "PRAGMA database_list",
        "SELECT 1; SELECT 2",
        "SELECT cost FROM jars",
        "SELECT \"cost\" FROM jars",
    ] {
        assert!(query(&csv(",", "\n"), sql).is_err(), "{sql}");
    }
}
