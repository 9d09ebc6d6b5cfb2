//! The server's side of a running script: its commands, its time limit, and its end.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use larder_resp::{Reply, Request};

use crate::clients::stats::Stat;
use crate::commands::args::Keyword;
use crate::commands::cluster::slots::keeps_to;
use crate::commands::prelude::*;
use crate::commands::{Instance, Listed};
use crate::config::LogLevel;
use crate::keyspace::Gate;
use crate::script::{Failure, Handle, Host, Invocation, Kind, ScriptFlags};

/// The engine asks about interruption every few hundred instructions; the clock is read less often.
const CHECKS_PER_CLOCK_READING: u32 = 8;
/// How often a busy script lets its worker answer other clients.
const SERVING_INTERVAL: Duration = Duration::from_millis(2);
const REGISTRATION_TIME_LIMIT: Duration = Duration::from_millis(500);

pub(super) struct Code<'a> {
    pub kind: Kind,
    pub handle: Handle,
    pub name: &'a [u8],
    /// `None` for a script with no `#!` line, which is checked command by command instead.
    pub flags: Option<ScriptFlags>,
}

/// What other clients can know of a script that has run past `busy-reply-threshold`.
pub(super) struct BusyScript {
    pub kind: Kind,
    pub request: Request,
    pub started: Instant,
    has_written: bool,
    is_killed: bool,
}

/// Runs `code` on the rest of `args`, and writes its reply.
pub(super) fn run(cx: &mut Context, args: &mut Args, code: Code, key_count: usize) -> Outcome {
    let (server, command) = (cx.server, args.command());
    let declares_no_writes = code.flags.map(|flags| flags.contains(ScriptFlags::NO_WRITES));
    if command.has(READONLY) && declares_no_writes == Some(false) {
        return Err(error("ERR Can not execute a script with write flag using *_ro command."));
    }
    if code.flags.is_some_and(|flags| !flags.contains(ScriptFlags::ALLOW_STALE)) {
        cx.check_freshness(cx.gates)?;
    }
    let mut slot = None;
    if cx.config.cluster_enabled {
        if code.flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_CLUSTER)) {
            return Err(error("ERR Can not run script on cluster, 'no-cluster' flag is set."));
        }
        keeps_to(&mut slot, args);
    }
    let (mut reply, database) = (mem::take(&mut cx.reply), cx.db.selected);
    let (mark, caller) = (reply.mark(), mem::replace(&mut cx.caller, Caller::Script));
    let invocation =
        Invocation { code: code.handle, name: code.name, key_count, words: args.rest() };
    let mut execution = Execution {
        is_read_only: command.has(READONLY) || declares_no_writes == Some(true),
        is_out_of_memory: code.flags.is_none() && cx.found_no_room && cx.db.is_over_limit(),
        cx,
        args,
        kind: code.kind,
        slot,
        may_cross_slots: code
            .flags
            .is_none_or(|flags| flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)),
        started: Instant::now(),
        checks: 0,
        served_others_at: None,
        has_written: false,
        has_returned_error: false,
    };
    let outcome = server.scripts.with_engine(code.kind, &mut execution, |engine, execution| {
        Ok(engine.run(invocation, execution, &mut reply))
    });
    let mut has_failed = execution.has_returned_error;
    execution.finish();
    (cx.reply, cx.db.selected, cx.caller) = (reply, database, caller);

    match outcome? {
        Ok(()) => {}
        Err(Failure { text, is_counted: false }) => return Err(text.into()),
        Err(Failure { text, is_counted: true }) => {
            cx.reply.truncate(mark);
            cx.reply.error(text);
            has_failed = true;
        }
    }
    cx.db.stats.commands[command.id].failed.add(has_failed.into());
    Ok(())
}

/// `SCRIPT KILL` and `FUNCTION KILL`.
pub(super) fn kill(cx: &mut Context, kind: Kind) -> Outcome {
    match &mut *cx.server.scripts.busy.lock() {
        None => return Err(error("NOTBUSY No scripts in execution right now.")),
        Some(script) if script.has_written => {
            return Err(error(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. \
                 You can either wait the script termination or kill the server in a hard way using \
                 the SHUTDOWN NOSAVE command.",
            ));
        }
        Some(script) if script.kind != kind => return Err(busy_error_for(script.kind)),
        Some(script) => script.is_killed = true,
    }
    cx.reply.ok();
    Ok(())
}

