//! The `DEBUG` subcommands that test suites use.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::commands::keys::object::encoding_of;
use crate::commands::persistence;
use crate::commands::prelude::*;
use crate::glob;
use crate::keyspace::Deadlines;
use crate::persist::rdb::payload;

pub const FAMILY: Family = super::family(&[Command::new("debug", -2, debug)
    .flags(super::ANY_TIME | ROAMS)
    .doc("subcommand [argument...]", "Tools for tests; see DEBUG HELP.")]);

/// Redis gives `DEBUG` no subcommands in its table, so these rows are looked up here.
const SUBCOMMANDS: &[Command] = &[
    Command::new("help", 2, help).doc("", "List these subcommands."),
    Command::new("sleep", 3, sleep).doc("seconds", "Hold up the whole server."),
    Command::new("set-active-expire", 3, set_active_expire)
        .doc("<0|1>", "Turn background expiry off or on."),
    Command::new("set-disable-deny-scripts", 3, crate::commands::scripting::allow_debug)
        .doc("<0|1>", "Let scripts call DEBUG PROTOCOL, SLEEP and PANIC."),
    Command::new("object", 3, object).doc("key", "Say how a key is stored."),
    Command::new("digest", 2, super::digest::digest).doc("", "Give a hash of all the data."),
    Command::new("digest-value", -2, super::digest::digest_value)
        .doc("key...", "Give a hash of each value."),
    Command::new("populate", -3, populate).doc("count [prefix [size]]", "Create string keys."),
    Command::new("protocol", 3, protocol).doc("type", "Reply with an example of a protocol type."),
    Command::new("error", 3, |_, args| Err(args.bytes()?.to_vec().into()))
        .doc("text", "Reply with this error."),
    Command::new("reload", -2, persistence::debug::reload)
        .doc("[MERGE] [NOFLUSH] [NOSAVE]", "Save a snapshot, and load it again."),
    Command::new("loadaof", 2, persistence::debug::load_aof)
        .doc("", "Replace the data with what the append-only file holds."),
    Command::new("powercut", 2, persistence::debug::cut_power)
        .doc("", "Discard every unsynced byte, and die."),
    Command::new("panic", 2, |_, _| panic!("DEBUG PANIC")).doc("", "Stop as a bug would."),
    Command::new("log", 3, log).doc("message", "Write to the log."),
    Command::new("stringmatch-len", 4, stringmatch)
        .doc("pattern text", "Say whether a pattern matches."),
];

/// These tune parts of Redis that Larder does not have, and test suites expect them to succeed.
const WITHOUT_EFFECT: &[&str] = &[
    "dict-resizing",
    "pause-cron",
    "quicklist-packed-threshold",
    "replybuffer",
    "set-skip-checksum-validation",
];

fn debug(cx: &mut Context, args: &mut Args) -> Outcome {
    if WITHOUT_EFFECT.iter().any(|name| args.eat(name)) {
        cx.reply.ok();
        return Ok(());
    }
    let row = SUBCOMMANDS.iter().find(|row| args.eat(row.name)).filter(|row| row.takes(args.len()));
    (row.ok_or_else(|| args.bad_subcommand())?.handler)(cx, args)
}

fn help(cx: &mut Context, _: &mut Args) -> Outcome {
    crate::commands::table::write_help(&mut cx.reply, "debug", SUBCOMMANDS.iter());
    Ok(())
}

fn sleep(cx: &mut Context, args: &mut Args) -> Outcome {
    let duration = Duration::try_from_secs_f64(args.double().unwrap_or(0.0)).unwrap_or_default();
    cx.db.lock_all();
    std::thread::sleep(duration);
    // Time stands still within a script.
    if cx.caller != Caller::Script {
        cx.db.reset_time();
    }
    cx.reply.ok();
    Ok(())
}

fn set_active_expire(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.server.keyspace.expires_actively.store(args.int().is_ok_and(|switch| switch != 0), Relaxed);
    cx.reply.ok();
    Ok(())
}

fn object(cx: &mut Context, args: &mut Args) -> Outcome {
    /// The type before a dumped value, and the version and checksum after it.
    const DUMP_FRAMING: usize = 1 + 2 + 8;
    // Tests use this to see a key that is due but not yet deleted.
    let (key, deadlines) =
        (args.key()?, std::mem::replace(&mut cx.db.deadlines, Deadlines::Ignored));
    let found = cx.db.lookup(key, Lookup::Silent).map(|item| {
        (
            encoding_of(item),
            payload::dump(&item.value(), &cx.config).len() - DUMP_FRAMING,
            item.use_stamp(),
        )
    });
    cx.db.deadlines = deadlines;
    let (encoding, bytes, stamp) = found.ok_or(NO_SUCH_KEY)?;
    let idle = cx.db.idle_millis(stamp) / 1000;
    cx.reply.status(format!(
        "Value at:0 refcount:1 encoding:{encoding} \
         serializedlength:{bytes} lru:{stamp} lru_seconds_idle:{idle}"
    ));
    Ok(())
}

fn populate(cx: &mut Context, args: &mut Args) -> Outcome {
    let count = args.int_in_or(0..=i64::MAX, NOT_POSITIVE)?;
    let prefix = args.optional().unwrap_or(b"key");
    let size = if args.is_done() {
        0
    } else {
        args.int_in_or(0..=cx.config.proto_max_bulk_len as i64, NOT_POSITIVE)?
    };
    args.end().map_err(|_| args.bad_subcommand())?;
    for index in 0..count {
        let (name, mut value) = (
            [prefix, format!(":{index}").as_bytes()].concat(),
            format!("value:{index}").into_bytes(),
        );
        if size > 0 {
            value.resize(size as usize, 0);
        }
        let key = cx.db.key(&name);
        if !cx.db.contains(key) {
            crate::commands::strings::set::store(cx, key, &value, Expiry::Clear);
        }
    }
    cx.reply.ok();
    Ok(())
}

fn protocol(cx: &mut Context, args: &mut Args) -> Outcome {
    let reply = &mut cx.reply;
    match args.keyword().ok_or(SYNTAX)?.upper() {
        b"STRING" => reply.bulk("Hello World"),
        b"INTEGER" => reply.int(12345),
        b"DOUBLE" => reply.double_text(b"3.141"),
        b"BIGNUM" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"NULL" => reply.null(),
        kind @ (b"ARRAY" | b"SET") => {
            if kind == b"SET" {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.int(number));
        }
        b"MAP" => {
            reply.map(3);
            for number in 0..3 {
                reply.int(number);
                reply.boolean(number == 1);
            }
        }
        b"ATTRIB" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n");
                reply.field("key-popularity").array(2);
                reply.field("key:123").int(90);
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"PUSH" if !reply.is_resp3() => {
            return Err(error("ERR RESP2 is not supported by this command"));
        }
        b"PUSH" => {
            reply.bulk("Some real reply following the push reply");
            reply.push(2);
            reply.field("server-cpu-usage").int(42);
        }
        b"VERBATIM" => reply.verbatim(b"txt", "This is a verbatim\nstring"),
        kind @ (b"TRUE" | b"FALSE") => reply.boolean(kind == b"TRUE"),
        _ => {
            return Err(error(
                "ERR Wrong protocol type name. Please use one of the following: \
                 string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
            ));
        }
    }
    Ok(())
}

fn log(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.server.log.warning(format_args!("DEBUG LOG: {}", String::from_utf8_lossy(args.bytes()?)));
    cx.reply.ok();
    Ok(())
}

fn stringmatch(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.flag(glob::matches(args.bytes()?, args.bytes()?));
    Ok(())
}
