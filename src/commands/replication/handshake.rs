//! How a client becomes a replica: `REPLCONF`, `SYNC` and `PSYNC`.

use std::time::Instant;

use larder_resp::{parse_int, split_words};

use super::state::apply_config;
use super::transfer::Transfer;
use crate::clients::stats::Stat;
use crate::commands::client_state::Replies;
use crate::commands::prelude::*;
use crate::keyspace::{Dialect, Gate, Replica, Stage};

pub(super) fn replconf(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.remaining() % 2 == 1 {
        return Err(SYNTAX);
    }
    while let Some(option) = args.keyword() {
        let introduction = cx.client.introduction.get_or_insert_default();
        match option.upper() {
            b"LISTENING-PORT" => introduction.port = args.int_in(0..=u16::MAX.into())? as u16,
            b"IP-ADDRESS" => {
                let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b",=".contains(byte);
                let host = Some(args.bytes()?)
                    .filter(|host| host.len() < 256 && host.iter().all(is_plain));
                let host =
                    host.ok_or(error("ERR REPLCONF ip-address must be a host name or an address"))?;
                introduction.host = Some(String::from_utf8_lossy(host).into());
            }
            b"RDB-ONLY" => introduction.is_backup = args.int_in(0..=1)? == 1,
            b"RDB-FILTER-ONLY" => {
                introduction.wants_only_functions = Some(names_functions(args.bytes()?)?)
            }
            b"VERSION" => {
                let major = args.bytes()?.split(|&byte| byte == b'.').next().and_then(parse_int);
                introduction.is_valkey_9 = major >= Some(9);
            }
            b"CAPA" => introduction.is_larder |= args.bytes()? == b"larder",
            b"RDB-NO-COMPRESS" | b"RDB-NO-CHECKSUM" => _ = args.bytes()?,
            b"ACK" => {
                acknowledge(cx, args);
                return Ok(());
            }
            b"GETACK" => return Ok(()),
            _ => {
                return Err(CommandError::quoting(
                    "ERR Unrecognized REPLCONF option: ",
                    option.raw,
                    "",
                ));
            }
        }
    }
    cx.reply.ok();
    Ok(())
}

/// Reads a filter's list of what to include, in which only functions can be named.
fn names_functions(filter: &[u8]) -> Outcome<bool> {
    let names = split_words(filter).ok_or(error("ERR Missing rdb-filter-only values"))?;
    match names.iter().find(|name| !name.eq_ignore_ascii_case(b"functions")) {
        Some(name) => {
            Err(CommandError::quoting("ERR Unsupported rdb-filter-only option: ", name, ""))
        }
        None => Ok(!names.is_empty()),
    }
}

/// `REPLCONF ACK offset [FACK offset]`, which has no reply.
fn acknowledge(cx: &Context, args: &mut Args) {
    let offset = |args: &mut Args| u64::try_from(parse_int(args.optional()?)?).ok();
    let (applied, synced) = (offset(args), args.eat("FACK").then(|| offset(args)).flatten());
    if let Some(replica) = cx.server.keyspace.journal.feed().replica(cx.client.handle.id) {
        (replica.applied, replica.synced) =
            (replica.applied.max(applied), replica.synced.max(synced));
        replica.heard_at = Instant::now();
    }
    apply_config(&cx.server.keyspace, &cx.server.config());
    cx.server.clients.wake_workers();
}

pub(super) fn sync(cx: &mut Context, _: &mut Args) -> Outcome {
    attach(cx, None)
}

pub(super) fn psync(cx: &mut Context, args: &mut Args) -> Outcome {
    let (id, next) = (args.bytes()?, args.int()?);
    if args.eat("FAILOVER") {
        if !cx.is_replica() {
            return Err(error("ERR PSYNC FAILOVER can't be sent to a master."));
        } else if cx.server.keyspace.journal.feed().id.as_bytes() != id {
            return Err(error("ERR PSYNC FAILOVER replid must match my replid."));
        }
        cx.change_role(None);
    }
    attach(cx, Some((id, next)))
}

