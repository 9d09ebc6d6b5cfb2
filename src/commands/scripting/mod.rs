//! Lua scripts and functions. Every command that uses an engine roams, so only one does at a time.

mod cache;
pub mod eval;
mod execution;
pub mod functions;
mod libraries;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

use self::cache::Cache;
use self::execution::BusyScript;
use self::libraries::Libraries;
pub use self::libraries::Policy;
use super::Instance;
use super::admin::info::Report;
use super::prelude::*;
use crate::script::{Engine, Host, Kind, ScriptFlags};

/// The flags of every command that runs a script.
const RUNS_SCRIPT: Flags = NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | ROAMS;
const ANY_SHARD: &str = "request_policy:all_shards response_policy:one_succeeded";

/// One server's scripts. What other clients may ask about during a script has a lock of its own.
#[derive(Default)]
pub struct Scripts {
    /// By [`Kind`].
    engines: [LazyEngine; 2],
    cache: Mutex<Cache>,
    libraries: Mutex<Libraries>,
    busy: Mutex<Option<BusyScript>>,
    /// Test suites reach `DEBUG PROTOCOL` and `SLEEP` from scripts this way.
    may_call_debug: AtomicBool,
}

#[derive(Default)]
struct LazyEngine {
    engine: Mutex<Option<Engine>>,
    used_bytes: AtomicUsize,
}

impl Scripts {
    /// Runs `work` on an engine, which starts on first use.
    fn with_engine<H: Host, R>(
        &self,
        kind: Kind,
        host: &mut H,
        work: impl FnOnce(&mut Engine, &mut H) -> Outcome<R>,
    ) -> Outcome<R> {
        let lazy = &self.engines[kind as usize];
        let mut slot = lazy.engine.lock();
        let engine = match &mut *slot {
            Some(engine) => engine,
            None => slot.insert(Engine::new(kind, host).map_err(|it| failure("", &it))?),
        };
        let outcome = work(engine, host);
        lazy.used_bytes.store(engine.used_bytes(), Relaxed);
        outcome
    }

    fn stop_engine(&self, kind: Kind) {
        let lazy = &self.engines[kind as usize];
        *lazy.engine.lock() = None;
        lazy.used_bytes.store(0, Relaxed);
    }

    /// The lines about scripts in `INFO memory`.
    pub fn report_memory(&self, report: &mut Report) {
        let [eval, functions] = self.engines.each_ref().map(|it| it.used_bytes.load(Relaxed));
        let (cache, libraries) = (self.cache.lock(), self.libraries.lock());
        report.bytes("used_memory_lua", eval);
        report.field("used_memory_vm_eval", eval);
        report.field("used_memory_scripts_eval", cache.bytes());
        report.field("number_of_cached_scripts", cache.len());
        report.field("number_of_functions", libraries.function_count());
        report.field("number_of_libraries", libraries.len());
        report.field("used_memory_vm_functions", functions);
        report.bytes("used_memory_vm_total", eval + functions);
        report.field("used_memory_functions", libraries.bytes());
        report.bytes("used_memory_scripts", cache.bytes() + libraries.bytes());
    }
}

/// `DEBUG SET-DISABLE-DENY-SCRIPTS`
pub fn allow_debug(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.server.scripts.may_call_debug.store(args.int()? != 0, Relaxed);
    cx.reply.ok();
    Ok(())
}

fn failure(context: &str, message: &[u8]) -> CommandError {
    CommandError::quoting(&format!("ERR {context}"), message, "")
}

/// A command's flags. For one that runs a script, they follow from what the script declares.
pub fn flags_of(server: &Instance, args: &Args) -> Flags {
    let command = args.command();
    if command.flags & RUNS_SCRIPT != RUNS_SCRIPT || command.has(READONLY) {
        return command.flags;
    }
    let (scripts, subject) = (&server.scripts, args.get(1));
    let declared = match command.name {
        "eval" => cache::split_shebang(subject).ok().and_then(|(flags, _)| flags),
        "evalsha" => scripts.cache.lock().peek(subject).and_then(|script| script.flags),
        _ => scripts.libraries.lock().function(subject).map(|function| function.flags),
    };
    command.flags
        | match declared {
            None => MAY_REPLICATE,
            Some(flags) if flags.contains(ScriptFlags::NO_WRITES) => 0,
            Some(flags) if flags.contains(ScriptFlags::ALLOW_OOM) => WRITE,
            Some(_) => WRITE | DENY_OOM,
        }
}

/// Reads the count of keys, which leaves `args` at the first key.
fn key_count(args: &mut Args, not_a_number: CommandError) -> Outcome<usize> {
    match usize::try_from(args.int_or(not_a_number)?) {
        Ok(count) if count <= args.remaining() => Ok(count),
        Ok(_) => Err(error("ERR Number of keys can't be greater than number of args")),
        Err(_) => Err(error("ERR Number of keys can't be negative")),
    }
}

/// Whether the rest of a `FLUSH` is nothing, `SYNC` or `ASYNC`. An engine is freed in one piece.
fn is_flush_mode(args: &mut Args) -> bool {
    let _ = args.eat("SYNC") || args.eat("ASYNC");
    args.is_done()
}
