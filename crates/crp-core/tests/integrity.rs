//! The protocol's known answers, and what tampering does to a trail.

use crp_core::{
    SessionId,
    audit::{Entry, Verifier},
    chain::{Chain, Integrity, Keyring, MasterKey, SignedWindow, Window},
    token::{Claims, Expected, TokenError},
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

fn keys() -> Keyring {
    MasterKey::from_bytes(std::array::from_fn(|i| i as u8)).into()
}

fn rotated() -> Keyring {
    let mut keys = keys();
    keys.rotate(MasterKey::from_bytes([7; 32]));
    keys.expose().parse().unwrap()
}

fn session() -> SessionId {
    "crp_sess_0123456789abcdef".parse().unwrap()
}

fn chain() -> Chain {
    Chain::new(&keys(), session())
}

fn window(number: u32, response: &str, report: &str, parents: &[&SignedWindow]) -> SignedWindow {
    chain().sign_window(Window {
        window_number: number,
        timestamp: "2026-01-01T00:00:00Z".into(),
        response_hash: response.into(),
        report_hash: report.into(),
        parents: parents.iter().map(|parent| parent.hmac.clone()).collect(),
    })
}

fn windows() -> [SignedWindow; 3] {
    let first = window(1, "sha256:aa", "", &[]);
    let second = window(2, "sha256:bb", "sha256:cc", &[&first]);
    let third = window(3, "sha256:dd", "", &[&first, &second]);
    [first, second, third]
}

#[test]
fn known_answer_for_keys() {
    let master = keys().current().clone();
    assert_eq!(
        [master.token_key(&session()), master.chain_key(&session())].map(hex::encode),
        [
            "4b82b68efbdbaa24eeb790c773156ef889c9d77484b9e247ffffec429aeab5d4",
            "1b99533d3f87c1473946269b1be14b25fa9c46b0d21f5be29f9cca602f24973d"
        ]
    );
}

#[test]
fn known_answers_for_windows_and_a_fan_in() {
    assert_eq!(
        windows().map(|signed| signed.hmac),
        [
            "sha256:c0dffeea0a48623bbd9c87243fbedaf3578203fffd5a948392c87dea81e452d8",
            "sha256:7353a38655c4d78f86f4bbfe8570295347ed3174b6d1a8d8f94519758c8fccc3",
            "sha256:98d1f825bbb2a0c8e20cea42c8f463780b4ff49b212ec6651a412e8c32d13fc9"
        ]
    );
}

#[test]
fn known_answer_for_a_token() {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    let token = Claims::new(session(), 1, 1.0, 1000).sign(&keys()).unwrap();
    let payload = BASE64_URL_SAFE_NO_PAD.encode(
        r#"{"v":"3.0.0","sid":"crp_sess_0123456789abcdef","win":1,"sb":1.0,"iat":1000,"exp":4600}"#,
    );
    assert_eq!(token, format!("{payload}.G59FCgn5j0W4AVQt65LnvO3AiZssC1VLw0OW5S5074Y"));
    assert_eq!(Claims::verify(&token, &keys(), 4600).unwrap().window_number, 1);
    assert_eq!(Claims::verify(&token, &keys(), 4601), Err(TokenError::Expired));
}

#[test]
fn known_answer_for_an_event() {
    let entry = Entry::sign(&chain(), "TOOL_CALL", json!({"s": "é", "n": 1}), 1000.5, None);
    assert_eq!(
        [entry.entry_hash, entry.signature],
        [
            "f78eeea19c87b4991468cc88705cc68d43b4b1b4f3357a7286aabb7279ad0133",
            "6fb1f5b27641266f1ea8de8e2c1206e0a415d1450c2570eafa73165bbb76fb75"
        ]
    );
}

#[test]
fn windows_are_valid_only_back_to_the_root() {
    let mut all = windows();
    let verify = |windows: &[SignedWindow], parent| chain().verify_windows(windows, parent);
    assert_eq!(verify(&all, None), Integrity::Valid);
    assert_eq!(verify(&all[..1], None), Integrity::Unverified);
    assert_eq!(verify(&all[1..], None), Integrity::Broken(2));
    let root = windows()[0].hmac.clone();
    assert_eq!(verify(&all[1..], Some(&root)), Integrity::Partial);
    all[1].window.response_hash = "sha256:ee".into();
    assert_eq!(verify(&all, None), Integrity::Broken(2));
}

#[test]
fn a_token_is_refused_for_the_first_thing_that_is_wrong() {
    let mut claims = Claims::new(session(), 1, 1.0, 1000);
    (claims.chain_tip, claims.scope) = (Some("tip".into()), Some("key".into()));
    let token = claims.sign(&keys()).unwrap();
    assert_eq!(Claims::verify(&token, &rotated(), 1000).as_ref(), Ok(&claims));
    let unsigned = format!("{}.AAAA", token.split_once('.').unwrap().0);
    assert_eq!(Claims::verify(&unsigned, &keys(), 9000), Err(TokenError::BadSignature));

    let mut expected = Expected::default();
    (expected.chain_tip, expected.scope) = (Some("tip"), Some("key"));
    assert_eq!(claims.check(&expected), Ok(()));
    expected.scope = Some("other");
    assert_eq!(claims.check(&expected), Err(TokenError::ScopeMismatch));
    expected.chain_tip = Some("later");
    assert_eq!(claims.check(&expected), Err(TokenError::ChainTipMismatch));

    claims.expires_at = 0;
    for malformed in [claims.sign(&keys()).unwrap(), format!("{token}.x"), "A".repeat(5000) + ".A"]
    {
        assert_eq!(Claims::verify(&malformed, &keys(), 0), Err(TokenError::Malformed));
    }
}

/// The position of the first bad entry.
fn first_fault(lines: &[String], keys: Keyring) -> Option<u64> {
    let mut verifier = Verifier::new(keys);
    let read = lines.iter().try_for_each(|line| verifier.push(line).map(drop));
    read.and_then(|()| verifier.finish()).err().map(|broken| broken.entry)
}

#[test]
fn a_retired_key_cannot_go_on_from_a_newer_one() {
    let (old, new) = (chain(), Chain::new(&rotated(), session()));
    let trail = |first: &Chain, second: &Chain| {
        let entry = Entry::sign(first, "a", json!({}), 1.0, None);
        [entry.to_line(), Entry::seal(second, Some(&entry), 2.0).to_line()]
    };
    assert_eq!(first_fault(&trail(&old, &new), rotated()), None);
    assert_eq!(first_fault(&trail(&old, &new), keys()), Some(1));
    assert_eq!(first_fault(&trail(&new, &old), rotated()), Some(1));
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_tampering_fails_at_the_first_entry_that_differs(
        events in vec((".{0,12}", -1e18..1e18), 1..6),
        (how, line, other, byte) in (0..8, any::<Index>(), any::<Index>(), any::<Index>()),
        letter in "[ -~]|[0-9a-fA-F]",
    ) {
        let mut entries: Vec<Entry> = Vec::new();
        for (text, number) in events {
            let data = json!({"text": text, "number": number});
            entries.push(Entry::sign(&chain(), "event", data, 1_700_000_000.123_456_7, entries.last()));
        }
        entries.push(Entry::seal(&chain(), entries.last(), 1.7e9));
        let whole: Vec<_> = entries.iter().map(Entry::to_line).collect();
        prop_assert_eq!(first_fault(&whole, keys()), None);

        let (mut lines, at, other) = (whole.clone(), line.index(whole.len()), other.index(whole.len()));
        let byte = byte.index(whole[at].len());
        match how {
            0 => lines[at].replace_range(byte..=byte, &letter),
            1 => lines[at].insert_str(byte, &letter),
            2 => drop(lines[at].remove(byte)),
            3 => drop(lines.remove(at)),
            4 => lines.swap(at, other),
            5 => lines.insert(other + 1, whole[at].clone()),
            6 => lines.truncate(at),
            _ => {
                // One who knows the format but not the key can still mend every hash.
                let forger = Chain::new(&MasterKey::from_bytes([9; 32]).into(), session());
                lines.truncate(at);
                lines.push(Entry::seal(&forger, entries[..at].last(), 1.7e9).to_line());
            }
        }
        let differs = (0..=whole.len()).find(|&at| lines.get(at) != whole.get(at));
        prop_assert_eq!(first_fault(&lines, keys()), differs.map(|at| at as u64));
    }
}
