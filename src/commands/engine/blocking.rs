//! Clients that wait: for a key, for a condition, or for a pause to end.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use larder_resp::{Reply, Request};

use crate::clients::Mail;
use crate::commands::error::{DEMOTED, error};
use crate::commands::table::flag::WRITE;
use crate::commands::{Args, Caller, Client, Context, Outcome};
use crate::keyspace::{Busy, Key, Waiter};
use crate::types::Type;

/// Looks at what a client waits for, and replies if the wait is over. It must be over when the
/// second argument says that time is up. It is called with no lock held.
pub type Condition = Box<dyn FnMut(&mut Context, bool) -> bool + Send>;

pub enum Wait {
    Keys {
        waiter: Arc<Waiter>,
        deadline: Option<u64>,
        retry_at: Option<u64>,
    },
    /// Looked at in every turn of the worker.
    Until {
        condition: Condition,
        deadline: Option<u64>,
    },
    /// The next request could not be admitted yet, and is offered again in every turn.
    Postponed,
}

impl Wait {
    /// The Unix millisecond after which the wait must be looked at.
    pub fn deadline(&self) -> Option<u64> {
        match self {
            Self::Keys { deadline, retry_at, .. } => deadline.iter().chain(retry_at).min().copied(),
            Self::Until { deadline, .. } => *deadline,
            Self::Postponed => None,
        }
    }

    /// Keeps a timeout as long as it was asked to be, when the clock goes back by `step`.
    pub(super) fn set_back(&mut self, step: u64) {
        if let Self::Keys { deadline: Some(time), .. } | Self::Until { deadline: Some(time), .. } =
            self
        {
            *time = time.saturating_sub(step);
        }
    }

    /// Whether nobody sends mail when the wait is over.
    pub fn needs_polling(&self) -> bool {
        !matches!(self, Self::Keys { .. })
    }

    pub fn is_interruptible(&self) -> bool {
        !matches!(self, Self::Postponed)
    }
}

/// What a command that found nothing waits for.
pub struct Block<'a> {
    pub keys: &'a [Key<'a>],
    /// The command runs again when one of the keys changes and holds this type.
    pub wanted: Type,
    /// When it gives up with a null array.
    pub deadline: Option<u64>,
    /// Whether it also runs again when a key goes or changes type.
    pub wakes_on_removal: bool,
    /// What to run again, if not the request as it was sent.
    pub request: Option<Request>,
    /// A time after which it runs again even if no key has changed.
    pub retry_at: Option<u64>,
}

impl<'a> Block<'a> {
    pub fn on(keys: &'a [Key<'a>], wanted: Type, deadline: Option<u64>) -> Self {
        Self { keys, wanted, deadline, wakes_on_removal: false, request: None, retry_at: None }
    }
}

