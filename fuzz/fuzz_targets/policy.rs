//! A policy that parses is written back as itself, and a merge is as tight as both its parts.
#![no_main]

use crp_policy::{Directive, Policy};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (first, second) = text.split_once('|').unwrap_or((text, "block-pii"));
    let (Ok(first), Ok(second)) = (first.parse::<Policy>(), second.parse::<Policy>()) else {
        return;
    };
    let merged = first.merged(&second);
    assert_eq!(Policy::try_from(Vec::<String>::from(merged.clone())).as_ref(), Ok(&merged));
    // A policy that names no sources has the default ones, which the other may go beyond.
    if !merged.directives().iter().any(|directive| matches!(directive, Directive::DefaultSrc(_))) {
        assert!(first.bequeath(&merged).is_ok() && second.bequeath(&merged).is_ok());
    }
});
