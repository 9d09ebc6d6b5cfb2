//! Replication's commands, for a master that has no replicas.

use super::prelude::*;
use super::table::Flags;

const SYNCING: Flags = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI;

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
        Command::new("role", 1, role)
            .flags(NO_SCRIPT | LOADING | STALE | FAST)
            .categories(category::ADMIN | category::DANGEROUS)
            .doc("", "Say whether this is a master or a replica, and how far it has got."),
        Command::new("sync", 1, refuse)
            .flags(SYNCING)
            .doc("", "Ask for a snapshot and all later writes."),
        Command::new("psync", -3, refuse).flags(SYNCING).doc(
            "replicationid offset",
            "Ask for the writes from an offset on, or else for a snapshot.",
        ),
        Command::new("replconf", -1, refuse)
            .flags(ADMIN | NO_SCRIPT | LOADING | STALE | ALLOW_BUSY)
            .doc("[<option value>...]", "Tell a master about its replica."),
        Command::new("failover", -1, refuse).flags(ADMIN | NO_SCRIPT | STALE | ROAMS).doc(
            "[TO host port] [FORCE] [ABORT] [TIMEOUT milliseconds]",
            "Exchange roles with a replica, losing no write.",
        ),
    ],
};

pub const WAITING: Family = Family {
    group: "generic",
    categories: category::CONNECTION,
    commands: &[Command::new("wait", 3, wait)
        .flags(BLOCKING)
        .tips("request_policy:all_shards response_policy:agg_min")
        .doc("numreplicas timeout", "Wait until replicas have the earlier writes.")],
};

const UNSUPPORTED: CommandError = error("ERR this version of Larder does not replicate");

fn refuse(_: &mut Context, _: &mut Args) -> Outcome {
    Err(UNSUPPORTED)
}

fn replicaof(cx: &mut Context, args: &mut Args) -> Outcome {
    (args.eat("NO") && args.eat("ONE")).then(|| cx.reply.ok()).ok_or(UNSUPPORTED)
}

fn role(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.array(3);
    cx.reply.field("master").int(0);
    cx.reply.array(0);
    Ok(())
}

fn wait(cx: &mut Context, args: &mut Args) -> Outcome {
    let (wanted, deadline) = (args.int()?, cx.timeout_in_millis(args)?);
    if wanted <= 0 || !cx.can_block() {
        cx.reply.int(0);
    } else {
        cx.wait_until(deadline, |cx, is_over| is_over.then(|| cx.reply.int(0)).is_some());
    }
    Ok(())
}
