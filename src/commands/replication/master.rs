//! Serving replicas: the handshake, the snapshot, and waiting for acknowledgements.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use larder_resp::parse_int;

use super::state::apply_config;
use crate::clients::Mail;
use crate::clients::stats::Stat;
use crate::commands::client_state::Replies;
use crate::commands::prelude::*;
use crate::keyspace::{Gate, Replica, Stage};
use crate::persist::disk::File;

const CHUNK_BYTES: usize = 512 << 10;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);

/// A snapshot that all who asked for it before it began will share. `None` if it failed.
pub(in crate::commands) type Snapshot = OnceLock<Option<Written>>;

/// Where in which history a snapshot stands.
pub(in crate::commands) struct Start {
    id: String,
    offset: u64,
    /// For a stream that is relayed, and so will not begin by selecting one.
    pub db: Option<usize>,
}

pub(in crate::commands) struct Written {
    pub start: Start,
    pub file: File,
    pub size: u64,
}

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
            b"CAPA" | b"VERSION" | b"RDB-NO-COMPRESS" | b"RDB-NO-CHECKSUM" => _ = args.bytes()?,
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
    let remote_host = handle.endpoints.remote.rsplit_once(':').unwrap_or_default().0;
    let mut replica = Replica {
        host: introduction.host.unwrap_or_else(|| remote_host.trim_matches(['[', ']']).into()),
        port: introduction.port,
        client: handle,
        stage: Stage::Waiting,
        acknowledges: wish.is_some(),
        applied: None,
        synced: None,
        heard_at: Instant::now(),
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
        server.log.notice(format_args!("Partial resynchronization request from {name} accepted"));
        return Ok(());
    }
    feed.replicas.push(replica);
    drop(feed);
    cx.db.stats.add(Stat::FullSyncs, 1);
    cx.db.stats.add(Stat::RefusedPartialSyncs, wish.is_some_and(|(id, _)| id != b"?").into());
    server.log.notice(format_args!("Full resync requested by replica {name}"));
    let mut transfer = Transfer {
        snapshot: server.replication.role.lock().wanted.get_or_insert_default().clone(),
        announces: wish.is_some(),
        is_backup: introduction.is_backup,
        queued: None,
        unsent: 0,
        moved_at: Instant::now(),
    };
    server.persistence.wake();
    cx.wait_until(None, move |cx, is_cut_off| {
        let progress = if is_cut_off { None } else { transfer.advance(cx) };
        cx.client.is_killed |= progress.is_none();
        progress.unwrap_or(true)
    });
    Ok(())
}

/// A snapshot on its way to one replica, no faster than that reads.
struct Transfer {
    snapshot: Arc<Snapshot>,
    announces: bool,
    is_backup: bool,
    /// How much of the file has joined the output, once its header has.
    queued: Option<u64>,
    /// The size of the output after the last step.
    unsent: usize,
    moved_at: Instant,
}

impl Transfer {
    /// Tells whether it is complete, or gives `None` if it has failed.
    fn advance(&mut self, cx: &mut Context) -> Option<bool> {
        let Some(written) = self.snapshot.get() else {
            if self.moved_at.elapsed() >= KEEPALIVE_INTERVAL {
                self.moved_at = Instant::now();
                cx.reply.raw(b"\n");
            }
            return Some(false);
        };
        let Written { start, file, size } = written.as_ref()?;
        let mut has_moved = cx.reply.len() != self.unsent;
        let queued = self.queued.get_or_insert_with(|| {
            if self.announces {
                cx.reply.status(format!("FULLRESYNC {} {}", start.id, start.offset));
            }
            cx.reply.raw(format!("${size}\r\n").as_bytes());
            0
        });
        let limit = cx.config.replica_output_limit().hard;
        let step = if limit == 0 { CHUNK_BYTES } else { CHUNK_BYTES.min(limit / 4) };
        if cx.reply.len() < step {
            let mut chunk = vec![0; (size - *queued).min(step as u64) as usize];
            file.read_at(*queued, &mut chunk).ok()?;
            cx.reply.raw(&chunk);
            *queued += chunk.len() as u64;
            has_moved = true;
        }
        self.unsent = cx.reply.len();
        if *queued == *size {
            return self.finish(cx).map(|()| true);
        } else if has_moved {
            self.moved_at = Instant::now();
            // Mail earns another turn at once.
            cx.client.handle.send(Mail::Raw(Bytes::new()));
        }
        (self.moved_at.elapsed().as_secs() <= cx.config.repl_timeout).then_some(false)
    }

