//! `ROLE` and `INFO replication`.

use super::state::{Master, Phase, is_prompt};
use crate::commands::admin::info::Report;
use crate::commands::prelude::*;
use crate::keyspace::{Gate, Stage};

pub(super) fn role(cx: &mut Context, _: &mut Args) -> Outcome {
    let master = cx.server.replication.role.lock().master.clone();
    let (feed, reply) = (cx.server.keyspace.journal.feed(), &mut cx.reply);
    if let Some(Master { address, phase, .. }) = master {
        reply.array(5);
        reply.field("slave").bulk(address.host);
        reply.int(address.port.into());
        reply.bulk(match phase {
            Phase::Down | Phase::Stopped(_) => "connect",
            Phase::Connecting => "connecting",
            Phase::Handshake => "handshake",
            Phase::Syncing => "sync",
            Phase::Up => "connected",
        });
        reply.int(if phase == Phase::Up { feed.offset as i64 } else { -1 });
        return Ok(());
    }
    reply.array(3);
    reply.field("master").int(feed.offset as i64);
    reply.array(feed.count_online(|_| true));
    for replica in feed.replicas.iter().filter(|replica| replica.is_online()) {
        reply.array(3);
        reply.bulk(&replica.host);
        reply.bulk_int(replica.port);
        reply.bulk_int(replica.applied.unwrap_or(0));
    }
    Ok(())
}

fn describe_link(cx: &Context, master: &Master, offset: u64, report: &mut Report) {
    let (config, is_up) = (&cx.config, master.phase == Phase::Up);
    let age =
        |since: Option<std::time::Instant>| since.map_or(-1, |it| it.elapsed().as_secs() as i64);
    report.field("master_host", &master.address.host);
    report.field("master_port", master.address.port);
    report.field("master_link_status", if is_up { "up" } else { "down" });
    report.field("master_last_io_seconds_ago", age(is_up.then_some(master.heard_at)));
    report.field("master_sync_in_progress", u8::from(master.phase == Phase::Syncing));
    report.field("slave_read_repl_offset", offset);
    report.field("slave_repl_offset", offset);
    if !is_up {
        report.field("master_link_down_since_seconds", age(master.lost_at));
    }
    if let Phase::Stopped(cause) = &master.phase {
        report.field("master_link_stopped", cause);
        // Sentinel never promotes a replica of priority 0.
        report.field("slave_priority", 0);
    } else {
        report.field("slave_priority", config.replica_priority);
    }
    report.field("slave_read_only", u8::from(config.replica_read_only));
    report.field("replica_announced", u8::from(config.replica_announced));
}

/// Adds to `INFO memory`, and gives the bytes in replicas' connections.
pub fn memory(cx: &Context, report: &mut Report) -> usize {
    let feed = cx.server.keyspace.journal.feed();
    let backlog = feed.backlog.as_ref().map_or(0, |backlog| backlog.capacity());
    let (mut unsent, mut waiting) = (0, 0);
    for replica in &feed.replicas {
        unsent += replica.client.profile.lock().buffer_bytes();
        if let Stage::Syncing { held, .. } = &replica.stage {
            waiting += held.len();
        }
    }
    report.field("mem_replication_backlog", backlog);
    report.field("mem_total_replication_buffers", backlog + unsent + waiting);
    report.field("mem_clients_slaves", unsent + waiting);
    unsent
}

pub fn section(cx: &mut Context, report: &mut Report) {
    let master = cx.server.replication.role.lock().master.clone();
    let (keyspace, config) = (&cx.server.keyspace, &cx.config);
    let feed = keyspace.journal.feed();
    report.field("role", if master.is_some() { "slave" } else { "master" });
    if let Some(master) = &master {
        describe_link(cx, master, feed.offset, report);
    }
    report.field("connected_slaves", feed.replicas.len());
    if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
        report.field("min_slaves_good_slaves", feed.count_online(|it| is_prompt(it, config)));
    }
    for (index, replica) in feed.replicas.iter().enumerate() {
        let (state, lag) = match replica.stage {
            Stage::Waiting => ("wait_bgsave", 0),
            Stage::Syncing { .. } => ("send_bulk", 0),
            Stage::Online => ("online", replica.heard_at.elapsed().as_secs()),
        };
        let (host, port, offset) = (&replica.host, replica.port, replica.applied.unwrap_or(0));
        report.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    let failover = match keyspace.gates.closed().contains(Gate::FAILING_OVER) {
        false => "no-failover",
        true if master.is_some() => "failover-in-progress",
        true => "waiting-for-sync",
    };
    let former = feed.former.clone().map(|(id, end)| (id, end as i64 + 1));
    let (former_id, former_end) = former.unwrap_or_else(|| ("0".repeat(40), -1));
    let held = feed.backlog.as_ref().map(|backlog| backlog.len() as u64);
    report.field("master_failover_state", failover);
    report.field("master_replid", &feed.id);
    report.field("master_replid2", former_id);
    report.field("master_repl_offset", feed.offset);
    report.field("second_repl_offset", former_end);
    report.field("repl_backlog_active", u8::from(held.is_some()));
    report.field("repl_backlog_size", config.repl_backlog_size);
    report.field("repl_backlog_first_byte_offset", held.map_or(0, |held| feed.offset - held + 1));
    report.field("repl_backlog_histlen", held.unwrap_or(0));
}
