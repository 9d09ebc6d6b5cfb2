//! `FCALL` and `FUNCTION`.

use super::eval::{READ_KEYS, WRITTEN_KEYS};
use super::execution::{self, Code};
use super::libraries::{Policy, library_name};
use super::{ANY_SHARD, RUNS_SCRIPT, failure, is_flush_mode, key_count};
use crate::commands::prelude::*;
use crate::glob;
use crate::persist::rdb::payload::{self, Refusal};
use crate::script::Kind;

pub const FAMILY: Family = Family {
    group: "scripting",
    categories: category::SCRIPTING,
    commands: &[
        Command::new("fcall", -3, fcall)
            .flags(RUNS_SCRIPT)
            .keys(WRITTEN_KEYS)
            .doc("function numkeys [key...] [arg...]", "Run a library's function atomically."),
        Command::read("fcall_ro", -3, fcall)
            .flags(RUNS_SCRIPT)
            .keys(READ_KEYS)
            .doc("function numkeys [key...] [arg...]", "Run a function that is flagged no-writes."),
        Command::container(
            "function",
            &[
                Command::write("load", -3, load)
                    .flags(NO_SCRIPT | DENY_OOM | ROAMS)
                    .tips(EVERY_SHARD)
                    .doc("[REPLACE] function-code", "Add a library of functions."),
                Command::write("delete", 3, delete)
                    .flags(NO_SCRIPT | ROAMS)
                    .tips(EVERY_SHARD)
                    .doc("library-name", "Remove a library."),
                Command::write("flush", -2, flush)
                    .flags(NO_SCRIPT | ROAMS)
                    .tips(EVERY_SHARD)
                    .doc("[ASYNC|SYNC]", "Remove all libraries."),
                Command::new("dump", 2, dump)
                    .flags(NO_SCRIPT)
                    .doc("", "Give all libraries in the form that FUNCTION RESTORE takes."),
                Command::write("restore", -3, restore)
                    .flags(NO_SCRIPT | DENY_OOM | ROAMS)
                    .tips(EVERY_SHARD)
                    .doc(
                        "serialized-value [FLUSH|APPEND|REPLACE]",
                        "Load all the libraries of a dump, or none.",
                    ),
                Command::new("list", -2, list).flags(NO_SCRIPT).tips(ANY_ORDER).doc(
                    "[LIBRARYNAME library-name-pattern] [WITHCODE]",
                    "Describe the libraries.",
                ),
                Command::new("stats", 2, stats)
                    .flags(NO_SCRIPT | ALLOW_BUSY)
                    .tips(
                        "nondeterministic_output request_policy:all_shards response_policy:special",
                    )
                    .doc("", "Give the busy function, and count the libraries."),
                Command::new("kill", 2, |cx, _| execution::kill(cx, Kind::Function))
                    .flags(NO_SCRIPT | ALLOW_BUSY)
                    .tips(ANY_SHARD)
                    .doc("", "Stop a busy function that has not written."),
            ],
        )
        .doc("", "Manage libraries of functions."),
    ],
};

fn fcall(cx: &mut Context, args: &mut Args) -> Outcome {
    let name = args.bytes()?;
    let found = cx.server.scripts.libraries.lock().function(name).map(|it| (it.code, it.flags));
    let (handle, flags) = found.ok_or(error("ERR Function not found"))?;
    let key_count = key_count(args, error("ERR Bad number of keys provided"))?;
    execution::run(
        cx,
        args,
        Code { kind: Kind::Function, handle, name, flags: Some(flags) },
        key_count,
    )
}

/// Counts a change to the libraries, and logs it under a name that `rename-command` leaves alone.
fn log_change(cx: &mut Context, args: &Args) {
    cx.db.count_changes(1);
    let words: Vec<_> = [&b"FUNCTION"[..]].into_iter().chain(args.words().skip(1)).collect();
    cx.db.log(&words);
}

