//! `ACL LOG`: recent refusals.

use std::collections::VecDeque;

use crate::commands::client::describe_client;
use crate::commands::prelude::*;

/// A refusal joins a like one among this many of the newest, if that is no older than a minute.
const GROUPING_DEPTH: usize = 10;
const GROUPING_MILLIS: u64 = 60_000;

/// So that a client that has not logged in cannot fill the log with long names.
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

struct Entry {
    id: u64,
    count: u64,
    /// The reason, the context, the object and the user.
    kind: (Reason, &'static str, Vec<u8>, Vec<u8>),
    client: String,
    created: u64,
    updated: u64,
}

#[derive(Default)]
pub struct Denials {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
    /// By [`Reason`], since the statistics were reset.
    pub totals: [u64; 4],
}

impl Context<'_> {
    pub(super) fn log_denial(&mut self, reason: Reason, object: &[u8], user: &[u8]) {
        let context = match self.caller {
            Caller::Script => "lua",
            Caller::Transaction => "multi",
            _ if self.client.modes.transaction.is_some() => "multi",
            _ => "toplevel",
        };
        if self.caller != Caller::Waiter {
            self.publish_profile();
        }
        let [object, user] =
            [object, user].map(|name| name[..name.len().min(MAX_NAME_BYTES)].to_vec());
        let (kind, now) = ((reason, context, object, user), self.server.keyspace.refresh_time());
        let client = describe_client(self.server, &self.client.handle, now);
        let log = &mut *self.server.access.denials.lock();
        log.totals[reason as usize] += 1;
        let like = log
            .entries
            .iter()
            .take(GROUPING_DEPTH)
            .position(|entry| entry.kind == kind && entry.updated + GROUPING_MILLIS >= now);
        let (id, count, created) = like
            .and_then(|index| log.entries.remove(index))
            .map_or((log.next_id, 0, now), |old| (old.id, old.count, old.created));
        log.next_id += u64::from(like.is_none());
        log.entries.push_front(Entry { id, count: count + 1, kind, client, created, updated: now });
        log.entries.truncate(self.config.acllog_max_len);
    }
}

pub(super) fn log(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut log = cx.server.access.denials.lock();
    let count = match args.remaining() {
        0 => 10,
        1 if args.eat("RESET") => {
            log.entries.clear();
            cx.reply.ok();
            return Ok(());
        }
        1 => args.int()?.max(0) as usize,
        _ => return Err(args.bad_subcommand()),
    };
    let reply = &mut cx.reply;
    reply.array(count.min(log.entries.len()));
    for Entry { id, count, kind: (reason, context, object, user), client, created, updated } in
        log.entries.iter().take(count)
    {
        reply.map(10);
        reply.field("count").int(*count as i64);
        reply.field("reason").bulk(["auth", "command", "key", "channel"][*reason as usize]);
        reply.field("context").bulk(context);
        reply.field("object").bulk(object);
        reply.field("username").bulk(user);
        reply.field("age-seconds").double(cx.db.now().saturating_sub(*updated) as f64 / 1000.0);
        reply.field("client-info").bulk(client);
        reply.field("entry-id").int(*id as i64);
        reply.field("timestamp-created").int(*created as i64);
        reply.field("timestamp-last-updated").int(*updated as i64);
    }
    Ok(())
}
