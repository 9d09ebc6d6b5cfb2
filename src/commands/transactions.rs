//! `MULTI`, `EXEC` and `WATCH`.

use std::cell::Cell;
use std::mem;

use larder_resp::Request;

use super::prelude::*;
use super::table::Locking;
use crate::keyspace::{Busy, Watch};

const CONTROL: Flags = NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY;

pub const FAMILY: Family = Family {
    group: "transactions",
    categories: category::TRANSACTION,
    commands: &[
        Command::new("multi", 1, multi)
            .flags(CONTROL | NOT_QUEUED)
            .doc("", "Start queueing commands."),
        Command::new("exec", 1, exec)
            .flags(NO_SCRIPT | LOADING | STALE | SKIP_SLOWLOG | NOT_QUEUED)
            .doc("", "Run the queued commands as one, unless a watched key has changed."),
        Command::new("discard", 1, discard)
            .flags(CONTROL | NOT_QUEUED)
            .doc("", "Drop the queued commands."),
        Command::new("watch", -2, watch)
            .flags(CONTROL | NOT_QUEUED)
            .keys(KeySpec::all_from(1, RO))
            .doc("key...", "Make the next EXEC fail if any of these keys changes first."),
        Command::new("unwatch", 1, unwatch).flags(CONTROL).doc("", "Stop watching all keys."),
    ],
};

pub struct Transaction {
    /// The words of all queued commands, one after another.
    words: Request,
    /// One for each word; see [`Args`].
    hashes: Vec<Cell<u64>>,
    /// Each command's id, and where its words end.
    commands: Vec<(usize, usize)>,
    /// The flags that any of the commands has, and those that all have.
    pub any_flags: Flags,
    pub all_flags: Flags,
    pub bytes: usize,
    is_aborted: bool,
}

impl Transaction {
    fn new() -> Self {
        Self {
            // Room for a usual transaction, which would otherwise grow several times.
            words: Request::with_capacity(16, 256),
            hashes: Vec::with_capacity(16),
            commands: Vec::with_capacity(8),
            any_flags: 0,
            all_flags: !0,
            bytes: 0,
            is_aborted: false,
        }
    }

    pub fn len(&self) -> usize {
        self.commands.len()
    }

    pub fn abort(&mut self) {
        self.is_aborted = true;
    }

    pub(super) fn requests<'a>(
        &'a self,
        server: &'a super::Instance,
    ) -> impl Iterator<Item = Args<'a>> {
        let mut start = 0;
        self.commands.iter().map(move |&(id, end)| {
            let words = mem::replace(&mut start, end)..end;
            let (spans, hashes) = (&self.words.spans()[words.clone()], &self.hashes[words]);
            Args::new(&server.keyspace, self.words.bytes(), spans, hashes)
                .calling(&server.commands.all()[id])
        })
    }
}

pub(super) fn queue(cx: &mut Context, args: &Args) {
    if let Some(transaction) =
        cx.client.modes.transaction.as_mut().filter(|transaction| !transaction.is_aborted)
    {
        args.words().for_each(|word| transaction.words.push(word));
        transaction.hashes.extend_from_slice(args.hashes());
        transaction.hashes.resize(transaction.words.spans().len(), Cell::new(0));
        transaction.commands.push((args.command().id, transaction.words.spans().len()));
        transaction.any_flags |= super::scripting::flags_of(cx.server, args);
        transaction.all_flags &= args.command().flags;
        transaction.bytes = transaction.words.bytes().len()
            + size_of_val(transaction.words.spans())
            + size_of_val(&*transaction.hashes);
    }
    cx.reply.raw(b"+QUEUED\r\n");
}

/// Starts the unit in which `EXEC` runs.
pub(super) fn lock(cx: &mut Context) -> Result<(), Busy> {
    let mut keys: Vec<Key> = cx.client.watches.iter().map(Watch::key).collect();
    for args in
        cx.client.modes.transaction.iter().flat_map(|transaction| transaction.requests(cx.server))
    {
        match args.command().locking {
            Locking::Roam => return cx.db.roam(),
            Locking::Nothing => {}
            _ => _ = args.command().visit_keys(&args, |index, _| keys.push(args.key_at(index))),
        }
    }
    cx.db.lock_keys(&keys)
}

