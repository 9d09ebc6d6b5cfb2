//! The path of a request: admission, locking, the call, and serving the clients that it unblocks.

mod admission;
mod blocking;
mod call;
mod mail;

pub use blocking::{Block, Wait};

use std::ops::ControlFlow::{self, Break, Continue};

use self::admission::Verdict;
use super::client_state::Replies;
use super::table::{Listed, Locking, flag};
use super::{Args, Context, transactions};
use crate::keyspace::{Busy, Gate, Key};

impl Context<'_> {
    /// Runs one request from the current client as a unit of its own, and writes the reply.
    /// `command` is what the request resolves to. Gives `false` if the request must be offered
    /// again later, in which case the client is left waiting.
    #[inline(always)]
    pub fn dispatch<'a>(&mut self, command: Option<&'a Listed>, args: &mut Args<'a>) -> bool {
        if self.client.modes.replies == Replies::On {
            self.admit_and_run(command, args)
        } else {
            self.dispatch_in_silence(command, args)
        }
    }

    #[cold]
    fn dispatch_in_silence<'a>(
        &mut self,
        command: Option<&'a Listed>,
        args: &mut Args<'a>,
    ) -> bool {
        // `CLIENT REPLY ON` answers even now, as does a subscription, which counts as a push.
        self.deliver_mail();
        let (mark, mode) =
            (self.reply.mark(), std::mem::replace(&mut self.client.modes.replies, Replies::Off));
        let has_run = self.admit_and_run(command, args);
        let is_subscription = command.is_some_and(|command| {
            command.has(flag::PUBSUB) && command.has(flag::WHILE_SUBSCRIBED)
        });
        if self.client.modes.replies != Replies::On {
            if !is_subscription {
                self.reply.truncate(mark);
            }
            self.client.modes.replies =
                if has_run && mode == Replies::SkipNext { Replies::On } else { mode };
        }
        has_run
    }

    #[inline(always)]
    pub(super) fn admit_and_run<'a>(
        &mut self,
        command: Option<&'a Listed>,
        args: &mut Args<'a>,
    ) -> bool {
        self.client.last_command = command.map(|command| command.id);
        let Some(command) = command else {
            self.reject_unknown(args);
            return true;
        };
        args.name_command(command);
        let is_locked =
            self.needs_no_checks(command, args) && self.lock_under(Gate::empty(), command, args);
        if !is_locked && let Break(is_done) = self.admit_and_lock(command, args) {
            return is_done;
        }
        // An invalidation that was sent before this read must not arrive after its reply.
        if self.client.modes.replies == Replies::On {
            self.deliver_mail();
        }
        self.call(args);
        self.finish_unit();
        if self.client.modes.caching.is_some() {
            self.end_caching_choice(command);
        }
        true
    }

    /// Breaks if the request is not to be called now, with whether it has been dealt with.
    #[inline(never)]
    fn admit_and_lock<'a>(
        &mut self,
        command: &'a Listed,
        args: &mut Args<'a>,
    ) -> ControlFlow<bool> {
        loop {
            let gates = self.server.keyspace.gates.closed();
            match self.admit(command, args, gates) {
                Ok(Verdict::Run) if self.lock_under(gates, command, args) => return Continue(()),
                Ok(Verdict::Run) => continue,
                Ok(Verdict::Queue) => transactions::queue(self, args),
                Ok(Verdict::Postpone) => {
                    self.client.wait = Some(Wait::Postponed);
                    return Break(false);
                }
                Ok(Verdict::CheckFaults) => return Break(self.run_under_faults(command, args)),
                Err(error) => self.reject(Some(command), args, error),
            }
            return Break(true);
        }
    }

    /// Starts the request's unit, unless other gates than these are closed by then.
    #[inline(always)]
    fn lock_under(&mut self, gates: Gate, command: &Listed, args: &Args) -> bool {
        // A list of keys, as `DEL` takes, is most often just one.
        let locked = match (command.locking, command.likely_key, args.len()) {
            (Locking::Key(index), ..) | (Locking::DeclaredKeys, index @ 1, 2) => {
                self.db.lock_key(args.key_at(index))
            }
            _ => self.lock_for(command, args),
        };
        // A pause or a change of role holds every shard, so what is seen after locking is final.
        let has_started = locked.is_ok() && self.server.keyspace.gates.closed() == gates;
        if has_started {
            self.gates = gates;
        } else {
            self.db.finish();
        }
        has_started
    }

    #[inline(never)]
    fn lock_for(&mut self, command: &Listed, args: &Args) -> Result<(), Busy> {
        match command.locking {
            Locking::Nothing => {
                self.db.lock_nothing();
                Ok(())
            }
            Locking::Key(_) | Locking::DeclaredKeys => {
                let mut keys: Vec<Key> = Vec::with_capacity(args.len());
                command.visit_keys(args, |index, _| keys.push(args.key_at(index)));
                self.db.lock_keys(&keys)
            }
            Locking::Roam => self.db.roam(),
            Locking::Transaction => transactions::lock(self),
        }
    }

    /// Serves the clients that the unit has unblocked, and ends it.
    #[inline(always)]
    pub fn finish_unit(&mut self) {
        if self.db.has_ready_keys() {
            self.serve_waiters();
        }
        self.db.finish();
    }

    /// Serves clients that expiry or eviction has unblocked, as those cannot.
    pub fn serve_leftover_waiters(&mut self) {
        if self.db.has_ready_keys() && self.db.roam().is_ok() {
            self.finish_unit();
        }
    }

    /// Gives up all that the current client holds. It is tried again later if this fails.
    pub fn release_client(&mut self) -> Result<(), Busy> {
        self.clear_modes();
        self.server.clients.remove(self.client.handle.id);
        if self.client.is_replica {
            self.detach_replica();
        }
        self.withdraw_from_keys()?;
        self.client.wait = None;
        self.release_stale_watches()
    }
}
