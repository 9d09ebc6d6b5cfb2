//! Reading, editing and conditionally deleting strings.

use super::condition::{self, Comparison};
use super::reply_string;
use crate::commands::args::Keyword;
use crate::commands::prelude::*;
use crate::keyspace::Item;
use crate::types::Str;

pub const FAMILY: Family = super::family(&[
    Command::read("get", 2, get).flags(FAST).key(RO | ACCESS).doc("key", "Read a string."),
    Command::read("mget", -2, mget)
        .flags(FAST)
        .keys(KeySpec::all_from(1, RO | ACCESS))
        .tips("request_policy:multi_shard")
        .doc("key...", "Read several strings at once."),
    Command::read("strlen", 2, strlen)
        .flags(FAST)
        .key(RO)
        .doc("key", "Give a string's length in bytes."),
    Command::read("getrange", 4, getrange)
        .key(RO | ACCESS)
        .doc("key start end", "Read part of a string."),
    Command::read("substr", 4, getrange)
        .key(RO | ACCESS)
        .doc("key start end", "The old name of GETRANGE."),
    Command::read("digest", 2, digest)
        .flags(FAST)
        .key(RO | ACCESS)
        .doc("key", "Give a string's XXH3 hash, for IFDEQ and IFDNE."),
    Command::write("append", 3, append)
        .flags(DENY_OOM | FAST)
        .key(RW | INSERT)
        .doc("key value", "Add to the end of a string."),
    Command::write("setrange", 4, setrange)
        .flags(DENY_OOM)
        .key(RW | UPDATE)
        .doc("key offset value", "Overwrite part of a string, padding it with zeros."),
    Command::write("getdel", 2, getdel)
        .flags(FAST)
        .key(RW | ACCESS | DELETE)
        .doc("key", "Read a string and delete its key."),
    Command::write("delex", -2, delex)
        .flags(FAST)
        .key(RW | DELETE | VARIABLE_FLAGS)
        .key_finder(|args| vec![(1, if args.len() > 2 { RW | DELETE } else { RM | DELETE })])
        .doc(
            "key [IFEQ value|IFNE value|IFDEQ digest|IFDNE digest]",
            "Delete a key if its string meets a condition.",
        ),
    Command::write("delifeq", 3, delifeq)
        .flags(FAST | EXTRA)
        .key(RW | ACCESS | DELETE)
        .doc("key value", "Delete a key if it holds this string, as in Valkey."),
]);

fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    reply_string(&mut cx.reply, cx.db.lookup(args.key()?, Lookup::Read))
}

fn mget(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.remaining());
    for key in args.rest_as_keys() {
        reply_string(&mut cx.reply, cx.db.lookup(key, Lookup::Read))
            .unwrap_or_else(|_| cx.reply.null());
    }
    Ok(())
}

fn strlen(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(cx.db.get_string(args.key()?)?.map_or(0, <[u8]>::len));
    Ok(())
}

fn getrange(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, start, end) = (args.key()?, args.int()?, args.int()?);
    let string = cx.db.get_string(key)?.unwrap_or_default();
    let offset = |index: i64| {
        if index < 0 { string.len().saturating_add_signed(index as isize) } else { index as usize }
    };
    let range = offset(start)..string.len().min(offset(end) + 1);
    cx.reply.bulk(string.get(range).filter(|_| !(end < start && start < 0)).unwrap_or_default());
    Ok(())
}

fn digest(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.bulk_or_null(cx.db.get_string(args.key()?)?.map(condition::digest));
    Ok(())
}

fn checked_len(len: usize, added: usize, limit: usize) -> Outcome<usize> {
    len.checked_add(added)
        .filter(|&total| total <= limit)
        .ok_or(error("ERR string exceeds maximum allowed size (proto-max-bulk-len)"))
}

fn append(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, tail) = (args.key()?, args.bytes()?);
    let mut string = cx.db.get_or_create::<Str>(key)?;
    let len = checked_len(string.len(), tail.len(), cx.config.proto_max_bulk_len)?;
    if string.is_new() {
        *string.modify(Event::string("append")) = tail.to_vec().into();
    } else {
        string.modify(Event::string("append")).edit(len).extend_from_slice(tail);
    }
    cx.reply.count(len);
    Ok(())
}

fn setrange(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, offset, patch) = (args.key()?, args.int()?, args.bytes()?);
    let offset = usize::try_from(offset).or(Err(error("ERR offset is out of range")))?;
    let mut string = cx.db.get_or_create::<Str>(key)?;
    if !patch.is_empty() {
        let end = checked_len(offset, patch.len(), cx.config.proto_max_bulk_len)?;
        string.modify(Event::string("setrange")).padded_to(end)[offset..end].copy_from_slice(patch);
    }
    cx.reply.count(string.len());
    Ok(())
}

fn getdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    reply_string(&mut cx.reply, cx.db.lookup(key, Lookup::Read))?;
    cx.db.delete(key);
    Ok(())
}

fn delex(cx: &mut Context, args: &mut Args) -> Outcome {
    if !matches!(args.remaining(), 1 | 3) {
        return Err(args.wrong_arity());
    }
    let key = args.key()?;
    let mut is_allowed = true;
    if let (Some(keyword), Some(item)) =
        (args.optional().map(Keyword::new), cx.db.lookup(key, Lookup::Write))
    {
        let value = item
            .string()
            .or(Err(error("ERR Key should be of string type if conditions are specified")))?;
        let comparison = Comparison::named(keyword.upper())
            .ok_or(error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?;
        is_allowed = comparison.holds(Some(value), args.bytes()?)?;
    }
    let deleted = is_allowed && cx.db.delete(key);
    cx.reply.flag(deleted);
    Ok(())
}

fn delifeq(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, expected) = (args.key()?, args.bytes()?);
    let value = cx.db.lookup(key, Lookup::Write).map(Item::string).transpose()?;
    let deleted = Comparison::EQUAL.holds(value, expected)? && cx.db.delete(key);
    cx.reply.flag(deleted);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::{larder_transcript, transcript};

    #[test]
    fn edits_pad_and_ranges_clamp() {
        transcript(
            r#"
            SETRANGE s 9 ""           => 0
            EXISTS s                  => 0
            SETRANGE s 1 bc           => 3
            APPEND s de               => 5
            GETRANGE s 1 -2           => "bcd"
            GETRANGE s 3 100          => "de"
            GETRANGE s -1 -5          => ""
            OBJECT ENCODING s         => "raw"
            SETRANGE s 536870911 xx   => (error) ERR string exceeds maximum allowed size *
            SETRANGE s 40000 end      => 40003
            GETRANGE s -3 -1          => "end"
            STRLEN s                  => 40003
            "#,
        );
    }

    #[test]
    fn delex_deletes_on_a_match_only() {
        transcript(
            r#"
            SET k hello                     => OK
            DIGEST k                        => "9555e8555c62dcfd"
            DELEX k IFEQ other              => 0
            DELEX k IFSO hello              => (error) ERR Invalid condition*
            DELEX k IFDEQ 9555e8555c62dcfd  => 1
            GETDEL k                        => (nil)
            "#,
        );
    }

    #[test]
    fn delifeq_works_as_in_valkey() {
        larder_transcript(
            r#"
            SET lock mine       => OK
            DELIFEQ lock yours  => 0
            DELIFEQ lock mine   => 1
            DELIFEQ lock mine   => 0
            "#,
        );
    }
}
