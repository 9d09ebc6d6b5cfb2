//! Setting and reading deadlines.

use larder_resp::parse_int;

use crate::commands::prelude::*;
use crate::keyspace::Unit;

const fn setter(name: &'static str, handler: Handler) -> Command {
    Command::write(name, -3, handler).flags(FAST).key(RW | UPDATE)
}

const fn getter(name: &'static str, handler: Handler) -> Command {
    Command::read(name, 2, handler).flags(FAST).key(RO | ACCESS)
}

pub const FAMILY: Family = super::family(&[
    setter("expire", |cx, args| expire(cx, args, TimeForm::SECONDS))
        .doc("key seconds [NX|XX|GT|LT]", "Delete a key after some seconds."),
    setter("pexpire", |cx, args| expire(cx, args, TimeForm::MILLIS))
        .doc("key milliseconds [NX|XX|GT|LT]", "Delete a key after some milliseconds."),
    setter("expireat", |cx, args| expire(cx, args, TimeForm::UNIX_SECONDS))
        .doc("key unix-seconds [NX|XX|GT|LT]", "Delete a key at a given second."),
    setter("pexpireat", |cx, args| expire(cx, args, TimeForm::UNIX_MILLIS))
        .doc("key unix-milliseconds [NX|XX|GT|LT]", "Delete a key at a given millisecond."),
    Command::write("persist", 2, persist)
        .flags(FAST)
        .key(RW | UPDATE)
        .doc("key", "Take a key's deadline away."),
    getter("ttl", |cx, args| ttl(cx, args, TimeForm::SECONDS))
        .tips(UNREPEATABLE)
        .doc("key", "Give the seconds that a key has left."),
    getter("pttl", |cx, args| ttl(cx, args, TimeForm::MILLIS))
        .tips(UNREPEATABLE)
        .doc("key", "Give the milliseconds that a key has left."),
    getter("expiretime", |cx, args| ttl(cx, args, TimeForm::UNIX_SECONDS))
        .doc("key", "Give a key's deadline in Unix seconds."),
    getter("pexpiretime", |cx, args| ttl(cx, args, TimeForm::UNIX_MILLIS))
        .doc("key", "Give a key's deadline in Unix milliseconds."),
]);

/// One of the four ways in which a command gives a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TimeForm {
    pub unit_millis: i64,
    pub is_relative: bool,
}

impl TimeForm {
    pub const SECONDS: Self = Self { unit_millis: 1000, is_relative: true };
    pub const MILLIS: Self = Self { unit_millis: 1, is_relative: true };
    pub const UNIX_SECONDS: Self = Self { unit_millis: 1000, is_relative: false };
    pub const UNIX_MILLIS: Self = Self { unit_millis: 1, is_relative: false };

    /// The form that an option such as `EX` stands for.
    #[inline]
    pub fn named(keyword: &[u8]) -> Option<Self> {
        match keyword {
            b"EX" => Some(Self::SECONDS),
            b"PX" => Some(Self::MILLIS),
            b"EXAT" => Some(Self::UNIX_SECONDS),
            b"PXAT" => Some(Self::UNIX_MILLIS),
            _ => None,
        }
    }

    /// The Unix millisecond that times in this form count from.
    #[inline]
    pub fn origin(self, now: u64) -> u64 {
        if self.is_relative { now } else { 0 }
    }

    /// The Unix millisecond that `time` stands for, unless that overflows.
    #[inline]
    pub fn deadline(self, time: i64, now: u64) -> Option<i64> {
        time.checked_mul(self.unit_millis)?.checked_add(self.origin(now) as i64)
    }

    /// The deadline for an option's time, which must be above zero.
    #[inline]
    pub fn positive_deadline(self, time: &[u8], now: u64, args: &Args) -> Outcome<u64> {
        let time = parse_int(time).ok_or(NOT_INTEGER)?;
        self.deadline(time, now)
            .filter(|_| time > 0)
            .map(|deadline| deadline as u64)
            .ok_or_else(|| args.invalid_expire_time())
    }
}

/// Changes of deadline that commands share. Each logs itself, and tells whether it did anything.
impl Unit<'_> {
    pub fn expire_at(&mut self, key: Key, deadline: i64) -> bool {
        if self.has_passed(deadline) {
            return self.delete(key);
        }
        let exists = self.set_deadline(key, Some(deadline.max(0) as u64));
        if exists {
            self.log_with_time(&[b"PEXPIREAT", key.bytes], deadline.max(0) as u64);
        }
        exists
    }

    /// Deletes a key, as a deadline in the past does, and logs a plain `DEL`.
    pub fn delete(&mut self, key: Key) -> bool {
        let existed = self.remove(key, Event::DEL);
        if existed {
            self.log(&[b"DEL", key.bytes]);
        }
        existed
    }

    pub fn persist(&mut self, key: Key) -> bool {
        let had_deadline =
            self.lookup(key, Lookup::Write).is_some_and(|item| item.deadline().is_some());
        if had_deadline {
            self.set_deadline(key, None);
            self.log(&[b"PERSIST", key.bytes]);
        }
        had_deadline
    }
}

fn expire(cx: &mut Context, args: &mut Args, form: TimeForm) -> Outcome {
    let (key, time) = (args.key()?, args.bytes()?);
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(CommandError::quoting("ERR Unsupported option ", keyword.raw, "")),
        }
    }
    if nx && (xx || gt || lt) {
        return Err(error("ERR NX and XX, GT or LT options at the same time are not compatible"));
    }
    if gt && lt {
        return Err(error("ERR GT and LT options at the same time are not compatible"));
    }
    let deadline = form
        .deadline(parse_int(time).ok_or(NOT_INTEGER)?, cx.db.now())
        .ok_or_else(|| args.invalid_expire_time())?;
    // No deadline counts as an infinitely late one.
    let is_refused = (nx || xx || gt || lt)
        && match cx.db.lookup(key, Lookup::Write).and_then(|item| item.deadline()) {
            None => xx || gt,
            Some(old) => nx || (gt && deadline <= old as i64) || (lt && deadline >= old as i64),
        };
    cx.reply.flag(!is_refused && cx.db.expire_at(key, deadline));
    Ok(())
}

fn persist(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.flag(cx.db.persist(args.key()?));
    Ok(())
}

fn ttl(cx: &mut Context, args: &mut Args, form: TimeForm) -> Outcome {
    let (origin, unit) = (form.origin(cx.db.now()), form.unit_millis as u64);
    cx.reply.int(match cx.db.lookup(args.key()?, Lookup::Inspect).map(|item| item.deadline()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => ((deadline.saturating_sub(origin) + unit / 2) / unit) as i64,
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn no_deadline_counts_as_infinite() {
        transcript(
            r#"
            SET page body                 => OK
            EXPIRE page -5 GT             => 0
            EXPIRE page -5 XX             => 0
            EXPIREAT page 4102444800 LT   => 1
            EXPIREAT page 4102444800 LT   => 0
            EXPIRE page 5 NX              => 0
            PEXPIREAT page 4102444800700 GT => 1
            EXPIRETIME page               => 4102444801
            EXPIRE page 1 NX GT           => (error) ERR NX and XX, GT or LT options *
            EXPIRE page 9223372036854775807 => (error) ERR invalid expire time in 'expire' command
            PERSIST page                  => 1
            PTTL page                     => -1
            EXPIRE page -5                => 1
            PTTL page                     => -2
            "#,
        );
    }
}