/// Makes the client a replica. `wish` is the history and the first byte that `PSYNC` asks for.
fn attach(cx: &mut Context, wish: Option<(&[u8], i64)>) -> Outcome {
    let (server, handle) = (cx.server, cx.client.handle.clone());
    let gates = server.keyspace.gates.closed();
    if cx.client.is_replica {
        return Ok(());
    } else if gates.contains(Gate::FAILING_OVER) {
        return Err(error("NOMASTERLINK Can't SYNC while failing over"));
    } else if gates.contains(Gate::STALE) {
        return Err(error("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    let introduction = *cx.client.introduction.take().unwrap_or_default();
    if let Some(has_functions) = introduction.wants_only_functions {
        if wish.is_some() {
            return Err(error("ERR A filtered snapshot is sent only for SYNC"));
        }
        let snapshot = cx.snapshot_without_keys(has_functions).map_err(|it| format!("ERR {it}"))?;
        cx.reply.raw(format!("${}\r\n", snapshot.len()).as_bytes());
        cx.reply.raw(&snapshot);
        cx.client.is_closing = true;
        return Ok(());
    }
    let remote_host = handle.endpoints.remote.rsplit_once(':').unwrap_or_default().0;
    let is_valkey = introduction.is_valkey_9 && !introduction.is_larder;
    let dialect = if is_valkey { Dialect::Valkey } else { Dialect::Redis };
    let mut replica = Replica {
        host: introduction.host.unwrap_or_else(|| remote_host.trim_matches(['[', ']']).into()),
        port: introduction.port,
        client: handle,
        dialect,
        stage: Stage::Waiting,
        acknowledges: wish.is_some(),
        applied: None,
        synced: None,
        heard_at: Instant::now(),
        received: 0,
        over_soft_limit_since: None,
    };
    let name = format!("{}:{}", replica.host, replica.port);
    // A reply to anything that it sends from now on would be taken for part of the stream.
    (cx.client.is_replica, cx.client.modes.replies) = (true, Replies::Off);

    let mut feed = server.keyspace.journal.feed();
    let missed =
        wish.and_then(|(id, next)| feed.since(id, u64::try_from(next).ok()?.checked_sub(1)?));
    if let Some(missed) = missed {
        cx.reply.status(format!("CONTINUE {}", feed.id));
        cx.reply.raw(&missed);
        replica.stage = Stage::Online;
        feed.replicas.push(replica);
        drop(feed);
        cx.db.stats.add(Stat::PartialSyncs, 1);
        apply_config(&server.keyspace, &server.config());
        server.log.notice(format_args!("Partial resynchronization request from {name} accepted"));
        return Ok(());
    }
    feed.replicas.push(replica);
    drop(feed);
    cx.db.stats.add(Stat::FullSyncs, 1);
    cx.db.stats.add(Stat::RefusedPartialSyncs, wish.is_some_and(|(id, _)| id != b"?").into());
    server.log.notice(format_args!("Full resync requested by replica {name}"));
    let mut transfer = Transfer::new(cx, dialect, wish.is_some(), introduction.is_backup);
    server.persistence.wake();
    cx.wait_until(None, move |cx, is_cut_off| {
        let progress = if is_cut_off { None } else { transfer.advance(cx) };
        cx.client.is_killed |= progress.is_none();
        progress.unwrap_or(true)
    });
    Ok(())
}

impl Context<'_> {
    /// Forgets the current client, which is a replica that has gone.
    pub(in crate::commands) fn detach_replica(&self) {
        let (server, id) = (self.server, self.client.handle.id);
        let mut feed = server.keyspace.journal.feed();
        let gone = feed.replicas.extract_if(.., |replica| replica.client.id == id).next();
        let is_snapshot_wanted = feed.replicas.iter().any(|replica| !replica.is_online());
        drop(feed);
        if let Some(Replica { host, port, .. }) = gone {
            server.log.notice(format_args!("Connection with replica {host}:{port} lost"));
        }
        if !is_snapshot_wanted {
            server.persistence.cancel_full_sync();
        }
        apply_config(&server.keyspace, &server.config());
    }
}
