//! Adding, removing and reading the members of one set.

use fastrand::Rng;
use larder_resp::Reply;

use crate::collections::listpack::Element;
use crate::commands::collection::random::{Drawable, random_elements};
use crate::commands::collection::*;
use crate::commands::prelude::*;
use crate::keyspace::Guard;
use crate::types::Set;
use crate::types::set::SetLimits;

pub const FAMILY: Family = super::family(&[
    Command::write("sadd", -3, sadd)
        .flags(DENY_OOM | FAST)
        .reach(Reach::SecondWord)
        .key(RW | INSERT)
        .doc("key member...", "Add members to a set."),
    Command::write("srem", -3, srem)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RW | DELETE)
        .doc("key member...", "Remove members from a set."),
    Command::write("smove", 4, smove)
        .flags(FAST)
        .key(RW | ACCESS | DELETE)
        .keys(KeySpec::at(2, RW | INSERT))
        .doc("source destination member", "Move a member from one set to another."),
    Command::write("spop", -2, spop)
        .flags(FAST | OPEN_ENDED)
        .reach(Reach::Collection)
        .key(RW | ACCESS | DELETE)
        .tips(UNREPEATABLE)
        .doc("key [count]", "Take random members from a set."),
    Command::read("scard", 2, scard).flags(FAST).key(RO).doc("key", "Count a set's members."),
    Command::read("sismember", 3, sismember)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO)
        .doc("key member", "Tell whether a set has a member."),
    Command::read("smismember", -3, smismember)
        .flags(FAST)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member...", "Tell which of several members a set has."),
    Command::read("smembers", 2, smembers)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .tips(ANY_ORDER)
        .doc("key", "List a set's members."),
    Command::read("srandmember", -2, random_elements::<Set>)
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .tips(UNREPEATABLE)
        .doc("key [count]", "Get random members of a set."),
    Command::read("sscan", -3, sscan).key(RO | ACCESS).tips(UNREPEATABLE).doc(
        "key cursor [MATCH pattern] [COUNT count]",
        "Walk over a set, a few members at a time.",
    ),
]);

const SREM: Event = Event::set("srem");
const SPOP: Event = Event::set("spop");
/// How many popped members one logged `SREM` names.
const LOGGED_AT_ONCE: usize = 1024;

/// Returns how many members are new.
#[inline]
fn add<'a>(guard: &mut Guard<Set>, members: impl ExactSizeIterator<Item = &'a [u8]>) -> usize {
    let (limits, count, is_new) = (SetLimits::of(guard.config()), members.len(), guard.is_new());
    let (set, mut members) = (guard.edit(), members.map(Element::new).peekable());
    match members.peek() {
        Some(&first) if is_new => *set = Set::with_capacity(first, count, limits),
        _ => set.reserve(count, limits),
    }
    let added = members.filter(|&member| set.insert(member, limits)).count();
    guard.changed(Event::set("sadd"), added);
    added
}

fn sadd(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(add(&mut cx.db.get_or_create(args.key()?)?, args.rest()));
    Ok(())
}

fn srem(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut guard = cx.db.get_or_create::<Set>(args.key()?)?;
    let set = guard.edit();
    let removed = args.rest().filter(|member| set.remove(Element::new(member))).count();
    guard.changed(SREM, removed);
    cx.reply.count(removed);
    Ok(())
}

fn smove(cx: &mut Context, args: &mut Args) -> Outcome {
    let (source, destination, text) = (args.key()?, args.key()?, args.bytes()?);
    let has_member = cx.db.get_mut::<Set>(source)?.map(|set| set.contains(Element::new(text)));
    if has_member.is_some() {
        cx.db.get_mut::<Set>(destination)?;
    }
    if has_member == Some(true) && source.bytes != destination.bytes {
        cx.db.get_or_create::<Set>(source)?.modify(SREM).remove(Element::new(text));
        add(&mut cx.db.get_or_create(destination)?, [text].into_iter());
    }
    cx.reply.flag(has_member == Some(true));
    Ok(())
}

