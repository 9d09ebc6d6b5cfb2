//! The `DEBUG` subcommands that exercise persistence.

use crate::commands::prelude::*;
use crate::keyspace::Gate;

/// `DEBUG RELOAD [MERGE] [NOFLUSH] [NOSAVE]`
pub fn reload(cx: &mut Context, args: &mut Args) -> Outcome {
    let (mut merges, mut flushes, mut saves) = (false, true, true);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"MERGE" => merges = true,
            b"NOFLUSH" => flushes = false,
            b"NOSAVE" => saves = false,
            _ => {
                return Err(error(
                    "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.",
                ));
            }
        }
    }
    check_loaded(cx)?;
    if saves {
        cx.save_now().map_err(|cause| format!("ERR {cause}"))?;
    }
    load_again(cx, flushes, |cx| {
        cx.reload(false, merges)
            .map_err(|cause| format!("ERR Error trying to load the RDB dump: {cause}"))
    })
}

/// `DEBUG LOADAOF`
pub fn load_aof(cx: &mut Context, _: &mut Args) -> Outcome {
    check_loaded(cx)?;
    cx.db.lock_all();
    cx.db.commit();
    cx.server
        .persistence
        .log
        .settle(&cx.server.keyspace)
        .map_err(|cause| format!("ERR {cause}"))?;
    if cx.config.appendonly && cx.server.persistence.log.needs_rewrite() {
        return Err(error("ERR The AOF is still being created"));
    }
    load_again(cx, true, |cx| {
        cx.reload(true, false)
            .map_err(|cause| format!("ERR Error trying to load the AOF files: {cause}"))
    })
}

fn check_loaded(cx: &Context) -> Outcome {
    if cx.server.keyspace.gates.closed().contains(Gate::LOADING) {
        Err(STILL_LOADING)
    } else {
        Ok(())
    }
}

fn load_again(
    cx: &mut Context,
    flushes: bool,
    load: impl FnOnce(&mut Context) -> Result<(), String>,
) -> Outcome {
    cx.db.commit();
    let (position, is_logging) = (cx.position(), cx.server.keyspace.journal.is_for_file());
    if flushes {
        cx.db.flush(None);
        cx.server.scripts.flush_libraries();
    }
    let loaded = load(cx);
    cx.db.log_nothing();
    cx.cut_journal(is_logging, position);
    cx.server.persistence.jobs.lock().saved_changes = cx.total_changes();
    loaded?;
    cx.reply.ok();
    Ok(())
}

/// `DEBUG POWERCUT`
pub fn cut_power(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.server.persistence.disk.cut_power().map_err(|cause| format!("ERR {cause}"))?;
    // SAFETY: the call takes no pointer. It ends the process, as a power cut would.
    unsafe { libc::raise(libc::SIGKILL) };
    Ok(())
}
