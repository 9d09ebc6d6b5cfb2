//! HyperLogLog commands.

use super::prelude::*;
use crate::keyspace::{Guard, Item, Unit};
use crate::types::Str;
use crate::types::hyperloglog::{self as hll, Corrupt, REGISTERS, Registers};

pub const FAMILY: Family = Family {
    group: "hyperloglog",
    categories: category::HYPERLOGLOG,
    commands: &[
        Command::write("pfadd", -2, pfadd)
            .flags(DENY_OOM | FAST)
            .key(RW | INSERT)
            .doc("key [element...]", "Add elements to an estimate of distinct ones."),
        Command::read("pfcount", -2, pfcount)
            .flags(MAY_REPLICATE)
            .keys(KeySpec::all_from(1, RW | ACCESS))
            .doc("key...", "Estimate how many distinct elements were added to these keys."),
        Command::write("pfmerge", -2, pfmerge)
            .flags(DENY_OOM)
            .key(RW | ACCESS | INSERT)
            .keys(KeySpec::all_from(2, RO | ACCESS))
            .doc("destination [source...]", "Add the sources' elements to the destination."),
        Command::write("pfdebug", 3, pfdebug)
            .flags(DENY_OOM | ADMIN)
            .keys(KeySpec::at(2, RW | ACCESS))
            .doc("<GETREG|DECODE|ENCODING|TODENSE> key", "Look inside a HyperLogLog."),
        Command::new("pfselftest", 1, pfselftest)
            .flags(ADMIN)
            .doc("", "Check the HyperLogLog code."),
    ],
};

const PFADD: Event = Event::string("pfadd");

impl From<Corrupt> for CommandError {
    fn from(_: Corrupt) -> Self {
        error("INVALIDOBJ Corrupted HLL object detected")
    }
}

fn checked(bytes: &[u8]) -> Outcome<&[u8]> {
    Some(bytes)
        .filter(|bytes| hll::is_valid(bytes))
        .ok_or(error("WRONGTYPE Key is not a valid HyperLogLog string value."))
}

fn open<'u, 'k>(db: &'u mut Unit<'k>, key: Key<'u>) -> Outcome<Guard<'u, 'k, Str>> {
    let mut string = db.get_or_create::<Str>(key)?;
    if string.is_new() {
        *string.edit() = Str::edited(hll::empty());
    }
    checked(&string)?;
    Ok(string)
}

/// Raises registers, and tells whether any changed. One that did is reported even on an error.
fn raise_all(
    string: &mut Guard<Str>,
    mut offers: impl Iterator<Item = (usize, u8)>,
    max_sparse: usize,
) -> Outcome<bool> {
    let (len, mut changed) = (string.len(), string.is_new());
    let bytes = string.edit().edit(len);
    let outcome = offers.try_for_each(|(index, value)| {
        hll::raise(bytes, index, value, max_sparse).map(|raised| changed |= raised)
    });
    if changed {
        hll::cache_count(bytes, None);
        if hll::is_dense(bytes) && len != hll::DENSE_LEN {
            bytes.shrink_to_fit();
        }
        string.changed(PFADD, 1);
    }
    Ok(outcome.map(|()| changed)?)
}

fn pfadd(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut string = open(&mut cx.db, args.key()?)?;
    cx.reply.flag(raise_all(
        &mut string,
        args.rest().map(hll::place),
        cx.config.hll_sparse_max_bytes,
    )?);
    Ok(())
}

/// The union of the keys' registers, and whether any of them is dense.
fn union<'a>(db: &mut Unit, keys: impl Iterator<Item = Key<'a>>) -> Outcome<(Registers, bool)> {
    let (mut registers, mut any_dense) = ([0; REGISTERS], false);
    for key in keys {
        if let Some(bytes) = db.get_string(key)? {
            hll::merge_into(&mut registers, checked(bytes)?)?;
            any_dense |= hll::is_dense(bytes);
        }
    }
    Ok((registers, any_dense))
}

fn pfcount(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.remaining() > 1 {
        cx.reply.int(hll::estimate(&union(&mut cx.db, args.rest_as_keys())?.0) as i64);
        return Ok(());
    }
    cx.reply.int(count_one(&mut cx.db, args.key()?)? as i64);
    Ok(())
}