fn busy_error_for(kind: Kind) -> CommandError {
    match kind {
        Kind::Script => BUSY,
        Kind::Function => error(
            "BUSY Redis is busy running a script. You can only call \
             FUNCTION KILL or SHUTDOWN NOSAVE.",
        ),
    }
}

impl super::Scripts {
    /// What clients are told while a script is busy.
    pub fn busy_error(&self) -> CommandError {
        self.busy.lock().as_ref().map_or(BUSY, |script| busy_error_for(script.kind))
    }
}

const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";

struct Execution<'a, 's> {
    cx: &'a mut Context<'s>,
    args: &'a Args<'a>,
    kind: Kind,
    is_read_only: bool,
    /// In a cluster, the slot of the keys so far.
    slot: Option<u16>,
    may_cross_slots: bool,
    /// Such a script may not start to grow the data, but once it has written it may finish.
    is_out_of_memory: bool,
    started: Instant,
    checks: u32,
    /// Set once the script is busy.
    served_others_at: Option<Instant>,
    has_written: bool,
    has_returned_error: bool,
}

impl Execution<'_, '_> {
    fn admit(&mut self, command: &Listed, args: &Args) -> Outcome {
        if !command.takes(args.len()) {
            return Err(error("ERR Wrong number of args calling Redis command from script"));
        }
        let is_allowed_debug = || {
            command.name == "debug"
                && matches!(Keyword::new(args.get(1)).upper(), b"PROTOCOL" | b"SLEEP" | b"PANIC")
                && self.cx.server.scripts.may_call_debug.load(Relaxed)
        };
        if command.has(NO_SCRIPT) && !is_allowed_debug() {
            return Err(error("ERR This Redis command is not allowed from script"));
        }
        self.cx.check_permission(args)?;
        if self.cx.config.cluster_enabled {
            self.check_slots(args)?;
        }
        if self.is_read_only && command.has(WRITE | MAY_REPLICATE) {
            return Err(error("ERR Write commands are not allowed from read-only scripts."));
        }
        let gates = self.cx.gates;
        if !command.has(STALE) && self.cx.check_freshness(gates).is_err() {
            return Err(error("ERR Can not execute the command on a stale replica"));
        }
        if command.has(WRITE) && !self.has_written {
            self.cx.check_role_for_write(gates)?;
            if gates.intersects(Gate::LOG_FAILED | Gate::SAVE_FAILED) {
                return Err(self.cx.server.persistence.refusal(gates));
            }
            if self.is_out_of_memory && command.has(DENY_OOM) {
                return Err(OUT_OF_MEMORY);
            }
            // The first write and a kill exclude each other, whichever comes first.
            if self.served_others_at.is_some()
                && let Some(script) = &mut *self.cx.server.scripts.busy.lock()
            {
                if script.is_killed {
                    return Err(error(KILLED));
                }
                script.has_written = true;
            }
            self.has_written = true;
        }
        Ok(())
    }

    fn check_slots(&mut self, args: &Args) -> Outcome {
        if !keeps_to(&mut None, args) {
            let name = &args.command().full_name;
            Err(format!(
                "ERR Command '{name}' in script attempted to access \
                 keys that don't hash to the same slot"
            )
            .into())
        } else if self.may_cross_slots || keeps_to(&mut self.slot, args) {
            Ok(())
        } else {
            Err(error("ERR Script attempted to access keys that do not hash to the same slot"))
        }
    }

    fn run_command(&mut self, request: &Request) {
        let server = self.cx.server;
        let args = Args::of(&server.keyspace, request);
        let Some(command) = server.commands.resolve(&args) else {
            return self.cx.reply_error(&error("ERR Unknown Redis command called from script"));
        };
        let mut args = args.calling(command);
        match self.admit(command, &args) {
            Ok(()) => _ = self.cx.call(&mut args),
            Err(error) => {
                self.cx.db.stats.commands[command.id].rejected.add(1);
                self.cx.reply_error(&error);
            }
        }
    }

