//! One connection to a master: the handshake, the snapshot, and then the stream.

use std::thread;
use std::time::{Duration, Instant};

use super::wire::Wire;
use super::{BEAT, Follower, LinkError, broken};
use crate::clients::{ClientClass, ClientHandle, Mail, Profile};
use crate::commands::{Address, Phase};
use crate::persist::disk::File;

/// How often the link looks again while its writes, or the sync of its AOF, are awaited.
const GLANCE: Duration = Duration::from_millis(1);
/// The length of the random text that ends a snapshot of unannounced size.
const MARK_BYTES: usize = 40;
const MAX_SPARE_BYTES: usize = 1 << 20;

pub(super) fn follow(follower: &mut Follower, address: &Address) -> Result<!, LinkError> {
    let server = follower.cx.server;
    follower.enter(Phase::Connecting);
    let mut wire = Wire::connect(address, &follower.cx.config)?;
    follower.enter(Phase::Handshake);
    introduce(follower, &mut wire)?;
    synchronize(follower, &mut wire)?;

    // The link is listed among the clients, under a slot that no worker has.
    let now = server.keyspace.refresh_time();
    let listing = server.clients.admit(usize::MAX, 0, usize::MAX, wire.endpoints.clone(), now);
    let listing = listing.expect("there is no limit");
    let mut profile = listing.profile.lock();
    (profile.class, profile.flags) = (ClientClass::Master, Profile::flag(b'M'));
    drop(profile);
    let outcome = stream(follower, &mut wire, &listing);
    server.clients.remove(listing.id);
    outcome
}

fn introduce(follower: &Follower, wire: &mut Wire) -> Result<(), LinkError> {
    let config = &follower.cx.config;
    if !config.masterauth.is_empty() {
        let words = [&b"AUTH"[..], &config.masteruser, &config.masterauth];
        let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
        if let Some(refusal) = wire.ask(follower, &words)?.strip_prefix('-') {
            return Err(broken(format!("Unable to AUTH to MASTER: {refusal}")));
        }
    }
    let port = match config.replica_announce_port {
        0 if config.tls_replication && config.tls_port != 0 => config.tls_port,
        0 => config.port,
        announced => announced,
    };
    // A master may refuse any of these, and still serve.
    wire.ask(follower, &["REPLCONF", "listening-port", &port.to_string()])?;
    if !config.replica_announce_ip.is_empty() {
        wire.ask(follower, &[&b"REPLCONF"[..], b"ip-address", &config.replica_announce_ip])?;
    }
    wire.ask(follower, &["REPLCONF", "capa", "eof", "capa", "psync2", "capa", "larder"])?;
    // Valkey sends its own snapshot format, the only one with field deadlines, to version 9 on.
    wire.ask(follower, &["REPLCONF", "version", "9.0.0"])?;
    Ok(())
}

fn synchronize(follower: &mut Follower, wire: &mut Wire) -> Result<(), LinkError> {
    let log = &follower.cx.server.log;
    let answer = wire.ask(follower, &[vec!["PSYNC".into()], follower.request()].concat())?;
    match answer.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE", ref id @ ..] => {
            follower.note_accepted()?;
            follower.resume(id.first().copied())?;
            log.notice("Successful partial resynchronization with master");
        }
        ["+FULLRESYNC", id, offset] if let Ok(offset @ 0..) = offset.parse::<i64>() => {
            follower.note_accepted()?;
            follower.enter(Phase::Syncing);
            let (file, mut beat_at) = (download(follower, wire)?, Instant::now());
            follower.adopt(&file, id, offset as u64, &mut || {
                if beat_at.elapsed() >= BEAT {
                    beat_at = Instant::now();
                    // If the master has gone, the next read says so.
                    let _ = wire.write(b"\n");
                }
            })?;
            wire.heard_at = Instant::now();
            log.notice("MASTER <-> REPLICA sync: Finished with success");
        }
        _ => return Err(broken(format!("the master answers PSYNC with {answer}"))),
    }
    Ok(())
}

/// Receives a snapshot, which comes after its size or else between two copies of a mark.
fn download(follower: &Follower, wire: &mut Wire) -> Result<File, LinkError> {
    let header = wire.line(follower)?;
    let mark = header.strip_prefix("$EOF:").filter(|mark| mark.len() == MARK_BYTES);
    let size = header.strip_prefix('$').and_then(|size| size.parse::<usize>().ok());
    let file = follower.cx.passing_file().map_err(|cause| broken(cause.to_string()))?;
    let mut stored = 0;
    loop {
        let input = &mut wire.input;
        let (len, is_last) = match (size, mark) {
            (Some(size), _) => (input.len().min(size - stored), input.len() >= size - stored),
            // The master sends nothing after the mark until it is acknowledged.
            (_, Some(mark)) => {
                (input.len().saturating_sub(MARK_BYTES), input.ends_with(mark.as_bytes()))
            }
            _ => return Err(broken(format!("the master sends {header} for a snapshot"))),
        };
        file.write_at(stored as u64, &input[..len])?;
        stored += len;
        input.drain(..if is_last && mark.is_some() { input.len() } else { len });
        if is_last {
            return Ok(file);
        }
        wire.receive(follower)?;
    }
}

fn stream(
    follower: &mut Follower,
    wire: &mut Wire,
    listing: &ClientHandle,
) -> Result<!, LinkError> {
    let server = follower.cx.server;
    let journal = &server.keyspace.journal;
    let (mut acknowledged_at, mut has_heard, mut is_held) = (None::<Instant>, true, false);
    // An offset in the stream that is in the AOF, and a later one with its place in the journal.
    let (mut synced, mut syncing, mut awaited) = (None, None, None);
    loop {
        if has_heard {
            follower.enter(Phase::Up);
            is_held = !follower.apply(&mut wire.input)?;
            listing.profile.lock().last_active = follower.cx.db.now();
        } else if wire.input.is_empty() {
            wire.input.shrink_to(MAX_SPARE_BYTES);
        }
        let (offset, earlier) = (journal.feed().offset, synced);
        let (candidate, end) = *syncing.get_or_insert((offset, journal.end()));
        if server.persistence.log.has_synced(end) {
            (synced, syncing) = (Some(candidate), None);
        }
        let asked_at = follower.asked_at.take();
        awaited = awaited.max(asked_at);
        let is_news = synced > earlier && earlier < awaited;
        if asked_at.is_some()
            || is_news
            || acknowledged_at.is_none_or(|time| time.elapsed() >= BEAT)
        {
            acknowledged_at = Some(Instant::now());
            let mut words = vec!["REPLCONF".into(), "ACK".into(), offset.to_string()];
            words.extend(synced.into_iter().flat_map(|synced| ["FACK".into(), synced.to_string()]));
            wire.send(&words)?;
        }
        if listing.take_mail().iter().any(|mail| matches!(mail, Mail::Kill)) {
            return Err(broken("a client killed the connection"));
        }
        if is_held {
            // Reading stops, so the master's limits apply, while acknowledgements keep the link up.
            thread::sleep(GLANCE);
            wire.heard_at = Instant::now();
        } else {
            wire.hurry((synced < awaited && follower.cx.config.appendonly).then_some(GLANCE))?;
            has_heard = wire.receive(follower)?;
        }
    }
}
