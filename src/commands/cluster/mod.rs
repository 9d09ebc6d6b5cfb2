//! `cluster-enabled emulated`: a cluster of one node, which owns every slot.

pub(super) mod slots;

use std::net::{Ipv4Addr, SocketAddr};

use self::slots::{SLOT_COUNT, slot_of};
use super::prelude::*;

const ANY_TIME: Flags = LOADING | STALE;
const LAST_SLOT: i64 = SLOT_COUNT as i64 - 1;

/// A subcommand that would change the cluster's shape.
const fn reshaping(name: &'static str, arity: i32, syntax: &'static str) -> Command {
    Command::new(name, arity, refuse).flags(ADMIN | STALE | NO_ASYNC_LOADING).doc(syntax, REFUSED)
}

const REFUSED: &str = "Refused: the one node always owns every slot.";

/// A subcommand that describes the cluster.
const fn describing(
    name: &'static str,
    handler: fn(&mut Context, &mut Args) -> Outcome,
    summary: &'static str,
) -> Command {
    Command::new(name, 2, handler).flags(ANY_TIME).tips(UNREPEATABLE).doc("", summary)
}

const fn replicas_of_node(name: &'static str) -> Command {
    Command::new(name, 3, |cx, args| check_node(cx, args).map(|()| cx.reply.array(0)))
        .flags(ADMIN | ANY_TIME)
        .tips(UNREPEATABLE)
        .doc("node-id", "List a node's replicas, of which there are none.")
}

const SUBCOMMANDS: &[Command] = &[
    describing("info", info, "Give the state of the cluster."),
    describing("nodes", nodes, "Describe the node in a line."),
    describing("shards", shards, "Describe the shard."),
    describing("slots", slot_ranges, "Say which node owns which slots."),
    describing("myid", id, "Give the node's ID.").tips(""),
    describing("myshardid", id, "Give the shard's ID."),
    describing("links", links, "List the links to other nodes, of which there are none."),
    replicas_of_node("replicas"),
    replicas_of_node("slaves"),
    Command::new("count-failure-reports", 3, |cx, args| {
        check_node(cx, args).map(|()| cx.reply.int(0))
    })
    .flags(ADMIN | ANY_TIME)
    .tips(UNREPEATABLE)
    .doc("node-id", "Count the reports that a node has failed."),
    Command::new("keyslot", 3, keyslot).flags(ANY_TIME).doc("key", "Give a key's slot."),
    Command::new("countkeysinslot", 3, count_keys)
        .flags(STALE | ROAMS)
        .doc("slot", "Count the keys in a slot."),
    Command::new("getkeysinslot", 4, get_keys)
        .flags(STALE | ROAMS)
        .tips(UNREPEATABLE)
        .doc("slot count", "List keys of a slot."),
    Command::new("slot-stats", -4, refuse)
        .flags(ANY_TIME)
        .tips("nondeterministic_output request_policy:all_shards")
        .doc("argument...", "Refused: no figures are kept by slot."),
    Command::new("reset", -2, refuse).flags(ADMIN | NO_SCRIPT | STALE).doc("[HARD|SOFT]", REFUSED),
    reshaping("addslots", -3, "slot..."),
    reshaping("addslotsrange", -4, "<start-slot end-slot>..."),
    reshaping("bumpepoch", 2, "").tips(UNREPEATABLE),
    reshaping("delslots", -3, "slot..."),
    reshaping("delslotsrange", -4, "<start-slot end-slot>..."),
    reshaping("failover", -2, "[FORCE|TAKEOVER]"),
    reshaping("flushslots", 2, ""),
    reshaping("forget", 3, "node-id"),
    reshaping("meet", -4, "ip port [cluster-bus-port]"),
    reshaping("migration", -4, "argument..."),
    reshaping("replicate", 3, "node-id"),
    reshaping("saveconfig", 2, ""),
    reshaping("set-config-epoch", 3, "config-epoch"),
    reshaping("setslot", -4, "slot state [node-id]"),
    reshaping("syncslots", -3, "argument...").tips(UNREPEATABLE),
];

