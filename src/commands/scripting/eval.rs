//! `EVAL`, `EVALSHA` and `SCRIPT`.

use super::cache::{Cache, Digest, Script, parse_digest, split_shebang};
use super::execution::{self, Code, Loader};
use super::{ANY_SHARD, RUNS_SCRIPT, failure, is_flush_mode, key_count};
use crate::clients::stats::Stat;
use crate::commands::prelude::*;
use crate::script::{Kind, digest};

const NO_SUCH_SCRIPT: CommandError = error("NOSCRIPT No matching script. Please use EVAL.");
pub(super) const WRITTEN_KEYS: KeySpec = KeySpec::counted(2, RW | ACCESS | UPDATE);
pub(super) const READ_KEYS: KeySpec = KeySpec::counted(2, RO | ACCESS);

pub const FAMILY: Family = Family {
    group: "scripting",
    categories: category::SCRIPTING,
    commands: &[
        Command::new("eval", -3, eval)
            .flags(RUNS_SCRIPT)
            .keys(WRITTEN_KEYS)
            .doc("script numkeys [key...] [arg...]", "Run a Lua script atomically."),
        Command::read("eval_ro", -3, eval)
            .flags(RUNS_SCRIPT)
            .keys(READ_KEYS)
            .doc("script numkeys [key...] [arg...]", "Run a Lua script that may not write."),
        Command::new("evalsha", -3, evalsha)
            .flags(RUNS_SCRIPT)
            .keys(WRITTEN_KEYS)
            .doc("sha1 numkeys [key...] [arg...]", "Run a cached script."),
        Command::read("evalsha_ro", -3, evalsha)
            .flags(RUNS_SCRIPT)
            .keys(READ_KEYS)
            .doc("sha1 numkeys [key...] [arg...]", "Run a cached script that may not write."),
        Command::container(
            "script",
            &[
                Command::new("load", 3, load)
                    .flags(NO_SCRIPT | STALE | ROAMS)
                    .tips(EVERY_NODE)
                    .doc("script", "Cache a script, and give its SHA-1."),
                Command::new("exists", -3, exists)
                    .flags(NO_SCRIPT)
                    .tips("request_policy:all_shards response_policy:agg_logical_and")
                    .doc("sha1...", "Say which of these scripts are cached."),
                Command::new("flush", -2, flush)
                    .flags(NO_SCRIPT | ROAMS)
                    .tips(EVERY_NODE)
                    .doc("[ASYNC|SYNC]", "Forget all cached scripts."),
                Command::new("kill", 2, |cx, _| execution::kill(cx, Kind::Script))
                    .flags(NO_SCRIPT | ALLOW_BUSY)
                    .tips(ANY_SHARD)
                    .doc("", "Stop a busy script that has not written."),
                Command::new("debug", 3, debug)
                    .flags(NO_SCRIPT)
                    .doc("<YES|SYNC|NO>", "Only NO is accepted: there is no Lua debugger."),
            ],
        )
        .doc("", "Manage cached scripts."),
    ],
};

fn eval(cx: &mut Context, args: &mut Args) -> Outcome {
    let (body, key_count) = (args.bytes()?, key_count(args, NOT_INTEGER)?);
    let (digest, scripts) = (digest(body), &cx.server.scripts);
    let cached = scripts.cache.lock().get(&digest);
    let script = match cached {
        Some(script) => script,
        None => compile_evictable(cx, digest, body)?,
    };
    run(cx, args, script, &digest, key_count)
}

fn evalsha(cx: &mut Context, args: &mut Args) -> Outcome {
    let digest = parse_digest(args.bytes()?).ok_or(NO_SUCH_SCRIPT)?;
    let key_count = key_count(args, NOT_INTEGER)?;
    let script = cx.server.scripts.cache.lock().get(&digest).ok_or(NO_SUCH_SCRIPT)?;
    run(cx, args, script, &digest, key_count)
}

fn run(
    cx: &mut Context,
    args: &mut Args,
    script: Script,
    name: &Digest,
    key_count: usize,
) -> Outcome {
    let code = Code { kind: Kind::Script, handle: script.code, name, flags: script.flags };
    execution::run(cx, args, code, key_count)
}

fn compile(cx: &Context, body: &[u8]) -> Outcome<Script> {
    let (flags, source) = split_shebang(body)?;
    cx.server.scripts.with_engine(Kind::Script, &mut Loader::new(cx.server), |engine, host| {
        match engine.compile(source, host) {
            Ok(code) => Ok(Script { code, flags }),
            Err(message) => Err(failure("Error compiling script (new function): ", &message)),
        }
    })
}

fn compile_evictable(cx: &mut Context, digest: Digest, body: &[u8]) -> Outcome<Script> {
    let (script, scripts) = (compile(cx, body)?, &cx.server.scripts);
    let evicted = scripts.cache.lock().insert(digest, script);
    cx.db.stats.add(Stat::EvictedScripts, evicted.is_some().into());
    scripts.with_engine(Kind::Script, &mut Loader::new(cx.server), |engine, host| {
        engine.release(evicted, host);
        Ok(script)
    })
}

fn load(cx: &mut Context, args: &mut Args) -> Outcome {
    let (body, cache) = (args.bytes()?, &cx.server.scripts.cache);
    let digest = digest(body);
    let cached = cache.lock().get(&digest);
    let script = cached.map_or_else(|| compile(cx, body), Ok)?;
    cache.lock().keep(digest, script);
    cx.reply.bulk(digest);
    Ok(())
}

fn exists(cx: &mut Context, args: &mut Args) -> Outcome {
    let cache = cx.server.scripts.cache.lock();
    cx.reply.array(args.remaining());
    args.rest().for_each(|digest| cx.reply.flag(cache.peek(digest).is_some()));
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args) -> Outcome {
    if !is_flush_mode(args) {
        return Err(error("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    *cx.server.scripts.cache.lock() = Cache::default();
    cx.server.scripts.stop_engine(Kind::Script);
    cx.reply.ok();
    Ok(())
}

fn debug(cx: &mut Context, args: &mut Args) -> Outcome {
    match args.choice(&[("NO", false), ("YES", true), ("SYNC", true)]) {
        Ok(false) => cx.reply.ok(),
        Ok(true) => return Err(error("ERR Larder has no Lua debugger")),
        Err(_) => return Err(error("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}
