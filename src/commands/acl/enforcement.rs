//! Logging clients in, and holding them to their users' rules.
//!
//! A client keeps a copy of its user, and only if that is restricted at all. A change to the user
//! sends it mail, on which it takes a new copy.

use std::sync::Arc;

use super::denials::Reason;
use super::selector::Denial;
use super::user::User;
use super::users::{DEFAULT, Users};
use crate::clients::stats::Stat;
use crate::clients::{ClientHandle, Endpoints, Mail, Subscription};
use crate::commands::Client;
use crate::commands::prelude::*;

const PROTECTED: CommandError = error(
    "DENIED Redis is running in protected mode because protected mode is \
     enabled and no password is set for the default user. In this mode \
     connections are only accepted from the loopback interface. To let other \
     machines in, set a password with requirepass, or set protected-mode to no \
     once you are sure that the server cannot be reached from the internet.",
);

/// Why a user may not run a request. With `names_object`, it says which key or channel.
pub(super) fn explain(denial: Denial, user: &User, args: &Args, names_object: bool) -> Vec<u8> {
    let (verb, object, kind) = match denial {
        Denial::Command => ("run", args.command().full_name.as_bytes(), "command"),
        Denial::Key(index) => ("access", args.get(index), "key"),
        Denial::Channel(index) => ("access", args.get(index), "channel"),
    };
    if !names_object && denial != Denial::Command {
        return format!("No permissions to access a {kind}").into();
    }
    [
        b"User ",
        &*user.name,
        format!(" has no permissions to {verb} the '").as_bytes(),
        object,
        b"' ",
        kind.as_bytes(),
    ]
    .concat()
}

impl Client {
    /// The caller holds the lock on all users, so that no change slips between this and its mail.
    fn become_user(&mut self, user: &Arc<User>) {
        self.restricted_user = Some(user.clone())
            .filter(|user| !user.selectors.iter().any(|selector| selector.allows_everything()));
        self.handle.profile.lock().user.clone_from(&user.name);
    }

    /// Makes the client the default user, logged in only if that takes no password.
    pub fn log_out(&mut self, server: &crate::commands::Instance) {
        let users = server.access.users.lock();
        self.become_user(users.default_user());
        self.is_authenticated = users.is_open();
    }
}

impl Users {
    fn is_open(&self) -> bool {
        self.default_user().is_enabled && self.default_user().needs_no_password
    }
}

