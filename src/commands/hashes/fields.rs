//! Reading and writing fields.

use fastrand::Rng;
use larder_resp::Reply;

use super::{HDEL, HSET, longest, pairs};
use crate::collections::listpack::Element;
use crate::commands::collection::random::{Drawable, random_elements};
use crate::commands::collection::*;
use crate::commands::prelude::*;
use crate::number::LongDouble;
use crate::types::Hash;
use crate::types::hash::Field;
use crate::types::pack_limits::PackLimits;

pub const FAMILY: Family = super::family(&[
    Command::write("hset", -4, hset)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | UPDATE)
        .doc("key <field value>...", "Set fields of a hash."),
    Command::write("hmset", -4, hmset)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | UPDATE)
        .doc("key <field value>...", "Set fields of a hash, and reply OK."),
    Command::write("hsetnx", 4, hsetnx)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | INSERT)
        .doc("key field value", "Set a hash field unless it exists."),
    Command::write("hincrby", 4, hincrby)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | ACCESS | UPDATE)
        .doc("key field increment", "Add an integer to a hash field."),
    Command::write("hincrbyfloat", 4, hincrbyfloat)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | ACCESS | UPDATE)
        .doc("key field increment", "Add a decimal to a hash field."),
    Command::write("hdel", -3, hdel)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RW | DELETE)
        .doc("key field...", "Delete fields of a hash."),
    Command::read("hget", 3, hget)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key field", "Get a hash field's value."),
    Command::read("hmget", -3, hmget)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key field...", "Get the values of several hash fields."),
    Command::read("hexists", 3, hexists)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO)
        .doc("key field", "Tell whether a hash has a field."),
    Command::read("hstrlen", 3, hstrlen)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO)
        .doc("key field", "Get the length of a hash field's value."),
    Command::read("hlen", 2, hlen).flags(FAST).key(RO).doc("key", "Count a hash's fields."),
    Command::read("hgetall", 2, hgetall)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .tips(ANY_ORDER)
        .doc("key", "Get a hash's fields and values."),
    Command::read("hkeys", 2, |cx, args| list_all(cx, args, |field| field.key))
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .tips(ANY_ORDER)
        .doc("key", "List a hash's fields."),
    Command::read("hvals", 2, |cx, args| list_all(cx, args, |field| field.value))
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .tips(ANY_ORDER)
        .doc("key", "List a hash's values."),
    Command::read("hrandfield", -2, random_elements::<Hash>)
        .key(RO | ACCESS)
        .tips(UNREPEATABLE)
        .doc("key [count [WITHVALUES]]", "Get random fields of a hash."),
    Command::read("hscan", -3, hscan).key(RO | ACCESS).tips(UNREPEATABLE).doc(
        "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
        "Walk over a hash, a few fields at a time.",
    ),
]);

/// Returns how many fields are new.
#[inline]
fn set_fields(cx: &mut Context, args: &mut Args) -> Outcome<usize> {
    let (key, limits) = (args.key()?, PackLimits::for_hashes(&cx.config));
    if !args.remaining().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let count = args.remaining() / 2;
    let pairs = pairs(args, count);
    let mut guard = cx.db.get_or_create::<Hash>(key)?;
    let hash = guard.edit();
    hash.reserve(count, longest(pairs.clone()), limits);
    let added =
        pairs.clone().filter(|(name, value)| hash.insert(name, value, None, limits)).count();
    guard.changed(HSET, count);
    guard.notify_subkeys(HSET, pairs.map(|(name, _)| name));
    Ok(added)
}

fn hset(cx: &mut Context, args: &mut Args) -> Outcome {
    set_fields(cx, args).map(|added| cx.reply.count(added))
}

fn hmset(cx: &mut Context, args: &mut Args) -> Outcome {
    set_fields(cx, args).map(|_| cx.reply.ok())
}

fn hsetnx(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, name, value) = (args.key()?, args.bytes()?, args.bytes()?);
    let mut hash = cx.db.get_or_create::<Hash>(key)?;
    let is_new = hash.get(name).is_none();
    if is_new {
        hash.modify(HSET).insert(name, value, None, PackLimits::for_hashes(&cx.config));
        hash.notify_subkeys(HSET, [name]);
    }
    cx.reply.flag(is_new);
    Ok(())
}

