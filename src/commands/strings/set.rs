//! `SET` and the commands that share its options.

use super::condition::Comparison;
use super::{Jitter, reply_string};
use crate::commands::keys::expiry::TimeForm;
use crate::commands::prelude::*;
use crate::commands::table::Find;
use crate::keyspace::Item;

const MANY_SHARDS: &str = "request_policy:multi_shard response_policy:all_succeeded";
const SET: Event = Event::string("set");

pub const FAMILY: Family = super::family(&[
    Command::write("set", -3, set)
        .flags(DENY_OOM | BRIEF)
        .key(RW | ACCESS | UPDATE | VARIABLE_FLAGS)
        .key_finder(set_key)
        .doc(
            "key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] \
             [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
            "Store a string, over a value of any type.",
        ),
    Command::write("setnx", 3, setnx)
        .flags(DENY_OOM | FAST)
        .key(OW | INSERT)
        .doc("key value", "Store a string if the key is absent."),
    Command::write("setex", 4, |cx, args| set_for(cx, args, TimeForm::SECONDS))
        .flags(DENY_OOM | BRIEF)
        .key(OW | UPDATE)
        .doc("key seconds value", "Store a string for some seconds."),
    Command::write("psetex", 4, |cx, args| set_for(cx, args, TimeForm::MILLIS))
        .flags(DENY_OOM | BRIEF)
        .key(OW | UPDATE)
        .doc("key milliseconds value", "Store a string for some milliseconds."),
    Command::write("getset", 3, getset)
        .flags(DENY_OOM | FAST)
        .key(RW | ACCESS | UPDATE)
        .doc("key value", "Store a string and return the old one."),
    Command::write("getex", -2, getex).flags(FAST).key(RW | ACCESS | UPDATE).doc(
        "key [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST]",
        "Read a string and change its deadline.",
    ),
    Command::write("mset", -3, mset)
        .flags(DENY_OOM)
        .keys(KeySpec::range(1, -1, 2, OW | UPDATE))
        .tips(MANY_SHARDS)
        .doc("<key value>...", "Store several strings at once."),
    Command::write("msetnx", -3, msetnx)
        .flags(DENY_OOM)
        .keys(KeySpec::range(1, -1, 2, OW | INSERT))
        .doc("<key value>...", "Store several strings if all their keys are absent."),
    Command::write("msetex", -4, msetex)
        .flags(DENY_OOM)
        .keys(KeySpec::counted(1, OW | UPDATE).finding(Find::Counted { step: 2 }))
        .tips(MANY_SHARDS)
        .doc(
            "numkeys <key value>... [NX|XX] [EX seconds|PX milliseconds|EXAT \
             unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
            "Store several strings at once, with one deadline.",
        ),
]);

/// `SET` needs leave to read its key only when it gives away something of the old value.
fn set_key(args: &Args) -> Vec<(usize, KeyFlags)> {
    let has = |keywords: &[&str]| {
        args.words().skip(3).any(|word| {
            keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword.as_bytes()))
        })
    };
    let flags = match () {
        () if has(&["GET"]) => RW | ACCESS | UPDATE,
        () if has(&["IFEQ", "IFNE", "IFDEQ", "IFDNE"]) => RW | UPDATE,
        () => OW | UPDATE,
    };
    vec![(1, flags)]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Set,
    GetEx,
    MSetEx,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifetime {
    Keep,
    Persist,
    Until(TimeForm),
}

#[derive(Default)]
struct Options<'a> {
    /// `XX` or `NX`.
    must_exist: Option<bool>,
    comparison: Option<Comparison>,
    operand: &'a [u8],
    returns_old: bool,
    lifetime: Option<Lifetime>,
    time: &'a [u8],
    jitter: Option<Jitter>,
}

