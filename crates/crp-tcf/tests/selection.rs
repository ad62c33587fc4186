//! Selection's six steps, retrieval, and the index on disk.

use std::sync::{Arc, Mutex};

use crp_core::*;
use crp_tcf::*;
use crp_text as text;
use serde_json::json;

fn tool(id: &str, description: &str) -> CapabilityDescriptor {
    CapabilityDescriptor::new(id.parse().unwrap(), description, json!({}))
}

/// Tools that match every query equally, so that they rank in this order.
fn alike<const N: usize>(ids: [&str; N]) -> [CapabilityDescriptor; N] {
    ids.map(|id| tool(id, "Tide times."))
}

fn ids(names: &[&str]) -> Vec<CapabilityId> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

/// The offered ids, then `id:reason` for the rest. The policy blocks the tool `banned`.
fn pick_from(mut store: Fabric, tools: &[CapabilityDescriptor], query: &Query) -> String {
    store.register(tools.to_vec()).unwrap();
    let selection = select(&store, query, &|tool| {
        (tool.name() == "banned").then_some(RejectionReason::Blocklist)
    })
    .unwrap();
    let offered = selection.offered.iter().map(|(choice, _)| choice.capability_id.to_string());
    offered
        .chain(selection.rejected.iter().map(|out| format!("{}:{}", out.capability_id, out.reason)))
        .collect::<Vec<_>>()
        .join(" ")
}

fn pick(tools: &[CapabilityDescriptor], text: &str, cap: usize) -> String {
    pick_from(Fabric::default(), tools, &Query::new(text, cap))
}

#[test]
fn every_tool_is_offered_or_has_a_reason() {
    let mut tools = alike(["writer", "banned", "seen", "b", "c", "e"]);
    tools[0].operation_types = vec![Operation::Generate];
    let mut query = Query::new("tide", 2);
    query.operation = Some(Operation::Retrieve);
    query.passed_over.extend(ids(&["seen"]));
    let picked = pick_from(Fabric::default(), &tools, &query);
    assert_eq!(
        picked,
        "b c writer:operation-mismatch banned:blocklist seen:already-offered e:frame-capacity"
    );
}

#[test]
fn the_score_has_the_protocols_weights() {
    let mut tides = tool("tides", "");
    tides.serves_intents = vec!["tide".into(), "moon".into()];
    tides.input_schema = json!({"required": ["w", "x", "y", "z"]});
    tides.cost_profile.latency_ms = 1000;
    let mut store = Fabric::default();
    store.register(vec![tides]).unwrap();
    let mut query = Query::new("tides", 1);
    query.known_inputs = Some(["w".into()].into());
    let score = select(&store, &query, &|_| None).unwrap().offered[0].0.score;
    assert!((score - (0.5 + 0.2 * 0.5 + 0.2 * 0.25 + 0.1 / 2.0)).abs() < 1e-9, "{score}");
}

#[test]
fn dependencies_come_first_transitively_and_all_or_nothing() {
    let mut tools = alike(["top", "mid", "low"]);
    (tools[0].dependencies, tools[1].dependencies) = (ids(&["mid"]), ids(&["low"]));
    assert_eq!(pick(&tools, "tide", 3), "low mid top");
    assert_eq!(pick(&tools, "tide", 2), "low mid top:frame-capacity");

    let mut tools = alike(["x", "y", "z", "banned"]);
    (tools[0].dependencies, tools[1].dependencies, tools[2].dependencies) =
        (ids(&["banned"]), ids(&["y"]), ids(&["gone"]));
    assert_eq!(
        pick(&tools, "tide", 4),
        "x:dependency-unavailable:banned y:dependency-unavailable:y z:dependency-unavailable:gone banned:blocklist"
    );
}

#[test]
fn exclusion_holds_whichever_tool_declares_it() {
    for (declarer, other) in [(0, "y"), (1, "x")] {
        let mut tools = alike(["x", "y", "z"]);
        tools[declarer].mutually_exclusive_with = ids(&[other]);
        assert_eq!(pick(&tools, "tide", 2), "x z y:mutually-excluded");
    }
}

#[test]
fn a_clear_winner_is_offered_alone_from_a_large_catalogue() {
    let mut tools: Vec<_> =
        (0..400).map(|n| tool(&format!("meter_{n}"), "A meter's reading.")).collect();
    tools.push(tool("tideTimes", "High and low water."));
    assert!(
        pick(&tools, "When is the next tide?", 2).starts_with("tideTimes meter_0:low-relevance")
    );
}

#[test]
fn a_path_counts_as_its_kind_and_a_question_prefers_reading() {
    let tools = [
        tool("write_file", "Write a file."),
        tool("show_log", "Show the log."),
        tool("read_file", "Read a file."),
    ];
    assert!(pick(&tools, "What is in logs/show.log?", 1).starts_with("read_file "));
    assert!(pick(&tools, "Save it to logs/show.log", 1).starts_with("write_file "));
}

#[test]
fn a_question_that_matches_nothing_falls_to_a_search() {
    let tools = [tool("list_pages", ""), tool("search_pages", ""), tool("tides", "")];
    assert!(pick(&tools, "Who has the van?", 1).starts_with("search_pages "));
    assert!(pick(&tools, "When is high tide?", 1).starts_with("tides "));
}

