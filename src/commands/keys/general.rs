//! Deleting, finding, renaming and copying keys.

use crate::commands::databases::db_number;
use crate::commands::prelude::*;

const SUMMED: &str = "request_policy:multi_shard response_policy:agg_sum";
const SAME_OBJECTS: CommandError = error("ERR source and destination objects are the same");

pub const FAMILY: Family = super::family(&[
    Command::write("del", -2, del)
        .flags(BRIEF)
        .keys(KeySpec::all_from(1, RM | DELETE))
        .tips(SUMMED)
        .doc("key...", "Delete keys."),
    Command::write("unlink", -2, del)
        .flags(FAST)
        .keys(KeySpec::all_from(1, RM | DELETE))
        .tips(SUMMED)
        .doc("key...", "The same as DEL, which also frees large values in the background."),
    Command::read("exists", -2, |cx, args| count(cx, args, Lookup::Inspect))
        .flags(FAST)
        .keys(KeySpec::all_from(1, RO))
        .tips(SUMMED)
        .doc("key...", "Count the keys that exist."),
    Command::read("touch", -2, touch)
        .flags(FAST)
        .keys(KeySpec::all_from(1, RO))
        .tips(SUMMED)
        .doc("key...", "Mark keys as used, and count them."),
    Command::read("type", 2, type_of)
        .flags(FAST)
        .key(RO)
        .doc("key", "Name the type of a key's value."),
    Command::write("rename", 3, |cx, args| rename(cx, args, true))
        .key(RW | ACCESS | DELETE)
        .keys(KeySpec::at(2, OW | UPDATE))
        .doc("key newkey", "Give a key another name, over whatever has it."),
    Command::write("renamenx", 3, |cx, args| rename(cx, args, false))
        .flags(FAST)
        .key(RW | ACCESS | DELETE)
        .keys(KeySpec::at(2, OW | INSERT))
        .doc("key newkey", "Give a key another name, if that is free."),
    Command::write("move", 3, move_key)
        .flags(FAST)
        .key(RW | ACCESS | UPDATE)
        .doc("key db", "Move a key to another database."),
    Command::write("copy", -3, copy)
        .flags(DENY_OOM)
        .key(RO | ACCESS)
        .keys(KeySpec::at(2, OW | UPDATE))
        .doc("source destination [DB db] [REPLACE]", "Copy a key, with its deadline."),
    Command::read("randomkey", 1, randomkey)
        .flags(ROAMS)
        .tips("request_policy:all_shards response_policy:special nondeterministic_output")
        .doc("", "Name a key at random."),
]);

fn del(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(args.rest_as_keys().filter(|&key| cx.db.remove(key, Event::DEL)).count());
    Ok(())
}

fn count(cx: &mut Context, args: &mut Args, lookup: Lookup) -> Outcome {
    cx.reply.count(args.rest_as_keys().filter(|&key| cx.db.lookup(key, lookup).is_some()).count());
    Ok(())
}

/// Works under `CLIENT NO-TOUCH` too.
fn touch(cx: &mut Context, args: &mut Args) -> Outcome {
    let touches = std::mem::replace(&mut cx.db.touches, true);
    let outcome = count(cx, args, Lookup::Read);
    cx.db.touches = touches;
    outcome
}

fn type_of(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.status(
        cx.db.lookup(args.key()?, Lookup::Inspect).map_or("none", |item| item.type_of().name()),
    );
    Ok(())
}

fn rename(cx: &mut Context, args: &mut Args, replaces: bool) -> Outcome {
    let (from, to) = (args.key()?, args.key()?);
    cx.db.lookup(from, Lookup::Write).ok_or(NO_SUCH_KEY)?;
    let moves = from.bytes != to.bytes && (replaces || !cx.db.contains(to));
    if moves {
        cx.db.relocate(
            from,
            cx.db.selected,
            to,
            [Event::generic("rename_from"), Event::generic("rename_to")],
        );
    }
    if replaces {
        cx.reply.ok()
    } else {
        cx.reply.flag(moves)
    }
    Ok(())
}

fn move_key(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.forbid_in_cluster("MOVE")?;
    let (key, to_db) = (args.key()?, db_number(cx, args)?);
    if to_db == cx.db.selected {
        return Err(SAME_OBJECTS);
    }
    let moves = cx.db.contains(key) && !cx.db.in_db(to_db, |db| db.contains(key));
    if moves {
        cx.db.relocate(key, to_db, key, [Event::generic("move_from"), Event::generic("move_to")]);
    }
    cx.reply.flag(moves);
    Ok(())
}

fn copy(cx: &mut Context, args: &mut Args) -> Outcome {
    let (from, to) = (args.key()?, args.key()?);
    let (mut to_db, mut replaces) = (cx.db.selected, false);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"DB" => to_db = db_number(cx, args)?,
            b"REPLACE" => replaces = true,
            _ => return Err(SYNTAX),
        }
    }
    if to_db == cx.db.selected && from.bytes == to.bytes {
        return Err(SAME_OBJECTS);
    }
    let source =
        cx.db.lookup(from, Lookup::Read).map(|item| (item.value().into_owned(), item.deadline()));
    let copied = cx.db.in_db(to_db, |db| {
        let (value, deadline) = source.filter(|_| replaces || !db.contains(to))?;
        db.set_value(to, value, deadline.into(), Event::generic("copy_to"));
        Some(())
    });
    cx.reply.flag(copied.is_some());
    Ok(())
}

fn randomkey(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulk_or_null(cx.db.random_key());
    super::end_walk(cx)
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn the_deadline_follows_the_value() {
        transcript(
            r#"
            RANDOMKEY                    => (nil)
            SET draft one EXAT 4102444800 => OK
            SET live two                 => OK
            RENAMENX draft live          => 0
            RENAME draft live            => OK
            RENAME draft live            => (error) ERR no such key
            RANDOMKEY                    => "live"
            COPY live live               => (error) ERR source and destination objects are the same
            COPY live twin DB 3          => 1
            MOVE live 3                  => 1
            MOVE live 16                 => (error) ERR DB index is out of range
            SELECT 3                     => OK
            EXPIRETIME twin              => 4102444800
            EXPIRETIME live              => 4102444800
            EXISTS live twin live none   => 3
            TYPE twin                    => string
            DEL live twin live           => 2
            "#,
        );
    }
}
