//! Read-only tables, which keep one script from changing what the next one sees.
//!
//! Scripts hold an empty proxy whose metatable leads to the contents. The functions that bypass
//! metatables are replaced by ones that know a proxy when they see it.

use super::lua::{Lua, Nil, Null, Table, Value};

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// A read-only view of `contents`.
pub fn freeze<'s>(lua: &mut Lua<'s>, contents: Table) -> Table<'s> {
    // What `getmetatable` shows must be read-only too, so it is a proxy that shows itself.
    let nothing = lua.table(0, 0);
    let shown = proxy(lua, nothing, None);
    proxy(lua, contents, Some(shown))
}

fn proxy<'s>(lua: &mut Lua<'s>, contents: Table, shown: Option<Table<'s>>) -> Table<'s> {
    let (proxy, metatable) = (lua.table(0, 0), lua.record("__index", contents));
    lua.define(metatable, &[("__newindex", |lua| lua.fail(READ_ONLY))], Nil);
    lua.set(metatable, "__metatable", shown.unwrap_or(proxy));
    // A script that forges this mark only locks a table of its own.
    lua.set(metatable, Null, true);
    lua.set_metatable(proxy.into(), Some(metatable));
    proxy
}

/// Makes a proxy show other contents.
pub fn redirect(lua: &mut Lua, proxy: Value, contents: Value) {
    if let Some(metatable) = lua.as_table(proxy).and_then(|proxy| lua.metatable(proxy)) {
        lua.set(metatable, "__index", contents);
    }
}

/// The contents behind a proxy. They must never reach a script.
fn contents<'s>(lua: &mut Lua<'s>, table: Table) -> Option<Table<'s>> {
    let metatable = lua.metatable(table)?;
    let (mark, contents) = (lua.get(metatable, Null), lua.get(metatable, "__index"));
    lua.as_table(contents).filter(|_| lua.is_true(mark))
}

/// Makes reading a missing field an error, as it is for globals.
pub fn forbid_missing_fields(lua: &mut Lua, table: Table) {
    let metatable = lua.table(0, 1);
    lua.define(metatable, &[("__index", missing_field)], Nil);
    lua.set_metatable(table.into(), Some(metatable));
}

fn missing_field(lua: &mut Lua) -> usize {
    let key = lua.argument(2);
    match lua.text_of(key).map(String::from_utf8_lossy) {
        Some(name) => {
            lua.fail(format!("Script attempted to access nonexistent global variable '{name}'"))
        }
        None => lua.fail("Second argument to luaProtectedTableError must be a string or number"),
    }
}

fn writable_argument<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let table = lua.table_argument(1);
    if contents(lua, table).is_some() {
        lua.throw(READ_ONLY);
    }
    table
}

pub fn rawget(lua: &mut Lua) -> usize {
    let (table, key) = (lua.table_argument(1), lua.any_argument(2));
    let table = contents(lua, table).unwrap_or(table);
    lua.get(table, key);
    1
}

pub fn rawset(lua: &mut Lua) -> usize {
    let (table, key, value) = (writable_argument(lua), lua.any_argument(2), lua.any_argument(3));
    lua.set(table, key, value);
    lua.give(table)
}

/// Captures `next`. A proxy's contents are walked in a copy.
pub fn pairs(lua: &mut Lua) -> usize {
    let mut table = lua.table_argument(1);
    if let Some(contents) = contents(lua, table) {
        table = lua.table(0, 0);
        lua.for_each(contents, |lua, key, value| lua.set(table, key, value));
    }
    lua.captured();
    1 + lua.give(table) + lua.give(Nil)
}

pub fn setmetatable(lua: &mut Lua) -> usize {
    let (table, new) = (writable_argument(lua), lua.argument(2));
    if lua.argument_count() < 2 || !(lua.is_nil(new) || lua.as_table(new).is_some()) {
        lua.bad_argument(2, "nil or table expected");
    }
    let guard = lua.metatable(table).map(|old| lua.get(old, "__metatable"));
    if guard.is_some_and(|guard| !lua.is_nil(guard)) {
        lua.fail("cannot change a protected metatable");
    }
    lua.set_metatable(table.into(), lua.as_table(new));
    lua.give(table)
}

/// `table.insert`. The other functions of `table` do nothing to a proxy, as it is empty.
pub fn insert(lua: &mut Lua) -> usize {
    let table = writable_argument(lua);
    let end = lua.length(table) + 1;
    let position = match lua.argument_count() {
        2 => end as f64,
        3 => lua.number_argument(2).trunc(),
        _ => lua.fail("wrong number of arguments to 'insert'"),
    };
    for from in (position as usize..end).rev() {
        lua.scope(|lua| {
            let moved = lua.get(table, from);
            lua.set(table, from + 1, moved);
        });
    }
    let value = lua.argument(lua.argument_count());
    lua.set(table, position, value);
    0
}
