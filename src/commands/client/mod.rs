//! `CLIENT`.

mod listing;
mod tracking;

pub use listing::describe_client;

use super::client_state::Replies;
use super::pause;
use super::prelude::*;
use crate::clients::Mail;

const fn own(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(NO_SCRIPT | LOADING | STALE)
}

pub const FAMILY: Family = Family {
    group: "connection",
    categories: category::CONNECTION,
    commands: &[Command::container(
        "client",
        &[
            own("id", 2, id).doc("", "Give this connection's number."),
            own("getname", 2, getname).doc("", "Give this connection's name."),
            own("setname", 3, setname).tips(EVERY_NODE).doc("name", "Name this connection."),
            own("setinfo", 4, setinfo)
                .tips(EVERY_NODE)
                .doc("<LIB-NAME name|LIB-VER version>", "Say which client library this is."),
            own("info", 2, listing::info).tips(UNREPEATABLE).doc("", "Describe this connection."),
            own("list", -2, listing::list)
                .flags(ADMIN)
                .tips(UNREPEATABLE)
                .doc("[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [ID id...]", "Describe connections."),
            own("kill", -3, listing::kill).flags(ADMIN).doc(
                "<address|<ID id|TYPE <NORMAL|MASTER|REPLICA|PUBSUB>|USER username|ADDR \
                 address|LADDR address|SKIPME <YES|NO>|MAXAGE seconds>...>",
                "Close connections.",
            ),
            own("reply", 3, reply)
                .doc("<ON|OFF|SKIP>", "Turn this connection's replies on or off."),
            own("no-evict", 3, no_evict)
                .flags(ADMIN)
                .doc("<ON|OFF>", "Spare this connection from maxmemory-clients."),
            own("no-touch", 3, no_touch)
                .doc("<ON|OFF>", "Keep this connection's reads from counting as use of keys."),
            own("unblock", -3, unblock)
                .flags(ADMIN)
                .doc("id [TIMEOUT|ERROR]", "Release a blocked client."),
            own("pause", -3, pause::pause)
                .flags(ADMIN | ROAMS)
                .doc("milliseconds [WRITE|ALL]", "Hold back commands for a while."),
            own("unpause", 2, pause::unpause).flags(ADMIN).doc("", "End a pause early."),
            own("tracking", -3, tracking::tracking).doc(
                "<ON|OFF> [REDIRECT id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
                "Hear when keys that this connection caches change.",
            ),
            own("caching", 3, tracking::caching)
                .doc("<YES|NO>", "Choose whether the next command's keys are tracked."),
            own("getredir", 2, tracking::getredir)
                .doc("", "Give the client that invalidations go to."),
            own("trackinginfo", 2, tracking::trackinginfo)
                .doc("", "Describe this connection's tracking."),
        ],
    )
    .doc("", "Look at and control connections.")],
};

const ON_OFF: &[(&str, bool)] = &[("ON", true), ("OFF", false)];

/// A name that cannot break a line of `CLIENT LIST`.
pub fn checked_name(what: &str, name: &[u8]) -> Outcome<String> {
    let name =
        str::from_utf8(name).ok().filter(|name| name.bytes().all(|byte| byte.is_ascii_graphic()));
    Ok(name
        .ok_or_else(|| {
            format!("ERR {what} cannot contain spaces, newlines or special characters.")
        })?
        .to_owned())
}

fn id(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.int(cx.client.handle.id as i64);
    Ok(())
}

fn getname(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply
        .bulk_or_null(Some(&cx.client.handle.profile.lock().name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.client.handle.profile.lock().name = checked_name("Client names", args.bytes()?)?;
    cx.reply.ok();
    Ok(())
}

fn setinfo(cx: &mut Context, args: &mut Args) -> Outcome {
    let (attribute, value) = (args.keyword().ok_or(SYNTAX)?, args.bytes()?);
    let profile = &mut *cx.client.handle.profile.lock();
    let field = match attribute.upper() {
        b"LIB-NAME" => &mut profile.library_name,
        b"LIB-VER" => &mut profile.library_version,
        _ => return Err(CommandError::quoting("ERR Unrecognized option '", attribute.raw, "'")),
    };
    *field = checked_name(&String::from_utf8_lossy(attribute.raw), value)?;
    cx.reply.ok();
    Ok(())
}

fn reply(cx: &mut Context, args: &mut Args) -> Outcome {
    let mode =
        args.choice(&[("ON", Replies::On), ("OFF", Replies::Off), ("SKIP", Replies::SkipNext)])?;
    cx.client.modes.replies = mode;
    // `EXEC` has promised one reply for each command.
    if mode == Replies::On || cx.caller == Caller::Transaction {
        cx.reply.ok();
    }
    Ok(())
}

fn no_evict(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.client.modes.no_evict = args.choice(ON_OFF)?;
    cx.publish_profile();
    cx.reply.ok();
    Ok(())
}

fn no_touch(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.client.modes.no_touch = args.choice(ON_OFF)?;
    cx.db.touches = !cx.client.modes.no_touch;
    cx.publish_profile();
    cx.reply.ok();
    Ok(())
}

fn unblock(cx: &mut Context, args: &mut Args) -> Outcome {
    let id = args.bytes()?;
    let reasons = [("TIMEOUT", false), ("ERROR", true)];
    let with_error = match args.remaining() {
        0 => false,
        1 => args
            .choice(&reasons)
            .or(Err(error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")))?,
        _ => return Err(args.bad_subcommand()),
    };
    let target = cx.server.clients.get(larder_resp::parse_int(id).ok_or(NOT_INTEGER)? as u64);
    let blocked =
        target.filter(|target| std::mem::take(&mut target.profile.lock().is_interruptible));
    cx.reply.flag(blocked.inspect(|target| target.send(Mail::Unblock { with_error })).is_some());
    Ok(())
}
