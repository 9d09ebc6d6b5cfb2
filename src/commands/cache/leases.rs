//! `CACHE.GET`, `CACHE.SET` and `CACHE.RELEASE`.

use crate::clients::stats::Stat;
use crate::commands::keys::expiry::TimeForm;
use crate::commands::prelude::*;
use crate::commands::strings::{Jitter, reply_string, set::store};

/// In milliseconds.
struct Timing {
    lease: u64,
    wait: u64,
    refresh: u64,
}

impl Timing {
    fn parse(args: &mut Args) -> Outcome<Self> {
        let mut timing = Self { lease: 10_000, wait: 5_000, refresh: 0 };
        while let Some(keyword) = args.keyword() {
            let (millis, least) = match keyword.upper() {
                b"LEASE" => (&mut timing.lease, 1),
                b"WAIT" => (&mut timing.wait, 0),
                b"REFRESH" => (&mut timing.refresh, 0),
                _ => return Err(SYNTAX),
            };
            *millis = args.int_in(least..=i64::MAX)? as u64;
        }
        Ok(timing)
    }
}

fn token_text(token: u64) -> String {
    format!("{token:016x}")
}

pub fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, timing) = (args.key()?, Timing::parse(args)?);
    let (now, has_waited, mark) = (cx.db.now(), cx.caller == Caller::Waiter, cx.reply.mark());
    let item = cx.db.lookup(key, if has_waited { Lookup::Silent } else { Lookup::Read });
    let is_hit = item.is_some();
    let needs_value = item.is_none_or(|item| {
        item.deadline().is_some_and(|deadline| deadline.saturating_sub(now) < timing.refresh)
    });
    cx.reply.array(2);
    reply_string(&mut cx.reply, item)?;
    cx.db.stats.add(Stat::WaitsSaved, (is_hit && has_waited).into());

    let token = needs_value.then(|| cx.db.try_lease(key, timing.lease)).flatten();
    if is_hit || token.is_some() || timing.wait == 0 || !cx.can_block() {
        cx.reply.bulk_or_null(token.map(token_text));
        return Ok(());
    }
    cx.reply.truncate(mark);
    // The lease may pass to an older waiter unannounced, and then lapse sooner than this one.
    let soonest_lapse = now + cx.db.note_wanted_lease(key, timing.lease);
    let retry_at = cx.db.lease(key).map_or(soonest_lapse, |held| held.deadline.min(soonest_lapse));
    let keys = [key];
    let block = Block::on(&keys, Type::String, Some(now + timing.wait));
    cx.block(args, Block { wakes_on_removal: true, retry_at: Some(retry_at), ..block });
    Ok(())
}

fn holds_lease(cx: &mut Context, key: Key, token: &[u8]) -> bool {
    cx.db.lease(key).is_some_and(|lease| token_text(lease.token).as_bytes() == token)
}

pub fn set(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, token, value) = (args.key()?, args.bytes()?, args.bytes()?);
    let (mut deadline, mut jitter) = (None, None);
    while let Some(keyword) = args.keyword() {
        match (keyword.upper(), TimeForm::named(keyword.upper())) {
            (b"JITTER", _) => jitter = Some(Jitter::parse(args)?),
            (_, Some(form)) if form.is_relative && deadline.is_none() => {
                deadline = Some(form.positive_deadline(args.bytes()?, cx.db.now(), args)?);
            }
            _ => return Err(SYNTAX),
        }
    }
    let deadline = deadline.ok_or(SYNTAX)?;
    if holds_lease(cx, key, token) {
        let deadline = jitter.map_or(deadline, |jitter| jitter.delay(cx, deadline));
        store(cx, key, value, Expiry::At(deadline));
        cx.reply.ok();
    } else {
        cx.db.stats.add(Stat::StaleSetsRefused, 1);
        cx.reply.null();
    }
    Ok(())
}

pub fn release(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, token) = (args.key()?, args.bytes()?);
    let is_held = holds_lease(cx, key, token);
    if is_held {
        cx.db.void_lease(key);
    }
    cx.reply.flag(is_held);
    Ok(())
}
