//! Whether a request may run now.

use crate::commands::error::{OUT_OF_MEMORY, STILL_LOADING, error, until_zero};
use crate::commands::table::{Flags, Listed, Locking, Table, flag};
use crate::commands::{Args, CommandError, Context, Outcome, controls, scripting, transactions};
use crate::keyspace::{Gate, Room};

pub(super) enum Verdict {
    Run,
    /// Add it to the client's transaction.
    Queue,
    Postpone,
    /// It would be run or queued, but a fault may strike it.
    CheckFaults,
}

/// The error for a request that resolves to no command.
fn unknown_command(table: &Table, args: &Args) -> CommandError {
    const SHOWN: usize = 128;
    let clip = |word, len: usize| &until_zero(word)[..until_zero(word).len().min(len)];
    if table.named(args.get(0)).is_some() {
        let after = format!("'. Try {} HELP.", args.get(0).to_ascii_uppercase().escape_ascii());
        return CommandError::quoting("ERR unknown subcommand '", clip(args.get(1), SHOWN), &after);
    }
    let mut shown = Vec::new();
    for word in args.words().skip(1) {
        let Some(room @ 1..) = SHOWN.checked_sub(shown.len()) else { break };
        shown.extend([b"'", clip(word, room), b"' "].concat());
    }
    let lead: &[u8] = if shown.is_empty() { b"'" } else { b"', with args beginning with: " };
    [b"ERR unknown command '", clip(args.get(0), SHOWN), lead, &shown].concat().into()
}

/// The checks that hold for any caller: the arity, and whether the command is switched on.
#[inline]
fn check_request(cx: &Context, args: &Args) -> Outcome {
    let command = args.command();
    if !command.takes(args.len()) {
        return Err(args.wrong_arity());
    }
    if command.has(flag::ADMIN) { check_enabled(cx, command) } else { Ok(()) }
}

fn check_enabled(cx: &Context, command: &Listed) -> Outcome {
    let (name, gate) = match &*command.full_name {
        "debug" => ("debug", cx.config.enable_debug_command),
        "module|load" | "module|loadex" | "module|unload" => {
            ("module", cx.config.enable_module_command)
        }
        _ if controls::is_control(command) => return controls::check_test_mode(&cx.config),
        _ => return Ok(()),
    };
    if gate.allows(cx.client.handle.endpoints.is_local) {
        return Ok(());
    }
    Err(format!(
        "ERR {} command not allowed. If the enable-{name}-command option is set to \"local\", you can run it from a local \
         connection, otherwise you need to set this option in the configuration file, and then restart the server.",
        name.to_uppercase()
    )
    .into())
}

/// Whether this is a line of an HTTP request, which a web page can make a browser send here.
fn is_http(args: &Args) -> bool {
    let is_named = |name: &str| args.get(0).eq_ignore_ascii_case(name.as_bytes());
    is_named("post")
        || is_named("host:")
        || (args.len() == 3 && args.get(2).starts_with(b"HTTP/1."))
}

