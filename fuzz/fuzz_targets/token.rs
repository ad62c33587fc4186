//! No token verifies without the key. The input is also tried as a payload, to get past the base64.
#![no_main]

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use crp_core::{chain::MasterKey, token::Claims};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let keys = MasterKey::from_bytes([7; 32]).into();
    for token in
        [String::from_utf8_lossy(bytes).into_owned(), format!("{}.AAAA", BASE64.encode(bytes))]
    {
        assert!(Claims::verify(&token, &keys, 0).is_err());
    }
});