pub const FAMILY: Family = Family {
    group: "cluster",
    categories: 0,
    commands: &[
        Command::container("cluster", SUBCOMMANDS).doc("", "Look at the emulated cluster."),
        Command::new("asking", 1, accept)
            .flags(FAST)
            .categories(category::CONNECTION)
            .doc("", "Follow a redirection. It changes nothing on one node."),
        Command::new("readonly", 1, accept)
            .flags(ANY_TIME | FAST)
            .categories(category::CONNECTION)
            .doc("", "Allow reads from a replica. It changes nothing on one node."),
        Command::new("readwrite", 1, accept)
            .flags(ANY_TIME | FAST)
            .categories(category::CONNECTION)
            .doc("", "Undo READONLY."),
    ],
};

pub const TRIMMING: Family = Family {
    group: "server",
    categories: category::KEYSPACE | category::DANGEROUS,
    commands: &[Command::write("trimslots", -5, refuse)
        .doc("RANGES numranges <startslot endslot>...", REFUSED)],
};

fn check_enabled(cx: &Context) -> Outcome {
    let disabled = error("ERR This instance has cluster support disabled");
    if cx.config.cluster_enabled { Ok(()) } else { Err(disabled) }
}

fn refuse(cx: &mut Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    let name = &args.command().full_name;
    Err(format!("ERR '{name}' is not supported: the cluster is emulated by one node").into())
}

fn accept(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx).map(|()| cx.reply.ok())
}

fn id(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx).map(|()| cx.reply.bulk(&cx.server.run_id))
}

fn links(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx).map(|()| cx.reply.array(0))
}

fn check_node(cx: &Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    match args.bytes()? {
        id if id == cx.server.run_id.as_bytes() => Ok(()),
        id => Err(CommandError::quoting("ERR Unknown node ", id, "")),
    }
}

/// Where the client is to find the node: as announced, or else where it has just found it.
fn address(cx: &Context) -> Outcome<(String, i64)> {
    check_enabled(cx)?;
    let (config, endpoints) = (&cx.config, &cx.client.handle.endpoints);
    let reached = endpoints.local.parse().unwrap_or((Ipv4Addr::LOCALHOST, config.port).into());
    let (ip, port) = (SocketAddr::ip(&reached).to_canonical().to_string(), reached.port());
    let host = match config.cluster_preferred_endpoint_type {
        "hostname" => &config.cluster_announce_hostname,
        _ => &config.cluster_announce_ip,
    };
    let announced_port = match port == config.tls_port {
        true => config.cluster_announce_tls_port,
        false => config.cluster_announce_port,
    };
    Ok((
        if host.is_empty() { ip } else { String::from_utf8_lossy(host).into() },
        if announced_port == 0 { port } else { announced_port }.into(),
    ))
}

fn info(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx)?;
    let counts = [
        ("cluster_slots_assigned", SLOT_COUNT),
        ("cluster_slots_ok", SLOT_COUNT),
        ("cluster_slots_pfail", 0),
        ("cluster_slots_fail", 0),
        ("cluster_known_nodes", 1),
        ("cluster_size", 1),
        ("cluster_current_epoch", 0),
        ("cluster_my_epoch", 0),
        ("cluster_stats_messages_sent", 0),
        ("cluster_stats_messages_received", 0),
        ("total_cluster_links_buffer_limit_exceeded", 0),
    ];
    let lines = counts.map(|(name, count)| format!("{name}:{count}\r\n")).concat();
    cx.reply.verbatim(b"txt", format!("cluster_state:ok\r\n{lines}"));
    Ok(())
}

fn nodes(cx: &mut Context, _: &mut Args) -> Outcome {
    let ((host, port), id) = (address(cx)?, &cx.server.run_id);
    let line = format!("{id} {host}:{port}@0 myself,master - 0 0 0 connected 0-{LAST_SLOT}\n");
    cx.reply.verbatim(b"txt", line);
    Ok(())
}

fn slot_ranges(cx: &mut Context, _: &mut Args) -> Outcome {
    let ((host, port), reply) = (address(cx)?, &mut cx.reply);
    reply.array(1);
    reply.array(3);
    reply.int(0);
    reply.int(LAST_SLOT);
    reply.array(4);
    reply.bulk(host);
    reply.int(port);
    reply.bulk(&cx.server.run_id);
    reply.map(0);
    Ok(())
}

