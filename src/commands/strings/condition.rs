//! Conditions on a key's present value, which `SET` and `DELEX` share.

use twox_hash::XxHash3_64;

use crate::commands::prelude::*;

pub fn digest(value: &[u8]) -> String {
    format!("{:016x}", XxHash3_64::oneshot(value))
}

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    wants_equal: bool,
}

impl Comparison {
    pub const EQUAL: Self = Self { by_digest: false, wants_equal: true };

    pub fn named(keyword: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match keyword {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    /// A missing value is unequal to everything.
    pub fn holds(self, value: Option<&[u8]>, operand: &[u8]) -> Outcome<bool> {
        let is_equal = match value {
            None => false,
            Some(value) if !self.by_digest => value == operand,
            Some(_) if operand.len() != 16 => {
                return Err(error("ERR must be exactly 16 hexadecimal characters"));
            }
            Some(value) => digest(value).as_bytes().eq_ignore_ascii_case(operand),
        };
        Ok(is_equal == self.wants_equal)
    }
}