    fn finish(&self, cx: &mut Context) -> Option<()> {
        if self.is_backup {
            cx.client.is_closing = true;
            return Some(());
        }
        let mut feed = cx.server.keyspace.journal.feed();
        let replica = feed.replica(cx.client.handle.id)?;
        replica.heard_at = Instant::now();
        let Stage::Syncing(held) = std::mem::replace(&mut replica.stage, Stage::Online) else {
            return None;
        };
        drop(feed);
        cx.reply.raw(&held);
        Some(())
    }
}

pub(super) fn wait(cx: &mut Context, args: &mut Args) -> Outcome {
    if cx.is_replica() {
        return Err(error(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
             configured to be writable (which is not the default) writes to replicas are just local and are not \
             propagated.",
        ));
    }
    let (wanted, deadline) = (args.int()?, cx.timeout_in_millis(args)?);
    let count_replicas = cx.await_replicas(wanted, |replica| replica.applied);
    let answer = move |cx: &mut Context, is_last_chance: bool| {
        let count = count_replicas(cx);
        (is_last_chance || count >= wanted).then(|| cx.reply.int(count)).is_some()
    };
    let is_last_chance = !cx.can_block();
    if !answer(cx, is_last_chance) {
        cx.wait_until(deadline, answer);
    }
    Ok(())
}

impl Context<'_> {
    /// Gives a way to count the replicas whose `progress` covers every write so far. If they are
    /// fewer than `wanted`, all are asked to report.
    pub(in crate::commands) fn await_replicas(
        &self,
        wanted: i64,
        progress: fn(&Replica) -> Option<u64>,
    ) -> impl Fn(&Context) -> i64 + Send + use<> {
        let (journal, replication) = (&self.server.keyspace.journal, &self.server.replication);
        let (offset, term) = (journal.feed().written, replication.term());
        let count = move |cx: &Context| {
            let is_same_history = cx.server.replication.term() == term;
            let feed = cx.server.keyspace.journal.feed();
            feed.count_online(|replica| is_same_history && progress(replica) >= Some(offset)) as i64
        };
        if self.can_block()
            && count(self) < wanted
            && replication.asked_up_to.fetch_max(offset, SeqCst) < offset
        {
            journal.signal_replicas(&[b"REPLCONF", b"GETACK", b"*"]);
        }
        count
    }

    pub(in crate::commands) fn is_snapshot_wanted(&self) -> bool {
        self.server.replication.role.lock().wanted.is_some()
    }

    /// Starts the waiting replicas' stream at this instant. Every shard must be held.
    pub(in crate::commands) fn begin_full_sync(&self) -> (Arc<Snapshot>, Start) {
        let mut role = self.server.replication.role.lock();
        let (snapshot, db) = (role.wanted.take(), role.master.is_some().then_some(role.stream_db));
        drop(role);
        if db.is_none() {
            self.start_feeding();
        }
        let mut feed = self.server.keyspace.journal.feed();
        for replica in feed.replicas.iter_mut().filter(|it| matches!(it.stage, Stage::Waiting)) {
            replica.stage = Stage::Syncing(Vec::new());
        }
        (snapshot.unwrap_or_default(), Start { id: feed.id.clone(), offset: feed.offset, db })
    }
}
