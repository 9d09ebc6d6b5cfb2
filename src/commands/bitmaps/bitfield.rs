//! `BITFIELD`.

use super::{SETBIT, bit_offset};
use crate::commands::prelude::*;
use crate::types::Str;

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

struct Operation {
    is_signed: bool,
    bits: usize,
    offset: usize,
    action: Action,
    overflow: Overflow,
}

impl Operation {
    fn byte_range(&self) -> std::ops::Range<usize> {
        self.offset / 8..(self.offset + self.bits).div_ceil(8)
    }

    /// The sixteen bytes from the field's first on, and how far the field lies from their low end.
    fn load(&self, string: &[u8]) -> (u128, usize) {
        let mut window = [0; 16];
        window
            .iter_mut()
            .zip(string.get(self.offset / 8..).unwrap_or_default())
            .for_each(|(to, from)| *to = *from);
        (u128::from_be_bytes(window), 128 - self.offset % 8 - self.bits)
    }

    /// The field's value that has the low bits of `raw`.
    fn wrap(&self, raw: i128) -> i128 {
        let spare = 128 - self.bits;
        if self.is_signed {
            raw << spare >> spare
        } else {
            ((raw as u128) << spare >> spare) as i128
        }
    }

    fn read(&self, string: &[u8]) -> i128 {
        let (window, shift) = self.load(string);
        self.wrap((window >> shift) as i128)
    }

    fn write(&self, string: &mut [u8], value: i128) {
        let (window, shift) = self.load(string);
        let mask = ((1 << self.bits) - 1) << shift;
        let bytes = (window & !mask | (value as u128) << shift & mask).to_be_bytes();
        string[self.byte_range()].copy_from_slice(&bytes[..self.byte_range().len()]);
    }

    fn fit(&self, value: i128) -> Option<i128> {
        let highest = (1 << (self.bits - usize::from(self.is_signed))) - 1;
        let saturated = value.clamp(if self.is_signed { -highest - 1 } else { 0 }, highest);
        match self.overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(saturated),
            Overflow::Fail => Some(value).filter(|&value| value == saturated),
        }
    }
}

/// Whether a type such as `i16` is signed, and its width.
fn parse_type(word: &[u8]) -> Outcome<(bool, i64)> {
    match word.split_first().map(|(sign, bits)| (sign, larder_resp::parse_int(bits))) {
        Some((b'i', Some(bits @ 1..=64))) => Ok((true, bits)),
        Some((b'u', Some(bits @ 1..=63))) => Ok((false, bits)),
        _ => Err(error(
            "ERR Invalid bitfield type. Use something like i16 u8. \
             Note that u64 is not supported but i64 is.",
        )),
    }
}

fn parse(args: &mut Args, max_bytes: usize) -> Outcome<Vec<Operation>> {
    let (mut operations, mut overflow) = (Vec::new(), Overflow::Wrap);
    while let Some(keyword) = args.keyword() {
        match (keyword.upper(), args.remaining()) {
            (b"OVERFLOW", 1..) => {
                let choices = [
                    ("WRAP", Overflow::Wrap),
                    ("SAT", Overflow::Saturate),
                    ("FAIL", Overflow::Fail),
                ];
                overflow =
                    args.choice(&choices).or(Err(error("ERR Invalid OVERFLOW type specified")))?;
                continue;
            }
            (b"GET", 2..) | (b"SET" | b"INCRBY", 3..) => {}
            _ => return Err(SYNTAX),
        }
        let (is_signed, bits) = parse_type(args.bytes()?)?;
        let offset = match args.bytes()? {
            [b'#', index @ ..] => bit_offset(index, bits, max_bytes)?,
            offset => bit_offset(offset, 1, max_bytes)?,
        };
        let action = match keyword.upper() {
            b"GET" => Action::Get,
            b"SET" => Action::Set(args.int()?),
            _ => Action::Add(args.int()?),
        };
        operations.push(Operation { is_signed, bits: bits as usize, offset, action, overflow });
    }
    Ok(operations)
}

/// The length that the string needs for the operations that write, if any does.
fn written_len(operations: &[Operation]) -> Option<usize> {
    operations
        .iter()
        .filter(|operation| !matches!(operation.action, Action::Get))
        .map(|operation| operation.byte_range().end)
        .max()
}

pub(super) fn find_key(args: &Args) -> Vec<(usize, KeyFlags)> {
    let mut args = args.clone().calling(args.command());
    let only_reads = args
        .bytes()
        .and_then(|_| parse(&mut args, usize::MAX))
        .is_ok_and(|operations| written_len(&operations).is_none());
    vec![(1, if only_reads { RO | ACCESS } else { RW | ACCESS | UPDATE })]
}

pub(super) fn bitfield(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, operations) = (args.key()?, parse(args, cx.config.proto_max_bulk_len)?);
    cx.reply.array(operations.len());
    let Some(len) = written_len(&operations) else {
        let string = cx.db.get_string(key)?.unwrap_or_default();
        operations.iter().for_each(|operation| cx.reply.int(operation.read(string) as i64));
        return Ok(());
    };
    if args.command().has(READONLY) {
        return Err(error("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    let mut guard = cx.db.get_or_create::<Str>(key)?;
    let (has_grown, mut changes) = (len > guard.len(), 0);
    let string = guard.edit().padded_to(len);
    for operation in &operations {
        let old = operation.read(string);
        let new = match operation.action {
            Action::Get => Some(old),
            Action::Set(value) if operation.is_signed => operation.fit(value.into()),
            Action::Set(value) => operation.fit((value as u64).into()),
            Action::Add(step) => operation.fit(old + i128::from(step)),
        };
        if let Some(new) = new.filter(|&new| new != old) {
            operation.write(string, new);
            changes += 1;
        }
        match new {
            Some(new) => {
                cx.reply
                    .int(if matches!(operation.action, Action::Add(_)) { new } else { old } as i64)
            }
            None => cx.reply.null(),
        }
    }
    guard.changed(SETBIT, changes.max(has_grown.into()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn overflow_wraps_saturates_or_fails() {
        transcript(
            r#"
            BITFIELD f SET i8 3 127 INCRBY i8 3 1                     => [0, -128]
            BITFIELD f OVERFLOW SAT INCRBY i8 3 -5 SET u4 #5 -1 GET u4 20 => [-128, 0, 15]
            BITFIELD f OVERFLOW FAIL INCRBY u4 20 1 GET i64 900       => [(nil), 0]
            BITFIELD_RO f SET u1 0 1                                  => (error) ERR BITFIELD_RO only supports the GET subcommand
            BITFIELD f GET u64 0                                      => (error) ERR Invalid bitfield type*
            STRLEN f                                                  => 3
            "#,
        );
    }
}