impl Context<'_> {
    /// Whether [`admit`](Self::admit) is sure to let the request run, as it is for most.
    #[inline(always)]
    pub(super) fn needs_no_checks(&self, command: &Listed, args: &Args) -> bool {
        let client = &self.client;
        command.takes(args.len())
            && !command.has(flag::ADMIN)
            && client.is_authenticated
            && client.restricted_user.is_none()
            && client.modes.transaction.is_none()
            && !client.is_subscribed()
            && self.server.keyspace.gates.closed().is_empty()
            && !self.db.is_over_limit()
    }

    pub(super) fn admit(&mut self, command: &Listed, args: &Args, gates: Gate) -> Outcome<Verdict> {
        check_request(self, args)?;
        if !self.client.is_authenticated && !command.has(flag::NO_AUTH) {
            return Err(error("NOAUTH Authentication required."));
        }
        self.check_permission(args)?;
        if gates.contains(Gate::CLUSTER) {
            self.check_slots(args)?;
        }
        let transaction = self.client.modes.transaction.as_ref();
        if transaction.is_some() && command.has(flag::NO_MULTI) {
            return Err(error("ERR Command not allowed inside a transaction"));
        }
        let is_queued = transaction.is_some() && !command.has(flag::NOT_QUEUED);
        // `EXEC` stands for its commands: it needs what any needs, and may do what all may.
        let executed = transaction.filter(|_| command.locking == Locking::Transaction);
        let needs: Flags = scripting::flags_of(self.server, args)
            | executed.map_or(0, |transaction| transaction.any_flags);
        let may: Flags = command.flags & executed.map_or(!0, |transaction| transaction.all_flags);

        if gates.intersects(Gate::NO_WRITES_YET) {
            self.end_pause_by(self.server.keyspace.refresh_time());
        }
        let is_paused = gates.contains(Gate::ALL_PAUSED)
            || (gates.intersects(Gate::NO_WRITES_YET)
                && needs & (flag::WRITE | flag::MAY_REPLICATE) != 0);
        let is_outrunning_snapshot =
            gates.contains(Gate::BACKLOG) && needs & (flag::WRITE | flag::MAY_REPLICATE) != 0;
        // A replica's acknowledgements are what a pause is often waiting for.
        if (is_paused && !controls::is_control(command) && !self.client.is_replica)
            || is_outrunning_snapshot
            || gates.contains(Gate::STOPPING)
        {
            return Ok(Verdict::Postpone);
        }
        if !gates.intersects(Gate::BUSY | Gate::LOADING | Gate::REPLICA) && self.db.is_over_limit()
        {
            let room = self.db.make_room(args.byte_len())?;
            self.found_no_room = room == Room::Exhausted;
            self.serve_leftover_waiters();
            // A queue of any commands takes memory.
            if room == Room::Exhausted && (needs & flag::DENY_OOM != 0 || is_queued) {
                return Err(OUT_OF_MEMORY);
            }
        }
        // Refusing PING tells health checks.
        if gates.intersects(Gate::LOG_FAILED | Gate::SAVE_FAILED)
            && (needs & flag::WRITE != 0 || command.name == "ping")
        {
            return Err(self.server.persistence.refusal(gates));
        }
        if needs & flag::WRITE != 0 {
            self.check_role_for_write(gates)?;
        }
        self.db.is_writing = needs & flag::WRITE != 0
            || (needs & flag::MAY_REPLICATE != 0 && !self.config.replica_read_only);
        if self.client.is_subscribed()
            && !self.reply.is_resp3()
            && !command.has(flag::WHILE_SUBSCRIBED)
        {
            let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            return Err(format!("ERR Can't execute '{}': {allowed}", command.full_name).into());
        }
        if may & flag::STALE == 0 {
            self.check_freshness(gates)?;
        }
        if gates.contains(Gate::LOADING) && may & flag::LOADING == 0 {
            return Err(STILL_LOADING);
        }
        if gates.contains(Gate::BUSY) && !command.has(flag::ALLOW_BUSY) {
            return Err(self.server.scripts.busy_error());
        }
        if gates.contains(Gate::FAULTS)
            && !self.client.is_past_faults
            && !controls::is_control(command)
        {
            return Ok(Verdict::CheckFaults);
        }
        Ok(if is_queued { Verdict::Queue } else { Verdict::Run })
    }

    #[cold]
    pub(super) fn reject_unknown(&mut self, args: &Args) {
        self.reject(None, args, unknown_command(&self.server.commands, args));
    }

    /// Answers a request that will not run. A transaction does not survive that.
    #[cold]
    pub(in crate::commands) fn reject(
        &mut self,
        command: Option<&Listed>,
        args: &Args,
        error: CommandError,
    ) {
        if command.is_none_or(|command| !command.takes(args.len())) && is_http(args) {
            self.server.log.verbose(format_args!(
                "Closing {}, which sent an HTTP request",
                self.client.handle.endpoints.remote
            ));
            self.client.is_closing = true;
            return;
        }
        command.inspect(|command| self.db.stats.commands[command.id].rejected.add(1));
        if command.is_some_and(|command| command.locking == Locking::Transaction) {
            transactions::discard_all(self);
            if error.text().starts_with(b"CROSSSLOT") {
                return self.reply_error(&error);
            }
            let cause = error.text().trim_prefix(b"ERR ");
            return self.reply_error(&CommandError::quoting(
                "EXECABORT Transaction discarded because of: ",
                cause,
                "",
            ));
        }
        if let Some(transaction) = &mut self.client.modes.transaction {
            transaction.abort();
        }
        self.reply_error(&error);
    }
}
