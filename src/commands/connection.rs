//! Greeting, authenticating and leaving.

use larder_resp::Protocol;

use super::client::checked_name;
use super::client_state::Modes;
use super::databases::db_number;
use super::prelude::*;
use super::transactions;

const ANY_TIME: Flags = NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY;

pub const FAMILY: Family = Family {
    group: "connection",
    categories: category::CONNECTION,
    commands: &[
        Command::new("ping", -1, ping)
            .flags(FAST | WHILE_SUBSCRIBED)
            .tips(EVERY_SHARD)
            .doc("[message]", "Check that the server answers."),
        Command::new("echo", 2, echo)
            .flags(LOADING | STALE | FAST)
            .doc("message", "Send a message back."),
        Command::new("select", 2, select)
            .flags(LOADING | STALE | FAST)
            .doc("db", "Switch to another database."),
        Command::new("hello", -1, hello).flags(ANY_TIME).doc(
            "[protocol [AUTH username password] [SETNAME name]]",
            "Choose the protocol version, and describe the server.",
        ),
        Command::new("reset", 1, reset)
            .flags(ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED)
            .doc("", "Make the connection as it was when new."),
        Command::new("quit", -1, quit)
            .flags(ANY_TIME | NOT_QUEUED | WHILE_SUBSCRIBED)
            .doc("", "Close the connection."),
    ],
};

fn ping(cx: &mut Context, args: &mut Args) -> Outcome {
    match args.optional() {
        _ if !args.is_done() => return Err(args.wrong_arity()),
        message if cx.client.is_subscribed() && !cx.reply.is_resp3() => {
            cx.reply.bulks([b"pong", message.unwrap_or_default()])
        }
        Some(message) => cx.reply.bulk(message),
        None => cx.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn echo(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.bulk(args.bytes()?);
    Ok(())
}

fn select(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.clone().int()? != 0 {
        cx.forbid_in_cluster("SELECT")?;
    }
    cx.db.selected = db_number(cx, args)?;
    if cx.caller == Caller::Client {
        cx.publish_profile();
    }
    cx.reply.ok();
    Ok(())
}

fn hello(cx: &mut Context, args: &mut Args) -> Outcome {
    let protocol = match args
        .peek()
        .map(|_| args.int_or(error("ERR Protocol version is not an integer or out of range")))
        .transpose()?
    {
        None => cx.reply.protocol,
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(error("NOPROTO unsupported protocol version")),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"AUTH" if args.remaining() >= 2 => credentials = Some((args.bytes()?, args.bytes()?)),
            b"SETNAME" if !args.is_done() => {
                name = Some(checked_name("Client names", args.bytes()?)?)
            }
            _ => {
                return Err(CommandError::quoting(
                    "ERR Syntax error in HELLO option '",
                    keyword.raw,
                    "'",
                ));
            }
        }
    }
    if let Some((user, password)) = credentials {
        cx.authenticate(user, Some(password))?;
    }
    if !cx.client.is_authenticated {
        return Err(error(
            "NOAUTH HELLO must be called with the client already authenticated, \
             otherwise the HELLO <proto> AUTH <user> <pass> option can be used to \
             authenticate the client and select the RESP protocol version at the same \
             time",
        ));
    }
    if let Some(name) = name {
        cx.client.handle.profile.lock().name = name;
    }
    let role = if cx.is_replica() { "replica" } else { "master" };
    let reply = &mut cx.reply;
    reply.protocol = protocol;
    reply.map(7);
    reply.field("server").bulk("redis");
    reply.field("version").bulk(crate::REDIS_VERSION);
    reply.field("proto").int(if protocol == Protocol::Resp3 { 3 } else { 2 });
    reply.field("id").int(cx.client.handle.id as i64);
    reply.field("mode").bulk(cx.config.mode());
    reply.field("role").bulk(role);
    reply.field("modules").array(0);
    cx.publish_profile();
    Ok(())
}

impl Context<'_> {
    /// Ends the client's subscriptions, tracking, monitoring, transaction and watches.
    pub(super) fn clear_modes(&mut self) {
        self.unsubscribe_from_everything();
        self.stop_tracking();
        self.stop_monitoring();
        transactions::discard_all(self);
        self.client.modes = Modes::default();
    }
}

fn reset(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.clear_modes();
    cx.deliver_mail();
    cx.client.log_out(cx.server);
    (cx.db.selected, cx.db.touches, cx.reply.protocol) = (0, true, Protocol::Resp2);
    cx.client.handle.profile.lock().name.clear();
    cx.publish_profile();
    cx.reply.status("RESET");
    Ok(())
}

fn quit(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.client.is_closing = true;
    // Other workers must find the client gone by the time that it reads the reply.
    cx.server.clients.remove(cx.client.handle.id);
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn reset_undoes_what_the_connection_chose() {
        transcript(
            r#"
            HELLO 4                 => (error) NOPROTO unsupported protocol version
            HELLO 3 SETNAME "a b"   => (error) ERR Client names cannot contain spaces*
            HELLO 3 SETNAME jar     => *"redis"*"8.8.0"*
            CLIENT GETNAME          => "jar"
            SELECT 1                => OK
            SET k v                 => OK
            MULTI                   => OK
            RESET                   => RESET
            GET k                   => (nil)
            CLIENT GETNAME          => (nil)
            "#,
        );
    }
}
