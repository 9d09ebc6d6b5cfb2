//! `FAULT`, and the path of a request while there are faults.

use std::time::{Duration, Instant};

use larder_resp::Request;
use parking_lot::Mutex;

use super::FLAGS;
use super::fault::{Effect, Fault};
use crate::commands::client_state::Replies;
use crate::commands::prelude::*;
use crate::commands::{Instance, Listed};
use crate::keyspace::Gate;

pub(super) const COMMAND: Command = Command::container(
    "fault",
    &[
        Command::new("error", -3, |cx, args| add(cx, Fault::error(args.bytes()?), args))
            .flags(FLAGS)
            .doc(
                "text [COMMAND name] [KEY pattern] [TIMES count]",
                "Answer requests with an error.",
            ),
        Command::new("delay", -3, delay)
            .flags(FLAGS)
            .doc("milliseconds [COMMAND name] [KEY pattern] [TIMES count]", "Hold requests back."),
        Command::new("drop", -2, |cx, args| add(cx, Fault::drop(), args)).flags(FLAGS).doc(
            "[AFTER] [COMMAND name] [KEY pattern] [TIMES count]",
            "Close the connection of a request, before or after running it.",
        ),
        Command::new("list", 2, list).flags(FLAGS).doc("", "Give the faults, oldest first."),
        Command::new("clear", 2, clear).flags(FLAGS).doc("", "Remove every fault."),
    ],
)
.flags(EXTRA)
.doc("", "Make requests fail, in test mode.");

fn delay(cx: &mut Context, args: &mut Args) -> Outcome {
    let millis = args.unsigned(NOT_POSITIVE)?;
    add(cx, Fault::delay(Duration::from_millis(millis)), args)
}

fn add(cx: &mut Context, fault: Fault, args: &mut Args) -> Outcome {
    cx.server.add_fault(fault.with_options(args)?)?;
    cx.reply.ok();
    Ok(())
}

fn list(cx: &mut Context, _: &mut Args) -> Outcome {
    let faults = cx.server.faults.list();
    cx.reply.array(faults.len());
    faults.iter().for_each(|fault| cx.reply.bulks(fault.words()));
    Ok(())
}

fn clear(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.server.clear_faults();
    cx.reply.ok();
    Ok(())
}

/// Oldest first. [`Gate::FAULTS`] is closed while there is any.
#[derive(Default)]
pub struct Faults(Mutex<Vec<Fault>>);

impl Faults {
    pub fn list(&self) -> Vec<Fault> {
        self.0.lock().clone()
    }
}

impl Instance {
    pub fn add_fault(&self, fault: Fault) -> Outcome {
        if fault.times == Some(0) {
            return Err(NOT_POSITIVE);
        }
        if matches!(&fault.effect, Effect::Error(text) if text.is_empty()) {
            return Err(error("ERR the error text is empty"));
        }
        if let Some(name) = &fault.command {
            let mut commands = self.commands.all().iter().filter(|it| !super::is_control(it));
            if !commands.any(|command| command.full_name.as_bytes() == name) {
                return Err(CommandError::quoting("ERR no command '", name, "' can have a fault"));
            }
        }
        self.edit_faults(|faults| faults.push(fault));
        Ok(())
    }

    pub fn clear_faults(&self) {
        self.edit_faults(Vec::clear);
    }

    fn edit_faults<R>(&self, edit: impl FnOnce(&mut Vec<Fault>) -> R) -> R {
        let mut faults = self.faults.0.lock();
        let result = edit(&mut faults);
        self.keyspace.gates.set(Gate::FAULTS, !faults.is_empty());
        result
    }

    /// Uses the oldest fault that matches a request.
    fn strike(&self, args: &Args) -> Option<Effect> {
        self.edit_faults(|faults| {
            let index = faults.iter().position(|fault| fault.matches(args))?;
            let fault = &mut faults[index];
            fault.times = fault.times.map(|times| times - 1);
            Some(if fault.times == Some(0) {
                faults.remove(index).effect
            } else {
                fault.effect.clone()
            })
        })
    }
}

