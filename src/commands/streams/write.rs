//! Adding to a stream, trimming it, and setting its counters.

use super::idempotence::{Naming, content_name};
use super::{INVALID_ID, parse_id, parse_number, references_named, write_id};
use crate::commands::prelude::*;
use crate::config::Config;
use crate::keyspace::Guard;
use crate::types::Stream;
use crate::types::stream::{Entries, NodeLimits, References, StreamId, Threshold, Trim};

pub const FAMILY: Family = super::family(&[
    Command::write("xadd", -5, xadd)
        .flags(DENY_OOM | FAST)
        .key(RW | UPDATE)
        .reach(Reach::Collection)
        .tips(UNREPEATABLE)
        .doc(
            "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMPAUTO producer|IDMP producer message] \
             [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|id> <field value>...",
            "Add an entry to a stream.",
        ),
    Command::write("xtrim", -4, xtrim).key(RW | DELETE).tips(UNREPEATABLE).doc(
        "key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
        "Delete a stream's oldest entries.",
    ),
    Command::write("xsetid", -3, xsetid).flags(DENY_OOM | FAST).key(RW | UPDATE).doc(
        "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
        "Set a stream's last ID and counters.",
    ),
]);

#[derive(Clone, Copy)]
enum NewId {
    Auto,
    AutoSequence(u64),
    Exact(StreamId),
}

impl NewId {
    /// Reads any form but `*`.
    fn parse(word: &[u8]) -> Outcome<Self> {
        match word.strip_suffix(b"-*") {
            Some(ms) => parse_number(ms).map(Self::AutoSequence).ok_or(INVALID_ID),
            None => parse_id(word, 0).map(Self::Exact),
        }
    }
}

/// Reads what follows `MAXLEN` or `MINID`.
fn parse_trim(strategy: &[u8], args: &mut Args) -> Outcome<Trim> {
    let approximate = args.remaining() > 1 && !args.eat("=") && args.eat("~");
    let threshold = match strategy {
        b"MINID" => Threshold::MinId(parse_id(args.bytes()?, 0)?),
        _ => Threshold::MaxLen(args.unsigned(error("ERR The MAXLEN argument must be >= 0."))?),
    };
    Ok(Trim { threshold, approximate, limit: 0 })
}

/// The most entries that an approximate trim deletes, unless it has a `LIMIT`.
fn default_limit(config: &Config) -> u64 {
    match config.stream_node_max_entries {
        0 => 10_000,
        per_node => per_node.min(10_000) as u64 * 100,
    }
}

/// The options of `XADD` and `XTRIM`.
#[derive(Default)]
struct Options<'a> {
    trim: Option<Trim>,
    references: Option<References>,
    must_exist: bool,
    naming: Option<Naming<'a>>,
    id: Option<NewId>,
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
                        "ERR syntax error, MAXLEN and MINID options at the \
                         same time are not compatible",
                    ));
                }
                (name @ (b"MAXLEN" | b"MINID"), 1..) => {
                    options.trim = Some(parse_trim(name, args)?)
                }
                (b"LIMIT", 1..) => {
                    limit = Some(args.unsigned(error("ERR The LIMIT argument must be >= 0."))?)
                }
                (name, _) if options.references.is_none() && references_named(name).is_some() => {
                    options.references = references_named(name)
                }
                _ if !is_xadd => return Err(SYNTAX),
                (b"NOMKSTREAM", _) => options.must_exist = true,
                (b"IDMPAUTO", 1..) | (b"IDMP", 2..) if options.naming.is_some() => {
                    return Err(error("ERR syntax error, IDMP/IDMPAUTO specified multiple times"));
                }
                (b"IDMPAUTO", 1..) => options.naming = Some(Naming::parse_auto(args)?),
                (b"IDMP", 2..) => options.naming = Some(Naming::parse(args)?),
                _ => options.id = Some(NewId::parse(keyword.raw)?),
            }
        }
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
            (Some(trim), _) if trim.approximate => {
                trim.limit = limit.unwrap_or(default_limit(config))
            }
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

/// Trims, and logs it in a form that does not depend on the layout of nodes.
fn trim(stream: &mut Guard<Stream>, key: Key, options: &Options) -> u64 {
    let Some(trim) = options.trim else { return 0 };
    let references = options.references.unwrap_or_default();
    let trimmed = stream.edit().trim(trim, references);
    stream.changed(Event::stream("xtrim"), trimmed.count as usize);
    if trimmed.count > 0 && stream.is_logging() {
        let len = stream.entries.len().to_string();
        let by_length = [b"XTRIM", key.bytes, b"MAXLEN", len.as_bytes()];
        match (references, trimmed.last_chosen) {
            // Where entries are spared, a trim by length stops at a node that a trim by ID passes.
            (References::Respect, Some(last)) => match last.next() {
                Some(min) => {
                    min.with_text(|min| stream.log(&[b"XTRIM", key.bytes, b"MINID", min, b"ACKED"]))
                }
                None => stream.log(&[b"XTRIM", key.bytes, b"MAXLEN", b"0", b"ACKED"]),
            },
            (References::Delete, _) => stream.log(&[&by_length[..], &[b"DELREF"]].concat()),
            _ => stream.log(&by_length),
        }
    }
    trimmed.count
}

fn xadd(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, is_replay, now) = (args.key()?, cx.client.is_replaying(), cx.db.now());
    let options = Options::parse(args, &cx.config, true, is_replay)?;
    let fields: Vec<&[u8]> = args.rest().collect();
    let new_id = match options.id {
        Some(NewId::Exact(_) | NewId::AutoSequence(_))
            if options.naming.is_some() && !is_replay =>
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

    let retention = stream.retention(&cx.config);
    let is_unnamed = options.naming.is_some_and(|naming| naming.message.is_none());
    let content = if is_unnamed { content_name(&fields) } else { [0; 16] };
    let idempotence =
        options.naming.map(|naming| (naming.producer, naming.message.unwrap_or(&content)));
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
        let naming = options.naming.map(Naming::words).unwrap_or_default();
        id.with_text(|id| {
            stream.log(&[&[b"XADD", key.bytes], &naming[..], &[id], &fields].concat())
        });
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
                added = Some(args.unsigned(error("ERR entries_added must be positive"))?)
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

#[cfg(test)]
mod tests {
    use crate::testing::{larder_transcript, transcript};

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
    fn the_log_replays_a_trim_that_spared_entries_in_several_nodes() {
        let adds: String = (1..=8).map(|ms| format!("XADD log {ms} n 1 => *\n")).collect();
        larder_transcript(&format!(
            r#"
            config appendonly yes
            config stream-node-max-entries 4
            {adds}
            XGROUP CREATE log team 0               => OK
            XREADGROUP GROUP team w STREAMS log >  => *
            XACK log team 1 6                      => 2
            XTRIM log MAXLEN 0 ACKED               => 2
            DEBUG LOADAOF                          => OK
            XLEN log                               => 6
            XRANGE log 6 6                         => []
            "#
        ));
    }
}
