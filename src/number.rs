//! Floating-point numbers as Redis reads them, and the 80-bit arithmetic of `INCRBYFLOAT`.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::ops::{Add, Sub};

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, Round, Status};

/// Parses what C's `strtod` takes whole, except NaN and numbers too large or too small to hold.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    if let Some(whole) = larder_resp::parse_int(text) {
        return Some(whole as f64);
    }
    let text = str::from_utf8(text).ok()?;
    match text.parse::<f64>() {
        Ok(value) if value.is_normal() => Some(value),
        _ => parse_exactly::<Double>(text).map(|value| f64::from_bits(value.to_bits() as u64)),
    }
}

/// Also takes leading spaces, no digits at all and numbers out of range, as score bounds may be.
pub fn parse_double_leniently(text: &[u8]) -> Option<f64> {
    parse_double(text).or_else(|| match text.split(|&byte| byte == 0).next()? {
        [] => Some(0.0),
        text => {
            let text = text.trim_ascii_start();
            parse_double(text).or_else(|| {
                str::from_utf8(text).ok()?.parse().ok().filter(|value: &f64| !value.is_nan())
            })
        }
    })
}

/// Prints as C's `%.17g` does.
pub fn with_17_digits(value: f64) -> String {
    let scientific = format!("{value:.16e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent.parse().unwrap_or(0) {
        16 => format!("{value:.0}"),
        exponent @ -4..16 => trimmed(&format!("{value:.*}", (16 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}

fn parse_exactly<F: Float>(text: &str) -> Option<F> {
    // Also bounds the work of an exact conversion.
    const MAX_LEN: usize = 5 * 1024;
    if text.len() >= MAX_LEN {
        return None;
    }
    let mut magnitude = text.trim_prefix(['+', '-']).to_ascii_lowercase();
    let value = if matches!(&*magnitude, "inf" | "infinity") {
        F::INFINITY
    } else {
        let (digits, radix, exponent_mark) = match magnitude.strip_prefix("0x") {
            Some(digits) => (digits, 16, 'p'),
            None => (&*magnitude, 10, 'e'),
        };
        let (mantissa, exponent) = digits.split_once(exponent_mark).unwrap_or((digits, "0"));
        let all_digits =
            |text: &str, radix| !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix));
        if !all_digits(&mantissa.replacen('.', "", 1), radix)
            || !all_digits(exponent.trim_prefix(['+', '-']), 10)
        {
            return None;
        }
        if radix == 16 && !magnitude.contains('p') {
            magnitude.push_str("p0");
        }
        let parsed = F::from_str_r(&magnitude, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.value.is_zero() && parsed.status.contains(Status::INEXACT);
        (!vanished && parsed.value.is_finite()).then_some(parsed.value)?
    };
    Some(if text.starts_with('-') { -value } else { value })
}

/// C's `long double` on x86-64, in software, so that sums print the same on every machine.
#[derive(Clone, Copy, PartialEq)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// Takes the same spellings as [`parse_double`].
    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::parse_short_decimal(text)
            .or_else(|| parse_exactly(str::from_utf8(text).ok()?).map(Self))
    }

    /// Up to 19 digits and a power of ten are both exact, so one division rounds correctly.
    fn parse_short_decimal(text: &[u8]) -> Option<Self> {
        let magnitude = text.trim_prefix(b"-");
        let point = magnitude.iter().position(|&byte| byte == b'.').unwrap_or(magnitude.len());
        let (whole, fraction) =
            (&magnitude[..point], magnitude.get(point + 1..).unwrap_or_default());
        if whole.is_empty() || whole.len() + fraction.len() > 19 {
            return None;
        }
        let mut digits = whole.iter().chain(fraction);
        let digits = digits.try_fold(0u64, |sum, digit| {
            Some(sum * 10 + u64::from(char::from(*digit).to_digit(10)?))
        })?;
        // The quotient has 64 bits or more. Its two low bits stand for the remainder, to break ties.
        let divisor = 10u128.pow(fraction.len() as u32);
        let shift = u128::from(digits).leading_zeros().min(127);
        let scaled = u128::from(digits) << shift;
        let (quotient, remainder) = (scaled / divisor, (scaled % divisor) << 2);
        let value = if divisor == 1 {
            X87DoubleExtended::from_u128(digits.into()).value
        } else {
            let bits = quotient << 2 | (remainder / divisor) | u128::from(remainder % divisor != 0);
            X87DoubleExtended::from_u128(bits).value.scalbn(-(shift as i32) - 2)
        };
        Some(Self(if magnitude.len() < text.len() { -value } else { value }))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }
}

impl Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl Sub for LongDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

/// Prints a finite number as `%.17Lf` does, less trailing zeros and the sign of zero.
impl fmt::Display for LongDouble {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const SCALE: u128 = 10u128.pow(17);
        let bits = self.0.to_bits();
        let (mantissa, exponent) =
            (bits as u64, ((bits >> 64) as i32 & 0x7fff).max(1) - 16383 - 63);
        let sign = if self.0.is_negative() { "-" } else { "" };
        if exponent > 0 {
            out.write_str(sign)?;
            return write_shifted(out, mantissa, exponent as u32);
        }
        // Past 127 places the product, which has 121 bits, rounds to zero all the same.
        let places = exponent.unsigned_abs().min(127);
        let product = u128::from(mantissa) * SCALE;
        let (floor, twice_rest) = (product >> places, (product & ((1 << places) - 1)) << 1);
        let rounded = floor + u128::from(twice_rest + (floor & 1) > 1 << places);
        let (whole, mut fraction, mut width) =
            ((rounded / SCALE) as u64, (rounded % SCALE) as u64, 17);
        write!(out, "{}{whole}", if rounded == 0 { "" } else { sign })?;
        if fraction == 0 {
            return Ok(());
        }
        while fraction % 10 == 0 {
            (fraction, width) = (fraction / 10, width - 1);
        }
        write!(out, ".{fraction:0width$}")
    }
}