fn load(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut policy = Policy::Append;
    while args.remaining() > 1 {
        if !args.eat("REPLACE") {
            return Err(failure("Unknown option given: ", args.bytes()?));
        }
        policy = Policy::Replace;
    }
    let source = args.bytes()?;
    cx.load_libraries(&[source], policy)?;
    log_change(cx, args);
    cx.reply.bulk(library_name(source)?);
    Ok(())
}

fn delete(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.delete_library(args.bytes()?)?;
    log_change(cx, args);
    cx.reply.ok();
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.remaining() > 1 {
        return Err(args.bad_subcommand());
    }
    if !is_flush_mode(args) {
        return Err(error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    cx.server.scripts.flush_libraries();
    log_change(cx, args);
    cx.reply.ok();
    Ok(())
}

fn dump(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulk(payload::dump_libraries(&cx.server.scripts.library_sources(), &cx.config));
    Ok(())
}

fn restore(cx: &mut Context, args: &mut Args) -> Outcome {
    const POLICIES: [(&str, Policy); 3] =
        [("APPEND", Policy::AppendDump), ("REPLACE", Policy::Replace), ("FLUSH", Policy::Flush)];
    let dump = args.bytes()?;
    let policy = match args.remaining() {
        0 => Policy::AppendDump,
        1 => args.choice(&POLICIES).map_err(|_| {
            error(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            )
        })?,
        _ => return Err(args.bad_subcommand()),
    };
    let sources = payload::restore_libraries(dump).map_err(|refusal| match refusal {
        Refusal::VersionOrChecksum => error("ERR DUMP payload version or checksum are wrong"),
        Refusal::Malformed => error("ERR given type is not a function"),
    })?;
    cx.load_libraries(&sources, policy)?;
    log_change(cx, args);
    cx.reply.ok();
    Ok(())
}

fn list(cx: &mut Context, args: &mut Args) -> Outcome {
    let (mut pattern, mut with_code) = (None, false);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern =
                    Some(args.optional().ok_or(error("ERR library name argument was not given"))?);
            }
            _ => return Err(failure("Unknown argument ", keyword.raw)),
        }
    }
    let (libraries, reply) = (cx.server.scripts.libraries.lock(), &mut cx.reply);
    let is_wanted = |name| pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, name));
    let wanted: Vec<_> = libraries.iter().filter(|library| is_wanted(&library.name)).collect();
    reply.array(wanted.len());
    for library in wanted {
        reply.map(3 + usize::from(with_code));
        reply.field("library_name").bulk(&library.name);
        reply.field("engine").bulk("LUA");
        reply.field("functions").array(library.functions.len());
        for function in &library.functions {
            reply.map(3);
            reply.field("name").bulk(&function.name);
            reply.field("description").bulk_or_null(function.description.as_ref());
            reply.field("flags").set(function.flags.names().count());
            function.flags.names().for_each(|name| reply.status(name));
        }
        if with_code {
            reply.field("library_code").bulk(&library.source);
        }
    }
    Ok(())
}

fn stats(cx: &mut Context, _: &mut Args) -> Outcome {
    let (scripts, reply) = (&cx.server.scripts, &mut cx.reply);
    reply.map(2);
    reply.field("running_script");
    match &*scripts.busy.lock() {
        None => reply.null(),
        Some(script) if script.kind == Kind::Script => return Err(BUSY),
        Some(script) => {
            reply.map(3);
            reply.field("name").bulk_or_null(script.request.words().nth(1));
            reply.field("command").bulks(script.request.words());
            reply.field("duration_ms").count(script.started.elapsed().as_millis() as usize);
        }
    }
    let libraries = scripts.libraries.lock();
    reply.field("engines").map(1);
    reply.field("LUA").map(2);
    reply.field("libraries_count").count(libraries.len());
    reply.field("functions_count").count(libraries.function_count());
    Ok(())
}
