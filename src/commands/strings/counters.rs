//! Strings as numbers.

use larder_resp::{Reply, parse_int};

use crate::commands::keys::expiry::TimeForm;
use crate::commands::prelude::*;
use crate::keyspace::Item;
use crate::number::LongDouble;

const fn counter(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::write(name, arity, handler).flags(DENY_OOM | FAST).key(RW | ACCESS | UPDATE)
}

pub const FAMILY: Family = super::family(&[
    counter("incr", 2, |cx, args| add(cx, args.key()?, 1)).doc("key", "Add one to an integer."),
    counter("decr", 2, |cx, args| add(cx, args.key()?, -1)).doc("key", "Take one from an integer."),
    counter("incrby", 3, |cx, args| add(cx, args.key()?, args.int()?))
        .doc("key increment", "Add to an integer."),
    counter("decrby", 3, |cx, args| {
        add(
            cx,
            args.key()?,
            args.int()?.checked_neg().ok_or(error("ERR decrement would overflow"))?,
        )
    })
    .doc("key decrement", "Take from an integer."),
    counter("incrbyfloat", 3, incrbyfloat).doc("key increment", "Add to a decimal number."),
    counter("increx", -2, increx).doc(
        "key [BYFLOAT float|BYINT integer] [SATURATE] [LBOUND lowest] [UBOUND highest] \
         [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST] [ENX]",
        "Add to a number within bounds, and set its deadline.",
    ),
]);

const INCRBY: Event = Event::string("incrby");
const INCRBYFLOAT: Event = Event::string("incrbyfloat");

fn add(cx: &mut Context, key: Key, step: i64) -> Outcome {
    let mut digits = itoa::Buffer::new();
    cx.db.update_string(key, INCRBY, |old| {
        let total =
            old.map_or(Some(0), parse_int).ok_or(NOT_INTEGER)?.checked_add(step).ok_or(OVERFLOW)?;
        cx.reply.int(total);
        Ok(digits.format(total))
    })
}

fn incrbyfloat(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, step) = (args.key()?, args.bytes()?);
    let mut text = String::new();
    cx.db.update_string(key, INCRBYFLOAT, |old| -> Outcome<_> {
        let total = old.map_or(Some(LongDouble::ZERO), LongDouble::parse).ok_or(NOT_FLOAT)?
            + LongDouble::parse(step).ok_or(NOT_FLOAT)?;
        text = total
            .is_finite()
            .then(|| total.to_string())
            .ok_or(error("ERR increment would produce NaN or Infinity"))?;
        Ok(&text)
    })?;
    // Another machine might round the sum differently.
    cx.db.log(&[b"SET", key.bytes, text.as_bytes(), b"KEEPTTL"]);
    cx.reply.bulk(text);
    Ok(())
}

/// What `INCREX` needs of integers and of decimals.
trait Number: Copy + PartialOrd + ToString {
    const ZERO: Self;
    const EVENT: Event;
    /// How errors say that a word is not one.
    const COMPLAINT: &str;

    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(text: &[u8]) -> Outcome<Self>;
    fn bounds() -> [Self; 2];
    /// `None` on overflow.
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = INCRBY;
    const COMPLAINT: &str = "is not an integer or out of range";

    fn parse(text: &[u8]) -> Option<Self> {
        parse_int(text)
    }

    fn stored(text: &[u8]) -> Outcome<Self> {
        parse_int(text).ok_or(NOT_INTEGER)
    }