/// An option may be repeated, but not contradicted.
fn choose<T: PartialEq + Copy>(slot: &mut Option<T>, choice: T) -> Outcome {
    if slot.replace(choice).is_some_and(|earlier| earlier != choice) { Err(SYNTAX) } else { Ok(()) }
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>, syntax: Syntax) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                word @ (b"NX" | b"XX") if syntax != Syntax::GetEx => {
                    choose(&mut options.must_exist, word == b"XX")?
                }
                b"GET" if syntax == Syntax::Set => options.returns_old = true,
                b"JITTER" if syntax == Syntax::Set => options.jitter = Some(Jitter::parse(args)?),
                b"KEEPTTL" if syntax != Syntax::GetEx => {
                    choose(&mut options.lifetime, Lifetime::Keep)?
                }
                b"PERSIST" if syntax == Syntax::GetEx => {
                    choose(&mut options.lifetime, Lifetime::Persist)?
                }
                word if let Some(form) = TimeForm::named(word) => {
                    choose(&mut options.lifetime, Lifetime::Until(form))?;
                    options.time = args.bytes()?;
                }
                word if syntax == Syntax::Set && options.must_exist.is_none() => {
                    choose(&mut options.comparison, Comparison::named(word).ok_or(SYNTAX)?)?;
                    options.operand = args.bytes()?;
                }
                _ => return Err(SYNTAX),
            }
        }
        let is_relative =
            matches!(options.lifetime, Some(Lifetime::Until(form)) if form.is_relative);
        if options.jitter.is_some() && !is_relative { Err(SYNTAX) } else { Ok(options) }
    }

    fn expiry(&self, cx: &mut Context, args: &Args) -> Outcome<Expiry> {
        Ok(match self.lifetime {
            Some(Lifetime::Keep) => Expiry::Keep,
            Some(Lifetime::Until(form)) => {
                let deadline = form.positive_deadline(self.time, cx.db.now(), args)?;
                Expiry::At(self.jitter.map_or(deadline, |jitter| jitter.delay(cx, deadline)))
            }
            Some(Lifetime::Persist) | None => Expiry::Clear,
        })
    }

    fn allow(&self, old: Option<Item>) -> Outcome<bool> {
        match self.comparison {
            _ if self.must_exist.is_some_and(|must_exist| must_exist != old.is_some()) => Ok(false),
            Some(comparison) => comparison.holds(old.map(Item::string).transpose()?, self.operand),
            None => Ok(true),
        }
    }
}

/// Stores a string, and logs it free of conditions and with an absolute deadline.
pub fn store(cx: &mut Context, key: Key, value: &[u8], expiry: Expiry) {
    match expiry {
        Expiry::At(deadline) if cx.db.has_passed(deadline as i64) => _ = cx.db.delete(key),
        Expiry::At(deadline) => {
            cx.db.set_string(key, value, expiry, SET);
            cx.db.notify(key, Event::EXPIRE);
            cx.db.log_with_time(&[b"SET", key.bytes, value, b"PXAT"], deadline);
        }
        Expiry::Keep | Expiry::Clear => {
            cx.db.set_string(key, value, expiry, SET);
            cx.db.log(
                &[b"SET", key.bytes, value, b"KEEPTTL"][..3 + usize::from(expiry == Expiry::Keep)],
            );
        }
    }
}

fn set(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, value) = (args.key()?, args.bytes()?);
    if args.is_done() {
        cx.db.set_string(key, value, Expiry::Clear, SET);
        cx.reply.ok();
        return Ok(());
    }
    let options = Options::parse(args, Syntax::Set)?;
    let expiry = options.expiry(cx, args)?;
    let mut is_allowed = true;
    if options.returns_old || options.must_exist.is_some() || options.comparison.is_some() {
        let old = cx.db.lookup(key, if options.returns_old { Lookup::Read } else { Lookup::Write });
        if options.returns_old {
            reply_string(&mut cx.reply, old)?;
        }
        let is_absent = old.is_none();
        is_allowed = options.allow(old)?;
        if is_absent {
            cx.db.void_lease(key);
        }
    }
    if is_allowed {
        store(cx, key, value, expiry);
    }
    match (options.returns_old, is_allowed) {
        (true, _) => {}
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    Ok(())
}

fn setnx(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, value) = (args.key()?, args.bytes()?);
    let is_absent = !cx.db.contains(key);
    if is_absent {
        cx.db.set_string(key, value, Expiry::Clear, SET);
    }
    cx.reply.flag(is_absent);
    Ok(())
}

fn set_for(cx: &mut Context, args: &mut Args, form: TimeForm) -> Outcome {
    let (key, time, value) = (args.key()?, args.bytes()?, args.bytes()?);
    store(cx, key, value, Expiry::At(form.positive_deadline(time, cx.db.now(), args)?));
    cx.reply.ok();
    Ok(())
}

fn getset(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, value) = (args.key()?, args.bytes()?);
    reply_string(&mut cx.reply, cx.db.lookup(key, Lookup::Read))?;
    store(cx, key, value, Expiry::Clear);
    Ok(())
}

fn getex(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let options = Options::parse(args, Syntax::GetEx)?;
    // A missing key or a wrong type outranks a bad time.
    let item = cx.db.lookup(key, Lookup::Read);
    let is_missing = item.is_none();
    reply_string(&mut cx.reply, item)?;
    if is_missing {
        return Ok(());
    }
    match options.expiry(cx, args)? {
        Expiry::At(deadline) => _ = cx.db.expire_at(key, deadline as i64),
        _ if options.lifetime.is_some() => _ = cx.db.persist(key),
        _ => {}
    }
    Ok(())
}

