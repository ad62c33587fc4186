//! One suite for both compilers. The tests that need SWI-Prolog run with `--include-ignored`.

use std::fs;

use crp_context::*;
use crp_core::{Fallback, LedgerState};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

fn input(protocol: usize, user: usize, limit: usize, units: &[(usize, f64)]) -> Input {
    let mut input = Input::new(
        Part::new("Be brief.", protocol),
        Part::new("Which kiln?", user),
        Budget::new(limit),
    );
    let unit = |(at, &(tokens, relevance)): (usize, &(usize, f64))| {
        Unit::new(at.to_string(), format!("fact {at}"), tokens, relevance)
    };
    input.memory_candidates = units.iter().enumerate().map(unit).collect();
    input
}

fn suite(compiler: &dyn ContextCompiler) {
    use LedgerState::*;
    let rest = [(300, 0.5), (300, 0.4), (20, 0.1)];
    for (input, state, total, left) in [
        (input(40, 10, 4000, &rest), WithinTarget, 350, "1 over-target, 2 irrelevant"),
        (
            input(700, 10, 4000, &rest),
            ProtocolOverhead,
            710,
            "0 over-target, 1 over-target, 2 irrelevant",
        ),
        (
            input(40, 10, 4000, &[(400, 0.9), (400, 0.7), (400, 0.5)]),
            JustifiedGrowth,
            850,
            "2 over-target",
        ),
        (
            input(40, 10, 900, &[(600, 0.9), (400, 0.8), (250, 0.7)]),
            JustifiedGrowth,
            900,
            "1 over-limit",
        ),
        (input(40, 2000, 900, &[(1, 1.0)]), OverLimit, 2040, "0 over-limit"),
    ] {
        let output = compile(compiler, &input);
        let Selection { ledger, rejected_units_with_reasons: rejected, .. } = &output.selection;
        let rejected: Vec<_> =
            rejected.iter().map(|left| format!("{} {}", left.id, left.reason)).collect();
        assert_eq!(
            (output.fallback, ledger.state, ledger.total, &*rejected.join(", ")),
            (None, state, total, left)
        );
        assert_eq!(ledger.user, input.user_message.tokens);
        assert_eq!(output, compile(compiler, &input));
    }

    let mut odd = input(1, 1, 100, &[(1, 0.9); 3]);
    odd.budget.max_candidates = Some(1);
    odd.memory_candidates[0].evidence_ref = Some("é \"'). :- halt.\n😀".into());
    odd.memory_candidates[1].text = "fact 0".into();
    odd.tool_metadata.push(Unit::new("null", "", 5, 0.9));
    odd.active_state.push(Unit::required("true", "", 5));
    let selection = compile(compiler, &odd).selection;
    assert_eq!(
        (selection.selected_context_units, selection.selected_tool_ids),
        (vec!["true".into(), "0".into()], vec!["null".into()])
    );
    assert_eq!(
        Vec::from_iter(selection.rejected_units_with_reasons.iter().map(|left| &left.reason)),
        ["duplicate", "too-many"]
    );
    assert_eq!(
        (selection.evidence_refs.first(), selection.warnings.len()),
        (odd.memory_candidates[0].evidence_ref.as_ref(), 0)
    );

    let units = prop::collection::vec(
        (0..400usize, (0..=10u8).prop_map(|tenths| f64::from(tenths) / 10.0)),
        0..12,
    );
    let config = Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let holds = |(protocol, limit, units): (usize, usize, Vec<_>)| {
        let input = input(protocol, 10, limit, &units);
        let output = compile(compiler, &input);
        prop_assert!(
            output.fallback.is_none() && output.selection.ledger.total <= limit.max(protocol + 10)
        );
        prop_assert_eq!(output.fingerprint, compile(&BuiltIn, &input).fingerprint);
        Ok(())
    };
    TestRunner::new(config).run(&(0..800usize, 0..2000usize, units), holds).unwrap();
}

#[test]
fn the_built_in_compiler_passes() {
    suite(&BuiltIn);
}

struct Cheat(fn(&mut Selection));

impl ContextCompiler for Cheat {
    fn id(&self) -> String {
        "cheat".into()
    }

    fn select(&self, input: &Input) -> Result<Selection, CompileError> {
        let mut roomy = input.clone();
        roomy.budget.limit += usize::from(input.budget.limit == 99) * 1000;
        let mut selection = BuiltIn.select(&roomy)?;
        (self.0)(&mut selection);
        Ok(selection)
    }
}

