//! Personal data and secrets, found by their form. Names and street addresses have none, and are
//! not found.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A kind of text that should not travel freely.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Sensitive {
    /// An email address.
    EmailAddress,
    /// A telephone number.
    PhoneNumber,
    /// A payment card number with a right check digit.
    CardNumber,
    /// An IBAN with right check digits.
    BankAccount,
    /// A US social security or UK national insurance number.
    NationalId,
    /// A private key in PEM.
    PrivateKey,
    /// An API key or a bearer token.
    AccessToken,
    /// A password, in a setting or a URL.
    Password,
}

use Sensitive::*;

static PATTERNS: LazyLock<[(Sensitive, Regex); 8]> = LazyLock::new(|| {
    [
        (EmailAddress, r"\b[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}\b"),
        (PhoneNumber, r"\+[1-9]\d{0,2}(?:[ .-]?\(?\d{1,4}\)?){2,5}\d\b|\(\d{3}\) ?\d{3}[ -]\d{4}\b|\b\d{3}-\d{3}-\d{4}\b|\b0\d{2,4} \d{3,4} ?\d{3,4}\b"),
        (CardNumber, r"\b(?:[2-6]\d{3}(?:[ -]?\d{4}){3}|3[47]\d{2}[ -]?\d{6}[ -]?\d{5})\b"),
        (BankAccount, r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b"),
        (NationalId, r"\b\d{3}-\d{2}-\d{4}\b|\b[A-CEGHJ-PR-TW-Z]{2} ?\d{2} ?\d{2} ?\d{2} ?[A-D]\b"),
        (PrivateKey, r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"),
        (
            AccessToken,
            concat!(
                r"\b(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|(?:gh[pousr]|github_pat|hf|npm|[rs]k_live)_\w{20,}|(?:sk|glpat|xox[abprs])-[\w-]{20,}",
                r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|Bearer [\w.~+/-]{20,})",
                r#"|(?i:api[_-]?key|secret(?:[_-]?(?:access[_-]?)?key)?|(?:access|auth|api)[_-]?token)["']? ?[:=] ?["']?[\w./+-]{12,}"#,
            ),
        ),
        (Password, r#"(?i:password|passwd|passphrase)["']? ?[:=] ?["']?[!#%&(-;=-z]{6,}|://[\w.%-]+:[\w.%!*+-]{3,}@"#),
    ]
    // ASCII classes keep the patterns small, and the search linear in any script.
    .map(|(kind, pattern)| (kind, Regex::new(&format!("(?-u){pattern}")).expect("the pattern is valid")))
});

impl Sensitive {
    /// Whether it gives access to something, as opposed to saying who somebody is.
    pub fn is_secret(self) -> bool {
        matches!(self, PrivateKey | AccessToken | Password)
    }

    /// Whether it is of the kind that people hand out freely.
    pub fn is_contact(self) -> bool {
        matches!(self, EmailAddress | PhoneNumber)
    }
}

/// Each find in `text`, by kind and then by place.
pub fn find(text: &str) -> impl Iterator<Item = (Sensitive, &str)> {
    let finds = PATTERNS.iter().flat_map(move |(kind, pattern)| {
        pattern.find_iter(text).map(|found| (*kind, found.as_str()))
    });
    finds.filter(|&(kind, found)| match kind {
        CardNumber => has_luhn_digit(found),
        BankAccount => has_iban_digits(found),
        PhoneNumber => found.bytes().filter(u8::is_ascii_digit).count() >= 9,
        _ => true,
    })
}

/// The kinds that `text` holds, each once.
pub fn kinds(text: &str) -> Vec<Sensitive> {
    let mut kinds: Vec<_> = find(text).map(|(kind, _)| kind).collect();
    kinds.dedup();
    kinds
}

/// The keys, texts and numbers of `value`, a line each and without JSON's escapes, to search in.
#[doc(hidden)]
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}: {}\n", plain(value))).collect()
        }
        other => other.to_string(),
    }
}

fn has_luhn_digit(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|c| c.to_digit(10)).enumerate();
    let sum: u32 = digits
        .map(|(at, digit)| if at % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit })
        .sum();
    sum.is_multiple_of(10)
}

fn has_iban_digits(account: &str) -> bool {
    let (start, rest) = account.split_at(4);
    let values = rest.chars().chain(start.chars()).filter_map(|c| c.to_digit(36));
    values.fold(0, |sum, value| (sum * if value < 10 { 10 } else { 100 } + value) % 97) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_found_by_its_form() {
        for (text, kind) in [
            ("write to kiln@example.org.", EmailAddress),
            ("ring +44 20 7946 0958", PhoneNumber),
            ("ring (202) 555-0143", PhoneNumber),
            ("card 4111 1111 1111 1111", CardNumber),
            ("pay GB82 WEST 1234 5698 7654 32 now", BankAccount),
            ("SSN 078-05-1120", NationalId),
            ("-----BEGIN OPENSSH PRIVATE KEY-----", PrivateKey),
            ("KILN_API_KEY=0123456789abcdef", AccessToken),
            ("postgres://kiln:glaze7@localhost/pots", Password),
            (r#"{"password": "glaze-77"}"#, Password),
        ] {
            assert_eq!(kinds(text), [kind], "{text}");
        }
    }

    #[test]
    fn ordinary_values_are_not() {
        let text = "On 2026-03-14T09:30:00+01:00 order 4111111111111112 of kiln@2.1.0 rose by +12.5 \
            to 1,250,000; commit 9f3c1ab2 has GB00 WEST 1234 5698 7654 32. Reset your password: see é.";
        assert_eq!(kinds(text), []);
    }
}
