//! Whatever the headers, the policy that they give can be stored and read again.
#![no_main]

use crp_policy::{Policy, Terms};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(terms) = Terms::from_headers(text.lines().filter_map(|line| line.split_once(':'))) {
        assert_eq!(Policy::try_from(Vec::<String>::from(terms.policy.clone())), Ok(terms.policy));
    }
});