impl Context<'_> {
    /// Reads a timeout in seconds, which may be fractional, as a deadline. 0 waits for ever.
    pub fn timeout_in_seconds(&self, args: &mut Args) -> Outcome<Option<u64>> {
        let seconds = args.double_or(error("ERR timeout is not a float or out of range"))?;
        // The product must not round a whole number of milliseconds up to the next.
        self.deadline_after((seconds * 1000.0 * (1.0 - f64::EPSILON)).ceil() as i64)
    }

    /// Reads a timeout in whole milliseconds as a deadline. 0 waits for ever.
    pub fn timeout_in_millis(&self, args: &mut Args) -> Outcome<Option<u64>> {
        self.deadline_after(args.int_or(error("ERR timeout is not an integer or out of range"))?)
    }

    fn deadline_after(&self, millis: i64) -> Outcome<Option<u64>> {
        match millis {
            ..0 => Err(error("ERR timeout is negative")),
            0 => Ok(None),
            _ => Ok(Some(
                millis
                    .checked_add(self.db.now() as i64)
                    .ok_or(error("ERR timeout is out of range"))? as u64,
            )),
        }
    }

    /// Inside a transaction or script, a command that would block answers at once instead.
    pub fn can_block(&self) -> bool {
        matches!(self.caller, Caller::Client | Caller::Waiter)
    }

    /// Leaves the client waiting for keys. The handler must have written no reply.
    pub fn block(&mut self, args: &Args, block: Block) {
        if let Some(Wait::Keys { retry_at, .. }) = &mut self.client.wait {
            *retry_at = block.retry_at;
            return;
        }
        let mut declared_keys = 0;
        args.command().visit_keys(args, |_, _| declared_keys += 1);
        let mut seen = HashSet::new();
        let waiter = Arc::new(Waiter {
            client: self.client.handle.clone(),
            db: self.db.selected,
            protocol: self.reply.protocol,
            request: block.request.unwrap_or_else(|| args.words().collect()),
            command: args.command().id,
            keys: block
                .keys
                .iter()
                .map(|key| key.bytes)
                .filter(|key| block.keys.len() == 1 || seen.insert(*key))
                .collect(),
            wanted: block.wanted,
            wakes_on_removal: block.wakes_on_removal,
            is_wide: declared_keys > 1,
        });
        self.db.add_waiter(&waiter);
        self.client.wait =
            Some(Wait::Keys { waiter, deadline: block.deadline, retry_at: block.retry_at });
    }

    /// Leaves the client waiting until `condition` has replied. The caller must be a client.
    pub fn wait_until(
        &mut self,
        deadline: Option<u64>,
        condition: impl FnMut(&mut Context, bool) -> bool + Send + 'static,
    ) {
        self.client.wait = Some(Wait::Until { condition: Box::new(condition), deadline });
    }

    /// Runs again, oldest first, the commands of clients that are blocked on changed keys.
    pub(super) fn serve_waiters(&mut self) {
        self.db.commit();
        while let Some((db, key)) = self.db.next_ready_key() {
            let (key, mut ticket) = (self.db.key(&key), 0);
            while let Some((next, waiter)) = self.db.in_db(db, |unit| unit.next_waiter(key, ticket))
            {
                ticket = next;
                self.serve(&waiter);
                self.db.commit();
            }
        }
    }

    /// If the client stays blocked, gives the time at which its command wants to run again.
    fn serve(&mut self, waiter: &Arc<Waiter>) -> Option<u64> {
        let (mut client, mut reply) =
            (Box::new(Client::new(waiter.client.clone())), Reply::new(waiter.protocol));
        client.db = waiter.db;
        client.wait = Some(Wait::Keys { waiter: waiter.clone(), deadline: None, retry_at: None });
        let server = self.server;
        let mut args = Args::of(&server.keyspace, &waiter.request)
            .calling(&server.commands.all()[waiter.command]);
        self.swap_client(&mut client, &mut reply);
        self.as_caller(Caller::Waiter, |cx| {
            // The server's role, or the client's user, may have changed while it waited.
            if cx.is_replica() && cx.config.replica_read_only && args.command().has(WRITE) {
                cx.reply_error(&DEMOTED);
            } else if cx.refresh_user() && cx.passes_permission_check(&args) {
                let started = Instant::now();
                cx.run_handler(&mut args);
                if !cx.reply.is_empty() {
                    cx.log_if_slow(&args, started.elapsed());
                }
            }
        });
        self.swap_client(&mut client, &mut reply);
        if !reply.is_empty() {
            self.db.remove_waiter(waiter);
            self.db.outbox.send_first(waiter.client.clone(), Mail::Served(Box::new(reply)));
        }
        client.wait?.deadline()
    }

    /// Runs the current client's blocked command again, because its time to retry has come.
    fn retry(&mut self, waiter: &Arc<Waiter>) {
        let keys: Vec<Key> = waiter.keys.words().map(|key| self.db.key(key)).collect();
        // Whoever served it did so under these locks, so its reply is in the inbox by now.
        if self.db.lock_keys(&keys).is_ok() && !self.client.handle.has_mail() {
            let next = self.serve(waiter);
            if let Some(Wait::Keys { retry_at, .. }) = &mut self.client.wait {
                *retry_at = next;
            }
        }
        self.finish_unit();
        self.deliver_mail();
    }

    /// Takes a client that waits for keys off them, and tells whether it was still there. If it
    /// was not, its reply is in its inbox.
    pub(super) fn withdraw_from_keys(&mut self) -> Result<bool, Busy> {
        let Some(Wait::Keys { waiter, .. }) = &self.client.wait else { return Ok(false) };
        let keys: Vec<Key> = waiter.keys.words().map(|key| self.db.key(key)).collect();
        self.db.lock_keys(&keys)?;
        let was_waiting = self.db.remove_waiter(waiter);
        self.db.finish();
        Ok(was_waiting)
    }

    /// Ends the current client's wait if it is over by `now`.
    pub fn poll_wait(&mut self, now: u64) {
        if let Some(Wait::Keys { waiter, retry_at: Some(time), .. }) = &self.client.wait
            && *time < now
        {
            self.retry(&waiter.clone());
        }
        match &self.client.wait {
            Some(
                Wait::Keys { deadline: Some(time), .. } | Wait::Until { deadline: Some(time), .. },
            ) if *time < now => self.end_wait(false),
            Some(_) => match self.client.wait.take() {
                Some(Wait::Until { mut condition, deadline }) => {
                    if !condition(self, false) {
                        self.client.wait = Some(Wait::Until { condition, deadline });
                    }
                }
                Some(Wait::Postponed) => {}
                keys => self.client.wait = keys,
            },
            None => {}
        }
    }

    /// Ends the current client's wait as a timeout does, or with `CLIENT UNBLOCK`'s error.
    pub(super) fn end_wait(&mut self, with_error: bool) {
        let can_end = match &self.client.wait {
            Some(Wait::Keys { .. }) => self.withdraw_from_keys().unwrap_or(false),
            Some(Wait::Until { .. }) => true,
            Some(Wait::Postponed) | None => false,
        };
        match self.client.wait.take_if(|_| can_end) {
            Some(_) if with_error => {
                self.client.last_command.inspect(|&id| self.db.stats.commands[id].failed.add(1));
                self.reply_error(&error("UNBLOCKED client unblocked via CLIENT UNBLOCK"));
            }
            Some(Wait::Until { mut condition, .. }) => _ = condition(self, true),
            Some(Wait::Keys { waiter, .. }) if waiter.awaits_lease() => {
                self.reply.array(2);
                self.reply.null();
                self.reply.null();
            }
            Some(_) => self.reply.null_array(),
            None => {}
        }
    }
}
