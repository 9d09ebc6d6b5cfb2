//! Setting, reading and clearing the deadlines of fields.

use super::HDEL;
use crate::commands::keys::expiry::TimeForm;
use crate::commands::prelude::*;
use crate::keyspace::Guard;
use crate::types::Hash;

const fn setter(name: &'static str, handler: Handler) -> Command {
    Command::write(name, -6, handler).flags(FAST).reach(Reach::LastWord).key(RW | UPDATE)
}

const fn getter(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::read(name, -5, handler)
        .flags(FAST)
        .reach(Reach::LastWord)
        .key(RO | ACCESS)
        .doc("key FIELDS numfields field...", summary)
}

pub const FAMILY: Family = super::family(&[
    setter("hexpire", |cx, args| expire(cx, args, TimeForm::SECONDS)).doc(
        "key seconds [NX|XX|GT|LT] FIELDS numfields field...",
        "Expire hash fields after some seconds.",
    ),
    setter("hpexpire", |cx, args| expire(cx, args, TimeForm::MILLIS)).doc(
        "key milliseconds [NX|XX|GT|LT] FIELDS numfields field...",
        "Expire hash fields after some milliseconds.",
    ),
    setter("hexpireat", |cx, args| expire(cx, args, TimeForm::UNIX_SECONDS)).doc(
        "key unix-time-seconds [NX|XX|GT|LT] FIELDS numfields field...",
        "Expire hash fields at a Unix second.",
    ),
    setter("hpexpireat", |cx, args| expire(cx, args, TimeForm::UNIX_MILLIS)).doc(
        "key unix-time-milliseconds [NX|XX|GT|LT] FIELDS numfields field...",
        "Expire hash fields at a Unix millisecond.",
    ),
    getter(
        "httl",
        |cx, args| report(cx, args, TimeForm::SECONDS),
        "Get the seconds that hash fields have left.",
    )
    .tips(UNREPEATABLE),
    getter(
        "hpttl",
        |cx, args| report(cx, args, TimeForm::MILLIS),
        "Get the milliseconds that hash fields have left.",
    )
    .tips(UNREPEATABLE),
    getter(
        "hexpiretime",
        |cx, args| report(cx, args, TimeForm::UNIX_SECONDS),
        "Get the Unix second at which hash fields expire.",
    ),
    getter(
        "hpexpiretime",
        |cx, args| report(cx, args, TimeForm::UNIX_MILLIS),
        "Get the Unix millisecond at which hash fields expire.",
    ),
    Command::write("hpersist", -5, hpersist)
        .flags(FAST)
        .reach(Reach::LastWord)
        .key(RW | UPDATE)
        .doc("key FIELDS numfields field...", "Keep hash fields from expiring."),
]);

pub(super) const HEXPIRE: Event = Event::hash("hexpire");
const HPERSIST: Event = Event::hash("hpersist");
pub(super) const FIELDS_TWICE: CommandError = error("ERR FIELDS keyword specified multiple times");
pub(super) const FIELDS_MISSING: CommandError = error("ERR missing FIELDS argument");
pub(super) const TOO_FEW_FIELDS: CommandError = error("ERR wrong number of arguments");

/// The latest deadline that a command may set.
const LATEST: i64 = (1 << 46) - 1;

// What a command answers for one field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const DONE: i64 = 1;
const DELETED: i64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub at: u64,
    pub has_passed: bool,
}

impl Deadline {
    pub(super) fn parse(cx: &Context, args: &mut Args, form: TimeForm) -> Outcome<Self> {
        let time = args.unsigned(error("ERR invalid expire time, must be >= 0"))?;
        let at = form.deadline(time as i64, cx.db.now()).filter(|&at| at <= LATEST);
        let at = at.ok_or_else(|| args.invalid_expire_time())?;
        // A listpack spells "no deadline" as 0.
        Ok(Self { at: at.max(1) as u64, has_passed: cx.db.has_passed(at) })
    }

    /// Gives an existing field this deadline, or deletes it if that has passed.
    pub(super) fn apply(self, hash: &mut Hash, name: &[u8]) {
        if self.has_passed {
            hash.remove(name);
        } else {
            hash.set_deadline(name, Some(self.at));
        }
    }

