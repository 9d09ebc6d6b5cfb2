//! `BITOP`.

use crate::commands::prelude::*;

use crate::types::Str;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and no other.
    Diff,
    /// In another source and not the first.
    Diff1,
    /// In the first source and some other.
    AndOr,
    /// In exactly one source.
    One,
}

const OPERATIONS: &[(&str, Operation)] = {
    use Operation::*;
    &[
        ("AND", And),
        ("OR", Or),
        ("XOR", Xor),
        ("NOT", Not),
        ("DIFF", Diff),
        ("DIFF1", Diff1),
        ("ANDOR", AndOr),
        ("ONE", One),
    ]
};

/// Combines `source`, padded with zeros, into `result`.
fn fold(result: &mut [u8], source: &[u8], combine: impl Fn(u8, u8) -> u8) {
    let (covered, padded) = result.split_at_mut(source.len());
    covered.iter_mut().zip(source).for_each(|(byte, &other)| *byte = combine(*byte, other));
    if (combine(0, 0), combine(0xff, 0)) != (0, 0xff) {
        padded.iter_mut().for_each(|byte| *byte = combine(*byte, 0));
    }
}

fn apply(operation: Operation, first: &[u8], others: &[&[u8]]) -> Vec<u8> {
    let len = others.iter().map(|source| source.len()).fold(first.len(), usize::max);
    let padded = |source: &[u8]| {
        let mut bytes = Vec::with_capacity(len);
        bytes.extend_from_slice(source);
        bytes.resize(len, 0);
        bytes
    };
    let mut result =
        padded(if matches!(operation, Operation::Diff1 | Operation::AndOr) { &[] } else { first });
    let mut repeated = if operation == Operation::One { vec![0; len] } else { Vec::new() };
    for source in others {
        match operation {
            Operation::And => fold(&mut result, source, |a, b| a & b),
            Operation::Xor => fold(&mut result, source, |a, b| a ^ b),
            Operation::Diff => fold(&mut result, source, |a, b| a & !b),
            _ => {
                repeated
                    .iter_mut()
                    .zip(&result)
                    .zip(*source)
                    .for_each(|((repeated, seen), byte)| *repeated |= seen & byte);
                fold(&mut result, source, |a, b| a | b);
            }
        }
    }
    match operation {
        Operation::Not => fold(&mut result, &[], |a, _| !a),
        Operation::Diff1 => fold(&mut result, first, |a, b| a & !b),
        Operation::AndOr => fold(&mut result, first, |a, b| a & b),
        Operation::One => fold(&mut result, &repeated, |a, b| a & !b),
        _ => {}
    }
    result
}

pub(super) fn bitop(cx: &mut Context, args: &mut Args) -> Outcome {
    let (operation, destination, keys) =
        (args.choice(OPERATIONS)?, args.key()?, args.keys(args.remaining())?);
    match (operation, keys.len()) {
        (Operation::Not, 2..) => {
            return Err(error("ERR BITOP NOT must be called with a single source key."));
        }
        (Operation::Diff | Operation::Diff1 | Operation::AndOr, 1) => {
            return Err(CommandError::quoting(
                "ERR BITOP ",
                &args.get(1).to_ascii_uppercase(),
                " must be called with at least two source keys.",
            ));
        }
        _ => {}
    }
    let sources = cx.db.get_strings(&keys)?;
    let result = apply(operation, sources[0], &sources[1..]);
    cx.reply.count(result.len());
    if result.is_empty() {
        cx.db.remove(destination, Event::DEL);
    } else {
        cx.db.set_value(destination, Str::edited(result), Expiry::Clear, Event::string("set"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn short_sources_count_as_zeros() {
        transcript(
            r#"
            MSET a "\x0f\x01" b "\x3c" c "\x50"  => OK
            BITOP AND r a b                      => 2
            GET r                                => "\x0c\x00"
            BITOP DIFF1 r a b c                  => 2
            GET r                                => "p\x00"
            BITOP ONE r a b c                    => 2
            GET r                                => "c\x01"
            BITOP NOT r none                     => 0
            EXISTS r                             => 0
            "#,
        );
    }
}
