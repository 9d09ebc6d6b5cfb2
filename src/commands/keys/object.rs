//! `OBJECT`: how a key is stored and used.

use crate::clients::stats::Stat;
use crate::commands::prelude::*;
use crate::keyspace::{Item, Unit};
use crate::types::Value;

const fn about_a_key(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::read(name, 3, handler).keys(KeySpec::at(2, RO)).tips(UNREPEATABLE).doc("key", summary)
}

pub const FAMILY: Family = super::family(&[Command::container(
    "object",
    &[
        about_a_key("encoding", encoding, "Give Redis's name for the way that a value is stored."),
        about_a_key(
            "freq",
            |cx, args| figure(cx, args, frequency),
            "Give a key's use counter, under an LFU policy.",
        ),
        about_a_key(
            "idletime",
            |cx, args| figure(cx, args, idle_seconds),
            "Give the seconds since a key was last used.",
        ),
        about_a_key(
            "refcount",
            |cx, args| figure(cx, args, |_, _| Ok(1)),
            "Give 1 for a key that exists.",
        ),
    ],
)
.doc("", "Look at how a key is stored.")]);

pub fn encoding_of(item: Item) -> &'static str {
    match &*item.value() {
        Value::String(string) => string.encoding_under(item.key()),
        value => value.encoding(),
    }
}

/// Counts a hit or a miss, but sends no `keymiss` event.
fn inspect<'u>(db: &'u mut Unit, key: Key) -> Option<Item<'u>> {
    let exists = db.lookup(key, Lookup::Silent).is_some();
    db.stats.add(if exists { Stat::Hits } else { Stat::Misses }, 1);
    db.lookup(key, Lookup::Silent)
}

fn encoding(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.bulk_or_null(inspect(&mut cx.db, args.key()?).map(encoding_of));
    Ok(())
}

fn figure(cx: &mut Context, args: &mut Args, read: fn(&Unit, u32) -> Outcome<u64>) -> Outcome {
    match inspect(&mut cx.db, args.key()?).map(Item::use_stamp) {
        Some(stamp) => cx.reply.int(read(&cx.db, stamp)? as i64),
        None => cx.reply.null(),
    }
    Ok(())
}

fn untracked(problem: &str) -> CommandError {
    format!(
        "ERR An LFU maxmemory policy is {problem} not tracked. Please \
         note that when switching between policies at runtime LRU and \
         LFU data will take some time to adjust."
    )
    .into()
}

fn frequency(unit: &Unit, stamp: u32) -> Outcome<u64> {
    unit.counts_frequency()
        .then(|| unit.frequency(stamp).into())
        .ok_or_else(|| untracked("not selected, access frequency"))
}

fn idle_seconds(unit: &Unit, stamp: u32) -> Outcome<u64> {
    (!unit.counts_frequency())
        .then(|| unit.idle_millis(stamp) / 1000)
        .ok_or_else(|| untracked("selected, idle time"))
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn the_policy_decides_what_is_tracked() {
        transcript(
            r#"
            SET n 12                                => OK
            OBJECT ENCODING n                       => "int"
            OBJECT IDLETIME none                    => (nil)
            OBJECT FREQ n                           => (error) ERR An LFU maxmemory policy is not selected*
            CONFIG SET maxmemory-policy allkeys-lfu => OK
            SET s text                              => OK
            OBJECT ENCODING s                       => "embstr"
            OBJECT IDLETIME s                       => (error) ERR An LFU maxmemory policy is selected*
            CONFIG SET lfu-decay-time 0             => OK
            GET s                                   => "text"
            OBJECT FREQ s                           => 6
            "#,
        );
    }

    #[test]
    fn a_missing_key_is_counted_but_not_announced() {
        transcript(
            r#"
            config notify-keyspace-events Em
            bob: SUBSCRIBE __keyevent@0__:keymiss => *
            OBJECT ENCODING first                 => (nil)
            GET second                            => (nil)
            bob:                                  => ["message", *, "second"]
            INFO stats                            => *keyspace_misses:2*
            "#,
        );
    }
}
