//! Adding to a stream, trimming it, and setting its counters.

use twox_hash::XxHash3_128;

use super::{parse_id, references_named, write_id};
use crate::commands::prelude::*;
use crate::config::Config;
use crate::keyspace::Guard;
use crate::types::Stream;
use crate::types::stream::{Entries, NodeLimits, References, Retention, StreamId, Threshold, Trim};

pub const FAMILY: Family = super::family(&[
    Command::write("xadd", -5, xadd)
        .flags(DENY_OOM | FAST)
        .key(RW | UPDATE)
        .tips("nondeterministic_output")
        .doc(
            "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO producer|IDMP producer message] \
         [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|id> <field value>...",
            "Add an entry to a stream.",
        ),
    Command::write("xtrim", -4, xtrim).key(RW | DELETE).tips("nondeterministic_output").doc(
        "key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
        "Delete a stream's oldest entries.",
    ),
    Command::write("xsetid", -3, xsetid).flags(DENY_OOM | FAST).key(RW | UPDATE).doc(
        "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
        "Set a stream's last ID and counters.",
    ),
    Command::write("xcfgset", -2, xcfgset).flags(FAST).key(RW | UPDATE).doc(
        "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        "Set how much a stream remembers of idempotent producers.",
    ),
    Command::write("xidmprecord", 5, xidmprecord)
        .flags(DENY_OOM | FAST)
        .key(RW | UPDATE)
        .doc("key producer message id", "Record that a producer's message became an entry."),
]);

#[derive(Clone, Copy)]
enum NewId {
    Auto,
    AutoSequence(u64),
    Exact(StreamId),
}

/// The options of `XADD` and `XTRIM`.
#[derive(Default)]
struct Options<'a> {
    trim: Option<Trim>,
    references: Option<References>,
    must_exist: bool,
    /// The producer, and its name for the message unless the content stands for that.
    idempotence: Option<(&'a [u8], Option<&'a [u8]>)>,
    id: Option<NewId>,
}

fn non_empty<'a>(word: &'a [u8], complaint: &str) -> Outcome<&'a [u8]> {
    if word.is_empty() { Err(format!("ERR {complaint}").into()) } else { Ok(word) }
}

