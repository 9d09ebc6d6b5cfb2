//! The commands that steer snapshots and the append-only file, and the work behind them: `jobs`
//! writes the keyspace to files, `loading` fills it from them, and `state` is what both share.

pub(super) mod debug;
pub(super) mod dump;
pub(super) mod info;
mod jobs;
mod loading;
pub(super) mod migrate;
mod state;

pub use state::Persistence;

use self::state::{Job, Order};
use super::prelude::*;

const SLOW_ADMIN: u32 = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING;

pub const FAMILY: Family = Family {
    group: "server",
    categories: 0,
    commands: &[
        Command::new("save", 1, save)
            .flags(SLOW_ADMIN | NO_MULTI | ROAMS)
            .doc("", "Write a snapshot while all clients wait."),
        Command::new("bgsave", -1, bgsave)
            .flags(SLOW_ADMIN | ROAMS)
            .doc("[SCHEDULE]", "Write a snapshot in the background."),
        Command::new("bgrewriteaof", 1, bgrewriteaof)
            .flags(SLOW_ADMIN)
            .doc("", "Compact the append-only file in the background."),
        Command::new("lastsave", 1, lastsave)
            .flags(LOADING | STALE | FAST)
            .categories(category::ADMIN | category::DANGEROUS)
            .tips(UNREPEATABLE)
            .doc("", "Give the Unix time of the last snapshot."),
    ],
};

const ALREADY_SAVING: CommandError = error("ERR Background save already in progress");

fn save(cx: &mut Context, _: &mut Args) -> Outcome {
    if cx.server.persistence.jobs.lock().is_running(Job::Save) {
        return Err(ALREADY_SAVING);
    }
    cx.save_now().map_err(|cause| format!("ERR {cause}"))?;
    cx.reply.ok();
    Ok(())
}

fn bgsave(cx: &mut Context, args: &mut Args) -> Outcome {
    let may_wait = args.eat("SCHEDULE");
    args.end()?;
    // A snapshot that began inside a transaction would hold half of it.
    if cx.caller == Caller::Client && cx.begin_save() {
        cx.reply.status("Background saving started");
        return Ok(());
    }
    let mut jobs = cx.server.persistence.jobs.lock();
    if jobs.is_running(Job::Save) || (jobs.is_saving() && !may_wait) {
        return Err(ALREADY_SAVING);
    } else if cx.caller == Caller::Client && !may_wait {
        return Err(error(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to \
             schedule a BGSAVE whenever possible.",
        ));
    }
    jobs.saves.is_scheduled = true;
    cx.reply.status("Background saving scheduled");
    Ok(())
}

fn bgrewriteaof(cx: &mut Context, _: &mut Args) -> Outcome {
    let persistence = &cx.server.persistence;
    let mut jobs = persistence.jobs.lock();
    if jobs.is_running(Job::Rewrite) {
        return Err(error("ERR Background append only file rewriting already in progress"));
    } else if jobs.running.is_some() || cx.caller != Caller::Client {
        jobs.rewrites.is_scheduled = true;
        cx.reply.status("Background append only file rewriting scheduled");
    } else {
        persistence.start(&mut jobs, Order::Rewrite);
        cx.reply.status("Background append only file rewriting started");
    }
    Ok(())
}

fn lastsave(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.int((cx.server.persistence.jobs.lock().saved_at / 1000) as i64);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn one_job_runs_at_a_time() {
        transcript(
            r#"
            config rdb-key-save-delay 20000000
            SET k v         => OK
            BGSAVE now      => (error) ERR syntax error
            BGSAVE          => Background saving started
            BGSAVE SCHEDULE => (error) ERR Background save already in progress
            SAVE            => (error) ERR Background save already in progress
            BGREWRITEAOF    => Background append only file rewriting scheduled
            FLUSHALL        => OK
            INFO persistence => eventually "*rdb_bgsave_in_progress:0*aof_rewrite_in_progress:0*aof_rewrites:1*"
            SAVE            => OK
        "#,
        );
    }
}
