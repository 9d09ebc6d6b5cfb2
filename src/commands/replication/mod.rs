//! A server's role in Redis's replication protocol, and its service to replicas. The stream itself
//! is in `keyspace::feed`, and a replica's side of it in `crate::replica`.

mod drain;
mod failover;
mod handshake;
pub(super) mod info;
mod local_keys;
mod state;
mod transfer;
mod upkeep;
pub(super) mod wait;

pub(super) use state::apply_config;
pub use state::{Address, Phase, Replication};

use super::prelude::*;
use crate::keyspace::Gate;

const SYNCING: Flags = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI | ROAMS;

const fn following(name: &'static str) -> Command {
    Command::new(name, 3, replicaof)
        .flags(ADMIN | NO_SCRIPT | STALE | NO_ASYNC_LOADING | ROAMS)
        .doc("host port", "Follow a master or, with NO ONE, become one.")
}

pub const FAMILY: Family = Family {
    group: "server",
    categories: 0,
    commands: &[
        following("replicaof"),
        following("slaveof"),
        Command::new("role", 1, info::role)
            .flags(NO_SCRIPT | LOADING | STALE | FAST)
            .categories(category::ADMIN | category::DANGEROUS)
            .doc("", "Say whether this is a master or a replica, and how far it has got."),
        Command::new("sync", 1, handshake::sync)
            .flags(SYNCING)
            .doc("", "Ask for a snapshot and all later writes."),
        Command::new("psync", -3, handshake::psync).flags(SYNCING).doc(
            "replicationid offset",
            "Ask for the writes from an offset on, or else for a snapshot.",
        ),
        Command::new("replconf", -1, handshake::replconf)
            .flags(ADMIN | NO_SCRIPT | LOADING | STALE | ALLOW_BUSY)
            .doc("[<option value>...]", "Tell a master about its replica."),
        Command::new("failover", -1, failover::failover)
            .flags(ADMIN | NO_SCRIPT | STALE | ROAMS)
            .doc(
                "[TO host port] [FORCE] [ABORT] [TIMEOUT milliseconds]",
                "Exchange roles with a replica, losing no write.",
            ),
    ],
};

fn address(args: &mut Args, bad_port: CommandError) -> Outcome<Address> {
    let host = String::from_utf8_lossy(args.bytes()?).into();
    Ok(Address { host, port: args.int_in_or(0..=u16::MAX.into(), bad_port)? as u16 })
}

fn replicaof(cx: &mut Context, args: &mut Args) -> Outcome {
    if cx.config.cluster_enabled {
        return Err(error("ERR REPLICAOF not allowed in cluster mode."));
    } else if cx.server.keyspace.gates.closed().contains(Gate::FAILING_OVER) {
        return Err(error("ERR REPLICAOF not allowed while failing over."));
    }
    let present = cx.server.replication.role.lock().master.clone();
    let mut words = args.clone();
    if words.eat("NO") && words.eat("ONE") {
        if present.is_some() {
            cx.change_role(None);
        }
    } else if cx.client.is_replica {
        return Err(error("ERR Command is not valid when client is a replica."));
    } else {
        let address = address(args, error("ERR Invalid master port"))?;
        if present.is_some_and(|it| it.address == address && !matches!(it.phase, Phase::Stopped(_)))
        {
            cx.reply.status("OK Already connected to specified master");
            return Ok(());
        }
        cx.change_role(Some(address));
    }
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_master_without_replicas() {
        transcript(
            r#"
            ROLE               => ["master", 0, []]
            WAIT 0 0           => 0
            WAIT 1 5           => 0
            REPLICAOF NO ONE   => OK
            REPLICAOF a b      => (error) ERR Invalid master port
            REPLCONF a         => (error) ERR syntax error
            REPLCONF a b       => (error) ERR Unrecognized REPLCONF option: a
            REPLCONF rdb-filter-only keys => (error) ERR Unsupported rdb-filter-only option: keys
            FAILOVER           => (error) ERR FAILOVER requires connected replicas.
            SHUTDOWN ABORT     => (error) ERR No shutdown in progress.
            FAILOVER ABORT     => (error) ERR No failover in progress.
            CONFIG SET min-replicas-to-write 1 => OK
            SET k v            => (error) NOREPLICAS Not enough good replicas to write.
            EVAL "return redis.call('set', 'k', 'v')" 0 => (error) NOREPLICAS *
            GET k              => (nil)
            "#,
        );
    }
}
