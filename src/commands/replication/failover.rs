//! `FAILOVER`: writes wait until a replica has them all, and then the two exchange roles.

use std::time::{Duration, Instant};

use super::state::Address;
use crate::commands::prelude::*;
use crate::keyspace::{Gate, Replica};

#[derive(Clone)]
pub(super) struct Failover {
    target: Option<Address>,
    deadline: Option<Instant>,
    is_forced: bool,
}

fn address_of(replica: &Replica) -> Address {
    Address { host: replica.host.clone(), port: replica.port }
}

pub(super) fn failover(cx: &mut Context, args: &mut Args) -> Outcome {
    if cx.config.cluster_enabled {
        return Err(error(
            "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
        ));
    }
    let (keyspace, role) = (&cx.server.keyspace, &cx.server.replication.role);
    let is_under_way = role.lock().failover.is_some();
    if args.remaining() == 1 && args.eat("ABORT") {
        if !is_under_way {
            return Err(error("ERR No failover in progress."));
        }
        cx.abort_failover("it was aborted by hand");
        cx.reply.ok();
        return Ok(());
    }
    let (mut target, mut timeout, mut is_forced) = (None, None, false);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"TO" if target.is_none() => target = Some(super::address(args, NOT_INTEGER)?),
            b"FORCE" if !is_forced => is_forced = true,
            b"TIMEOUT" if timeout.is_none() => match args.int()? {
                ..=0 => return Err(error("ERR FAILOVER timeout must be greater than 0")),
                millis => timeout = Some(Duration::from_millis(millis as u64)),
            },
            _ => return Err(SYNTAX),
        }
    }
    let feed = keyspace.journal.feed();
    let chosen =
        target.as_ref().map(|target| feed.replicas.iter().find(|it| address_of(it) == *target));
    match chosen {
        _ if is_under_way => Err("ERR FAILOVER already in progress."),
        _ if cx.is_replica() => Err("ERR FAILOVER is not valid when server is a replica."),
        _ if feed.replicas.is_empty() => Err("ERR FAILOVER requires connected replicas."),
        _ if is_forced && (timeout.is_none() || target.is_none()) => {
            Err("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")
        }
        Some(None) => Err("ERR FAILOVER target HOST and PORT is not a replica."),
        Some(Some(replica)) if !replica.is_online() => {
            Err("ERR FAILOVER target replica is not online.")
        }
        _ => Ok(()),
    }
    .map_err(error)?;
    drop(feed);
    cx.db.lock_all();
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    role.lock().failover = Some(Failover { target, deadline, is_forced });
    keyspace.gates.set(Gate::FAILING_OVER, true);
    cx.reply.ok();
    Ok(())
}

impl Context<'_> {
    /// Steps down once a replica has caught up. The unit must hold nothing.
    pub(super) fn advance_failover(&mut self) {
        let (keyspace, role) = (&self.server.keyspace, &self.server.replication.role);
        if !keyspace.gates.closed().contains(Gate::FAILING_OVER) || self.db.roam().is_err() {
            return;
        }
        let waiting = role.lock().failover.clone().filter(|_| !self.is_replica());
        if let Some(Failover { target, deadline, is_forced }) = waiting {
            let feed = keyspace.journal.feed();
            let level =
                feed.replicas.iter().filter(|it| it.is_online() && it.applied == Some(feed.offset));
            let ready =
                level.map(address_of).find(|at| target.as_ref().is_none_or(|target| target == at));
            drop(feed);
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            match ready.or(target.filter(|_| is_late && is_forced)) {
                Some(successor) => self.change_role(Some(successor)),
                None if is_late => self.abort_failover("no replica caught up in time"),
                None => {}
            }
        }
        self.db.finish();
    }

    /// The unit must be roaming.
    pub fn abort_failover(&mut self, cause: &str) {
        self.server.log.warning(format_args!("FAILOVER is called off: {cause}"));
        if self.is_replica() {
            self.change_role(None);
        }
        self.end_failover();
    }

    pub fn end_failover(&self) {
        self.server.replication.role.lock().failover = None;
        self.server.keyspace.gates.set(Gate::FAILING_OVER, false);
        self.server.clients.wake_workers();
    }
}
