//! Producers that name their messages, so that a repeated `XADD` adds nothing.

use twox_hash::XxHash3_128;

use super::parse_id;
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::Retention;

pub const FAMILY: Family = super::family(&[
    Command::write("xcfgset", -2, xcfgset).flags(FAST).key(RW | UPDATE).doc(
        "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        "Set how much a stream remembers of idempotent producers.",
    ),
    Command::write("xidmprecord", 5, xidmprecord)
        .flags(DENY_OOM | FAST)
        .key(RW | UPDATE)
        .doc("key producer message id", "Record that a producer's message became an entry."),
]);

/// `XADD`'s `IDMP` or `IDMPAUTO`.
#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    pub producer: &'a [u8],
    /// `None` if the content stands for the name.
    pub message: Option<&'a [u8]>,
}

impl<'a> Naming<'a> {
    /// Reads what follows `IDMP`.
    pub fn parse(args: &mut Args<'a>) -> Outcome<Self> {
        let producer =
            non_empty(args.bytes()?, "syntax error, IDMP requires a non-empty producer ID")?;
        let message =
            non_empty(args.bytes()?, "syntax error, IDMP requires a non-empty idempotent ID")?;
        Ok(Self { producer, message: Some(message) })
    }

    /// Reads what follows `IDMPAUTO`.
    pub fn parse_auto(args: &mut Args<'a>) -> Outcome<Self> {
        let producer =
            non_empty(args.bytes()?, "syntax error, IDMPAUTO requires a non-empty producer ID")?;
        Ok(Self { producer, message: None })
    }

    /// The option as `XADD` takes it.
    pub fn words(self) -> Vec<&'a [u8]> {
        match self.message {
            Some(message) => vec![b"IDMP", self.producer, message],
            None => vec![b"IDMPAUTO", self.producer],
        }
    }
}

fn non_empty<'a>(word: &'a [u8], complaint: &str) -> Outcome<&'a [u8]> {
    if word.is_empty() { Err(format!("ERR {complaint}").into()) } else { Ok(word) }
}

/// Names a message by its content, whatever the order of its fields.
pub(super) fn content_name(fields: &[&[u8]]) -> [u8; 16] {
    let pair_hash = |[name, value]: &[&[u8]; 2]| {
        XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(name) as u64, value)
    };
    fields.as_chunks().0.iter().map(pair_hash).fold(0, u128::wrapping_add).to_le_bytes()
}

fn xcfgset(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut stream = cx.db.get_mut::<Stream>(args.key()?)?.ok_or(NO_SUCH_KEY)?;
    let (mut seconds, mut max_messages) = (None, None);
    while let Some(keyword) = args.keyword() {
        let (name, setting, most, unit) = match keyword.upper() {
            b"IDMP-DURATION" if !args.is_done() => {
                ("IDMP-DURATION", &mut seconds, 86_400, "seconds")
            }
            b"IDMP-MAXSIZE" if !args.is_done() => {
                ("IDMP-MAXSIZE", &mut max_messages, 10_000, "entries")
            }
            _ => return Err(SYNTAX),
        };
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        let value = Some(args.int()? as u64).filter(|value| (1..=most).contains(value));
        *setting =
            Some(value.ok_or_else(|| format!("ERR {name} must be between 1 and {most} {unit}"))?);
    }
    seconds.or(max_messages).ok_or(error("ERR At least one parameter must be specified"))?;
    let old = stream.retention(&cx.config);
    let new = Retention {
        seconds: seconds.unwrap_or(old.seconds),
        max_messages: max_messages.unwrap_or(old.max_messages),
    };
    if new != old {
        stream.changed_quietly(Event::NONE);
        let producers = &mut stream.edit().producers;
        producers.clear();
        producers.retention = Some(new).filter(|&new| new != Retention::configured(&cx.config));
    }
    cx.reply.ok();
    Ok(())
}

fn xidmprecord(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, producer, message, id) =
        (args.key()?, args.bytes()?, args.bytes()?, parse_id(args.bytes()?, 0)?);
    non_empty(producer, "producer ID must be non-empty")?;
    non_empty(message, "idempotent ID must be non-empty")?;
    let mut stream = cx.db.get_mut::<Stream>(key)?.ok_or(NO_SUCH_KEY)?;
    stream.entries.get(id).ok_or(error("ERR No such message in stream"))?;
    match stream.producers.find(producer, message) {
        Some(known) if known == id => {}
        Some(_) => {
            return Err(error(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
        None => {
            let max_messages = stream.retention(&cx.config).max_messages;
            stream.modify(Event::NONE).producers.record(producer, message, id, max_messages);
        }
    }
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_repeated_message_adds_nothing() {
        transcript(
            r#"
            XADD log IDMP p one * n 1        => *
            XADD log IDMP p one * n 2        => *
            XADD log IDMPAUTO p * a 1 b 2    => *
            XADD log IDMPAUTO p * b 2 a 1    => *
            XLEN log                         => 2
            WATCH log                        => OK
            XCFGSET log IDMP-MAXSIZE 5       => OK
            MULTI                            => OK
            EXEC                             => []
            XADD log IDMP p one * n 3        => *
            XLEN log                         => 3
            "#,
        );
    }
}
