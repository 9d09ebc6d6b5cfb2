//! The globals that scripts see: an allowed part of LuaJIT's libraries, and ours.

use super::libraries::{base, cjson, cmsgpack, random, redis, structs};
use super::lua::{Library, Lua, Nil, Pinned, Table};
use super::read_only::{self, forbid_missing_fields, freeze};
use super::{Kind, registration, run};

/// What is kept of each of LuaJIT's libraries. Nothing else can be reached.
const BASE: &str = "_VERSION assert error gcinfo getmetatable ipairs next rawequal select \
                    tonumber tostring type unpack";
const LIBRARIES: [(&str, &str); 6] = [
    ("bit", "arshift band bnot bor bswap bxor lshift rol ror rshift tobit tohex"),
    ("coroutine", "resume running status yield"),
    (
        "math",
        "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max \
         min modf pi pow rad sin sinh sqrt tan tanh",
    ),
    ("os", "clock"),
    ("string", "byte char dump find format gmatch gsub len lower match rep reverse sub upper"),
    ("table", "concat foreach foreachi getn maxn remove sort"),
];

pub struct Sandbox {
    /// The read-only table that code sees as `_G`.
    pub environment: Pinned,
    /// What it shows while a script or function runs.
    pub globals: Pinned,
    /// What it shows while a library registers its functions.
    pub registration_globals: Pinned,
    pub error_handler: Pinned,
}

impl Sandbox {
    pub fn build(lua: &mut Lua, kind: Kind) -> Sandbox {
        for library in [
            Library::Base,
            Library::Bit,
            Library::Math,
            Library::Os,
            Library::String,
            Library::Table,
        ] {
            lua.open(library);
        }
        let stock = lua.globals();
        let globals = select(lua, stock, BASE);
        base::install(lua, globals, stock);
        for (name, kept) in LIBRARIES {
            let original = lua.get(stock, name);
            let original = lua.as_table(original).expect("the library is open");
            let library = select(lua, original, kept);
            complete(lua, name, library, original);
            publish(lua, globals, name, library);
        }
        let ours = [
            ("cjson", cjson::library(lua)),
            ("cmsgpack", cmsgpack::library(lua)),
            ("struct", structs::library(lua)),
            ("redis", redis::library(lua)),
        ];
        ours.into_iter().for_each(|(name, library)| publish(lua, globals, name, library));
        protect_string_metatable(lua, globals);

        let (registration_globals, registration_api) =
            (lua.table(0, 2), registration::library(lua));
        forbid_missing_fields(lua, registration_api);
        publish(lua, registration_globals, "redis", registration_api);
        for table in [globals, registration_globals] {
            alias(lua, table, "server", "redis");
            forbid_missing_fields(lua, table);
        }
        let environment = freeze(lua, globals);
        lua.set(globals, "_G", environment);
        lua.set_globals(environment);
        if kind == Kind::Script {
            lua.set(globals, "KEYS", false);
            lua.set(globals, "ARGV", false);
        }
        let error_handler = lua.closure(run::note_place, Nil);
        Sandbox {
            environment: lua.pin(environment),
            globals: lua.pin(globals),
            registration_globals: lua.pin(registration_globals),
            error_handler: lua.pin(error_handler),
        }
    }
}

fn select<'s>(lua: &mut Lua<'s>, from: Table, names: &str) -> Table<'s> {
    let selected = lua.table(0, 32);
    for name in names.split(' ') {
        let value = lua.get(from, name);
        lua.set(selected, name, value);
    }
    selected
}

/// Adds what Lua 5.1 has and LuaJIT lacks, and replaces what differs.
fn complete(lua: &mut Lua, name: &str, library: Table, original: Table) {
    match name {
        "bit" => base::wrap(lua, library, original, "tohex", base::tohex),
        "coroutine" => {
            base::wrap(lua, library, original, "create", base::start_coroutine);
            base::wrap(lua, library, original, "wrap", base::start_coroutine);
        }
        "math" => {
            alias(lua, library, "mod", "fmod");
            lua.define(library, &[("random", random::random), ("randomseed", random::seed)], Nil);
        }
        "string" => alias(lua, library, "gfind", "gmatch"),
        "table" => lua.define(library, &[("insert", read_only::insert)], Nil),
        _ => {}
    }
}

fn alias(lua: &mut Lua, table: Table, alias: &str, name: &str) {
    let value = lua.get(table, name);
    lua.set(table, alias, value);
}

fn publish(lua: &mut Lua, globals: Table, name: &str, library: Table) {
    let frozen = freeze(lua, library);
    lua.set(globals, name, frozen);
}

fn protect_string_metatable(lua: &mut Lua, globals: Table) {
    let methods = lua.get(globals, "string");
    let (metatable, copy) = (lua.record("__index", methods), lua.record("__index", methods));
    let (shown, any_string) = (freeze(lua, copy), lua.push(""));
    lua.set(metatable, "__metatable", shown);
    lua.set_metatable(any_string, Some(metatable));
}
