//! `CLOCK`.

use std::sync::Arc;

use super::FLAGS;
use crate::clients::ClientHandle;
use crate::clock::{Move, OutOfRange};
use crate::commands::Instance;
use crate::commands::prelude::*;

pub(super) const COMMAND: Command = Command::container(
    "clock",
    &[
        Command::new("freeze", 2, |cx, _| run(cx, Move::Freeze))
            .flags(FLAGS)
            .doc("", "Stop the clock."),
        Command::new("resume", 2, |cx, _| run(cx, Move::Resume))
            .flags(FLAGS)
            .doc("", "Let the clock run on from where it stands."),
        Command::new("advance", 3, |cx, args| run(cx, Move::Advance(millis(args)?)))
            .flags(FLAGS)
            .doc("milliseconds", "Move the clock forward, and act on all that falls due."),
        Command::new("set", 3, |cx, args| run(cx, Move::Set(millis(args)?))).flags(FLAGS).doc(
            "unix-time-milliseconds",
            "Move the clock to a time, and act on all that falls due.",
        ),
    ],
)
.flags(EXTRA)
.doc("", "Steer the server's clock, in test mode.");

fn millis(args: &mut Args) -> Outcome<u64> {
    args.unsigned(NOT_POSITIVE)
}

fn run(cx: &mut Context, change: Move) -> Outcome {
    let mut aftermath = cx.move_clock(change)?;
    if aftermath.is_over(cx.server) {
        cx.reply.ok();
        return Ok(());
    }
    cx.wait_until(None, move |cx, must_end| {
        let is_over = must_end || aftermath.is_over(cx.server);
        if is_over {
            cx.reply.ok();
        }
        is_over
    });
    Ok(())
}

/// The clients whose workers may have yet to act on a move of the clock.
pub struct Aftermath {
    clients: Vec<Arc<ClientHandle>>,
    time: u64,
}

impl Aftermath {
    /// Whether each has taken its notifications, and been released if its timeout has passed.
    pub fn is_over(&mut self, server: &Instance) -> bool {
        self.clients.retain(|client| {
            let has_timed_out = client.profile.lock().deadline.is_some_and(|it| it < self.time);
            (has_timed_out || client.has_mail()) && server.clients.get(client.id).is_some()
        });
        self.clients.is_empty() || server.is_stopping()
    }
}

impl Context<'_> {
    /// Moves the clock, and deletes what has fallen due. The unit must hold nothing.
    pub fn move_clock(&mut self, change: Move) -> Outcome<Aftermath> {
        let server = self.server;
        self.db.roam()?;
        self.db.lock_all();
        let moved = server.keyspace.clock.apply(change);
        self.db.reset_time();
        self.db.finish();
        moved.map_err(|OutOfRange| error("ERR the clock cannot go past the year 4199"))?;

        let time = self.db.now();
        self.end_pause_by(time);
        // With no time to stop at, the pass leaves nothing undone.
        let _ = self.db.expire_due(0..self.db.shard_count(), true, None);
        self.serve_leftover_waiters();
        self.db.report_memory();
        server.clients.wake_workers();
        let mut clients = server.clients.all();
        clients.retain(|client| client.id != self.client.handle.id);
        Ok(Aftermath { clients, time })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::larder_transcript;

    #[test]
    fn one_clock_drives_times_deadlines_and_ids() {
        larder_transcript(
            r#"
            CLOCK FREEZE                  => OK
            CLOCK SET 1000000             => OK
            SET key v EX 10               => OK
            HSETEX hash EX 20 FIELDS 1 f v => 1
            XADD stream * f v             => "1000000-0"
            sleep 3
            TIME                          => ["1000", "0"]
            CLOCK ADVANCE 10000           => OK
            PTTL key                      => 0
            OBJECT IDLETIME stream        => 10
            CLOCK ADVANCE 1               => OK
            DBSIZE                        => 2
            CLOCK SET 1020001             => OK
            DBSIZE                        => 1
            SET key v PX 2                => OK
            CLOCK RESUME                  => OK
            EXISTS key                    => eventually 0
            TIME                          => ["10*", *]
            "#,
        );
    }

    #[test]
    fn a_move_replies_once_clients_are_released_and_notified() {
        larder_transcript(
            r#"
            config io-threads 3
            config notify-keyspace-events Ex
            SET key v EX 100                      => OK
            eve: SUBSCRIBE __keyevent@0__:expired => *
            ann: BLPOP queue 100                  => (blocks)
            bob: BLPOP queue 900                  => (blocks)
            CLOCK ADVANCE 100001                  => OK
            INFO clients                          => *blocked_clients:1\r*
            ann:                                  => (nil)
            eve: PING                             => ["message", *, "key"]
            RPUSH queue job                       => 1
            bob:                                  => ["queue", "job"]
            "#,
        );
    }

    #[test]
    fn a_move_ends_a_pause() {
        larder_transcript(
            "
            CLOCK FREEZE           => OK
            CLIENT PAUSE 90000 ALL => OK
            CLOCK ADVANCE 90001    => OK
            PING                   => PONG
            ",
        );
    }

    #[test]
    fn the_clock_can_go_to_either_end_and_no_further() {
        larder_transcript(
            r#"
            CLOCK FREEZE                       => OK
            XGROUP CREATE stream g $ MKSTREAM  => OK
            XADD stream 5-1 f v                => "5-1"
            XREADGROUP GROUP g c STREAMS stream > => [*]
            CLOCK SET 0                        => OK
            XADD stream * f v                  => "5-2"
            XPENDING stream g - + 9            => [["5-1", "c", 0, 1]]
            XINFO CONSUMERS stream g           => [*]
            CLIENT LIST                        => *age=0 idle=0*
            INFO everything                    => *server_time_usec:0\r*
            CLOCK ADVANCE -1                   => (error) ERR *must be positive
            CLOCK ADVANCE 9223372036854775807  => (error) ERR *year 4199
            TIME                               => ["0", "0"]
            CLOCK SET 70368744177663           => OK
            SET key v EX 10                    => OK
            TTL key                            => 10
            "#,
        );
    }
}