/// Writes `mantissa × 2^exponent` in full.
fn write_shifted(out: &mut impl Write, mantissa: u64, mut exponent: u32) -> fmt::Result {
    const LIMB: u128 = 10u128.pow(18);
    let mut limbs = vec![u128::from(mantissa)];
    while exponent > 0 {
        let step = exponent.min(32);
        let mut carry = 0;
        for limb in &mut limbs {
            carry += *limb << step;
            (*limb, carry) = (carry % LIMB, carry / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
        exponent -= step;
    }
    let mut limbs = limbs.iter().rev();
    write!(out, "{}", limbs.next().unwrap_or(&0))?;
    limbs.try_for_each(|limb| write!(out, "{limb:018}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seventeen_digits_are_printed_as_in_c() {
        let printed = [0.1, -0.0, 1e16, 1e17, 1.5e-7, f64::INFINITY].map(with_17_digits);
        let expected = [
            "0.10000000000000001",
            "-0",
            "10000000000000000",
            "1e+17",
            "1.4999999999999999e-07",
            "inf",
        ];
        assert_eq!(printed, expected);
    }

    #[test]
    fn doubles_take_the_spellings_of_strtod() {
        for (text, value) in [
            ("0x10", 16.0),
            ("0X1p3", 8.0),
            (".5", 0.5),
            ("5.", 5.0),
            ("+1", 1.0),
            ("1e-320", 1e-320),
            ("0.0", 0.0),
            ("-Infinity", f64::NEG_INFINITY),
        ] {
            assert_eq!(parse_double(text.as_bytes()), Some(value), "{text}");
        }
        for text in [
            "",
            " 1",
            "1 ",
            "1e",
            "1e400",
            "1e-400",
            "nan",
            "1_0",
            ".",
            "--1",
            "0x",
            "1e99999999999999999999",
        ] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("300", "0.7", "300.70000000000000001"),
            ("9007199254740992", "1", "9007199254740993"),
            ("-1e-30", "0", "0"),
            ("-2.5", "0", "-2.5"),
            ("1e30", "0", "1000000000000000000024696061952"),
        ] {
            let parse = |text: &str| LongDouble::parse(text.as_bytes()).unwrap();
            assert_eq!((parse(a) + parse(b)).to_string(), sum);
        }
    }

    #[test]
    fn the_short_path_rounds_as_the_exact_one() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let mut text: String = (0..random.usize(1..20)).map(|_| random.digit(10)).collect();
            text.insert(random.usize(1..=text.len()), '.');
            assert!(
                LongDouble::parse_short_decimal(text.as_bytes())
                    == parse_exactly(&text).map(LongDouble),
                "{text}"
            );
        }
    }
}
