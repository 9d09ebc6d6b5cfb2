//! Reading or writing fields and changing their lifetime in one step.

use super::deadlines::*;
use super::{HSET, longest, pairs};
use crate::commands::collection::reply_element_or_null;
use crate::commands::keys::expiry::TimeForm;
use crate::commands::prelude::*;
use crate::types::Hash;
use crate::types::pack_limits::PackLimits;

pub const FAMILY: Family = super::family(&[
    Command::write("hgetdel", -5, hgetdel)
        .flags(FAST)
        .reach(Reach::LastWord)
        .key(RW | ACCESS | DELETE)
        .doc("key FIELDS numfields field...", "Get hash fields and delete them."),
    Command::write("hgetex", -5, hgetex)
        .flags(FAST)
        .reach(Reach::LastWord)
        .key(RW | ACCESS | UPDATE)
        .doc(
            "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT \
             unix-time-milliseconds|PERSIST] FIELDS numfields field...",
            "Get hash fields and change when they expire.",
        ),
    Command::write("hsetex", -6, hsetex)
        .flags(DENY_OOM | FAST)
        .reach(Reach::Collection)
        .key(RW | UPDATE)
        .doc(
            "key [FNX|FXX] [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT \
             unix-time-milliseconds|KEEPTTL] FIELDS numfields <field value>...",
            "Set hash fields and when they expire.",
        ),
]);

#[derive(Clone, Copy)]
enum Lifetime {
    Until(Deadline),
    Persist,
    Keep,
}

struct Options<'a> {
    lifetime: Option<Lifetime>,
    /// Whether all the fields must exist, or none may.
    must_exist: Option<bool>,
    /// At the first of `count` fields.
    fields: Args<'a>,
    count: usize,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context, args: &mut Args<'a>, is_set: bool) -> Outcome<Self> {
        let (mut lifetime, mut must_exist, mut fields) = (None, None, None);
        let (width, last_choice) = if is_set { (2, "KEEPTTL") } else { (1, "PERSIST") };
        while let Some(keyword) = args.keyword() {
            let time = match keyword.upper() {
                word if let Some(form) = TimeForm::named(word) => Some(form),
                word if word == last_choice.as_bytes() => None,
                word @ (b"FNX" | b"FXX") if is_set => match must_exist.replace(word == b"FXX") {
                    Some(_) => {
                        return Err(error("ERR Only one of FXX or FNX arguments can be specified"));
                    }
                    None => continue,
                },
                b"FIELDS" if fields.is_some() => return Err(FIELDS_TWICE),
                b"FIELDS" if args.is_done() => return Err(args.wrong_arity()),
                b"FIELDS" => {
                    let count = field_count(args, error("ERR invalid number of fields"))?;
                    fields = Some((args.clone(), count));
                    _ = args.take_exactly(count * width, TOO_FEW_FIELDS)?;
                    continue;
                }
                _ => return Err(unknown_argument(keyword.raw)),
            };
            lifetime = Some(match time {
                _ if lifetime.is_some() => {
                    return Err(format!(
                        "ERR Only one of EX, PX, EXAT, PXAT or \
                         {last_choice} arguments can be specified"
                    )
                    .into());
                }
                Some(_) if args.is_done() => return Err(error("ERR missing expire time")),
                Some(form) => Lifetime::Until(Deadline::parse(cx, args, form)?),
                None if is_set => Lifetime::Keep,
                None => Lifetime::Persist,
            });
        }
        let (fields, count) = fields.ok_or(FIELDS_MISSING)?;
        Ok(Self { lifetime, must_exist, fields, count })
    }
}

fn hgetdel(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let (mut hash, mut removed) = (cx.db.get_or_create::<Hash>(key)?, Vec::new());
    cx.reply.array(expect_fields(args)?);
    for name in args.rest() {
        let value = hash.get(name).map(|field| field.value);
        reply_element_or_null(&mut cx.reply, value);
        if value.is_some() {
            hash.edit().remove(name);
            removed.push(name);
        }
    }
    report_deleted(&mut hash, key, &removed);
    Ok(())
}

