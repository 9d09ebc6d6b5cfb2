//! The `redis` table.

use std::mem;

use larder_resp::{DoubleText, Protocol, Request};

use crate::config::LogLevel;
use crate::script::lua::{Lua, MEMORY_LIMIT, Native, Nil, Table, Value, View};
use crate::script::{digest, from_reply, until_zero};

const LOG_LEVELS: [(&str, LogLevel); 4] = [
    ("LOG_DEBUG", LogLevel::Debug),
    ("LOG_VERBOSE", LogLevel::Verbose),
    ("LOG_NOTICE", LogLevel::Notice),
    ("LOG_WARNING", LogLevel::Warning),
];
const REPL_AOF: usize = 1;
const REPL_REPLICA: usize = 2;
/// Buffers larger than this are not kept for the next command.
const KEPT_BYTES: usize = 64 << 10;

/// The part that a library's top level may use too.
pub fn common_library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let library = lua.record("REDIS_VERSION", crate::REDIS_VERSION);
    lua.set(library, "REDIS_VERSION_NUM", 0x08_08_00);
    LOG_LEVELS.iter().enumerate().for_each(|(number, (name, _))| lua.set(library, *name, number));
    lua.define(library, &[("log", log)], Nil);
    library
}

pub fn library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let library = common_library(lua);
    for (name, targets) in [
        ("REPL_NONE", 0),
        ("REPL_AOF", REPL_AOF),
        ("REPL_REPLICA", REPL_REPLICA),
        ("REPL_SLAVE", REPL_REPLICA),
        ("REPL_ALL", REPL_AOF | REPL_REPLICA),
    ] {
        lua.set(library, name, targets);
    }
    let functions: [(_, Native); _] = [
        ("acl_check_cmd", acl_check_cmd),
        ("call", call),
        ("error_reply", error_reply),
        ("pcall", pcall),
        ("set_repl", set_repl),
        ("setresp", setresp),
        ("sha1hex", sha1hex),
        ("status_reply", status_reply),
        // Scripts are always logged as effects, and never run under a debugger.
        ("replicate_commands", |lua| lua.give(true)),
        ("breakpoint", |lua| lua.give(false)),
        ("debug", |_| 0),
    ];
    lua.define(library, &functions, Nil);
    library
}

fn call(lua: &mut Lua) -> usize {
    match run_command(lua) {
        Ok(reply) => lua.give(reply),
        Err(error) => lua.throw(error),
    }
}

fn pcall(lua: &mut Lua) -> usize {
    let (Ok(reply) | Err(reply)) = run_command(lua);
    lua.give(reply)
}

fn run_command<'s>(lua: &mut Lua<'s>) -> Result<Value<'s>, Value<'s>> {
    let request = read_request(lua).map_err(|error| lua.record("err", error))?;
    // The protocol stays behind, in case an error unwinds past the buffers.
    let protocol = lua.run().reply.protocol;
    let mut reply = mem::replace(&mut lua.run().reply, larder_resp::Reply::new(protocol));
    let start = reply.limit_growth(MEMORY_LIMIT);
    lua.with_host(|host| host.call(&request, &mut reply));
    // Large strings are there by reference, and so outside the limit.
    if reply.end_limit(start) || reply.len() > MEMORY_LIMIT {
        lua.throw("not enough memory");
    }

    let joined;
    let mut bytes = match reply.as_slice() {
        Some(bytes) => bytes,
        None => {
            joined = reply.to_vec();
            &joined
        }
    };
    let is_error = bytes.starts_with(b"-");
    let value = if bytes.is_empty() { lua.push(false) } else { from_reply::read(lua, &mut bytes) };
    if reply.capacity() + request.bytes().len() <= KEPT_BYTES {
        reply.clear();
        let run = lua.run();
        (run.request, run.reply) = (request, reply);
    }
    if is_error { Err(value) } else { Ok(value) }
}

