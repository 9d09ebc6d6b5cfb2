//! What `XREADGROUP` gives one consumer from one stream.

use larder_resp::Reply;

use super::open_group::OpenGroup;
use super::{write_all, write_entry, write_id};
use crate::types::stream::{ConsumerId, Entries, Entry, Group, Pending, StreamId};

pub(super) struct Delivery<'a> {
    pub consumer: &'a [u8],
    pub count: usize,
    pub no_ack: bool,
    /// `CLAIM`'s least idle time.
    pub claim_after: Option<i64>,
    pub now: i64,
}

/// Pending entries that were released, or last delivered no later than `cutoff`, idlest first.
fn claimable(
    group: &Group,
    entries: &Entries,
    cutoff: i64,
) -> impl Iterator<Item = (StreamId, Pending)> {
    let idle = group
        .pending_by_idleness()
        .take_while(move |(_, pending)| pending.owner.is_none() || pending.delivered_at <= cutoff);
    idle.filter(|&(id, _)| entries.get(id).is_some())
}

impl Delivery<'_> {
    /// Writes the array of the consumer's own pending entries that follow `after`.
    pub fn write_history(&self, open: &mut OpenGroup, after: StreamId, reply: &mut Reply) {
        let (owner, mut delivered) = (open.consumer(self.consumer, self.now), Vec::new());
        open.edit(|group, entries| {
            let pending = after.next().map(|start| group.consumer(owner).pending_from(start));
            let ids: Vec<StreamId> = pending.into_iter().flatten().take(self.count).collect();
            write_all(reply, ids.into_iter(), |reply, id| {
                if let Some((entry, pending)) = entries.get(id).zip(group.pending(id)) {
                    write_entry(reply, &entry, 0);
                    group.set_pending(id, pending.redelivered(owner, self.now));
                    delivered.push(id);
                } else {
                    reply.array(2);
                    write_id(reply, id);
                    reply.null_array();
                }
            });
        });
        open.log_claims(self.consumer, &delivered);
    }

    /// Writes the array of entries that are claimed or new to the group, and gives its length.
    pub fn write_new(&self, open: &mut OpenGroup, reply: &mut Reply) -> usize {
        let (owner, mark) = (open.consumer(self.consumer, self.now), reply.mark());
        let (delivered, new) = open.edit(|group, entries| {
            let mut delivered = self.claim_idle(group, entries, owner, reply);
            let unread =
                group.last_delivered.next().map(|start| entries.range(start, StreamId::MAX));
            let (room, mut new) = (self.count - delivered.len(), 0);
            for entry in unread.into_iter().flatten().take(room) {
                group.advance(entry.id, entries);
                if !self.no_ack {
                    let pending =
                        Pending { owner: Some(owner), delivered_at: self.now, deliveries: 1 };
                    group.set_pending(entry.id, pending);
                    delivered.push(entry.id);
                }
                self.write(reply, &entry, 0, 0);
                new += 1;
            }
            if !delivered.is_empty() {
                group.consumer_mut(owner).active_at = self.now;
            }
            (delivered, new)
        });
        let len = delivered.len() + if self.no_ack { new } else { 0 };
        reply.insert(mark, |header| header.array(len));
        open.log_claims(self.consumer, &delivered);
        if new > 0 {
            open.log_position();
        }
        len
    }

    /// When `CLAIM` could next take an entry, even one that is delivered just now.
    pub fn next_claim(&self, open: &OpenGroup) -> Option<i64> {
        let millis = self.claim_after?;
        let idlest = claimable(open.group(), &open.stream.entries, i64::MAX).next();
        let since = idlest.map_or(self.now, |(_, pending)| pending.delivered_at.min(self.now));
        Some(since.saturating_add(millis))
    }

    fn claim_idle(
        &self,
        group: &mut Group,
        entries: &Entries,
        owner: ConsumerId,
        reply: &mut Reply,
    ) -> Vec<StreamId> {
        let Some(millis) = self.claim_after else { return Vec::new() };
        let idle: Vec<_> = claimable(group, entries, self.now - millis).take(self.count).collect();
        for &(id, pending) in &idle {
            let entry = entries.get(id).expect("a claimable entry exists");
            self.write(reply, &entry, self.now - pending.delivered_at, pending.deliveries);
            group.set_pending(id, pending.redelivered(owner, self.now));
        }
        idle.into_iter().map(|(id, _)| id).collect()
    }

    /// With `CLAIM`, an entry comes with its idle time and its earlier deliveries.
    fn write(&self, reply: &mut Reply, entry: &Entry, idle: i64, deliveries: u64) {
        write_entry(reply, entry, if self.claim_after.is_some() { 2 } else { 0 });
        if self.claim_after.is_some() {
            reply.int(idle.max(0));
            reply.int(deliveries as i64);
        }
    }
}