impl<'a> Options<'a> {
    fn parse(
        args: &mut Args<'a>,
        config: &Config,
        is_xadd: bool,
        is_replay: bool,
    ) -> Outcome<Self> {
        let (mut options, mut limit) = (Self::default(), None);
        while options.id.is_none()
            && let Some(keyword) = args.keyword()
        {
            match (keyword.upper(), args.remaining()) {
                (b"*", _) if is_xadd => options.id = Some(NewId::Auto),
                (b"MAXLEN" | b"MINID", 1..) if options.trim.is_some() => {
                    return Err(error(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                    ));
                }
                (name @ (b"MAXLEN" | b"MINID"), left @ 1..) => {
                    let approximate = left > 1 && !args.eat("=") && args.eat("~");
                    let threshold = match name {
                        b"MINID" => Threshold::MinId(parse_id(args.bytes()?, 0)?),
                        _ => Threshold::MaxLen(
                            args.int()?
                                .try_into()
                                .or(Err(error("ERR The MAXLEN argument must be >= 0.")))?,
                        ),
                    };
                    options.trim = Some(Trim { threshold, approximate, limit: 0 });
                }
                (b"LIMIT", 1..) => {
                    limit = Some(
                        u64::try_from(args.int()?)
                            .or(Err(error("ERR The LIMIT argument must be >= 0.")))?,
                    )
                }
                (name, _) if options.references.is_none() && references_named(name).is_some() => {
                    options.references = references_named(name)
                }
                _ if !is_xadd => return Err(SYNTAX),
                (b"NOMKSTREAM", _) => options.must_exist = true,
                (b"IDMPAUTO", 1..) | (b"IDMP", 2..) if options.idempotence.is_some() => {
                    return Err(error("ERR syntax error, IDMP/IDMPAUTO specified multiple times"));
                }
                (b"IDMPAUTO", 1..) => {
                    options.idempotence = Some((
                        non_empty(
                            args.bytes()?,
                            "syntax error, IDMPAUTO requires a non-empty producer ID",
                        )?,
                        None,
                    ));
                }
                (b"IDMP", 2..) => {
                    let producer = non_empty(
                        args.bytes()?,
                        "syntax error, IDMP requires a non-empty producer ID",
                    )?;
                    options.idempotence = Some((
                        producer,
                        Some(non_empty(
                            args.bytes()?,
                            "syntax error, IDMP requires a non-empty idempotent ID",
                        )?),
                    ));
                }
                _ => {
                    options.id = Some(match keyword.raw.strip_suffix(b"-*") {
                        Some(ms) => {
                            NewId::AutoSequence(super::parse_number(ms).ok_or(super::INVALID_ID)?)
                        }
                        None => NewId::Exact(parse_id(keyword.raw, 0)?),
                    });
                }
            }
        }
        let default_limit = if config.stream_node_max_entries == 0 {
            10_000
        } else {
            config.stream_node_max_entries.min(10_000) as u64 * 100
        };
        match (&mut options.trim, limit) {
            (None, Some(1..)) => {
                return Err(error(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                ));
            }
            (None, _) if !is_xadd => {
                return Err(error(
                    "ERR syntax error, XTRIM must be called with a trimming strategy",
                ));
            }
            (Some(trim), _) if trim.approximate => trim.limit = limit.unwrap_or(default_limit),
            (_, None) => {}
            // Redis leaves a LIMIT beside the exact threshold that it logs, and then ignores it.
            _ if is_replay => {}
            _ => {
                return Err(error(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
        }
        Ok(options)
    }
}

/// Trims, and logs it by the length that is left, which does not depend on the layout of nodes.
fn trim(stream: &mut Guard<Stream>, key: Key, options: &Options) -> u64 {
    let references = options.references.unwrap_or_default();
    let deleted = options.trim.map_or(0, |trim| stream.edit().trim(trim, references));
    stream.changed(Event::stream("xtrim"), deleted as usize);
    if deleted > 0 && stream.is_logging() {
        let len = stream.entries.len().to_string();
        let policy: &[u8] = if references == References::Delete { b"DELREF" } else { b"ACKED" };
        stream.log(
            &[b"XTRIM", key.bytes, b"MAXLEN", len.as_bytes(), policy]
                [..4 + usize::from(references != References::Keep)],
        );
    }
    deleted
}

pub(super) fn retention(stream: &Stream, config: &Config) -> Retention {
    stream.producers.retention.unwrap_or(Retention::configured(config))
}

/// Names a message by its content, whatever the order of its fields.
fn content_name(fields: &[&[u8]]) -> [u8; 16] {
    let pair_hash = |[name, value]: &[&[u8]; 2]| {
        XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(name) as u64, value)
    };
    fields.as_chunks().0.iter().map(pair_hash).fold(0, u128::wrapping_add).to_le_bytes()
}

fn xadd(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, is_replay, now) = (args.key()?, cx.client.is_replaying(), cx.db.now());
    let options = Options::parse(args, &cx.config, true, is_replay)?;
    let fields: Vec<&[u8]> = args.rest().collect();
    let new_id = match options.id {
        Some(NewId::Exact(_) | NewId::AutoSequence(_))
            if options.idempotence.is_some() && !is_replay =>
        {
            return Err(error(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        id => id
            .filter(|_| !fields.is_empty() && fields.len().is_multiple_of(2))
            .ok_or_else(|| args.wrong_arity())?,
    };
    if matches!(new_id, NewId::Exact(StreamId::MIN)) {
        return Err(error("ERR The ID specified in XADD must be greater than 0-0"));
    }
    let mut stream = cx.db.get_or_create::<Stream>(key)?;
    if stream.is_new() && options.must_exist {
        cx.reply.null();
        return Ok(());
    }

    let retention = retention(&stream, &cx.config);
    let content = matches!(options.idempotence, Some((_, None)))
        .then(|| content_name(&fields))
        .unwrap_or_default();
    let idempotence =
        options.idempotence.map(|(producer, message)| (producer, message.unwrap_or(&content)));
    if let Some(earlier) =
        idempotence.and_then(|(producer, message)| stream.producers.find(producer, message))
    {
        // A logged entry was added, so by then its earlier twin had been forgotten.
        if matches!(new_id, NewId::Auto) && (is_replay || earlier.ms > retention.cutoff(now)) {
            stream.edit().producers.duplicates += 1;
            write_id(&mut cx.reply, earlier);
            return Ok(());
        }
        stream.edit().producers.expire(earlier.ms);
    }

    let id = choose_id(&stream.entries, new_id, now)?;
    if args.byte_len() > Entries::MAX_ENTRY_SIZE {
        return Err(error("ERR Elements are too large to be stored"));
    }
    let limits = NodeLimits {
        max_bytes: cx.config.stream_node_max_bytes,
        max_entries: cx.config.stream_node_max_entries,
    };
    let Stream { entries, producers, .. } = stream.modify(Event::stream("xadd"));
    entries.append(id, &fields, limits);
    if let Some((producer, message)) = idempotence {
        // Forgetting looks at every producer, so it is done once in that many messages.
        if producers.added.is_multiple_of(producers.len() as u64 + 1) && !is_replay {
            producers.expire(retention.cutoff(now));
        }
        producers.record(producer, message, id, retention.max_messages);
    }
    if stream.is_logging() {
        let naming: &[&[u8]] = match options.idempotence {
            None => &[],
            Some((producer, None)) => &[b"IDMPAUTO", producer],
            Some((producer, Some(message))) => &[b"IDMP", producer, message],
        };
        id.with_text(|id| stream.log(&[&[b"XADD", key.bytes], naming, &[id], &fields].concat()));
    }
    trim(&mut stream, key, &options);
    write_id(&mut cx.reply, id);
    Ok(())
}

fn choose_id(entries: &Entries, wanted: NewId, now: u64) -> Outcome<StreamId> {
    let last = entries.last_id;
    let auto = entries.next_id(now).filter(|_| last != StreamId::MAX);
    let auto = auto.ok_or(error(
        "ERR The stream has exhausted the last possible ID, unable to add more items",
    ))?;
    let id = match wanted {
        NewId::Auto => auto,
        NewId::AutoSequence(ms) => {
            StreamId { ms, seq: if ms == last.ms { last.seq.wrapping_add(1) } else { 0 } }
        }
        NewId::Exact(id) => id,
    };
    Some(id).filter(|&id| id > last).ok_or(error(
        "ERR The ID specified in XADD is equal or smaller than the target stream top item",
    ))
}

fn xtrim(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, options) =
        (args.key()?, Options::parse(args, &cx.config, false, cx.client.is_replaying())?);
    cx.reply.int(
        cx.db.get_mut::<Stream>(key)?.map_or(0, |mut stream| trim(&mut stream, key, &options))
            as i64,
    );
    Ok(())
}

fn xsetid(cx: &mut Context, args: &mut Args) -> Outcome {
    let smaller_than =
        |what: &str| Err(format!("ERR The ID specified in XSETID is smaller than {what}").into());
    let (key, id) = (args.key()?, parse_id(args.bytes()?, 0)?);
    let (mut added, mut max_deleted) = (None, StreamId::MIN);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"ENTRIESADDED" => {
                added = Some(
                    u64::try_from(args.int()?)
                        .or(Err(error("ERR entries_added must be positive")))?,
                )
            }
            b"MAXDELETEDID" => max_deleted = parse_id(args.bytes()?, 0)?,
            _ => return Err(SYNTAX),
        }
        if id < max_deleted {
            return smaller_than("the provided max_deleted_entry_id");
        }
    }
    let mut stream = cx.db.get_mut::<Stream>(key)?.ok_or(NO_SUCH_KEY)?;
    if id < stream.entries.max_deleted_id {
        return smaller_than("current max_deleted_entry_id");
    } else if stream
        .entries
        .range_back(StreamId::MIN, StreamId::MAX)
        .next()
        .is_some_and(|last| id < last.id)
    {
        return smaller_than("the target stream top item");
    } else if added.is_some_and(|added| added < stream.entries.len()) {
        return Err(error(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    let entries = &mut stream.edit().entries;
    (entries.last_id, entries.added) = (id, added.unwrap_or(entries.added));
    if max_deleted != StreamId::MIN {
        entries.max_deleted_id = max_deleted;
    }
    stream.changed_quietly(Event::stream("xsetid"));
    cx.reply.ok();
    Ok(())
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
    let old = retention(&stream, &cx.config);
    let new = Retention {
        seconds: seconds.unwrap_or(old.seconds),
        max_messages: max_messages.unwrap_or(old.max_messages),
    };
    if new != old {
        let producers = &mut stream.modify(Event::NONE).producers;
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
            let max_messages = retention(&stream, &cx.config).max_messages;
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
    fn ids_only_rise_and_trimming_keeps_the_newest() {
        transcript(
            r#"
            XADD log NOMKSTREAM * n 0        => (nil)
            XADD log 0-0 n 0                 => (error) ERR The ID specified in XADD must be greater than 0-0
            XADD log 5 n 1                   => "5-0"
            XADD log 5-* n 2                 => "5-1"
            XADD log 4-* n 3                 => (error) *equal or smaller*
            XADD log MAXLEN 2 6-1 n 3        => "6-1"
            XTRIM log MINID ~ 6              => 0
            XTRIM log MINID 6 LIMIT 1        => (error) *without the special ~ option
            XTRIM log MINID 6                => 1
            XSETID log 6-0                   => (error) *smaller than the target stream top item
            XSETID log 9                     => OK
            XADD log 9-* n 4                 => "9-1"
            "#,
        );
    }

    #[test]
    fn a_repeated_message_adds_nothing() {
        transcript(
            r#"
            XADD log IDMP p one * n 1        => *
            XADD log IDMP p one * n 2        => *
            XADD log IDMPAUTO p * a 1 b 2    => *
            XADD log IDMPAUTO p * b 2 a 1    => *
            XLEN log                         => 2
            XCFGSET log IDMP-MAXSIZE 5       => OK
            XADD log IDMP p one * n 3        => *
            XLEN log                         => 3
            "#,
        );
    }
}