fn read_request(lua: &mut Lua) -> Result<Request, &'static str> {
    if lua.argument_count() == 0 {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    let mut request = mem::take(&mut lua.run().request);
    request.clear();
    for argument in lua.arguments_from(1) {
        match lua.view(argument) {
            View::String(word) => request.push(word),
            // Adding zero drops the sign of a negative zero.
            View::Number(number) => request.push(&DoubleText::new(number + 0.0)),
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers"),
        }
        if request.bytes().len() > MEMORY_LIMIT {
            return Err("ERR not enough memory");
        }
    }
    Ok(request)
}

fn acl_check_cmd(lua: &mut Lua) -> usize {
    match read_request(lua).and_then(|request| lua.with_host(|host| host.permits(&request))) {
        Ok(is_permitted) => lua.give(is_permitted),
        Err(error) => lua.throw_reply(error.as_bytes()),
    }
}

/// Gives `{field = make(text)}` for a lone string argument, and an error table for anything else.
fn make_reply(lua: &mut Lua, field: &str, make: fn(&[u8]) -> Vec<u8>) -> usize {
    let argument = lua.argument(1);
    match lua.view(argument) {
        View::String(text) if lua.argument_count() == 1 => lua.record(field, &make(text)[..]),
        _ => lua.record("err", "ERR wrong number or type of arguments"),
    };
    1
}

fn status_reply(lua: &mut Lua) -> usize {
    make_reply(lua, "ok", <[u8]>::to_vec)
}

/// The first of several words is the error's code.
fn error_reply(lua: &mut Lua) -> usize {
    make_reply(lua, "err", |text| {
        let text = until_zero(text.trim_prefix(b"-"));
        let (code, mut message) = match memchr::memchr(b' ', text) {
            Some(space) => (&text[..space], &text[space + 1..]),
            None => (&b"ERR"[..], text),
        };
        while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
            message = rest;
        }
        [code, b" ", message].concat()
    })
}

fn sha1hex(lua: &mut Lua) -> usize {
    if lua.argument_count() != 1 {
        lua.throw_reply(b"ERR wrong number of arguments");
    }
    let argument = lua.argument(1);
    let text = lua.text_of(argument).unwrap_or_default();
    lua.give(&digest(text)[..])
}

fn only_integer(lua: &mut Lua, function: &str) -> i64 {
    if lua.argument_count() != 1 {
        lua.throw_reply(format!("ERR redis.{function}() requires one argument.").as_bytes());
    }
    let argument = lua.argument(1);
    lua.number_of(argument).unwrap_or_default() as i64
}

fn setresp(lua: &mut Lua) -> usize {
    lua.run().reply.protocol = match only_integer(lua, "setresp") {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => lua.throw_reply(b"ERR RESP version must be 2 or 3."),
    };
    0
}

fn set_repl(lua: &mut Lua) -> usize {
    let targets @ 0..=3 = only_integer(lua, "set_repl") else {
        lua.throw_reply(
            b"ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        );
    };
    // One journal feeds the file and the replicas, so a write that either wants goes to both.
    lua.with_host(|host| host.set_logging(targets != 0));
    0
}

fn log(lua: &mut Lua) -> usize {
    if lua.argument_count() < 2 {
        lua.throw_reply(b"ERR redis.log() requires two arguments or more.");
    }
    let level = lua.argument(1);
    let Some(level) = lua.number_of(level) else {
        lua.throw_reply(b"ERR First argument must be a number (log level).");
    };
    let Some(&(_, level)) = LOG_LEVELS.get(level as i64 as usize) else {
        lua.throw_reply(b"ERR Invalid log level.");
    };
    let mut message = Vec::new();
    for part in lua.arguments_from(2) {
        message.extend(lua.text_of(part).map(|part| [part, b" "].concat()).unwrap_or_default());
        lua.check_encoded_size(message.len());
    }
    lua.with_host(|host| host.log(level, &String::from_utf8_lossy(message.trim_ascii_end())));
    0
}