impl Context<'_> {
    /// Whether connections from other machines are turned away.
    pub fn is_protected(&self) -> bool {
        self.config.protected_mode
            && self.server.access.users.lock().default_user().needs_no_password
    }

    /// Registers a new connection, or gives the error to turn it away with.
    pub fn admit_connection(
        &self,
        worker: usize,
        slot: usize,
        endpoints: Endpoints,
    ) -> Outcome<Arc<ClientHandle>> {
        let admitted = if !endpoints.is_local && self.is_protected() {
            Err(PROTECTED)
        } else {
            let handle = self.server.clients.admit(
                self.config.maxclients,
                worker,
                slot,
                endpoints,
                self.db.now(),
            );
            handle.ok_or(error("ERR max number of clients reached"))
        };
        self.db
            .stats
            .add(if admitted.is_ok() { Stat::Connections } else { Stat::RejectedConnections }, 1);
        admitted
    }

    /// Logs in as `name`. With no password, the client has proved who it is in another way.
    pub fn authenticate(&mut self, name: &[u8], password: Option<&[u8]>) -> Outcome {
        let users = self.server.access.users.lock();
        if let Some(user) = users
            .0
            .get(name)
            .filter(|user| password.map_or(user.is_enabled, |password| user.accepts(password)))
        {
            self.client.become_user(user);
            self.client.is_authenticated = true;
            return Ok(());
        }
        drop(users);
        self.log_denial(Reason::Auth, b"AUTH", name);
        Err(error("WRONGPASS invalid username-password pair or user is disabled."))
    }

    pub(in crate::commands) fn is_user(&self, name: &[u8]) -> bool {
        self.server.access.users.lock().0.contains_key(name)
    }

    /// Takes a new copy of the client's user, and tells whether the client may stay connected.
    pub(in crate::commands) fn refresh_user(&mut self) -> bool {
        let (users, client) = (self.server.access.users.lock(), &mut *self.client);
        let Some(user) = users.0.get(&client.handle.profile.lock().user) else { return false };
        client.become_user(user);
        client.is_authenticated |= users.is_open();
        Subscription::ALL.into_iter().zip(&client.modes.subscriptions).all(|(kind, names)| {
            names.iter().all(|name| {
                user.selectors
                    .iter()
                    .any(|selector| selector.allows_channel(name, kind == Subscription::Pattern))
            })
        })
    }

    /// Changes users, and tells the clients of those that it has replaced or removed.
    pub(super) fn change_users<R>(&mut self, change: impl FnOnce(&mut Users) -> R) -> R {
        let mut users = self.server.access.users.lock();
        let own_id = self.client.handle.id;
        let others = self.server.clients.all().into_iter().filter(|client| client.id != own_id);
        let before: Vec<_> = others
            .map(|client| {
                let user = users.0.get(&client.profile.lock().user).cloned();
                (client, user)
            })
            .collect();
        let result = change(&mut users);
        for (client, old) in before {
            match old.and_then(|old| users.0.get(&old.name).map(|new| Arc::ptr_eq(&old, new))) {
                None => self.kill_client(&client),
                Some(false) => client.send(Mail::UserChanged),
                Some(true) => {}
            }
        }
        drop(users);
        self.client.is_closing |= !self.refresh_user();
        result
    }

    /// Follows a `CONFIG SET` of `requirepass`.
    pub(in crate::commands) fn apply_requirepass(&mut self) {
        let config = self.config.clone();
        self.change_users(|users| {
            let mut user = User::clone(users.default_user());
            user.require_password(&config.requirepass);
            users.0.insert(DEFAULT.into(), Arc::new(user));
        });
    }

    /// Whether the client's user may run a request of the right arity.
    pub fn is_permitted(&self, args: &Args) -> bool {
        self.client.restricted_user.as_ref().is_none_or(|user| user.check(args).is_ok())
    }

    /// As [`is_permitted`](Self::is_permitted), but logs a refusal and gives its error.
    #[inline]
    pub fn check_permission(&mut self, args: &Args) -> Outcome {
        let Some(user) = &self.client.restricted_user else { return Ok(()) };
        let Err(denial) = user.check(args) else { return Ok(()) };
        Err(self.refuse(denial, &user.clone(), args))
    }

    /// As [`check_permission`](Self::check_permission), and writes the error as the reply.
    #[inline]
    pub(in crate::commands) fn passes_permission_check(&mut self, args: &Args) -> bool {
        let refusal = self.check_permission(args).err();
        if let Some(error) = &refusal {
            self.db.stats.commands[args.command().id].rejected.add(1);
            self.reply_error(error);
        }
        refusal.is_none()
    }

    #[cold]
    fn refuse(&mut self, denial: Denial, user: &User, args: &Args) -> CommandError {
        let (reason, object, lost) = match denial {
            Denial::Command => (
                Reason::Command,
                args.command().full_name.as_bytes(),
                "execute the command or subcommand",
            ),
            Denial::Key(index) => (Reason::Key, args.get(index), "touch the specified keys"),
            Denial::Channel(index) => {
                (Reason::Channel, args.get(index), "access one of the channels used as arguments")
            }
        };
        self.log_denial(reason, object, &user.name);
        match self.caller {
            Caller::Script => {
                [b"ERR ACL failure in script: ", &*explain(denial, user, args, false)]
                    .concat()
                    .into()
            }
            Caller::Transaction => format!(
                "NOPERM ACLs rules changed between the moment the transaction was \
                 accumulated and the EXEC call. This command is no longer allowed for \
                 the following reason: no permission to {lost}"
            )
            .into(),
            _ => [b"NOPERM ", &*explain(denial, user, args, false)].concat().into(),
        }
    }

    /// Whether the running command may read keys that it does not declare.
    pub fn may_read_any_key(&self, args: &Args) -> bool {
        let selectors = self.client.restricted_user.as_ref().map(|user| &user.selectors);
        selectors.is_none_or(|selectors| {
            selectors
                .iter()
                .any(|selector| selector.may_read_any_key() && selector.check(args).is_ok())
        })
    }

    /// Whether the running command may delete a key that it does not declare.
    pub fn may_delete_key(&self, args: &Args) -> impl Fn(&[u8]) -> bool + Send + use<> {
        let user = self.client.restricted_user.as_ref();
        let selectors: Option<Vec<_>> = user.map(|user| {
            user.selectors
                .iter()
                .filter(|selector| selector.allows_command(args))
                .cloned()
                .collect()
        });
        move |key| {
            selectors.as_ref().is_none_or(|selectors| {
                selectors.iter().any(|selector| selector.allows_key(key, RM | DELETE))
            })
        }
    }
}