#[test]
fn a_bad_batch_registers_nothing() {
    let mut store = Fabric::default();
    assert!(matches!(
        store.register(alike(["x", "y", "x"]).to_vec()),
        Err(StoreError::Duplicate(_))
    ));
    assert!(store.search(&crp_tcf::Search::new("tide", 1)).unwrap().is_empty());
}

/// Knows that a dog is a hound, and remembers what it was asked.
#[derive(Default)]
struct Synonyms(Mutex<Vec<String>>);

impl Embedder for Synonyms {
    fn id(&self) -> &str {
        "synonyms"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        self.0.lock().unwrap().extend(texts.iter().map(|text| text.to_string()));
        Ok(texts
            .iter()
            .map(|text| {
                if text.contains("dog") || text.contains("hound") {
                    vec![2.0, 0.0]
                } else {
                    vec![0.0, 2.0]
                }
            })
            .collect())
    }
}

#[test]
fn meaning_finds_a_tool_and_a_second_start_embeds_only_what_changed() {
    let index = tempfile::tempdir().unwrap();
    let start = |tools: &[CapabilityDescriptor]| {
        let embedder = Arc::new(Synonyms::default());
        let picked = pick_from(
            Fabric::with_embedder(embedder.clone(), Some(index.path().into())),
            tools,
            &Query::new("dog", 1),
        );
        assert!(picked.starts_with("kennel "), "{picked}");
        embedder.0.lock().unwrap().len() - 1
    };
    let mut tools = [tool("aviary", "Birds."), tool("kennel", "A hound's bed.")];
    // A tool has three texts, of which two hold its description.
    assert_eq!([start(&tools), start(&tools)], [6, 0]);
    tools[0] = tool("aviary", "Finches.");
    assert_eq!(start(&tools), 2);
    let now = std::time::SystemTime::now();
    let day = std::time::Duration::from_secs(86_400);
    for (before, embedded) in [(now - day, 0), (now + 2 * day, 6)] {
        prune_index(index.path(), before).unwrap();
        assert_eq!(start(&tools), embedded);
    }
}

/// Gives each word a direction of its own, and "moon" the same as "tide".
struct Directions;

impl Embedder for Directions {
    fn id(&self) -> &str {
        "directions"
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbedError> {
        let vector = |text: &&str| {
            let mut vector = vec![0.0; 128];
            for word in text::words(&text.replace("moon", "tide")) {
                let hash = blake3::hash(word.as_bytes());
                vector.iter_mut().enumerate().for_each(|(at, part)| {
                    *part += f32::from(hash.as_bytes()[at / 8] >> (at % 8) & 1) - 0.5
                });
            }
            vector
        };
        Ok(texts.iter().map(vector).collect())
    }
}

#[test]
fn a_large_catalogue_is_searched_by_keyword_meaning_clause_and_policy() {
    let mut tools: Vec<_> =
        (0..3000).map(|n| tool(&format!("t{n}"), &format!("Fire kiln k{n}."))).collect();
    tools.extend([tool("tide", "Tide."), tool("order_clay", "Order red clay.")]);
    let mut store = Fabric::with_embedder(Arc::new(Directions), None);
    store.register(tools).unwrap();
    let best = |text: &str, cap, allowed: Option<&str>| {
        let mut query = Query::new(text, cap);
        query.fill = true;
        let forbidden = |tool: &CapabilityDescriptor| {
            allowed.filter(|id| tool.name() != *id).map(|_| RejectionReason::NotInAllowlist)
        };
        let offered = select(&store, &query, &forbidden).unwrap().offered;
        let mut names: Vec<_> = offered.iter().map(|(_, tool)| tool.name().to_owned()).collect();
        names.sort();
        names
    };
    assert_eq!(best("fire kiln k2718", 1, None), ["t2718"]);
    assert_eq!(best("moon", 1, None), ["tide"]);
    assert_eq!(best("Fire kiln k2718, then order red clay", 2, None), ["order_clay", "t2718"]);
    assert_eq!(best("fire kiln k2718", 1, Some("order_clay")), ["order_clay"]);
}

#[test]
fn catalogues_share_an_index_at_once_and_a_damaged_one_fails_nothing() {
    let index = tempfile::tempdir().unwrap();
    let embedded = |number: usize| {
        let embedder = Arc::new(Synonyms::default());
        let tools = [tool(&format!("kennel_{number}"), &format!("Bed {number} for a hound."))];
        let fabric = Fabric::with_embedder(embedder.clone(), Some(index.path().into()));
        assert!(pick_from(fabric, &tools, &Query::new("dog", 1)).starts_with("kennel"));
        embedder.0.lock().unwrap().len() - 1
    };
    std::thread::scope(|threads| {
        for number in 0..8 {
            threads.spawn(move || embedded(number));
        }
    });
    assert_eq!((0..8).map(embedded).sum::<usize>(), 0);
    std::fs::write(index.path().join("vectors.db"), "not a database".repeat(100)).unwrap();
    assert_eq!(embedded(0), 3);
}