    /// Reports that it was applied to these fields.
    pub(super) fn report(self, hash: &mut Guard<Hash>, key: Key, names: &[&[u8]]) {
        if self.has_passed {
            report_deleted(hash, key, names);
        } else {
            report_listed(
                hash,
                HEXPIRE,
                &[b"HPEXPIREAT", key.bytes, itoa::Buffer::new().format(self.at).as_bytes()],
                names,
            );
        }
    }
}

pub(super) fn report_deleted(hash: &mut Guard<Hash>, key: Key, names: &[&[u8]]) {
    report_change(hash, HDEL, &[b"HDEL", key.bytes], names);
}

pub(super) fn report_persisted(hash: &mut Guard<Hash>, key: Key, names: &[&[u8]]) {
    report_listed(hash, HPERSIST, &[b"HPERSIST", key.bytes], names);
}

/// As [`report_change`], for a command whose names follow `FIELDS numfields`.
fn report_listed(hash: &mut Guard<Hash>, event: Event, command: &[&[u8]], names: &[&[u8]]) {
    let (mut digits, mut words) = (itoa::Buffer::new(), Vec::new());
    if hash.is_logging() {
        words = [command, &[b"FIELDS", digits.format(names.len()).as_bytes()]].concat();
    }
    report_change(hash, event, &words, names);
}

/// Announces a change to some fields, and logs it as `command` followed by their names.
fn report_change(hash: &mut Guard<Hash>, event: Event, command: &[&[u8]], names: &[&[u8]]) {
    hash.changed(event, names.len());
    hash.notify_subkeys(event, names.iter().copied());
    if hash.is_logging() && !names.is_empty() {
        hash.log(&[command, names].concat());
    }
}

pub(super) fn field_count(args: &mut Args, error: CommandError) -> Outcome<usize> {
    Ok(args.int_in_or(1..=i32::MAX.into(), error)? as usize)
}

pub(super) fn unknown_argument(word: &[u8]) -> CommandError {
    CommandError::quoting("ERR unknown argument: ", word, "")
}