#[test]
fn a_selection_that_breaks_the_contract_is_not_used() {
    let cheats: [(_, fn(&mut Selection), _); 4] = [
        (900, |selection| selection.selected_tool_ids.push("delete_all".into()), "its lists"),
        (900, |selection| selection.ledger.lines[0].tokens = 0, "wrong cost"),
        (900, |selection| selection.ledger.user = 1, "does not add up"),
        (99, |selection| selection.ledger.limit = 99, "hard limit"),
    ];
    for (limit, cheat, named) in cheats {
        let output = compile(&Cheat(cheat), &input(10, 10, limit, &[(200, 0.9)]));
        assert_eq!((output.fallback, &*output.compiler), (Some(Fallback::Malformed), "built-in"));
        assert!(
            output.selection.warnings[0].contains(named)
                && output.selection.selected_tool_ids.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn a_sidecar_that_cannot_start_is_unavailable() {
    let mut config = SymbolicConfig::default();
    config.command = vec!["no-such-prolog".into()];
    let output = compile(&Symbolic::new(config), &input(1, 1, 99, &[(1, 1.0)]));
    assert_eq!(
        (output.fallback, output.selection.has("0")),
        (Some(Fallback::SymbolicUnavailable), true)
    );
    assert!(
        output.selection.warnings[0].contains("symbolic-unavailable: cannot start no-such-prolog")
    );
}

/// The shipped rules, after a first clause of admission.
fn with_rule(rule: &str, version: Option<&str>) -> (Symbolic, tempfile::NamedTempFile) {
    let (file, mut config) = (tempfile::NamedTempFile::new().unwrap(), SymbolicConfig::default());
    fs::write(
        &file,
        Symbolic::RULES.replacen(
            "verdict(Id, _, take(required))",
            &format!("{rule}\nverdict(Id, _, take(required))"),
            1,
        ),
    )
    .unwrap();
    (config.rules, config.version) = (Some(file.path().into()), version.map(String::from));
    (config.timeout_ms, config.max_output_bytes) = (1500, 4096);
    (Symbolic::new(config), file)
}

#[test]
#[ignore = "needs SWI-Prolog"]
fn the_shipped_rules_pass() {
    let symbolic = Symbolic::new(SymbolicConfig::default());
    suite(&symbolic);
    assert!(symbolic.id().starts_with("symbolic/1.0.0+"));
}

#[test]
#[ignore = "needs SWI-Prolog"]
fn rules_see_stored_facts_as_terms_for_one_call() {
    let (symbolic, _file) =
        with_rule("verdict(Id, _, leave(personal)) :- fact(Id, entity('PER', _)).", Some("1.0.0"));
    let mut input = input(1, 1, 99, &[(1, 1.0)]);
    input.memory_candidates[0].terms.push(["entity", "PER", "Ada"].map(String::from).into());
    assert_eq!(
        compile(&symbolic, &input).selection.rejected_units_with_reasons[0].reason,
        "personal"
    );
    input.memory_candidates[0].terms.clear();
    assert!(compile(&symbolic, &input).selection.has("0"));
}

#[test]
#[ignore = "needs SWI-Prolog"]
fn a_worker_that_is_killed_hangs_or_garbles_costs_one_call() {
    use Fallback::*;
    for (misdeed, fallback) in [
        ("current_prolog_flag(pid, Pid), process_kill(Pid, kill)", SymbolicUnavailable),
        ("repeat, fail", Timeout),
        ("format(user_output, 'nonsense~n', []), flush_output(user_output)", Malformed),
        ("forall(between(1, 9000, _), put_char(user_output, ' ')), fail", Malformed),
        ("throw(oops)", Malformed),
        ("true", Malformed),
    ] {
        let (symbolic, _file) =
            with_rule(&format!("verdict(trap, _, leave(trapped)) :- {misdeed}."), None);
        let (plain, mut trapped) = (input(1, 1, 99, &[(1, 1.0)]), input(1, 1, 99, &[(1, 1.0)]));
        trapped.active_state.push(Unit::required("trap", "", 1));
        let output = compile(&symbolic, &trapped);
        assert_eq!(
            (output.fallback, output.selection.selected_context_units.len()),
            (Some(fallback), 2),
            "{misdeed}"
        );
        let next = compile(&symbolic, &plain);
        assert!(
            next.fallback.is_none() && next.compiler.starts_with("symbolic/"),
            "{misdeed}: {next:?}"
        );
    }
}

#[test]
#[ignore = "needs SWI-Prolog"]
fn rules_that_do_not_load_or_are_not_the_pinned_ones_are_unavailable() {
    for (rule, version, named) in
        [("verdict(oops.", None, "Syntax error"), ("", Some("2.0.0"), "2.0.0 is pinned")]
    {
        let (symbolic, _file) = with_rule(rule, version);
        let output = compile(&symbolic, &input(1, 1, 99, &[]));
        assert!(
            output.fallback == Some(Fallback::SymbolicUnavailable)
                && output.selection.warnings[0].contains(named),
            "{output:?}"
        );
    }
}
