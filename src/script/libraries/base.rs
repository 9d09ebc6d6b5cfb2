//! Basic functions that must behave otherwise than LuaJIT's.

use std::ffi::{CStr, CString};

use crate::script::lua::{Lua, Native, Nil, Table, Value, View};
use crate::script::{dialect, read_only, until_zero};

pub fn install(lua: &mut Lua, globals: Table, stock: Table) {
    let functions: [(_, Native); _] = [
        ("load", load),
        ("loadstring", loadstring),
        ("pcall", pcall),
        ("rawget", read_only::rawget),
        ("rawset", read_only::rawset),
        ("setmetatable", read_only::setmetatable),
        ("xpcall", xpcall),
    ];
    lua.define(globals, &functions, Nil);
    let next = lua.get(stock, "next");
    lua.define(globals, &[("pairs", read_only::pairs)], next);
    wrap(lua, globals, stock, "collectgarbage", collectgarbage);
}

/// Defines `library[name]` as `wrapper`, which captures `original[name]`.
pub fn wrap(lua: &mut Lua, library: Table, original: Table, name: &str, wrapper: Native) {
    let original = lua.get(original, name);
    lua.define(library, &[(name, wrapper)], original);
}

/// Passes the arguments on to the captured function.
fn forward(lua: &mut Lua) -> usize {
    let original = lua.captured();
    lua.call(original, lua.arguments_from(1))
}

fn collectgarbage(lua: &mut Lua) -> usize {
    lua.run().has_touched_collector = true;
    forward(lua)
}

/// Native functions as coroutines could nest with no Lua code between them to be checked.
pub fn start_coroutine(lua: &mut Lua) -> usize {
    let body = lua.argument(1);
    if !lua.is_lua_function(body) {
        lua.bad_argument(1, "Lua function expected");
    }
    forward(lua)
}

/// `bit.tohex` of at most eight digits.
pub fn tohex(lua: &mut Lua) -> usize {
    let (number, digits) = (lua.number_argument(1), lua.integer_argument_or(2, 8).clamp(-8, 8));
    let original = lua.captured();
    lua.call(original, [number, digits as f64])
}

/// Gives the text of `{err = text}`, since scripts expect a failed `redis.call` to raise a string.
fn pcall(lua: &mut Lua) -> usize {
    let function = lua.any_argument(1);
    lua.push(true);
    match lua.try_call(function, lua.arguments_from(2), None) {
        Ok(count) => count + 1,
        Err(error) => {
            let text = lua.as_table(error).map(|error| lua.get(error, "err"));
            let text =
                text.filter(|&text| matches!(lua.view(text), View::String(_) | View::Number(_)));
            lua.give(false) + lua.give(text.unwrap_or(error))
        }
    }
}

fn xpcall(lua: &mut Lua) -> usize {
    let (function, handler) = (lua.argument(1), lua.any_argument(2));
    // The handler of an abort would run with the checks suspended, and so could never be stopped.
    let unless_aborted: Native = |lua| if lua.abort_reason().is_some() { 1 } else { forward(lua) };
    let handler = lua.closure(unless_aborted, handler);
    lua.push(true);
    match lua.try_call(function, None::<Nil>, Some(handler)) {
        Ok(count) => count + 1,
        Err(error) => lua.give(false) + lua.give(error),
    }
}

fn loadstring(lua: &mut Lua) -> usize {
    let source = lua.text_argument(1);
    let name = chunk_name(lua, source);
    give_compiled(lua, source, &name)
}

fn load(lua: &mut Lua) -> usize {
    let reader = lua.argument(1);
    if !matches!(lua.view(reader), View::Function) {
        lua.wrong_type(1, "function");
    }
    let mut source = Vec::new();
    while lua.scope(|lua| {
        let count = lua.call(reader, None::<Nil>);
        let piece = lua.first_of(count);
        let piece = lua.text_of(piece).unwrap_or_default();
        source.extend_from_slice(piece);
        lua.check_encoded_size(source.len());
        !piece.is_empty()
    }) {}
    let name = chunk_name(lua, b"=(load)");
    give_compiled(lua, &source, &name)
}

fn chunk_name(lua: &mut Lua, default: &[u8]) -> CString {
    let name = if lua.has_argument(2) { lua.text_argument(2) } else { default };
    CString::new(until_zero(name)).unwrap_or_default()
}

fn give_compiled(lua: &mut Lua, source: &[u8], name: &CStr) -> usize {
    let compiled: Result<Value, Value> = dialect::compile(lua, source, name);
    match compiled {
        Ok(function) => lua.give(function),
        Err(message) => lua.give(Nil) + lua.give(message),
    }
}