fn hincrby(cx: &mut Context, args: &mut Args) -> Outcome {
    const EVENT: Event = Event::hash("hincrby");
    let (key, name, step) = (args.key()?, args.bytes()?, args.int()?);
    let mut hash = cx.db.get_or_create::<Hash>(key)?;
    let mut total = 0;
    hash.edit().update(name, PackLimits::for_hashes(&cx.config), |old| -> Outcome<_> {
        let old = old
            .map_or(Some(0), Element::to_int)
            .ok_or(error("ERR hash value is not an integer"))?;
        total = old.checked_add(step).ok_or(OVERFLOW)?;
        Ok(Element::Int(total))
    })?;
    hash.changed(EVENT, 1);
    hash.notify_subkeys(EVENT, [name]);
    cx.reply.int(total);
    Ok(())
}

fn hincrbyfloat(cx: &mut Context, args: &mut Args) -> Outcome {
    const EVENT: Event = Event::hash("hincrbyfloat");
    let (key, name) = (args.key()?, args.bytes()?);
    let step = LongDouble::parse(args.bytes()?).ok_or(NOT_FLOAT)?;
    if !step.is_finite() {
        return Err(error("ERR value is NaN or Infinity"));
    }
    let mut hash = cx.db.get_or_create::<Hash>(key)?;
    let mut text = String::new();
    let slot = &mut text;
    hash.edit().update(name, PackLimits::for_hashes(&cx.config), move |old| -> Outcome<_> {
        let old = old.map_or(Some(LongDouble::ZERO), |old| old.with_text(LongDouble::parse));
        let total = old.ok_or(error("ERR hash value is not a float"))? + step;
        let slot = slot;
        *slot = total
            .is_finite()
            .then(|| total.to_string())
            .ok_or(error("ERR increment would produce NaN or Infinity"))?;
        Ok(Element::new(slot.as_bytes()))
    })?;
    hash.changed(EVENT, 1);
    hash.notify_subkeys(EVENT, [name]);
    // Another machine might round the sum differently. Redis 7 would not know HSETEX.
    hash.log(&[b"HSET", key.bytes, name, text.as_bytes()]);
    if hash.is_logging()
        && let Some(deadline) = hash.get(name).and_then(|field| field.deadline)
    {
        hash.log(&[
            b"HPEXPIREAT",
            key.bytes,
            deadline.to_string().as_bytes(),
            b"FIELDS",
            b"1",
            name,
        ]);
    }
    cx.reply.bulk(text);
    Ok(())
}

fn hdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut count = 0;
    if let Some(mut hash) = cx.db.get_mut::<Hash>(args.key()?)? {
        let mut removed = Vec::new();
        for name in args.rest() {
            if hash.edit().remove(name) {
                count += 1;
                removed.extend(hash.notifies_subkeys().then_some(name));
            }
        }
        hash.changed(HDEL, count);
        hash.notify_subkeys(HDEL, removed);
    }
    cx.reply.count(count);
    Ok(())
}

#[inline]
fn value_of<'a>(hash: Option<&'a Hash>, name: &[u8], now: u64) -> Option<Element<'a>> {
    hash?.get_alive(name, now).map(|field| field.value)
}

fn hget(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?;
    reply_element_or_null(&mut cx.reply, value_of(hash.as_deref(), args.bytes()?, now));
    Ok(())
}

fn hmget(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?;
    cx.reply.array(args.remaining());
    args.rest().for_each(|name| {
        reply_element_or_null(&mut cx.reply, value_of(hash.as_deref(), name, now))
    });
    Ok(())
}

fn hexists(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?;
    cx.reply.flag(value_of(hash.as_deref(), args.bytes()?, now).is_some());
    Ok(())
}

fn hstrlen(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?;
    cx.reply.count(value_of(hash.as_deref(), args.bytes()?, now).map_or(0, Element::text_len));
    Ok(())
}

fn hlen(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(cx.db.get::<Hash>(args.key()?)?.map_or(0, |hash| hash.len()));
    Ok(())
}

fn hgetall(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?.unwrap_or_default();
    let (len, fields) = hash.alive(now);
    cx.reply.map(len);
    fields.for_each(|field| {
        reply_element(&mut cx.reply, field.key);
        reply_element(&mut cx.reply, field.value);
    });
    Ok(())
}

