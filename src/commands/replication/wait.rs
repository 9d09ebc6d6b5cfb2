//! `WAIT` and `WAITAOF`: waiting until the caller's own writes are safe.

use std::sync::atomic::Ordering::SeqCst;

use crate::commands::prelude::*;
use crate::keyspace::{Gate, Replica};

const TIPS: &str = "request_policy:all_shards response_policy:agg_min";

pub const FAMILY: Family = Family {
    group: "generic",
    categories: category::CONNECTION,
    commands: &[
        Command::new("wait", 3, wait)
            .flags(BLOCKING)
            .tips(TIPS)
            .doc("numreplicas timeout", "Wait until replicas have this client's writes."),
        Command::new("waitaof", 4, waitaof).flags(BLOCKING).tips(TIPS).doc(
            "numlocal numreplicas timeout",
            "Wait until this client's writes are synced to append-only files.",
        ),
    ],
};

fn wait(cx: &mut Context, args: &mut Args) -> Outcome {
    if cx.is_replica() {
        return Err(error(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
             configured to be writable (which is not the default) writes to replicas are just local and are not \
             propagated.",
        ));
    }
    let (wanted, deadline) = (args.int()?, cx.timeout_in_millis(args)?);
    let count_replicas = await_replicas(cx, wanted, |replica| replica.applied);
    answer_or_wait(cx, deadline, move |cx, is_last_chance| {
        let count = count_replicas(cx);
        (is_last_chance || count >= wanted).then(|| cx.reply.int(count)).is_some()
    });
    Ok(())
}

fn waitaof(cx: &mut Context, args: &mut Args) -> Outcome {
    let needs_local = args.int_in(0..=1)? == 1;
    let replicas = args.int_in_or(0..=i64::MAX, NOT_POSITIVE)?;
    let deadline = cx.timeout_in_millis(args)?;
    if cx.is_replica() {
        return Err(error(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.",
        ));
    }
    let offset = cx.db.last_write.journal;
    let count_replicas = await_replicas(cx, replicas, |replica| replica.synced);
    let answer = move |cx: &mut Context, is_last_chance: bool| {
        if needs_local && !cx.config.appendonly {
            cx.reply_error(&error(
                "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
            ));
            return true;
        }
        let is_synced = cx.server.persistence.log.has_synced(offset);
        let count = count_replicas(cx);
        let is_over = is_last_chance || (count >= replicas && (is_synced || !needs_local));
        if is_over {
            cx.reply.array(2);
            cx.reply.flag(is_synced);
            cx.reply.int(count);
        }
        is_over
    };
    answer_or_wait(cx, deadline, answer);
    Ok(())
}

fn answer_or_wait(
    cx: &mut Context,
    deadline: Option<u64>,
    answer: impl Fn(&mut Context, bool) -> bool + Send + 'static,
) {
    let is_last_chance = !cx.can_block();
    if !answer(cx, is_last_chance) {
        cx.wait_until(deadline, answer);
    }
}

/// Gives a way to count the replicas whose `progress` covers the client's writes. If they are
/// fewer than `wanted`, all are asked to report.
fn await_replicas(
    cx: &Context,
    wanted: i64,
    progress: fn(&Replica) -> Option<u64>,
) -> impl Fn(&Context) -> i64 + Send + use<> {
    let (keyspace, replication) = (&cx.server.keyspace, &cx.server.replication);
    let (end, term) = (keyspace.journal.feed().offset, replication.term());
    // The last write may belong to a longer history, which a full sync has replaced.
    let offset = cx.db.last_write.stream.min(end);
    let count = move |cx: &Context| {
        let is_same_history = cx.server.replication.term() == term;
        let feed = cx.server.keyspace.journal.feed();
        feed.count_online(|replica| is_same_history && progress(replica) >= Some(offset)) as i64
    };
    // While writes wait, the offset must stand still. Replicas report each second anyway.
    if cx.can_block()
        && count(cx) < wanted
        && !keyspace.gates.closed().intersects(Gate::NO_WRITES_YET)
        && replication.asked_up_to.load(SeqCst) < offset
    {
        cx.ask_for_acknowledgements();
    }
    count
}

impl Context<'_> {
    pub(super) fn ask_for_acknowledgements(&self) {
        let journal = &self.server.keyspace.journal;
        let end = journal.feed().offset;
        self.server.replication.asked_up_to.fetch_max(end, SeqCst);
        journal.signal_replicas(&[b"REPLCONF", b"GETACK", b"*"]);
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn waitaof_waits_for_the_sync() {
        transcript(
            r#"
            WAITAOF 1 0 0   => (error) ERR WAITAOF cannot be used*
            WAITAOF 2 0 0   => (error) ERR value is out of range*
            WAITAOF 0 1 5   => [0, 0]
            CONFIG SET appendonly yes appendfsync no => OK
            INFO persistence => eventually "*aof_rewrite_in_progress:0*"
            SET k v         => OK
            WAITAOF 1 0 5   => [0, 0]
            bob: WAITAOF 1 0 5 => [1, 0]
            CONFIG SET appendfsync always => OK
            SET k w         => OK
            WAITAOF 1 0 0   => [1, 0]
        "#,
        );
    }
}
