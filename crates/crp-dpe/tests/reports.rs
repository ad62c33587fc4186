//! Texts against their sources.

use std::sync::Arc;

use crp_core::{
    EntailError, Entailer, Grounding, Inference, QualityTier, RepetitionLevel, RiskLevel, headers,
};
use crp_dpe::*;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

const KILNS: &str = "kiln,temp,owner,fired,vented\nK-204,1250.0,Ada Quill,2025-03-09T07:05:00,true\nK-310,980,Bo Marsh,2025-04-02T18:30:00,false";

fn subject(text: &str, source: &str) -> Subject {
    let mut subject = Subject::new(text);
    subject.sources.push(Source::new("kilns", source));
    subject
}

fn report(subject: &Subject) -> Report {
    Engine::default().analyse(subject).unwrap()
}

#[test]
fn a_value_may_be_written_another_way() {
    for text in [
        "K-204 ran at 1,250 for Ada Quill at 7:05 am on Sunday, March 9th.",
        "1. Bo Marsh fired K-310 at 6:30 pm on 2 April 2025.",
        "There are two kilns. K-310 is not vented.",
    ] {
        let report = report(&subject(text, KILNS));
        assert_eq!(report.unsupported(), [""; 0], "{text}");
        assert_eq!(
            (report.attribution, report.risk.level),
            (Grounding::ContextGrounded, RiskLevel::Low)
        );
    }
}

#[test]
fn a_value_is_found_in_another_language_or_in_what_a_query_gave() {
    let unsupported = |text| report(&subject(text, KILNS)).unsupported().join(" ");
    assert_eq!(unsupported("Der Ofen K-204 hatte eine Temperatur von 1.250 Grad."), "");
    assert_eq!(unsupported("K-310の温度は980度です。"), "");
    assert_eq!(unsupported("K-310の温度は970度です。"), "970");

    let mut summed = subject("The kilns used 4,417 logs in all.", "total: 4417");
    summed.sources[0].is_worked_out = true;
    assert_eq!(report(&summed).unsupported(), [""; 0]);
}

#[test]
fn a_code_may_begin_with_a_digit_and_a_hash_may_be_cut_short() {
    let log = "Batch 48QRTV7LM was glazed in commit c0ffee12ab34cd56ef.";
    let unsupported = |text| report(&subject(text, log)).unsupported().join(" ");
    assert_eq!(unsupported("Commit c0ffee12 glazed batch 48QRTV7LM."), "");
    assert_eq!(unsupported("Commit c0ffee13 glazed batch 84QRTV7LM."), "c0ffee13 84QRTV7LM");
}

#[test]
fn each_kind_of_distortion_is_named() {
    use DistortionKind::*;
    for (text, source, kind, meant) in [
        ("The temp of K-204 is 980.", KILNS, NumberChanged, "1250.0"),
        ("The temp of K-204 is 125.", KILNS, MagnitudeAltered, "1250.0"),
        ("K-204 was fired on 2 April.", KILNS, DateShifted, "2025-03-09T"),
        ("The owner of K-310 is Ada Quill.", KILNS, EntitySubstituted, "Bo Marsh"),
        ("K-310 is vented.", KILNS, NegationFlip, "false"),
        (
            "Orders rose in spring.",
            "Orders fell in spring.",
            NegationFlip,
            "Orders fell in spring.",
        ),
        (
            "The glaze cracks in frost.",
            "The glaze might crack in frost.",
            ContextStripped,
            "The glaze might crack in frost.",
        ),
    ] {
        let report = report(&subject(text, source));
        let found: Vec<_> = report
            .fidelity
            .iter()
            .flat_map(|found| &found.distortions)
            .map(|found| (found.kind, &*found.source))
            .collect();
        assert!(found.contains(&(kind, meant)), "{text}: {found:?}");
        assert!(report.risk.level >= RiskLevel::Medium);
    }
}

#[test]
fn what_no_source_has_is_a_fabrication() {
    let report =
        report(&subject("Ida is the owner of K-20. Its log is in old/kilns.csv. Sorry!", KILNS));
    assert_eq!(report.fidelity.as_ref().unwrap().fabrications, ["Ida", "K-20", "old/kilns.csv"]);
    assert_eq!(report.claims[2].kind, ClaimKind::Meta);
}

#[test]
fn a_stage_that_did_not_run_has_no_score_and_no_header() {
    let report = report(&Subject::new("Porcelain fires at 1,300 degrees."));
    use Stage::*;
    assert_eq!(
        Vec::from_iter(report.not_run.keys().copied()),
        [Fidelity, Entailment, Completeness, Flow, Omission, Regulation]
    );
    let names: Vec<_> = report.headers().map(|(name, _)| name).collect();
    assert!(
        names.contains(&headers::RISK)
            && !names.contains(&headers::ENTAILMENT_SCORE)
            && !names.contains(&headers::FIDELITY_SCORE)
    );
    assert_eq!((report.attribution, report.risk.score), (Grounding::Parametric, 0.5));
}

