//! The server's time, and its end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::commands::prelude::*;
use crate::config::ShutdownFlags;
use crate::keyspace::Gate;

const FAILED: CommandError = error("ERR Errors trying to SHUTDOWN. Check logs.");

pub const FAMILY: Family = super::family(&[
    Command::new("time", 1, time)
        .flags(LOADING | STALE | FAST)
        .tips(UNREPEATABLE)
        .doc("", "Give the Unix time, in seconds and microseconds."),
    Command::new("shutdown", -1, shutdown)
        .flags(super::ANY_TIME | NO_MULTI | ALLOW_BUSY)
        .doc("[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]", "Save as configured, and stop the server."),
    Command::read("lolwut", -1, lolwut)
        .flags(FAST)
        .doc("[VERSION version]", "Give the version, with a picture."),
]);

fn lolwut(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.remaining() > 1 && args.eat("VERSION") {
        args.int()?;
    }
    let shelf = " [=]  [==]  [=]  [===]\n |_|  |__|  |_|  |___|\n=======================";
    cx.reply.verbatim(
        b"txt",
        format!(
            "{shelf}\nLarder {}, Redis ver. {}\n",
            env!("CARGO_PKG_VERSION"),
            crate::REDIS_VERSION
        ),
    );
    Ok(())
}

fn time(cx: &mut Context, _: &mut Args) -> Outcome {
    // Time stands still within a transaction or script.
    let micros = if cx.caller == Caller::Client {
        cx.server.keyspace.clock.unix_micros()
    } else {
        cx.db.now() * 1000
    };
    cx.reply.array(2);
    cx.reply.bulk_int(micros / 1_000_000);
    cx.reply.bulk_int(micros % 1_000_000);
    Ok(())
}

fn shutdown(cx: &mut Context, args: &mut Args) -> Outcome {
    let (mut flags, mut aborts) = (ShutdownFlags::empty(), false);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"ABORT" => aborts = true,
            name => {
                flags |=
                    str::from_utf8(name).ok().and_then(ShutdownFlags::from_name).ok_or(SYNTAX)?
            }
        }
    }
    if flags.contains(ShutdownFlags::SAVE | ShutdownFlags::NOSAVE) || (aborts && !flags.is_empty())
    {
        return Err(SYNTAX);
    }
    if aborts {
        return cx.abort_drain().map(|()| cx.reply.ok());
    }
    if let Some(has_failed) = cx.shut_down(flags)? {
        cx.wait_until(None, move |cx, is_cut_off| {
            (is_cut_off || has_failed.load(SeqCst)).then(|| cx.reply_error(&FAILED)).is_some()
        });
    }
    Ok(())
}

impl Context<'_> {
    /// Stops the server. If that has to wait for replicas, gives a flag that is raised should it
    /// then fail or be aborted. The unit must hold nothing.
    pub fn shut_down(&mut self, flags: ShutdownFlags) -> Outcome<Option<Arc<AtomicBool>>> {
        self.server.log.warning("User requested shutdown...");
        match self.begin_drain(flags) {
            Some(has_failed) => Ok(Some(has_failed)),
            None => self.stop_now(flags).map(|()| None),
        }
    }

    /// Saves as `flags` and the configuration say, and ends the threads.
    pub(in crate::commands) fn stop_now(&mut self, flags: ShutdownFlags) -> Outcome {
        let server = self.server;
        match self.db.roam() {
            // With every shard held, no write is under way, and the gate keeps out any other.
            Ok(()) => self.db.lock_all(),
            Err(busy) if !flags.contains(ShutdownFlags::NOSAVE) => return Err(busy.into()),
            Err(_) => {}
        }
        let is_under_way = server.keyspace.gates.closed().contains(Gate::STOPPING);
        server.keyspace.gates.set(Gate::STOPPING, true);
        self.db.finish();
        if is_under_way {
            return Ok(());
        }
        self.refresh();
        self.report_lagging_replicas();
        if !self.persist_for_shutdown(flags) && !flags.contains(ShutdownFlags::FORCE) {
            server.log.warning("Errors trying to shut down the server, which goes on");
            self.cancel_drain();
            server.keyspace.gates.set(Gate::STOPPING, false);
            return Err(FAILED);
        }
        server.log.warning("Larder is now ready to exit, bye bye...");
        server.stop();
        Ok(())
    }
}
