//! The bytes that an entry's hash covers. The protocol fixes them as Python's compact, sorted,
//! ASCII-only JSON, which is not RFC 8785.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

pub(crate) fn to_string(mut value: Value) -> String {
    value.sort_all_objects();
    let mut bytes = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(&mut bytes, PythonStyle))
        .expect("a JSON value serialises into memory");
    String::from_utf8_lossy(&bytes).into_owned()
}

struct PythonStyle;

impl Formatter for PythonStyle {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }

    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        // Rust's `{:?}` switches to an exponent at the same sizes as Python, which then signs it
        // and pads it to two digits.
        let shortest = format!("{value:?}");
        match shortest
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
        {
            Some((digits, power)) => write!(out, "{digits}e{power:+03}"),
            None => out.write_all(shortest.as_bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn prints_as_python_does() {
        let value = serde_json::json!({"b": [1.0, 1e-5, 0.0001, 1.5e16, 7], "a": "😀\n\u{7f}"});
        assert_eq!(
            super::to_string(value),
            r#"{"a":"\ud83d\ude00\n\u007f","b":[1.0,1e-05,0.0001,1.5e+16,7]}"#
        );
    }
}