/// The next `count` pairs of key and value.
fn pairs<'a>(
    args: &mut Args<'a>,
    count: usize,
) -> impl Iterator<Item = (Key<'a>, &'a [u8])> + Clone + use<'a> {
    let (all, first) = (args.clone(), args.position());
    let taken = args.take(count * 2).len();
    (first..first + taken).step_by(2).map(move |index| (all.key_at(index), all.get(index + 1)))
}

fn all_pairs<'a>(
    args: &mut Args<'a>,
) -> Outcome<impl Iterator<Item = (Key<'a>, &'a [u8])> + Clone + use<'a>> {
    if args.remaining() % 2 == 1 {
        Err(args.wrong_arity())
    } else {
        Ok(pairs(args, args.remaining() / 2))
    }
}

fn mset(cx: &mut Context, args: &mut Args) -> Outcome {
    all_pairs(args)?.for_each(|(key, value)| cx.db.set_string(key, value, Expiry::Clear, SET));
    cx.reply.ok();
    Ok(())
}

fn msetnx(cx: &mut Context, args: &mut Args) -> Outcome {
    let pairs = all_pairs(args)?;
    let are_absent = !pairs.clone().any(|(key, _)| cx.db.contains(key));
    if are_absent {
        pairs.for_each(|(key, value)| cx.db.set_string(key, value, Expiry::Clear, SET));
    }
    cx.reply.flag(are_absent);
    Ok(())
}

fn msetex(cx: &mut Context, args: &mut Args) -> Outcome {
    let count = args.int_in_or(1..=i32::MAX.into(), error("ERR invalid numkeys value"))? as usize;
    if count * 2 > args.remaining() {
        return Err(error("ERR wrong number of key-value pairs"));
    }
    let pairs = pairs(args, count);
    let options = Options::parse(args, Syntax::MSetEx)?;
    let expiry = options.expiry(cx, args)?;
    let is_allowed = options
        .must_exist
        .is_none_or(|must_exist| pairs.clone().all(|(key, _)| cx.db.contains(key) == must_exist));
    if is_allowed {
        pairs.for_each(|(key, value)| store(cx, key, value, expiry));
    }
    cx.reply.flag(is_allowed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn conditions_decide_the_write_and_get_returns_the_old_value_either_way() {
        transcript(
            r#"
            SET owner first XX                 => (nil)
            SET owner first NX GET             => (nil)
            SET owner second NX GET            => "first"
            SET owner second IFEQ other        => (nil)
            SET owner hello IFEQ first         => OK
            SET owner x IFDNE 9555E8555C62DCFD => (nil)
            SET owner x IFDEQ short            => (error) ERR must be exactly 16 *
            SET absent x IFNE anything         => OK
            SET owner x NX XX                  => (error) ERR syntax error
            SETNX owner x                      => 0
            GETSET owner last                  => "hello"
            "#,
        );
    }

    #[test]
    fn deadlines_are_set_kept_and_cleared() {
        transcript(
            r#"
            SET k a EXAT 4102444800        => OK
            SET k much-longer-now KEEPTTL  => OK
            EXPIRETIME k                   => 4102444800
            GETEX k PERSIST                => "much-longer-now"
            TTL k                          => -1
            SETEX k 100 b                  => OK
            TTL k                          => 100
            SET k c                        => OK
            TTL k                          => -1
            SET k d EX 0                   => (error) ERR invalid expire time in 'set' command
            SET k d PX 9223372036854775807 => (error) ERR invalid expire time in 'set' command
            SET k d EX 1 KEEPTTL           => (error) ERR syntax error
            GETEX absent PX 0              => (nil)
            GETEX k EXAT 1                 => "c"
            EXISTS k                       => 0
            "#,
        );
    }

    #[test]
    fn several_keys_are_stored_all_or_none() {
        transcript(
            r#"
            MSET a 1 b                    => (error) ERR wrong number of arguments for 'mset' command
            MSET a 1 b 2                  => OK
            MSETNX b 3 c 3                => 0
            MSETEX 2 a 4 c 4 XX           => 0
            MSETEX 2 a 5 b 5 XX EX 100    => 1
            MSETEX 2 a 6 b                => (error) ERR wrong number of key-value pairs
            MGET a b c                    => ["5", "5", (nil)]
            TTL b                         => 100
            "#,
        );
    }
}
