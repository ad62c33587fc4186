//! Selection, frame building and the chain, each alone.
#![allow(missing_docs)]

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use crp::{
    CapabilityDescriptor, CapabilityProfile, CapabilityStore, Classifier,
    policy::Gate,
    protocol::{
        SessionId,
        chain::{Chain, MasterKey, SignedEvent},
    },
    tcf::{self, Fabric, Query},
};
use crp_stl::{CueClassifier, Environment, Input, Inventory, Run, Settings, Step};
use serde_json::json;

const REQUEST: &str = "What is the reading of meter 512?";

fn tools() -> Vec<CapabilityDescriptor> {
    let tool = |number| {
        let schema = json!({"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]});
        let id = format!("meter_{number}").parse().expect("the id is legal");
        CapabilityDescriptor::new(
            id,
            format!("The stored reading of utility meter {number}, with its tariff."),
            schema,
        )
    };
    (0..1000).map(tool).collect()
}

fn catalogue() -> Fabric {
    let mut fabric = Fabric::default();
    fabric.register(tools()).expect("the ids differ");
    fabric
}

fn parts(criterion: &mut Criterion) {
    let fabric = catalogue();
    let select =
        |query: &Query| tcf::select(&fabric, query, &|_| None).expect("keywords cannot fail");
    criterion.bench_function("select 2 of 1,000 tools by keywords", |bencher| {
        bencher.iter(|| select(&Query::new(REQUEST, 2)))
    });

    let (gate, inventory) = (Gate::default(), Inventory::new(&[], &tools()));
    let env = Environment::new(&gate, &inventory, &|text| text.len().div_ceil(3), 0.0);
    let settings = Settings::new(CapabilityProfile::CapableLocal, 4096);
    let mut run =
        Run::new(SessionId::random(), REQUEST, CueClassifier.plan(REQUEST), settings, None, &env)
            .expect("the request is short");
    let Step::Select(query) = run.next(&env) else { panic!("a run begins by selecting") };
    run.feed(Input::Selection(select(&query)), &env).expect("it asked for a selection");
    criterion.bench_function("build a frame", |bencher| {
        bencher.iter_batched_ref(
            || run.clone(),
            |run| assert!(matches!(run.next(&env), Step::Generate(_))),
            BatchSize::SmallInput,
        )
    });

    let (chain, events) =
        (Chain::new(&MasterKey::random().into(), SessionId::random()), run.take_events());
    let sign = || {
        events.iter().cycle().take(100).fold(Vec::<SignedEvent>::new(), |mut signed, event| {
            signed.push(chain.sign(event.clone(), signed.last()));
            signed
        })
    };
    criterion.bench_function("sign 100 events", |bencher| bencher.iter(sign));
    let signed = sign();
    criterion.bench_function("verify 100 events", |bencher| {
        bencher.iter(|| chain.verify(&signed).expect("they are whole"))
    });
}

criterion_group!(benches, parts);
criterion_main!(benches);