fn hgetex(cx: &mut Context, args: &mut Args) -> Outcome {
    // A wrong type outranks bad arguments.
    let (key, options) = (args.key()?, Options::parse(cx, args, false));
    let (mut hash, mut changed) = (cx.db.get_or_create::<Hash>(key)?, Vec::new());
    let Options { lifetime, mut fields, count, .. } = options?;
    if lifetime.is_some() {
        hash.edit().allow_deadlines();
    }
    cx.reply.array(count);
    for name in fields.take(count) {
        let field = hash.get(name);
        reply_element_or_null(&mut cx.reply, field.map(|field| field.value));
        match (field.map(|field| field.deadline), lifetime) {
            (Some(_), Some(Lifetime::Until(deadline))) => deadline.apply(hash.edit(), name),
            (Some(Some(_)), Some(Lifetime::Persist)) => hash.edit().set_deadline(name, None),
            _ => continue,
        }
        changed.push(name);
    }
    match lifetime {
        Some(Lifetime::Until(deadline)) => deadline.report(&mut hash, key, &changed),
        _ => report_persisted(&mut hash, key, &changed),
    }
    Ok(())
}

fn hsetex(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, limits) = (args.key()?, PackLimits::for_hashes(&cx.config));
    let Options { lifetime, must_exist, mut fields, count } = Options::parse(cx, args, true)?;
    let pairs = pairs(&mut fields, count);
    let names = pairs.clone().map(|(name, _)| name);
    let mut guard = cx.db.get_or_create::<Hash>(key)?;
    let is_allowed = must_exist
        .is_none_or(|wanted| names.clone().all(|name| guard.get(name).is_some() == wanted));
    cx.reply.flag(is_allowed);
    if !is_allowed {
        return Ok(());
    }
    let hash = guard.edit();
    hash.reserve(count, longest(pairs.clone()), limits);
    for (name, value) in pairs.clone() {
        let deadline = match lifetime {
            Some(Lifetime::Until(deadline)) => Some(deadline.at),
            Some(Lifetime::Keep) => hash.get(name).and_then(|field| field.deadline),
            _ => None,
        };
        hash.insert(name, value, deadline, limits);
    }
    guard.changed(HSET, count);
    guard.notify_subkeys(HSET, names.clone());
    match lifetime {
        Some(Lifetime::Until(deadline)) if deadline.has_passed => {
            let removed: Vec<_> = names.filter(|name| guard.edit().remove(name)).collect();
            report_deleted(&mut guard, key, &removed);
        }
        Some(Lifetime::Until(deadline)) => {
            guard.notify(HEXPIRE);
            guard.notify_subkeys(HEXPIRE, names);
            if guard.is_logging() {
                let (at, count) = (deadline.at.to_string(), count.to_string());
                let mut words =
                    vec![b"HSETEX", key.bytes, b"PXAT", at.as_bytes(), b"FIELDS", count.as_bytes()];
                words.extend(pairs.flat_map(|(name, value)| [name, value]));
                guard.log(&words);
            }
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn hsetex_sets_all_fields_or_none() {
        transcript(
            r#"
            HSETEX h FXX FIELDS 1 a 1                    => 0
            HSETEX h FIELDS 2 a 1 b 2 EXAT 4102444800    => 1
            HSETEX h FNX FIELDS 2 b 3 c 3                => 0
            HSETEX h KEEPTTL FIELDS 2 a 5 c 6            => 1
            HSETEX h FIELDS 1 b 7                        => 1
            HEXPIRETIME h FIELDS 3 a b c                 => [4102444800, -1, -1]
            HSETEX h PX 0 FIELDS 2 a 1 z 1               => 1
            HGETALL h                                    => unordered pairs ["b", "7", "c", "6"]
            HSETEX h EX 1 KEEPTTL FIELDS 1 a 1           => (error) ERR Only one of * or KEEPTTL *
            "#,
        );
    }

    #[test]
    fn values_are_read_before_they_go() {
        transcript(
            r#"
            HSET h a 1 b 2 c 3                      => 3
            HGETEX h EXAT 4102444800 FIELDS 2 a x   => ["1", (nil)]
            HGETEX h PERSIST FIELDS 1 a             => ["1"]
            HTTL h FIELDS 1 a                       => [-1]
            HGETEX h EX 0 FIELDS 2 a a              => ["1", (nil)]
            HGETDEL h FIELDS 3 b c c                => ["2", "3", (nil)]
            EXISTS h                                => 0
            "#,
        );
    }
}
