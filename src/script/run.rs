//! One call of a script or function.

use larder_resp::{Protocol, Reply, Request};

use super::libraries::random::Rand48;
use super::lua::{Lua, Table, Value, View};
use super::registration::Registration;
use super::{Engine, Handle, Host, Kind, to_reply, until_zero};

/// Marks the error of a command, which the server has counted already.
pub const COUNTED: &str = "ignore_error_stats_update";

/// What native functions remember between calls.
#[derive(Default)]
pub struct Run {
    /// The last command, kept for its memory.
    pub request: Request,
    /// Its reply. The protocol is the one that `redis.setresp` chose.
    pub reply: Reply,
    pub random: Rand48,
    /// Present while a library's top level runs.
    pub registration: Option<Registration>,
    pub has_touched_collector: bool,
    /// Where the error that is ending the script was raised.
    error_place: Option<String>,
}

pub struct Invocation<'a, Words> {
    pub code: Handle,
    /// The script's digest or the function's name.
    pub name: &'a [u8],
    pub key_count: usize,
    /// The keys, then the other arguments.
    pub words: Words,
}

/// The error reply of a script that did not finish.
pub struct Failure {
    pub text: Vec<u8>,
    /// Whether it is a command's error, and so already in the statistics.
    pub is_counted: bool,
}

impl Engine {
    /// Runs code and writes what it returns. After a failure, `reply` may hold a part of that.
    pub fn run<'w>(
        &mut self,
        invocation: Invocation<impl ExactSizeIterator<Item = &'w [u8]>>,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let Invocation { code, name, key_count, mut words } = invocation;
        let Engine { state, sandbox, kind } = self;
        let outcome = state.enter(host, |lua| {
            if std::mem::take(&mut lua.run().has_touched_collector) {
                lua.restore_collector();
            }
            lua.run().reply.protocol = Protocol::Resp2;
            let keys = list(lua, words.by_ref().take(key_count));
            let arguments = list(lua, words);
            let (function, handler) = (lua.pinned(code), lua.pinned(sandbox.error_handler));
            let parameters = match kind {
                Kind::Function => &[keys, arguments][..],
                Kind::Script => {
                    let globals = lua.pinned(sandbox.globals);
                    let globals = lua.as_table(globals).expect("the globals are a table");
                    lua.set(globals, "KEYS", keys);
                    lua.set(globals, "ARGV", arguments);
                    &[]
                }
            };
            match lua.try_call(function, parameters.iter().copied(), Some(handler)) {
                Ok(count) => {
                    let result = lua.first_of(count);
                    to_reply::write(lua, result, reply);
                    Ok(())
                }
                Err(error) => Err(failure(lua, error, name)),
            }
        });
        state.collect_if_crowded(host);
        outcome
            .map_err(|text| Failure { text: [b"ERR ", &text[..]].concat(), is_counted: false })?
    }
}

fn list<'s, 'w>(lua: &mut Lua<'s>, words: impl ExactSizeIterator<Item = &'w [u8]>) -> Table<'s> {
    let list = lua.table(words.len(), 0);
    words.enumerate().for_each(|(index, word)| lua.set(list, index + 1, word));
    list
}

/// The error handler of a whole script. It runs while the failing frame still exists.
pub fn note_place(lua: &mut Lua) -> usize {
    lua.run().error_place = lua.place();
    let error = lua.argument(1);
    lua.give(error)
}

fn failure<'s>(lua: &mut Lua<'s>, error: Value<'s>, name: &[u8]) -> Failure {
    let mut text = error_text(lua, error);
    let place = lua.run().error_place.take().map(|place| format!(", on {place}"));
    text.extend([b" script: ", name, place.unwrap_or_default().as_bytes(), b"."].concat());
    let mark = lua.as_table(error).map(|error| lua.get(error, COUNTED));
    Failure { text, is_counted: mark.is_some_and(|mark| lua.is_true(mark)) }
}

/// The error reply, from its code on, for whatever a script raised.
pub fn error_text<'s>(lua: &mut Lua<'s>, error: Value<'s>) -> Vec<u8> {
    let message = match lua.view(error) {
        View::Table(table) => {
            let text = lua.get(table, "err");
            return until_zero(lua.text_of(text).unwrap_or(b"ERR unknown error")).to_vec();
        }
        View::Boolean(true) => b"true",
        View::Boolean(false) => &b"false"[..],
        _ => lua.text_of(error).unwrap_or(lua.type_name(error).as_bytes()),
    };
    [b"ERR ", until_zero(message)].concat()
}