/// The key's estimate, which is kept in its header until a register changes.
fn count_one(db: &mut Unit, key: Key) -> Outcome<u64> {
    let Some(bytes) = db.get_string(key)? else { return Ok(0) };
    if let Some(count) = hll::cached_count(checked(bytes)?) {
        return Ok(count);
    }
    let count = hll::count(bytes)?;
    hll::cache_count(open(db, key)?.modify(Event::NONE).padded_to(0), Some(count));
    Ok(count)
}

fn pfmerge(cx: &mut Context, args: &mut Args) -> Outcome {
    let (registers, any_dense) = union(&mut cx.db, args.rest_as_keys())?;
    let mut string = open(&mut cx.db, args.key_at(1))?;
    let is_reported = if any_dense {
        hll::store_dense(string.edit().edit(hll::DENSE_LEN), &registers);
        false
    } else {
        let offers = registers.into_iter().enumerate().filter(|&(_, value)| value > 0);
        raise_all(&mut string, offers, cx.config.hll_sparse_max_bytes)?
    };
    // A merge counts as a change even if it raises nothing.
    if !is_reported {
        hll::cache_count(string.modify(PFADD).padded_to(0), None);
    }
    cx.reply.ok();
    Ok(())
}

fn pfdebug(cx: &mut Context, args: &mut Args) -> Outcome {
    let (action, key) = (args.keyword().ok_or(SYNTAX)?, args.key()?);
    let bytes = checked(
        cx.db
            .lookup(key, Lookup::Write)
            .map(Item::string)
            .ok_or(error("ERR The specified key does not exist"))??,
    )?;
    let was_dense = hll::is_dense(bytes);
    match action.upper() {
        b"ENCODING" => cx.reply.status(if was_dense { "dense" } else { "sparse" }),
        b"DECODE" if was_dense => return Err(error("ERR HLL encoding is not sparse")),
        b"DECODE" => {
            let describe = |run: hll::Run| match run.value {
                0 => format!("{}:{}", if run.width == 1 { 'z' } else { 'Z' }, run.len),
                value => format!("v:{value},{}", run.len),
            };
            cx.reply.bulk(hll::runs(bytes).map(describe).collect::<Vec<_>>().join(" "));
        }
        name @ (b"TODENSE" | b"GETREG") => {
            let mut registers = [0; REGISTERS];
            hll::merge_into(&mut registers, bytes)?;
            if !was_dense {
                hll::store_dense(
                    open(&mut cx.db, key)?.modify(Event::NONE).edit(hll::DENSE_LEN),
                    &registers,
                );
            }
            if name == b"GETREG" {
                cx.reply.array(REGISTERS);
                registers.into_iter().for_each(|value| cx.reply.count(value.into()));
            } else {
                cx.reply.flag(!was_dense);
            }
        }
        _ => {
            return Err(CommandError::quoting("ERR Unknown PFDEBUG subcommand '", action.raw, "'"));
        }
    }
    Ok(())
}

fn pfselftest(cx: &mut Context, _: &mut Args) -> Outcome {
    hll::passes_self_test()?
        .then(|| cx.reply.ok())
        .ok_or(error("TESTFAILED The HyperLogLog estimate is out of bounds"))
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn both_forms_count_alike_and_damage_is_named() {
        transcript(
            r#"
            PFADD h a b c a          => 1
            PFADD h b                => 0
            PFDEBUG DECODE h         => "Z:8436 v:1,1 Z:4274 v:2,1 Z:3068 v:1,1 Z:603"
            PFADD d c d e            => 1
            PFDEBUG TODENSE d        => 1
            PFCOUNT h d none         => 5
            PFMERGE both h d         => OK
            PFCOUNT both             => 5
            STRLEN both              => 12304
            APPEND h junk            => *
            PFCOUNT h                => (error) INVALIDOBJ *
            SET s text               => OK
            PFADD s a                => (error) WRONGTYPE Key is not a valid HyperLogLog string value.
            "#,
        );
    }
}