fn spop(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.len() > 3 {
        return Err(SYNTAX);
    }
    let (key, count, mut rng) = (args.key()?, optional_count(args)?, cx.db.random.fork());
    let mut set = cx.db.get_or_create::<Set>(key)?;
    let taken = count.unwrap_or(1).min(set.len());
    match count {
        Some(_) => cx.reply.set(taken),
        None if taken == 0 => cx.reply.null(),
        None => {}
    }
    set.changed(SPOP, taken);
    if count.is_some() && taken == set.len() {
        set.iter().for_each(|member| reply_element(&mut cx.reply, member));
        drop(set);
        cx.db.delete(key);
        return Ok(());
    }
    let (is_logging, mut popped) = (set.is_logging(), Vec::new());
    for left in (0..taken).rev() {
        set.edit().pop(&mut rng, |member| {
            reply_element(&mut cx.reply, member);
            popped.extend(is_logging.then(|| member.to_vec()));
        });
        if is_logging && left % LOGGED_AT_ONCE == 0 {
            let words: Vec<_> =
                [b"SREM", key.bytes].into_iter().chain(popped.iter().map(Vec::as_slice)).collect();
            set.log(&words);
            popped.clear();
        }
    }
    Ok(())
}

fn scard(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.count(cx.db.get::<Set>(args.key()?)?.map_or(0, |set| set.len()));
    Ok(())
}

fn sismember(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, member) = (args.key()?, Element::new(args.bytes()?));
    cx.reply.flag(cx.db.get::<Set>(key)?.is_some_and(|set| set.contains(member)));
    Ok(())
}

fn smismember(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<Set>(args.key()?)?.unwrap_or_default();
    cx.reply.array(args.remaining());
    args.rest().for_each(|member| cx.reply.flag(set.contains(Element::new(member))));
    Ok(())
}

fn smembers(cx: &mut Context, args: &mut Args) -> Outcome {
    let set = cx.db.get::<Set>(args.key()?)?.unwrap_or_default();
    cx.reply.set(set.len());
    set.iter().for_each(|member| reply_element(&mut cx.reply, member));
    Ok(())
}

fn sscan(cx: &mut Context, args: &mut Args) -> Outcome {
    scan_collection(cx, args, |set: &Set, cursor, options, reply| {
        let mut len = 0;
        let cursor = set.scan(cursor, options.count, |member| {
            if member.with_text(|text| options.matches(text)) {
                reply_element(reply, member);
                len += 1;
            }
        });
        (cursor, len)
    })
}

impl Drawable for Set {
    type Extra<'a> = ();
    const WITH_EXTRA: Option<&str> = None;

    fn count(&self) -> usize {
        self.len()
    }

    fn all(&self) -> impl Iterator<Item = (Element<'_>, ())> {
        self.iter().map(|member| (member, ()))
    }

    fn draw(&self, rng: &mut Rng) -> (Element<'_>, ()) {
        (self.random(rng), ())
    }

    fn reply_extra(_: &mut Reply, (): ()) {}
}

#[cfg(test)]
mod tests {
    use crate::testing::{larder_transcript, transcript};

    #[test]
    fn members_survive_each_conversion() {
        transcript(
            r#"
            config set-max-listpack-entries 4
            SADD s 3 1 2 1          => 3
            OBJECT ENCODING s       => "intset"
            SADD s 01               => 1
            OBJECT ENCODING s       => "listpack"
            SADD s a                => 1
            OBJECT ENCODING s       => "hashtable"
            SMISMEMBER s 1 01 001   => [1, 1, 0]
            SMOVE s t a             => 1
            SREM s 3 9              => 1
            SRANDMEMBER s 5         => unordered ["1", "2", "01"]
            SRANDMEMBER t -2        => ["a", "a"]
            SPOP t                  => "a"
            SPOP s 3                => unordered ["1", "2", "01"]
            DBSIZE                  => 0
            "#,
        );
    }

    #[test]
    fn the_log_replays_the_members_that_were_popped() {
        larder_transcript(
            r#"
            config appendonly yes
            config enable-debug-command yes
            EVAL "for n = 1, 3000 do redis.call('sadd', 's', n) end" 0          => (nil)
            SPOP s 2500                                                         => *
            SPOP s                                                              => *
            EVAL "return redis.call('sadd', 'left', unpack(redis.call('smembers', 's')))" 0 => 499
            DEBUG LOADAOF                                                       => OK
            SCARD s                                                             => 499
            SDIFF s left                                                        => []
            "#,
        );
    }

    #[test]
    fn an_endless_draw_is_refused() {
        larder_transcript(
            r#"
            SADD s a                     => 1
            SRANDMEMBER s -9999999999    => (error) ERR value is out of range, the reply would be longer*
            "#,
        );
    }
}