    fn bounds() -> [Self; 2] {
        [Self::MIN, Self::MAX]
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn write(self, reply: &mut Reply) {
        reply.int(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = INCRBYFLOAT;
    const COMPLAINT: &str = "is not a valid float";

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored(text: &[u8]) -> Outcome<Self> {
        Some(Self::parse(text).ok_or(NOT_FLOAT)?)
            .filter(|value| value.is_finite())
            .ok_or(error("ERR value cannot be Infinity"))
    }

    fn bounds() -> [Self; 2] {
        [Self::ZERO - Self::largest(), Self::largest()]
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn minus(self, other: Self) -> Option<Self> {
        Some(self - other).filter(|difference| difference.is_finite())
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.to_string().as_bytes());
    }
}

fn parse_named<N: Number>(name: &str, text: &[u8]) -> Outcome<N> {
    N::parse(text).ok_or_else(|| format!("ERR {name} {}", N::COMPLAINT).into())
}

#[derive(Default)]
struct IncrexOptions<'a> {
    bounds: [Option<&'a [u8]>; 2],
    saturates: bool,
    time: Option<(TimeForm, &'a [u8])>,
    persists: bool,
    /// `ENX`.
    keeps_a_deadline: bool,
}

fn increx(cx: &mut Context, args: &mut Args) -> Outcome {
    let key = args.key()?;
    let (mut options, mut integer, mut float) = (IncrexOptions::default(), None, None);
    while let Some(keyword) = args.keyword() {
        let (has_step, has_lifetime) =
            (integer.is_some() || float.is_some(), options.time.is_some() || options.persists);
        match keyword.upper() {
            b"BYINT" if !has_step => {
                integer = Some(parse_named::<i64>("Increment", args.bytes()?)?)
            }
            b"BYFLOAT" if !has_step => {
                let step = Some(parse_named::<LongDouble>("Increment", args.bytes()?)?)
                    .filter(|step| step.is_finite());
                float = Some(step.ok_or(error("ERR BYFLOAT increment cannot be Infinity"))?);
            }
            b"LBOUND" if options.bounds[0].is_none() => options.bounds[0] = Some(args.bytes()?),
            b"UBOUND" if options.bounds[1].is_none() => options.bounds[1] = Some(args.bytes()?),
            b"SATURATE" if !options.saturates => options.saturates = true,
            b"ENX" if !options.keeps_a_deadline && !options.persists => {
                options.keeps_a_deadline = true
            }
            b"PERSIST" if !has_lifetime && !options.keeps_a_deadline => options.persists = true,
            word if !has_lifetime => {
                options.time = Some((TimeForm::named(word).ok_or(SYNTAX)?, args.bytes()?))
            }
            _ => return Err(SYNTAX),
        }
    }
    match float {
        Some(step) => add_within(cx, args, key, step, &options),
        None => add_within(cx, args, key, integer.unwrap_or(1), &options),
    }
}

fn add_within<N: Number>(
    cx: &mut Context,
    args: &Args,
    key: Key,
    step: N,
    options: &IncrexOptions,
) -> Outcome {
    let bound = |index: usize, name| {
        options.bounds[index].map_or(Ok(N::bounds()[index]), |text| parse_named(name, text))
    };
    let (lowest, highest) = (bound(0, "LBOUND")?, bound(1, "UBOUND")?);
    if lowest > highest {
        return Err(error("ERR LBOUND can't be greater than UBOUND"));
    }
    if options.keeps_a_deadline && options.time.is_none() {
        return Err(error("ERR ENX flag requires an expiration"));
    }
    let new_deadline = options
        .time
        .map(|(form, time)| form.positive_deadline(time, cx.db.now(), args))
        .transpose()?;
    let item = cx.db.lookup(key, Lookup::Write);
    let old = item.map(Item::string).transpose()?.map_or(Ok(N::ZERO), N::stored)?;
    let old_deadline = item.and_then(Item::deadline);
    cx.reply.array(2);
    let (new, applied) = match old.plus(step) {
        Some(sum) if lowest <= sum && sum <= highest => (sum, step),
        _ if !options.saturates => {
            [old, N::ZERO].into_iter().for_each(|number| number.write(&mut cx.reply));
            return Ok(());
        }
        sum => {
            let bound =
                if sum.map_or(step > N::ZERO, |sum| sum > highest) { highest } else { lowest };
            (bound, bound.minus(old).ok_or(error("ERR applied increment would overflow"))?)
        }
    };
    [new, applied].into_iter().for_each(|number| number.write(&mut cx.reply));

    let new_deadline =
        new_deadline.filter(|_| !(options.keeps_a_deadline && old_deadline.is_some()));
    if new_deadline.is_some_and(|deadline| cx.db.has_passed(deadline as i64)) {
        cx.db.delete(key);
        return Ok(());
    }
    let text = new.to_string();
    cx.db.update_string(key, N::EVENT, |_| Outcome::Ok(&text))?;
    cx.db.log(&[b"SET", key.bytes, text.as_bytes(), b"KEEPTTL"]);
    match new_deadline {
        Some(deadline) => _ = cx.db.expire_at(key, deadline as i64),
        None if options.persists => _ = cx.db.persist(key),
        None => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_failed_increment_leaves_the_value_and_a_good_one_the_deadline() {
        transcript(
            r#"
            SET n 9223372036854775806 EX 100 => OK
            INCR n                           => 9223372036854775807
            INCR n                           => (error) ERR *overflow
            DECRBY n 9223372036854775800     => 7
            INCRBYFLOAT n 0.25               => "7.25"
            INCR n                           => (error) ERR value is not an integer*
            INCRBYFLOAT n inf                => (error) ERR increment would produce NaN or Infinity
            TTL n                            => 100
            "#,
        );
    }

    #[test]
    fn increx_keeps_to_its_bounds() {
        transcript(
            r#"
            INCREX n UBOUND 0                  => [0, 0]
            EXISTS n                           => 0
            INCREX n BYINT 5 EX 100 ENX        => [5, 5]
            INCREX n BYINT 5 UBOUND 7          => [5, 0]
            INCREX n BYINT 5 UBOUND 7 SATURATE => [7, 2]
            INCREX n BYFLOAT 0.5 EX 900 ENX    => ["7.5", "0.5"]
            TTL n                              => 100
            INCREX n LBOUND 2 UBOUND 1         => (error) ERR LBOUND can't be greater than UBOUND
            "#,
        );
    }

    #[test]
    fn an_increment_is_no_overwrite() {
        transcript(
            r#"
            config notify-keyspace-events Ko$
            SET n 1                         => OK
            bob: SUBSCRIBE __keyspace@0__:n => *
            INCREX n                        => [2, 1]
            bob:                            => ["message", *, "incrby"]
            "#,
        );
    }
}