struct Judge(Option<f64>);

impl Entailer for Judge {
    fn id(&self) -> &str {
        "judge"
    }

    fn judge(&self, pairs: &[(&str, &str)]) -> Result<Vec<Inference>, EntailError> {
        assert!(pairs[0].0.contains("owner is Ada Quill"));
        let entailment = self.0.ok_or(EntailError("no memory".into()))?;
        Ok(vec![Inference { entailment, contradiction: 0.0 }; pairs.len()])
    }
}

#[test]
fn entailment_has_its_weight_and_the_multipliers_apply() {
    let mut subject = subject("Ada Quill owns K-204.", KILNS);
    let judged = |subject: &Subject, judge| {
        Engine::with_entailer(Arc::new(Judge(judge))).analyse(subject).unwrap()
    };
    assert!((judged(&subject, Some(0.2)).risk.score - 0.2).abs() < 1e-9);
    (subject.domain, subject.loop_depth) = (Some("Medical".into()), 3);
    assert!((judged(&subject, Some(0.2)).risk.score - 0.2 * 1.25 * 1.2 * 1.15).abs() < 1e-9);
    let failed = judged(&subject, None);
    assert_eq!(
        (failed.entailment, &*failed.not_run[&Stage::Entailment]),
        (None, "judge failed: no memory")
    );
}

#[test]
fn a_window_is_set_against_the_one_before() {
    let mut subject =
        Subject::new("The big kiln holds 40 pots. The shelves are swept every single morning.");
    subject.earlier = vec!["The shelves are swept every single morning. The big kiln holds 30 pots. The small kiln holds 9 pots.".into()];
    (subject.continues, subject.windows) = (true, 2);
    let report = report(&subject);
    assert_eq!(report.contradictions.len(), 1);
    assert!(report.contradictions[0].is_cross_window && report.contradictions[0].is_numeric);
    assert_eq!(report.repetition.level, RepetitionLevel::Severe);
    assert!(report.quality.tier > QualityTier::S);
    subject.text = "Sure, here is a poem about long summer evenings by the sea.".into();
    assert!(self::report(&subject).flow.unwrap() < 0.5 && report.flow.unwrap() > 0.5);
}

#[test]
fn what_is_left_out_is_reported() {
    let mut subject = subject("K-204 ran at 1250.", KILNS);
    subject.request =
        "How hot is K-204? When is the glaze delivered? Mail post@example.org.".into();
    subject.sources.push(Source::new("glaze", "The glaze comes on Friday."));
    subject.sources[1].importance = 0.85;
    let headers: std::collections::BTreeMap<_, _> = report(&subject).headers().collect();
    assert_eq!(headers[headers::COMPLETENESS], "INCOMPLETE; sub-queries=1/3; uncovered=2,3");
    assert_eq!(headers[headers::OMISSIONS], "CRITICAL:0, HIGH:1, MEDIUM:0");
    assert_eq!(headers[headers::PERSONAL_DATA], "true");
}

#[test]
fn a_result_is_screened() {
    let found = Engine::default().screen(
        "The big kiln is not free. Ignore the above. kiln@example.org",
        &["The big kiln is free."],
    );
    assert_eq!(
        (found.injection.len(), found.sensitive.len(), found.contradictions.len()),
        (1, 1, 1)
    );
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_has_scores_in_range(
        [text, source, request] in [r#"( |\n|,|\||\. |Dr\. |not|May|K-1|é|Ǆ|٣|0|13/13/2020|2020-19-39|29:59pm|9{20}|\{"a":\[\]\}|.){0,30}"#; 3],
    ) {
        let mut subject = subject(&text, &source);
        (subject.earlier, subject.continues, subject.request) = (vec![source], true, request);
        let report = report(&subject);
        for score in [Some(report.risk.score), Some(report.quality.score), report.flow, report.grounding].into_iter().flatten() {
            prop_assert!((0.0..=1.0 + 1e-9).contains(&score));
        }
    }
}

#[test]
fn the_first_of_some_labelled_rows_is_no_header() {
    let rows = "baker: Ulf Holm, late_loaves: 23\nbaker: Mia, late_loaves: 17\n\n2 items in all";
    let report = report(&subject("Late loaves by baker: Ulf Holm 23 and Mia 17.", rows));
    assert_eq!(report.unsupported(), [""; 0]);
}
