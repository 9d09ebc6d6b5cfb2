//! `CLIENT PAUSE`.

use parking_lot::Mutex;

use super::prelude::*;
use crate::keyspace::Gate;

const GATES: Gate = Gate::WRITES_PAUSED.union(Gate::ALL_PAUSED);

/// When the pause ends, in Unix milliseconds. The gates say whether there is one.
#[derive(Default)]
pub struct Pause(Mutex<u64>);

impl Pause {
    /// Keeps the pause as long as it was asked to be, when the clock goes back by `step`.
    pub fn set_back(&self, step: u64) {
        let mut until = self.0.lock();
        *until = until.saturating_sub(step);
    }
}

pub(super) fn pause(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.remaining() > 2 {
        return Err(args.bad_subcommand());
    }
    let end = cx.timeout_in_millis(args)?.unwrap_or(0);
    let modes = [("WRITE", Gate::WRITES_PAUSED), ("ALL", Gate::ALL_PAUSED)];
    let gate = if args.is_done() {
        Gate::ALL_PAUSED
    } else {
        args.choice(&modes).or(Err(error("ERR CLIENT PAUSE mode must be WRITE or ALL")))?
    };

    // With every shard held, no write is under way when the reply goes out.
    cx.db.lock_all();
    let mut until = cx.server.pause.0.lock();
    *until = end.max(*until);
    cx.server.keyspace.gates.set(gate, true);
    cx.reply.ok();
    Ok(())
}

pub(super) fn unpause(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.end_pause_by(u64::MAX);
    cx.reply.ok();
    Ok(())
}

impl Context<'_> {
    /// Ends the pause if it is to last no longer than `time`.
    pub(super) fn end_pause_by(&self, time: u64) {
        let gates = &self.server.keyspace.gates;
        if gates.closed().intersects(GATES) {
            let mut until = self.server.pause.0.lock();
            if *until < time {
                *until = 0;
                gates.set(GATES, false);
                self.server.clients.wake_workers();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_pause_of_writes_lets_reads_through() {
        transcript(
            r#"
            CLIENT PAUSE 100000 WRITE => OK
            bob: SET k v              => (blocks)
            GET k                     => (nil)
            CLIENT UNPAUSE            => OK
            bob:                      => OK
            "#,
        );
    }
}