impl Context<'_> {
    /// Takes over an admitted request from [`dispatch`](Self::dispatch), and gives what that does.
    #[cold]
    pub(in crate::commands) fn run_under_faults(&mut self, command: &Listed, args: &Args) -> bool {
        let server = self.server;
        let request: Request = args.words().collect();
        match server.strike(args) {
            None => return self.run_past_faults(command.id, &request, false),
            Some(Effect::Error(text)) => self.reject(Some(command), args, text.into()),
            Some(Effect::Drop) => self.client.is_closing = true,
            Some(Effect::DropAfter) => {
                self.run_past_faults(command.id, &request, true);
                self.client.is_closing = true;
            }
            Some(Effect::Delay(duration)) => {
                let (started, id) = (Instant::now(), command.id);
                let is_muted = self.client.modes.replies != Replies::On;
                self.wait_until(None, move |cx, must_end| {
                    (must_end || started.elapsed() >= duration)
                        && cx.run_past_faults(id, &request, is_muted)
                });
            }
        }
        true
    }

    fn run_past_faults(&mut self, command: usize, request: &Request, is_muted: bool) -> bool {
        let server = self.server;
        let mark = self.reply.mark();
        self.client.is_past_faults = true;
        let has_run = self.admit_and_run(
            Some(&server.commands.all()[command]),
            &mut Args::of(&server.keyspace, request),
        );
        self.client.is_past_faults = false;
        if is_muted {
            self.reply.truncate(mark);
        }
        has_run
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::larder_transcript;

    #[test]
    fn an_error_strikes_what_it_names_so_many_times() {
        larder_transcript(
            r#"
            FAULT ERROR "READONLY no" COMMAND MSET KEY user:* TIMES 2 => OK
            SET user:1 a        => OK
            MSET other user:1   => OK
            MSET x y user:1 b   => (error) READONLY no
            FAULT LIST          => [["ERROR", "READONLY no", "COMMAND", "mset", "KEY", "user:*", "TIMES", "1"]]
            MULTI               => OK
            MSET user:1 c       => (error) READONLY no
            EXEC                => (error) EXECABORT *
            GET user:1          => "a"
            FAULT LIST          => []
            MSET user:1 d       => OK
            "#,
        );
    }

    #[test]
    fn a_fault_on_everything_spares_the_handshake_and_the_controls() {
        larder_transcript(
            r#"
            FAULT ERROR "ERR a\r\n+OK"     => OK
            CLIENT SETINFO lib-name test   => OK
            PING                           => (error) ERR a  +OK
            CLOCK FREEZE                   => OK
            FAULT CLEAR                    => OK
            FAULT ERROR NOPE COMMAND client => OK
            PING                           => PONG
            CLIENT SETNAME me              => (error) NOPE
            "#,
        );
    }

    #[test]
    fn a_drop_comes_before_or_after_the_command() {
        larder_transcript(
            r#"
            FAULT DROP TIMES 1       => OK
            FAULT DROP AFTER TIMES 1 => OK
            INCR count               => (closed)
            INCR count               => (closed)
            GET count                => "1"
            "#,
        );
    }

    #[test]
    fn a_delay_holds_only_its_own_connection_and_keeps_its_order() {
        larder_transcript(
            r#"
            FAULT DELAY 9223372036854775807 KEY slow => OK
            ann: SET slow 1                          => (blocks)
            FAULT CLEAR                              => OK
            FAULT DELAY 20 COMMAND blpop             => OK
            bob: BLPOP queue 0                       => (blocks)
            bob: PING                                => (later)
            RPUSH queue job                          => 1
            bob:                                     => ["queue", "job"]
            bob:                                     => PONG
            BLPOP queue 0.001                        => (nil)
            EXISTS slow                              => 0
            "#,
        );
    }

    #[test]
    fn a_fault_that_could_never_strike_is_refused() {
        larder_transcript(
            r#"
            FAULT DROP COMMAND gte    => (error) ERR no command 'gte' *
            FAULT DROP COMMAND fault  => (error) ERR no command 'fault' *
            FAULT DROP TIMES 0        => (error) ERR *must be positive
            FAULT DROP KEY            => (error) ERR syntax error
            FAULT DELAY 1 AFTER       => (error) ERR syntax error
            FAULT DELAY -1            => (error) ERR *must be positive
            FAULT ERROR ""            => (error) ERR *empty
            FAULT LIST                => []
            "#,
        );
    }
}
