//! `CACHE.INVALIDATE`.

use std::time::{Duration, Instant};

use crate::commands::prelude::*;
use crate::glob;
use crate::keyspace::{Gate, Invalidation};

/// How long other clients may have to wait.
const SLICE: Duration = Duration::from_millis(1);

pub fn invalidate(cx: &mut Context, args: &mut Args) -> Outcome {
    let (pattern, may_delete) = (args.bytes()?.to_vec(), cx.may_delete_key(args));
    let is_chosen =
        move |key: &[u8]| (pattern == b"*" || glob::matches(&pattern, key)) && may_delete(key);
    // A transaction or script is atomic, so there it is all one slice.
    let (mut progress, is_sliced) = (Invalidation::default(), cx.can_block());
    let mut run_slice = move |cx: &mut Context| {
        let started = Instant::now();
        while !cx.db.invalidate_some(&mut progress, &is_chosen) {
            if is_sliced && started.elapsed() > SLICE {
                // The next slice comes with the worker's next turn, so it must not sleep.
                cx.server.clients.doorbells[cx.client.handle.worker].wake();
                return false;
            }
        }
        cx.reply.count(progress.deleted);
        true
    };
    cx.db.log_nothing();
    if !run_slice(cx) {
        cx.wait_until(None, move |cx, is_unblocked| {
            if cx.db.roam().is_err() && !is_unblocked {
                return false;
            }
            let is_over = match may_go_on(cx, is_unblocked) {
                Ok(may_write) => may_write && run_slice(cx),
                Err(error) => {
                    cx.reply_error(&error);
                    true
                }
            };
            cx.finish_unit();
            is_over
        });
    }
    Ok(())
}

/// Each later slice is a write of its own, and is held up or refused as one.
fn may_go_on(cx: &Context, is_unblocked: bool) -> Outcome<bool> {
    let gates = cx.server.keyspace.gates.closed();
    if is_unblocked {
        return Err(error("UNBLOCKED the invalidation was stopped before its end"));
    }
    if gates.intersects(Gate::LOG_FAILED | Gate::SAVE_FAILED) {
        return Err(cx.server.persistence.refusal(gates));
    }
    cx.check_role_for_write(gates)?;
    Ok(!gates.intersects(Gate::NO_WRITES_YET | Gate::LOADING | Gate::BACKLOG | Gate::STOPPING))
}