fn list_all(cx: &mut Context, args: &mut Args, part: impl Fn(Field) -> Element) -> Outcome {
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?.unwrap_or_default();
    let (len, fields) = hash.alive(now);
    cx.reply.array(len);
    fields.for_each(|field| reply_element(&mut cx.reply, part(field)));
    Ok(())
}

fn hscan(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.field_horizon();
    scan_collection(cx, args, |hash: &Hash, cursor, options, reply| {
        let (mut len, width) = (0, if options.no_values { 1 } else { 2 });
        let cursor = hash.scan(cursor, options.count, |field| {
            if field.is_alive(now) && field.key.with_text(|name| options.matches(name)) {
                [field.key, field.value][..width]
                    .iter()
                    .for_each(|&element| reply_element(reply, element));
                len += width;
            }
        });
        (cursor, len)
    })
}

impl Drawable for Hash {
    type Extra<'a> = Element<'a>;
    const WITH_EXTRA: Option<&str> = Some("WITHVALUES");

    fn count(&self) -> usize {
        self.len()
    }

    fn all(&self) -> impl Iterator<Item = (Element<'_>, Element<'_>)> {
        self.iter().map(|field| (field.key, field.value))
    }

    fn draw(&self, rng: &mut Rng) -> (Element<'_>, Element<'_>) {
        let field = self.random(rng);
        (field.key, field.value)
    }

    fn reply_extra(reply: &mut Reply, value: Element) {
        reply_element(reply, value);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn fields_are_set_read_and_deleted() {
        transcript(
            r#"
            HSET jar a 1 b two a 3   => 2
            HSET jar a 1 b           => (error) ERR wrong number of arguments for 'hset' command
            HSETNX jar a 9           => 0
            HMGET jar a x b          => ["3", (nil), "two"]
            HSTRLEN jar b            => 3
            HSCAN jar 0 MATCH b      => ["0", ["b", "two"]]
            HSCAN jar 0 NOVALUES     => ["0", ["a", "b"]]
            HELLO 3                  => *
            HGETALL jar              => {"a": "3", "b": "two"}
            HDEL jar a a             => 1
            HRANDFIELD jar -2 WITHVALUES => [["b", "two"], ["b", "two"]]
            HDEL jar b               => 1
            EXISTS jar               => 0
            "#,
        );
    }

    #[test]
    fn a_failed_increment_changes_nothing() {
        transcript(
            r#"
            HINCRBY jar beans 9223372036854775807 => 9223372036854775807
            HINCRBY jar beans 1                   => (error) ERR *overflow
            HGET jar beans                        => "9223372036854775807"
            HINCRBYFLOAT jar peas 0.1             => "0.1"
            HINCRBY jar peas 1                    => (error) ERR hash value is not an integer
            HINCRBYFLOAT other peas inf           => (error) ERR value is NaN or Infinity
            EXISTS other                          => 0
            "#,
        );
    }

    #[test]
    fn a_hash_converts_at_either_threshold() {
        transcript(
            r#"
            config hash-max-listpack-entries 2
            config hash-max-listpack-value 3
            HSET many a 1 b 2     => 2
            OBJECT ENCODING many  => "listpack"
            HINCRBY many c 1      => 1
            OBJECT ENCODING many  => "hashtable"
            HSET long a four      => 1
            OBJECT ENCODING long  => "hashtable"
            "#,
        );
    }

    #[test]
    fn subscribers_hear_which_fields_changed() {
        transcript(
            r#"
            config notify-keyspace-events hSTIV
            HSET jar a 1 bb 2     => 2
            bob: PSUBSCRIBE *     => *
            HDEL jar bb x         => 1
            bob:                  => ["pmessage", "*", "__subkeyspace@0__:jar", "hdel|2:bb"]
            bob:                  => ["pmessage", "*", "__subkeyevent@0__:hdel", "3:jar|2:bb"]
            bob:                  => ["pmessage", "*", "__subkeyspaceitem@0__:jar\nbb", "hdel"]
            bob:                  => ["pmessage", "*", "__subkeyspaceevent@0__:hdel|jar", "2:bb"]
            "#,
        );
    }
}