/// Reads the `FIELDS numfields` that must come next, and be followed by names alone.
pub(super) fn expect_fields(args: &mut Args) -> Outcome<usize> {
    if !args.eat("FIELDS") {
        return Err(error("ERR Mandatory argument FIELDS is missing or not at the right position"));
    }
    let count = args.positive_or(error("ERR Number of fields must be a positive integer"))?;
    if count != args.remaining() {
        return Err(error("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(count)
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Unset,
    Set,
    Later,
    Sooner,
}

impl Condition {
    fn allows(self, old: Option<u64>, new: u64) -> bool {
        match self {
            Self::Unset => old.is_none(),
            Self::Set => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Sooner => old.is_none_or(|old| new < old),
        }
    }
}

struct Expire<Names> {
    deadline: Deadline,
    condition: Option<Condition>,
    names: Names,
}

fn parse_expire<'a>(
    cx: &Context,
    args: &mut Args<'a>,
    form: TimeForm,
) -> Outcome<Expire<impl ExactSizeIterator<Item = &'a [u8]> + use<'a>>> {
    let deadline = Deadline::parse(cx, args, form)?;
    let (mut names, mut condition, mut conflicts) = (None, None, false);
    while let Some(keyword) = args.keyword() {
        let named = match keyword.upper() {
            b"NX" => Condition::Unset,
            b"XX" => Condition::Set,
            b"GT" => Condition::Later,
            b"LT" => Condition::Sooner,
            b"FIELDS" if names.is_some() => return Err(FIELDS_TWICE),
            b"FIELDS" if args.remaining() < 2 => {
                return Err(error("ERR FIELDS requires at least numfields and one field argument"));
            }
            b"FIELDS" => {
                let count =
                    field_count(args, error("ERR Parameter `numFields` should be greater than 0"))?;
                names = Some(args.take_exactly(count, TOO_FEW_FIELDS)?);
                continue;
            }
            _ => return Err(unknown_argument(keyword.raw)),
        };
        conflicts |= condition.replace(named).is_some_and(|earlier| earlier != named);
    }
    let names = names.ok_or(FIELDS_MISSING)?;
    if conflicts {
        return Err(error("ERR Multiple condition flags specified"));
    }
    Ok(Expire { deadline, condition, names })
}

fn expire(cx: &mut Context, args: &mut Args, form: TimeForm) -> Outcome {
    // A wrong type outranks bad arguments.
    let (key, parsed) = (args.key()?, parse_expire(cx, args, form));
    let mut guard = cx.db.get_or_create::<Hash>(key)?;
    let Expire { deadline, condition, names } = parsed?;
    let (hash, mut changed) = (guard.edit(), Vec::new());
    hash.allow_deadlines();
    cx.reply.array(names.len());
    for name in names {
        cx.reply.int(match hash.get(name) {
            None => NO_FIELD,
            Some(field)
                if condition
                    .is_some_and(|condition| !condition.allows(field.deadline, deadline.at)) =>
            {
                REFUSED
            }
            Some(_) => {
                deadline.apply(hash, name);
                changed.push(name);
                if deadline.has_passed { DELETED } else { DONE }
            }
        });
    }
    deadline.report(&mut guard, key, &changed);
    Ok(())
}

fn report(cx: &mut Context, args: &mut Args, form: TimeForm) -> Outcome {
    let (origin, unit) = (form.origin(cx.db.now()), form.unit_millis as u64);
    let now = cx.db.field_horizon();
    let hash = cx.db.get::<Hash>(args.key()?)?.unwrap_or_default();
    cx.reply.array(expect_fields(args)?);
    for name in args.rest() {
        cx.reply.int(match hash.get_alive(name, now).map(|field| field.deadline) {
            None => NO_FIELD,
            Some(None) => NO_DEADLINE,
            Some(Some(deadline)) => deadline.saturating_sub(origin).div_ceil(unit) as i64,
        });
    }
    Ok(())
}

fn hpersist(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let (mut hash, mut changed) = (cx.db.get_or_create::<Hash>(key)?, Vec::new());
    cx.reply.array(expect_fields(args)?);
    for name in args.rest() {
        cx.reply.int(match hash.get(name).map(|field| field.deadline) {
            None => NO_FIELD,
            Some(None) => NO_DEADLINE,
            Some(Some(_)) => {
                hash.edit().set_deadline(name, None);
                changed.push(name);
                DONE
            }
        });
    }
    report_persisted(&mut hash, key, &changed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn each_field_gets_its_own_answer() {
        transcript(
            r#"
            HSET h a 1 b 2 c 3                          => 3
            HPEXPIREAT h 4102444800001 FIELDS 2 b x     => [1, -2]
            OBJECT ENCODING h                           => "listpackex"
            HEXPIRETIME h FIELDS 3 a b x                => [-1, 4102444801, -2]
            HEXPIRE h 100 FIELDS 2 a b GT               => [0, 0]
            HEXPIRE h 100 NX FIELDS 2 c b               => [1, 0]
            HKEYS h                                     => ["c", "b", "a"]
            HINCRBY h b 1                               => 3
            HSET h c 4                                  => 0
            HPERSIST h FIELDS 3 b c x                   => [1, -1, -2]
            HEXPIRE h 0 FIELDS 4 a b c c                => [2, 2, 2, -2]
            HEXPIRE h 1 FIELDS 1 a                      => [-2]
            EXISTS h                                    => 0
            "#,
        );
    }

    #[test]
    fn fields_expire_unread_in_both_encodings() {
        transcript(
            r#"
            config hash-max-listpack-entries 2
            HSET small a 1 b 2                 => 2
            HSET large a 1 b 2 c 3             => 3
            HPEXPIRE small 5 FIELDS 2 a b      => [1, 1]
            HPEXPIRE large 5 FIELDS 2 a b      => [1, 1]
            DBSIZE                             => eventually 1
            HKEYS large                        => eventually ["c"]
            "#,
        );
    }

    #[test]
    fn bad_arguments_are_named() {
        transcript(
            r#"
            SET s 1                                 => OK
            HEXPIRE s x FIELDS 1 a                  => (error) WRONGTYPE*
            HEXPIRE h -1 FIELDS 1 a                 => (error) ERR invalid expire time, must be >= 0
            HPEXPIREAT h 70368744177664 FIELDS 1 a  => (error) ERR invalid expire time in 'hpexpireat' command
            HEXPIRE h 1 NX XX FIELDS 1 a            => (error) ERR Multiple condition flags specified
            HEXPIRE h 1 FIELDS 1 a b                => (error) ERR unknown argument: b
            HTTL h FIELDS 2 a                       => (error) ERR The `numfields` parameter must match*
            "#,
        );
    }
}
