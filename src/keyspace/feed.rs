//! The replication stream: where it stands, its recent past, and the replicas that it goes to.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use crate::clients::{ClientHandle, ClientId, Mail};

/// What a replica has said of itself.
#[derive(Clone, Default)]
pub struct Introduction {
    pub host: Option<String>,
    pub port: u16,
    /// It wants a snapshot, and nothing after.
    pub is_backup: bool,
    /// Set if that snapshot is to have no keys, and then says whether it has the functions.
    pub wants_only_functions: Option<bool>,
    /// Valkey gives its version, and so does Larder, which Valkey then takes for one of its own.
    pub is_valkey_9: bool,
    pub is_larder: bool,
}

/// Redis and Valkey each have their own way to save the deadlines of hash fields.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Redis,
    Valkey,
}

/// A place in a replication stream. A snapshot records the one that its data stands at.
#[derive(Clone)]
pub struct StreamMark {
    pub id: String,
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: usize,
}

pub enum Stage {
    /// Its snapshot has yet to begin.
    Waiting,
    /// Its snapshot is being written or sent. The stream since then waits here, apart from the
    /// `spooled` bytes before it that wait in a file.
    Syncing {
        held: Vec<u8>,
        spooled: usize,
    },
    Online,
}

pub struct Replica {
    pub client: Arc<ClientHandle>,
    pub host: String,
    pub port: u16,
    pub dialect: Dialect,
    pub stage: Stage,
    /// One that came by `SYNC` never does.
    pub acknowledges: bool,
    /// How far it has applied the stream, and how far it has synced it to its AOF.
    pub applied: Option<u64>,
    pub synced: Option<u64>,
    pub heard_at: Instant,
    /// How many bytes its connection had received when that was last looked at.
    pub received: u64,
    pub over_soft_limit_since: Option<Instant>,
}

impl Replica {
    pub fn is_online(&self) -> bool {
        matches!(self.stage, Stage::Online)
    }

    /// How much of the stream waits for the end of its sync.
    pub fn waiting_bytes(&self) -> usize {
        match &self.stage {
            Stage::Syncing { held, spooled } => held.len() + spooled,
            Stage::Waiting | Stage::Online => 0,
        }
    }
}

#[derive(Default)]
pub struct Feed {
    /// Names the history that the offsets belong to.
    pub id: String,
    /// The history before the last promotion, and the last offset that the two share.
    pub former: Option<(String, u64)>,
    /// How many bytes the history has.
    pub offset: u64,
    /// On a replica, the database that the stream has selected.
    pub db: usize,
    /// The last bytes of the stream. Without one, the offset says nothing of the data.
    pub backlog: Option<VecDeque<u8>>,
    pub backlog_limit: usize,
    /// The most that may gather for a replica during its sync, or 0 for no limit.
    pub sync_limit: usize,
    pub replicas: Vec<Replica>,
    /// How many replicas have been dropped for that limit and not yet reported.
    pub overflows: u64,
}

impl Feed {
    pub fn push(&mut self, bytes: &[u8]) {
        let Some(backlog) = self.backlog.as_mut().filter(|_| !bytes.is_empty()) else { return };
        self.offset += bytes.len() as u64;
        let kept = &bytes[bytes.len().saturating_sub(self.backlog_limit)..];
        backlog.drain(..(backlog.len() + kept.len()).saturating_sub(self.backlog_limit));
        backlog.extend(kept);

        let mut shared = None;
        self.replicas.retain_mut(|replica| {
            match &mut replica.stage {
                Stage::Waiting => {}
                Stage::Online => {
                    let shared = shared.get_or_insert_with(|| Bytes::copy_from_slice(bytes));
                    replica.client.send(Mail::Raw(shared.clone()));
                }
                Stage::Syncing { held, spooled }
                    if (1..*spooled + held.len() + bytes.len()).contains(&self.sync_limit) =>
                {
                    replica.client.send(Mail::Kill);
                    self.overflows += 1;
                    return false;
                }
                Stage::Syncing { held, .. } => held.extend_from_slice(bytes),
            }
            true
        });
    }

    /// All that follows the first `offset` bytes of history `id`, if the backlog has it.
    pub fn since(&self, id: &[u8], offset: u64) -> Option<Vec<u8>> {
        let is_former = |(former, end): &(String, u64)| former.as_bytes() == id && offset <= *end;
        let is_known = self.id.as_bytes() == id || self.former.as_ref().is_some_and(is_former);
        let backlog = self.backlog.as_ref().filter(|_| is_known)?;
        let start = backlog.len().checked_sub(self.offset.checked_sub(offset)? as usize)?;
        Some(backlog.range(start..).copied().collect())
    }

    /// Takes up the history in which a snapshot stands.
    pub fn continue_from(&mut self, StreamMark { id, offset, db }: StreamMark) {
        (self.id, self.offset, self.db, self.backlog) = (id, offset, db, Some(VecDeque::new()));
    }

    /// Goes on under a new name. Replicas come back to learn it.
    pub fn rename(&mut self, id: String) {
        self.former = Some((std::mem::replace(&mut self.id, id), self.offset));
        self.drop_replicas();
    }

    /// Makes sure that no stream is continued from here.
    pub fn forget(&mut self, id: String) {
        (self.id, self.former, self.backlog) = (id, None, None);
        self.drop_replicas();
    }

    pub fn drop_replicas(&mut self) {
        self.replicas.drain(..).for_each(|replica| replica.client.send(Mail::Kill));
    }

    pub fn replica(&mut self, id: ClientId) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.client.id == id)
    }

    pub fn count_online(&self, is_counted: impl Fn(&Replica) -> bool) -> usize {
        self.replicas.iter().filter(|replica| replica.is_online() && is_counted(replica)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_continues_only_from_a_shared_past_that_is_still_held() {
        let backlog = Some(VecDeque::new());
        let mut feed = Feed { id: "old".into(), backlog, backlog_limit: 4, ..Feed::default() };
        feed.push(b"abcde");
        feed.rename("new".into());
        feed.push(b"f");
        assert_eq!(feed.since(b"old", 2).unwrap(), b"cdef");
        assert_eq!(feed.since(b"new", 6).unwrap(), b"");
        for (id, offset) in [("old", 1), ("old", 6), ("new", 7), ("other", 5)] {
            assert_eq!(feed.since(id.as_bytes(), offset), None, "{id} {offset}");
        }
    }
}