    fn become_busy(&mut self) {
        let (server, kind, started) = (self.cx.server, self.kind, self.started);
        let (request, has_written) = (self.args.words().collect(), self.has_written);
        *server.scripts.busy.lock() =
            Some(BusyScript { kind, request, started, has_written, is_killed: false });
        server.keyspace.gates.set(Gate::BUSY, true);
        server.log.warning(format_args!(
            "Slow script detected: still in execution after {} milliseconds",
            started.elapsed().as_millis()
        ));
    }

    fn finish(self) {
        let Execution { cx, served_others_at, .. } = self;
        if served_others_at.is_some() {
            cx.server.keyspace.gates.set(Gate::BUSY, false);
            *cx.server.scripts.busy.lock() = None;
        }
        cx.db.mute_log(false);
        // Its commands have been logged one by one.
        cx.db.log_nothing();
    }
}

impl Host for Execution<'_, '_> {
    fn call(&mut self, request: &Request, reply: &mut Reply) {
        mem::swap(&mut self.cx.reply, reply);
        self.run_command(request);
        mem::swap(&mut self.cx.reply, reply);
    }

    fn permits(&mut self, request: &Request) -> Result<bool, &'static str> {
        let server = self.cx.server;
        let args = Args::of(&server.keyspace, request);
        match server.commands.resolve(&args) {
            None => Err("ERR Invalid command passed to redis.acl_check_cmd()"),
            Some(command) if !command.takes(args.len()) => {
                Err("ERR Wrong number of args for redis.acl_check_cmd()")
            }
            Some(command) => Ok(self.cx.is_permitted(&args.calling(command))),
        }
    }

    fn set_logging(&mut self, is_on: bool) {
        self.cx.db.mute_log(!is_on);
    }

    fn note_error(&mut self, text: &[u8], is_counted: bool) {
        self.has_returned_error = true;
        if !is_counted {
            self.cx.db.stats.add(Stat::ErrorReplies, 1);
            self.cx.server.stats.count_error(text);
        }
    }

    fn log(&mut self, level: LogLevel, message: &str) {
        self.cx.server.log.write(level, &message);
    }

    fn interruption(&mut self) -> Option<&'static str> {
        self.checks = self.checks.wrapping_add(1);
        if !self.checks.is_multiple_of(CHECKS_PER_CLOCK_READING) {
            return None;
        }
        let (server, now) = (self.cx.server, Instant::now());
        if server.is_stopping() {
            // Nobody may learn of what the script, or a transaction around it, has half done.
            self.cx.db.abandon();
            self.cx.client.is_killed = true;
            return Some("ERR The server is shutting down");
        }
        let threshold = Duration::from_millis(self.cx.config.busy_reply_threshold);
        match self.served_others_at {
            None if threshold.is_zero() || now - self.started < threshold => return None,
            None => self.become_busy(),
            Some(then) if now - then < SERVING_INTERVAL => return None,
            Some(_) => {}
        }
        self.cx.serve_others.inspect(|serve_others| serve_others());
        self.served_others_at = Some(Instant::now());
        server.scripts.busy.lock().as_ref().is_some_and(|script| script.is_killed).then_some(KILLED)
    }
}

/// The host while code is compiled or a library registers its functions: no command can run.
pub(super) struct Loader<'a> {
    server: &'a Instance,
    /// `None` for a library that has loaded before, which must load again on any machine.
    pub started: Option<Instant>,
}

impl<'a> Loader<'a> {
    pub fn new(server: &'a Instance) -> Self {
        Loader { server, started: None }
    }
}

impl Host for Loader<'_> {
    fn call(&mut self, _: &Request, reply: &mut Reply) {
        reply.error("ERR redis.call/pcall can only be called inside a script invocation");
    }

    fn permits(&mut self, _: &Request) -> Result<bool, &'static str> {
        Err("ERR redis.acl_check_cmd can only be called inside a script invocation")
    }

    fn set_logging(&mut self, _: bool) {}

    fn note_error(&mut self, _: &[u8], _: bool) {}

    fn log(&mut self, level: LogLevel, message: &str) {
        self.server.log.write(level, &message);
    }

    fn interruption(&mut self) -> Option<&'static str> {
        let is_late =
            self.started.is_some_and(|started| started.elapsed() > REGISTRATION_TIME_LIMIT);
        (is_late || self.server.is_stopping()).then_some("ERR FUNCTION LOAD timeout")
    }
}
