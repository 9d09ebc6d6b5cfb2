//! `cjson`: the table and its settings.

mod decode;
mod encode;

use crate::script::lua::{Lua, Native, Null, Table, View};

/// Marks, in a metatable, a table that is an array even when empty.
const ARRAY_MARK: &str = "__is_cjson_array";
/// Both directions recurse, so a script cannot raise their limits past this.
const MAX_DEPTH: i64 = 1000;

/// Each copy of the library captures a table of numbers, with these as its indices.
#[derive(Clone, Copy)]
enum Setting {
    SparseConvert = 1,
    SparseRatio,
    SparseSafe,
    EncodeMaxDepth,
    DecodeMaxDepth,
    Precision,
    KeepBuffer,
    /// Off, on, or written as null.
    EncodeInvalidNumbers,
    DecodeInvalidNumbers,
    MarkArrays,
}

const DEFAULTS: [i64; 10] = [0, 2, 10, MAX_DEPTH, MAX_DEPTH, 14, 1, 0, 1, 0];
const INT: i64 = i32::MAX as i64;

/// The values that a setting takes.
#[derive(Clone, Copy)]
enum Values {
    Between(i64, i64),
    /// Stored as a position in the list. The first two also go by false and true.
    Named(&'static [&'static str]),
}

const SWITCH: Values = Values::Named(&["off", "on"]);

pub fn library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    use Setting::*;
    use Values::*;

    let settings = lua.table(DEFAULTS.len(), 0);
    (1..).zip(DEFAULTS).for_each(|(index, value)| lua.set(settings, index, value as f64));
    let functions: [(_, Native); _] = [
        ("encode", encode::encode),
        ("decode", decode::decode),
        ("new", |lua| {
            let library = library(lua);
            lua.give(library)
        }),
        ("encode_sparse_array", |lua| {
            let count = Between(0, INT);
            configure(lua, &[(SparseConvert, SWITCH), (SparseRatio, count), (SparseSafe, count)])
        }),
        ("encode_max_depth", |lua| configure(lua, &[(EncodeMaxDepth, Between(1, INT))])),
        ("decode_max_depth", |lua| configure(lua, &[(DecodeMaxDepth, Between(1, INT))])),
        ("encode_number_precision", |lua| configure(lua, &[(Precision, Between(1, 14))])),
        ("encode_keep_buffer", |lua| configure(lua, &[(KeepBuffer, SWITCH)])),
        ("encode_invalid_numbers", |lua| {
            configure(lua, &[(EncodeInvalidNumbers, Named(&["off", "on", "null"]))])
        }),
        ("decode_invalid_numbers", |lua| configure(lua, &[(DecodeInvalidNumbers, SWITCH)])),
        ("decode_array_with_array_mt", |lua| configure(lua, &[(MarkArrays, SWITCH)])),
    ];
    let library = lua.record("null", Null);
    lua.set(library, "_NAME", "cjson");
    lua.set(library, "_VERSION", "2.1.0");
    lua.define(library, &functions, settings);
    library
}

fn settings<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let settings = lua.captured();
    lua.as_table(settings).expect("cjson's functions capture its settings")
}

fn setting(lua: &mut Lua, which: Setting) -> i64 {
    lua.scope(|lua| {
        let settings = settings(lua);
        let value = lua.get(settings, which as usize);
        lua.number_of(value).unwrap_or_default() as i64
    })
}

/// Sets each setting whose argument is given, and gives the values of all.
fn configure(lua: &mut Lua, options: &[(Setting, Values)]) -> usize {
    if lua.argument_count() > options.len() {
        lua.bad_argument(options.len() + 1, "found too many arguments");
    }
    for (number, &(which, values)) in (1..).zip(options) {
        if lua.has_argument(number) {
            let (value, settings) = (read_option(lua, number, values), settings(lua));
            lua.set(settings, which as usize, value as f64);
        }
    }
    let give = |&(which, values): &(Setting, Values)| match (values, setting(lua, which)) {
        (Values::Between(..), value) => lua.give(value as f64),
        (Values::Named(_), value @ 0..=1) => lua.give(value == 1),
        (Values::Named(names), value) => lua.give(names[value as usize]),
    };
    options.iter().map(give).sum()
}

fn read_option(lua: &mut Lua, number: usize, values: Values) -> i64 {
    let argument = lua.argument(number);
    match (values, lua.view(argument)) {
        (Values::Between(min, max), _) => match lua.number_argument(number) as i64 {
            value if (min..=max).contains(&value) => value,
            _ => lua.bad_argument(1, format!("expected integer between {min} and {max}")),
        },
        (Values::Named(_), View::Boolean(is_on)) => is_on.into(),
        (Values::Named(names), _) => {
            let name = String::from_utf8_lossy(lua.text_argument(number));
            let position = names.iter().position(|known| *known == name);
            position.unwrap_or_else(|| lua.bad_argument(number, format!("invalid option '{name}'")))
                as i64
        }
    }
}

fn check_one_argument(lua: &mut Lua) {
    if lua.argument_count() != 1 {
        lua.bad_argument(1, "expected 1 argument");
    }
}