/// Drops the transaction and the watches. The unit must hold nothing.
pub(super) fn discard_all(cx: &mut Context) {
    cx.client.modes.transaction = None;
    end_watches(cx);
}

fn end_watches(cx: &mut Context) {
    let client = &mut *cx.client;
    client.has_lost_watch = false;
    client.stale_watches.append(&mut client.watches);
    // What a busy script keeps from being given back now goes with the next watches, or the client.
    if cx.caller == Caller::Client {
        let _ = cx.release_stale_watches();
    }
}

impl Context<'_> {
    pub(super) fn release_stale_watches(&mut self) -> Result<(), Busy> {
        if !self.client.stale_watches.is_empty() {
            self.db
                .lock_keys(&self.client.stale_watches.iter().map(Watch::key).collect::<Vec<_>>())?;
            self.client.stale_watches.drain(..).for_each(|watch| _ = self.db.unwatch(&watch));
            self.finish_unit();
        }
        Ok(())
    }
}

fn multi(cx: &mut Context, _: &mut Args) -> Outcome {
    if cx.client.modes.transaction.is_some() {
        return Err(error("ERR MULTI calls can not be nested"));
    }
    cx.client.modes.transaction = Some(Transaction::new());
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context, _: &mut Args) -> Outcome {
    let transaction = cx.client.modes.transaction.take().ok_or(error("ERR EXEC without MULTI"))?;
    let mut is_intact = !mem::take(&mut cx.client.has_lost_watch);
    cx.client.watches.drain(..).for_each(|watch| is_intact &= cx.db.unwatch(&watch));
    if transaction.is_aborted {
        return Err(error("EXECABORT Transaction discarded because of previous errors."));
    }
    if is_intact {
        cx.reply.array(transaction.len());
        cx.as_caller(Caller::Transaction, |cx| {
            for mut args in transaction.requests(cx.server) {
                if cx.passes_permission_check(&args) {
                    cx.call(&mut args);
                }
            }
        });
        cx.db.log_nothing();
    } else {
        cx.reply.null_array();
    }
    Ok(())
}

fn discard(cx: &mut Context, _: &mut Args) -> Outcome {
    if cx.client.modes.transaction.is_none() {
        return Err(error("ERR DISCARD without MULTI"));
    }
    discard_all(cx);
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut Context, args: &mut Args) -> Outcome {
    if cx.client.modes.transaction.is_some() {
        return Err(error("ERR WATCH inside MULTI is not allowed"));
    }
    let keys = args.keys(args.remaining())?;
    if cx.db.lock_keys(&keys).is_ok() {
        for key in keys {
            let db = cx.db.selected;
            let is_same = |watch: &Watch| {
                watch.key().hash == key.hash && watch.db == db && watch.key().bytes == key.bytes
            };
            if !cx.db.is_watched(key) || !cx.client.watches.iter().any(is_same) {
                cx.client.watches.push(cx.db.watch(key));
            }
        }
    } else {
        // The busy script that holds the keys may well be changing them.
        cx.client.has_lost_watch = true;
    }
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context, _: &mut Args) -> Outcome {
    end_watches(cx);
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn an_error_while_queueing_aborts_and_one_while_running_does_not() {
        transcript(
            r#"
            MULTI        => OK
            SET a 1      => QUEUED
            GET          => (error) ERR wrong number*
            EXEC         => (error) EXECABORT *
            MULTI        => OK
            SET a x      => QUEUED
            INCR a       => QUEUED
            SELECT 1     => QUEUED
            EXEC         => [OK, (error) ERR value is not an integer*, OK]
            EXISTS a     => 0
            "#,
        );
    }

    #[test]
    fn expiry_voids_a_watch_only_if_the_key_was_alive_for_it() {
        transcript(
            r#"
            DEBUG SET-ACTIVE-EXPIRE 0 => OK
            SET stale v PX 1          => OK
            sleep 5
            SELECT 1                  => OK
            WATCH stale               => OK
            SWAPDB 0 1                => OK
            MULTI                     => OK
            EXEC                      => []
            SET live v                => OK
            WATCH live                => OK
            bob: SELECT 1             => OK
            bob: PEXPIRE live 1       => 1
            MULTI                     => OK
            EXEC                      => (nil)
            "#,
        );
    }
}
