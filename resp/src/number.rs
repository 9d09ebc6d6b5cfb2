//! Numbers as the protocol spells them.

use std::ops::Deref;

/// Parses an integer in its one canonical spelling: no `+`, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 19 {
        return None;
    }
    // Nineteen digits cannot overflow a `u64`.
    let mut magnitude = 0u64;
    for &digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit - b'0');
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// A double as Redis prints it: `3`, `0.25`, `1.5e-7`, `1e+21`, `inf`.
#[derive(Clone, Copy, Default)]
pub struct DoubleText {
    bytes: [u8; 31],
    len: u8,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self::default();
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        let magnitude = value.abs();
        if magnitude.is_infinite() {
            text.push(b"inf");
        } else if magnitude <= (1u64 << 62) as f64 && magnitude as u64 as f64 == magnitude {
            text.push(itoa::Buffer::new().format(magnitude as u64).as_bytes());
        } else {
            let (digits, exponent) = crate::grisu::decimal(magnitude);
            text.lay_out(itoa::Buffer::new().format(digits).as_bytes(), exponent);
        }
        text
    }

    fn lay_out(&mut self, digits: &[u8], exponent: i32) {
        const ZEROS: &[u8] = b"00000000";
        let whole_digits = digits.len() as i32 + exponent;
        let leading_exponent = whole_digits - 1;
        if (0..8).contains(&exponent) {
            self.push(digits);
            self.push(&ZEROS[..exponent as usize]);
        } else if exponent < 0 && (exponent > -7 || leading_exponent.abs() < 4) {
            let (whole, fraction) = digits.split_at(whole_digits.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push(&ZEROS[..(-whole_digits).max(0) as usize]);
            self.push(fraction);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if leading_exponent < 0 { b"e-" } else { b"e+" });
            self.push(itoa::Buffer::new().format(leading_exponent.abs()).as_bytes());
        }
    }

    fn push(&mut self, part: &[u8]) {
        self.bytes[self.len as usize..][..part.len()].copy_from_slice(part);
        self.len += part.len() as u8;
    }
}

impl Deref for DoubleText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_canonical_integers_parse() {
        for value in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_int(value.to_string().as_bytes()), Some(value));
        }
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808"] {
            assert_eq!(parse_int(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn doubles_switch_notation_where_redis_does() {
        for text in [
            "0",
            "-0",
            "-inf",
            "0.25",
            "0.000001",
            "1e-7",
            "1.5e-7",
            "1.234e-5",
            "0.00123456789",
            "4611686018427387904",
            "9e+18",
            "123456789012345680000",
            "1.2345e+22",
            "1e-320",
            "123456789012345670000000",
            "1.2345678901234566e+25",
            "-17.5",
        ] {
            assert_eq!(&*DoubleText::new(text.parse().unwrap()), text.as_bytes(), "{text}");
        }
    }
}