fn shards(cx: &mut Context, _: &mut Args) -> Outcome {
    let ((host, port), reply) = (address(cx)?, &mut cx.reply);
    reply.array(1);
    reply.map(2);
    reply.field("slots").array(2);
    reply.int(0);
    reply.int(LAST_SLOT);
    reply.field("nodes").array(1);
    reply.map(7);
    reply.field("id").bulk(&cx.server.run_id);
    reply.field("port").int(port);
    reply.field("ip").bulk(&host);
    reply.field("endpoint").bulk(&host);
    reply.field("role").bulk("master");
    reply.field("replication-offset").int(0);
    reply.field("health").bulk("online");
    Ok(())
}

fn keyslot(cx: &mut Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    cx.reply.int(slot_of(args.bytes()?).into());
    Ok(())
}

/// Shows the keys of a slot until `visit` gives `false`. Nothing indexes them, so it scans all.
fn visit_slot(cx: &mut Context, slot: i64, mut visit: impl FnMut(&[u8]) -> bool) {
    let (mut cursor, mut wants_more) = (0, true);
    while wants_more {
        cursor = cx.db.scan(cursor, 1024, |item| {
            if wants_more && i64::from(slot_of(item.key())) == slot {
                wants_more = visit(item.key());
            }
        });
        wants_more &= cursor != 0;
    }
}

fn count_keys(cx: &mut Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    let (slot, mut count) = (args.int()?, 0);
    if !(0..=LAST_SLOT).contains(&slot) {
        return Err(error("ERR Invalid slot"));
    }
    visit_slot(cx, slot, |_| {
        count += 1;
        true
    });
    cx.reply.count(count);
    Ok(())
}

fn get_keys(cx: &mut Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    let (slot, limit, mut keys) = (args.int()?, args.int()?, Vec::new());
    if !(0..=LAST_SLOT).contains(&slot) || limit < 0 {
        return Err(error("ERR Invalid slot or number of keys"));
    }
    visit_slot(cx, slot, |key| {
        keys.push(key.to_vec());
        keys.len() < limit as usize
    });
    keys.truncate(limit as usize);
    cx.reply.bulks(keys);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::{larder_transcript, transcript};

    #[test]
    fn a_standalone_server_has_no_cluster() {
        transcript(
            "
            CLUSTER KEYSLOT a      => (error) ERR This instance has cluster support disabled
            READONLY               => (error) ERR This instance has cluster support disabled
            TRIMSLOTS RANGES 1 0 1 => (error) ERR This instance has cluster support disabled
            ",
        );
    }

    #[test]
    fn one_node_owns_every_slot() {
        larder_transcript(
            r#"
            config cluster-enabled emulated
            CLUSTER KEYSLOT 123456789       => 12739
            CLUSTER KEYSLOT x{123456789}{y} => 12739
            CLUSTER NODES                   => "* 127.0.0.1:* myself,master * 0-16383\n"
            INFO cluster                    => "*cluster_enabled:1*"
            MSET {a}1 v {a}2 v              => OK
            CLUSTER COUNTKEYSINSLOT 15495   => 2
            CLUSTER GETKEYSINSLOT 15495 5   => unordered ["{a}1", "{a}2"]
            CLUSTER GETKEYSINSLOT 15495 0   => []
            CLUSTER ADDSLOTS 1              => (error) ERR *not supported*
            SELECT 0                        => OK
            SELECT 1                        => (error) ERR SELECT is not allowed in cluster mode
            COPY {a}1 {a}3 DB 1             => (error) ERR DB index is out of range
            "#,
        );
    }

    #[test]
    fn a_unit_keeps_to_one_slot() {
        larder_transcript(
            r##"
            config cluster-enabled emulated
            MGET a b                   => (error) CROSSSLOT *
            MGET {}a {}b               => (error) CROSSSLOT *
            SORT a BY x*               => (error) ERR BY option of SORT denied*
            SORT a BY {a}* GET # GET {a}* => []
            MULTI                      => OK
            SET a 1                    => QUEUED
            SET b 1                    => QUEUED
            EXEC                       => (error) CROSSSLOT *
            GET a                      => (nil)
            EVAL "return redis.call('get','b')" 1 a        => (nil)
            EVAL "#!lua\nreturn redis.call('get','b')" 1 a => (error) ERR Script attempted to access keys*
            EVAL "return redis.call('mget','a','b')" 0     => (error) ERR Command 'mget' in script*
            EVAL "#!lua flags=no-cluster\nreturn 1" 0      => (error) ERR Can not run script on cluster*
            "##,
        );
    }
}
