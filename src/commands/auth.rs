//! Who may connect, and `AUTH`.

use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::prelude::*;
use crate::clients::stats::Stat;
use crate::clients::{ClientHandle, Endpoints};

pub const FAMILY: Family = Family {
    group: "connection",
    categories: category::CONNECTION,
    commands: &[Command::new("auth", -2, auth)
        .flags(NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY)
        .doc("[username] password", "Log in.")],
};

const PROTECTED: CommandError = error(
    "DENIED Redis is running in protected mode because protected mode is enabled and no password is set for the default user. \
     In this mode connections are only accepted from the loopback interface. To let other machines in, set a password with \
     requirepass, or set protected-mode to no once you are sure that the server cannot be reached from the internet.",
);

impl Context<'_> {
    /// Whether a new client starts out logged in.
    pub fn admits_without_password(&self) -> bool {
        self.config.requirepass.is_empty()
    }

    /// Registers a new connection, or gives the error to turn it away with.
    pub fn admit_connection(
        &self,
        worker: usize,
        slot: usize,
        endpoints: Endpoints,
    ) -> Outcome<Arc<ClientHandle>> {
        let admitted = if self.config.protected_mode
            && self.admits_without_password()
            && !endpoints.is_local
        {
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

    pub(super) fn authenticate(&mut self, user: &[u8], password: &[u8]) -> Outcome {
        if user != b"default"
            || !(self.admits_without_password() || password.ct_eq(&self.config.requirepass).into())
        {
            return Err(error("WRONGPASS invalid username-password pair or user is disabled."));
        }
        self.client.is_authenticated = true;
        Ok(())
    }

    pub(super) fn is_user(&self, name: &[u8]) -> bool {
        name == b"default"
    }

    pub(super) fn log_out(&mut self) {
        self.client.is_authenticated = self.admits_without_password();
    }
}

fn auth(cx: &mut Context, args: &mut Args) -> Outcome {
    match (args.bytes()?, args.optional()) {
        _ if !args.is_done() => return Err(SYNTAX),
        (user, Some(password)) => cx.authenticate(user, password)?,
        (_, None) if cx.admits_without_password() => {
            return Err(error(
                "ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?",
            ));
        }
        (password, None) => cx.authenticate(b"default", password)?,
    }
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_password_is_asked_for_after_reset() {
        transcript(
            r#"
            AUTH secret                    => (error) ERR AUTH <password> called without any password*
            CONFIG SET requirepass secret  => OK
            PING                           => PONG
            RESET                          => RESET
            PING                           => (error) NOAUTH Authentication required.
            AUTH wrong                     => (error) WRONGPASS *
            AUTH nobody secret             => (error) WRONGPASS *
            AUTH default secret            => OK
            PING                           => PONG
            "#,
        );
    }
}
