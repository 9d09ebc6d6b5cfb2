//! Running a library's top level, which may only register functions.

use super::libraries::redis;
use super::lua::{Lua, Nil, Table, Value, View};
use super::read_only::redirect;
use super::run::error_text;
use super::{Engine, Handle, Host, ScriptFlags};

/// A function that a library has registered.
#[derive(Clone)]
pub struct Function {
    pub name: Box<[u8]>,
    pub description: Option<Box<[u8]>>,
    pub flags: ScriptFlags,
    pub code: Handle,
}

#[derive(Default)]
pub struct Registration(Vec<Function>);

/// Checks the name of a library or a function.
pub fn check_name(name: &[u8]) -> Result<(), &'static str> {
    let is_valid = !name.is_empty() && name.iter().all(|b| b.is_ascii_alphanumeric() || *b == b'_');
    is_valid.ok_or(
        "ERR Library names can only contain letters, numbers, or underscores(_) and must be at \
         least one character long",
    )
}

impl Engine {
    /// Runs a compiled library, which it uses up. An error starts with its code.
    pub fn register(
        &mut self,
        library: Handle,
        host: &mut dyn Host,
    ) -> Result<Vec<Function>, Vec<u8>> {
        let sandbox = &self.sandbox;
        let outcome = self.state.enter(host, |lua| {
            let (top_level, environment) = (lua.pinned(library), lua.pinned(sandbox.environment));
            let (limited, full) =
                (lua.pinned(sandbox.registration_globals), lua.pinned(sandbox.globals));
            lua.unpin(library);
            redirect(lua, environment, limited);
            lua.run().registration = Some(Registration::default());
            let outcome = lua.try_call(top_level, None::<Nil>, None);
            let Registration(functions) = lua.run().registration.take().unwrap_or_default();
            redirect(lua, environment, full);
            if let Err(error) = outcome {
                functions.iter().for_each(|function| lua.unpin(function.code));
                return Err(error_text(lua, error));
            }
            Ok(functions)
        });
        self.state.collect_if_grown(host);
        outcome?
    }
}

/// `redis`, as a library's top level sees it.
pub fn library<'s>(lua: &mut Lua<'s>) -> Table<'s> {
    let library = redis::common_library(lua);
    lua.define(library, &[("register_function", register_function)], Nil);
    library
}

fn refuse(lua: &mut Lua, problem: &str) -> ! {
    lua.throw_reply(format!("ERR {problem}").as_bytes())
}

fn register_function(lua: &mut Lua) -> usize {
    if lua.run().registration.is_none() {
        refuse(lua, "redis.register_function can only be called on FUNCTION LOAD command");
    }
    let (first, second) = (lua.argument(1), lua.argument(2));
    let (name, callback, description, flags) = match (lua.argument_count(), lua.as_table(first)) {
        (1, Some(fields)) => named_arguments(lua, fields),
        (1, None) => refuse(
            lua,
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        ),
        (2, _) => match (lua.text_of(first), lua.view(second)) {
            (Some(name), View::Function) => (name, second, None, ScriptFlags::empty()),
            (None, _) => refuse(lua, "first argument to redis.register_function must be a string"),
            _ => refuse(lua, "second argument to redis.register_function must be a function"),
        },
        _ => refuse(lua, "wrong number of arguments to redis.register_function"),
    };
    if let Err(error) = check_name(name) {
        lua.throw_reply(error.as_bytes());
    }
    if registered(lua).iter().any(|function| *function.name == *name) {
        refuse(lua, "Function already exists in the library");
    }
    let (code, description) = (lua.pin(callback), description.map(Box::from));
    registered(lua).push(Function { name: name.into(), description, flags, code });
    0
}

fn registered<'a>(lua: &'a mut Lua) -> &'a mut Vec<Function> {
    &mut lua.run().registration.get_or_insert_default().0
}

type Arguments<'s> = (&'s [u8], Value<'s>, Option<&'s [u8]>, ScriptFlags);

fn named_arguments<'s>(lua: &mut Lua<'s>, fields: Table) -> Arguments<'s> {
    const NAMES: [&str; 4] = ["function_name", "callback", "description", "flags"];
    // Field names take any letter case.
    let known = lua.table(0, NAMES.len());
    lua.for_each(fields, |lua, key, value| {
        let Some(key) = lua.text_of(key) else {
            refuse(lua, "unknown argument given to redis.register_function");
        };
        match NAMES.iter().find(|name| key.eq_ignore_ascii_case(name.as_bytes())) {
            Some(&name) => lua.set(known, name, value),
            None => refuse(lua, "unknown argument given to redis.register_function"),
        }
    });
    let [name, callback, description, flags] =
        NAMES.map(|name| Some(lua.get(known, name)).filter(|value| !lua.is_nil(*value)));
    let mut text = |value: Value<'s>, field: &str| {
        lua.text_of(value).unwrap_or_else(|| {
            refuse(
                lua,
                &format!("{field} argument given to redis.register_function must be a string"),
            )
        })
    };
    let name = name.map(|name| text(name, "function_name"));
    let description = description.map(|description| text(description, "description"));
    if callback.is_some_and(|callback| !matches!(lua.view(callback), View::Function)) {
        refuse(lua, "callback argument given to redis.register_function must be a function");
    }
    let flags = flags.map(|flags| read_flags(lua, flags)).unwrap_or_default();
    match (name, callback) {
        (Some(name), Some(callback)) => (name, callback, description, flags),
        (None, _) => refuse(lua, "redis.register_function must get a function name argument"),
        (_, None) => refuse(lua, "redis.register_function must get a callback argument"),
    }
}

fn read_flags(lua: &mut Lua, names: Value) -> ScriptFlags {
    let Some(names) = lua.as_table(names) else {
        refuse(
            lua,
            "flags argument to redis.register_function must be a table representing function flags",
        );
    };
    let flag = |index| {
        let name = lua.get(names, index);
        let flag =
            lua.text_of(name).and_then(|name| ScriptFlags::named(&name.to_ascii_lowercase()));
        (!lua.is_nil(name)).then(|| flag.unwrap_or_else(|| refuse(lua, "unknown flag given")))
    };
    (1usize..).map_while(flag).collect()
}
