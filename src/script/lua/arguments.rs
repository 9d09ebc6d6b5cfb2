//! A native function's arguments, counted from 1, and the errors that it raises.

use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;
use std::marker::PhantomData;

use mlua_sys as ffi;

use super::{Lua, Nil, Push, Table, Value};

impl<'s> Lua<'s> {
    #[inline]
    pub fn argument_count(&self) -> usize {
        self.argument_count
    }

    /// Nil if it was not given.
    #[inline]
    pub fn argument(&mut self, number: usize) -> Value<'s> {
        self.arguments_from(number).next().unwrap_or_else(|| self.push(Nil))
    }

    #[inline]
    pub fn arguments_from(&self, first: usize) -> impl Iterator<Item = Value<'s>> + use<'s> {
        (first.max(1)..=self.argument_count).map(|number| Value(number as c_int, PhantomData))
    }

    pub fn has_argument(&self, number: usize) -> bool {
        self.arguments_from(number).next().is_some_and(|argument| !self.is_nil(argument))
    }

    pub fn any_argument(&mut self, number: usize) -> Value<'s> {
        let argument = self.arguments_from(number).next();
        argument.unwrap_or_else(|| self.bad_argument(number, "value expected"))
    }

    pub fn text_argument(&mut self, number: usize) -> &'s [u8] {
        let argument = self.argument(number);
        self.text_of(argument).unwrap_or_else(|| self.wrong_type(number, "string"))
    }

    pub fn number_argument(&mut self, number: usize) -> f64 {
        let argument = self.argument(number);
        self.number_of(argument).unwrap_or_else(|| self.wrong_type(number, "number"))
    }

    pub fn integer_argument_or(&mut self, number: usize, default: i64) -> i64 {
        if self.has_argument(number) { self.number_argument(number) as i64 } else { default }
    }

    pub fn table_argument(&mut self, number: usize) -> Table<'s> {
        let argument = self.argument(number);
        self.as_table(argument).unwrap_or_else(|| self.wrong_type(number, "table"))
    }

    pub fn wrong_type(&mut self, number: usize, expected: &str) -> ! {
        let found = self.arguments_from(number).next().map_or("no value", |it| self.type_name(it));
        self.bad_argument(number, format_args!("{expected} expected, got {found}"))
    }

    pub fn bad_argument(&mut self, number: usize, problem: impl Display) -> ! {
        let problem = CString::new(problem.to_string()).unwrap_or_default();
        // SAFETY: the text outlives the call. A number past the stack is only printed.
        unsafe { ffi::luaL_argerror(self.raw, number as c_int, problem.as_ptr()) };
        unreachable!("luaL_argerror raises an error")
    }

    /// Raises a message that starts with the caller's place.
    pub fn fail(&mut self, message: impl Display) -> ! {
        // SAFETY: this pushes one string.
        unsafe { ffi::luaL_where(self.raw, 1) };
        let place = self.text_of(self.last()).unwrap_or_default();
        self.throw(&[place, message.to_string().as_bytes()].concat()[..])
    }

    /// Raises `{err = text}`, which reaches the client as it is.
    pub fn throw_reply(&mut self, text: &[u8]) -> ! {
        let error = self.record("err", text);
        self.throw(error)
    }

    pub fn throw(&mut self, error: impl Push) -> ! {
        self.push(error);
        // SAFETY: a value was just pushed, and a protected call is below us.
        unsafe { ffi::lua_error(self.raw) }
    }

    /// The source and line of the innermost Lua code that is running, as `@user_script:3`.
    pub fn place(&mut self) -> Option<String> {
        // SAFETY: a zeroed record is valid, and `lua_getinfo` points `source` at a live string.
        unsafe {
            let mut frame = std::mem::zeroed();
            let mut level = 0;
            while ffi::lua_getstack(self.raw, level, &mut frame) != 0 {
                ffi::lua_getinfo(self.raw, c"Sl".as_ptr(), &mut frame);
                if frame.currentline > 0 {
                    let source = CStr::from_ptr(frame.source).to_string_lossy();
                    return Some(format!("{source}:{}", frame.currentline));
                }
                level += 1;
            }
            None
        }
    }
}
