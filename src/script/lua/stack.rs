//! Values on the Lua stack. Slots are only ever added, and leave together when their scope ends,
//! so a [`Value`] and the bytes of a string stay valid for the lifetime that they carry.

use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomData;
use std::{mem, ptr, slice};

use mlua_sys as ffi;

/// One scope of a running native function.
pub struct Lua<'s> {
    pub(super) raw: *mut ffi::lua_State,
    pub(super) argument_count: usize,
    scope: PhantomData<&'s ()>,
}

/// A function that scripts call. It says how many of the last values pushed are its results.
pub type Native = fn(&mut Lua) -> usize;

#[derive(Clone, Copy)]
pub struct Value<'s>(pub(super) c_int, pub(super) PhantomData<&'s ()>);

/// A value that is known to be a table. Access is raw: it runs no metamethod.
#[derive(Clone, Copy)]
pub struct Table<'s>(pub(super) Value<'s>);

#[derive(Clone, Copy)]
pub enum View<'s> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'s [u8]),
    Table(Table<'s>),
    Function,
    /// `cjson.null`.
    Null,
    Other,
}

pub struct Nil;
/// The empty pointer that stands for JSON's null.
pub struct Null;

/// Something that becomes one Lua value.
pub trait Push {
    /// # Safety
    /// `raw` must be a state that is inside a protected call.
    unsafe fn push_onto(self, raw: *mut ffi::lua_State);
}

macro_rules! pushes {
    ($raw:ident: $($value:pat, $type:ty => $push:expr;)*) => {$(
        impl Push for $type {
            #[inline]
            unsafe fn push_onto(self, $raw: *mut ffi::lua_State) {
                let $value = self;
                // SAFETY: the caller vouches for the state, and a live `Value` is a valid index.
                unsafe { $push }
            }
        }
    )*};
}

pushes! { raw:
    _, Nil => ffi::lua_pushnil(raw);
    _, Null => ffi::lua_pushlightuserdata(raw, ptr::null_mut());
    truth, bool => ffi::lua_pushboolean(raw, truth.into());
    number, f64 => ffi::lua_pushnumber(raw, number);
    count, usize => ffi::lua_pushnumber(raw, count as f64);
    bytes, &[u8] => ffi::lua_pushlstring_(raw, bytes.as_ptr().cast(), bytes.len());
    text, &str => text.as_bytes().push_onto(raw);
    value, Value<'_> => ffi::lua_pushvalue(raw, value.0);
    table, Table<'_> => table.0.push_onto(raw);
}

unsafe extern "C-unwind" fn call_native(raw: *mut ffi::lua_State) -> c_int {
    // SAFETY: only `Lua::closure` makes this function, with a `Native` as its first upvalue.
    let (mut lua, native) = unsafe {
        let address = ffi::lua_touserdata(raw, ffi::lua_upvalueindex(1));
        (Lua::new(raw), mem::transmute::<*mut c_void, Native>(address))
    };
    lua.check_native_stack();
    let results = native(&mut lua);
    results.min(lua.height()) as c_int
}

impl<'s> Lua<'s> {
    /// # Safety
    /// `raw` must belong to a `State`, and whatever can raise an error needs it to be entered.
    #[inline]
    pub(super) unsafe fn new(raw: *mut ffi::lua_State) -> Self {
        let lua = Lua { raw, argument_count: 0, scope: PhantomData };
        Lua { argument_count: lua.height(), ..lua }
    }

    /// How many values the function has, its arguments among them.
    #[inline]
    pub fn height(&self) -> usize {
        // SAFETY: the state is valid.
        unsafe { ffi::lua_gettop(self.raw) as usize }
    }

    /// The value that was just pushed.
    #[inline]
    pub(super) fn last(&self) -> Value<'s> {
        Value(self.height() as c_int, PhantomData)
    }

    /// Runs `work`, and then drops the values that it pushed.
    #[inline]
    pub fn scope<R>(&mut self, work: impl FnOnce(&mut Lua) -> R) -> R {
        let height = self.height();
        let result = work(&mut Lua { ..*self });
        // SAFETY: no handle to the dropped slots can have left `work`.
        unsafe { ffi::lua_settop(self.raw, height as c_int) };
        result
    }

    #[inline]
    pub fn push(&mut self, value: impl Push) -> Value<'s> {
        // SAFETY: a `Lua` exists only inside a protected call.
        unsafe { value.push_onto(self.raw) };
        self.last()
    }

    /// Makes `value` a native function's one result.
    #[inline]
    pub fn give(&mut self, value: impl Push) -> usize {
        // SAFETY: as in `push`.
        unsafe { value.push_onto(self.raw) };
        1
    }

    #[inline]
    pub fn view<'v>(&self, value: Value<'v>) -> View<'v> {
        // SAFETY: the index is valid, each read matches the type, and the slot keeps a string alive.
        unsafe {
            match ffi::lua_type(self.raw, value.0) {
                ffi::LUA_TNIL => View::Nil,
                ffi::LUA_TBOOLEAN => View::Boolean(ffi::lua_toboolean(self.raw, value.0) != 0),
                ffi::LUA_TNUMBER => View::Number(ffi::lua_tonumber(self.raw, value.0)),
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = ffi::lua_tolstring(self.raw, value.0, &mut len);
                    View::String(slice::from_raw_parts(bytes.cast(), len))
                }
                ffi::LUA_TTABLE => View::Table(Table(value)),
                ffi::LUA_TFUNCTION => View::Function,
                ffi::LUA_TLIGHTUSERDATA => View::Null,
                _ => View::Other,
            }
        }
    }

    pub fn as_table<'v>(&self, value: Value<'v>) -> Option<Table<'v>> {
        if let View::Table(table) = self.view(value) { Some(table) } else { None }
    }

    pub fn is_nil(&self, value: Value) -> bool {
        matches!(self.view(value), View::Nil)
    }

    pub fn is_true(&self, value: Value) -> bool {
        !matches!(self.view(value), View::Nil | View::Boolean(false))
    }

    pub fn is_lua_function(&self, value: Value) -> bool {
        // SAFETY: the index is valid.
        matches!(self.view(value), View::Function)
            && unsafe { ffi::lua_iscfunction(self.raw, value.0) == 0 }
    }

    pub fn type_name(&self, value: Value) -> &'static str {
        // SAFETY: the index is valid, and Lua's type names are static.
        unsafe { CStr::from_ptr(ffi::luaL_typename(self.raw, value.0)) }
            .to_str()
            .unwrap_or_default()
    }

    /// A string, or a number as Lua prints it.
    pub fn text_of(&mut self, value: Value<'s>) -> Option<&'s [u8]> {
        match self.view(value) {
            View::String(bytes) => Some(bytes),
            View::Number(number) => {
                let copy = self.push(number);
                // SAFETY: this turns only the new slot into a string.
                unsafe { ffi::lua_tolstring(self.raw, copy.0, ptr::null_mut()) };
                self.text_of(copy)
            }
            _ => None,
        }
    }

    /// A number, or a string that spells one.
    pub fn number_of(&self, value: Value) -> Option<f64> {
        // SAFETY: the index is valid.
        unsafe {
            (ffi::lua_isnumber(self.raw, value.0) != 0)
                .then(|| ffi::lua_tonumber(self.raw, value.0))
        }
    }

    /// A table with room for so many elements and fields.
    #[inline]
    pub fn table(&mut self, elements: usize, fields: usize) -> Table<'s> {
        let hint = |count: usize| count.min(1 << 24) as c_int;
        // SAFETY: a `Lua` exists only inside a protected call.
        unsafe { ffi::lua_createtable(self.raw, hint(elements), hint(fields)) };
        Table(self.last())
    }

    /// A table of one field.
    pub fn record(&mut self, name: &str, value: impl Push) -> Table<'s> {
        let table = self.table(0, 1);
        self.set(table, name, value);
        table
    }

    #[inline]
    pub fn get(&mut self, table: Table, key: impl Push) -> Value<'s> {
        // SAFETY: it is a table, and the key that is pushed gives way to the value.
        unsafe {
            key.push_onto(self.raw);
            ffi::lua_rawget_(self.raw, table.0.0);
        }
        self.last()
    }

    /// Raises an error if the key is nil or NaN.
    #[inline]
    pub fn set(&mut self, table: Table, key: impl Push, value: impl Push) {
        // SAFETY: it is a table, and this pops just the two values that it pushes.
        unsafe {
            key.push_onto(self.raw);
            value.push_onto(self.raw);
            ffi::lua_rawset(self.raw, table.0.0);
        }
    }

    /// What `#table` gives.
    pub fn length(&self, table: Table) -> usize {
        // SAFETY: it is a table.
        unsafe { ffi::lua_objlen(self.raw, table.0.0) }
    }

    /// Visits each key and value, in a scope of their own, for as long as `visit` returns true.
    /// Tells whether it always did.
    pub fn all(
        &mut self,
        table: Table,
        mut visit: impl for<'e> FnMut(&mut Lua<'e>, Value<'e>, Value<'e>) -> bool,
    ) -> bool {
        self.scope(|lua| {
            let key = lua.push(Nil);
            // SAFETY: the top slot is the previous key, to which no handle has left `visit`.
            while unsafe { ffi::lua_next(lua.raw, table.0.0) } != 0 {
                let value = lua.last();
                if !visit(&mut Lua { ..*lua }, key, value) {
                    return false;
                }
                // SAFETY: nor has a handle to any slot above it.
                unsafe { ffi::lua_settop(lua.raw, key.0) };
            }
            true
        })
    }

    pub fn for_each(
        &mut self,
        table: Table,
        mut visit: impl for<'e> FnMut(&mut Lua<'e>, Value<'e>, Value<'e>),
    ) {
        self.all(table, |lua, key, value| {
            visit(lua, key, value);
            true
        });
    }

    pub fn metatable(&mut self, of: Table) -> Option<Table<'s>> {
        // SAFETY: the index is valid, and a metatable is a table.
        (unsafe { ffi::lua_getmetatable(self.raw, of.0.0) } != 0).then(|| Table(self.last()))
    }

    /// For a value that is not a table, this sets the metatable of its whole type.
    pub fn set_metatable(&mut self, of: Value, metatable: Option<Table>) {
        match metatable {
            Some(metatable) => self.push(metatable),
            None => self.push(Nil),
        };
        // SAFETY: this pops the table or nil that was just pushed.
        unsafe { ffi::lua_setmetatable(self.raw, of.0) };
    }

    /// A function that can fetch `captured` whenever it runs.
    pub fn closure(&mut self, native: Native, captured: impl Push) -> Value<'s> {
        // SAFETY: this pops just the two upvalues that it pushes.
        unsafe {
            ffi::lua_pushlightuserdata(self.raw, native as *mut c_void);
            captured.push_onto(self.raw);
            ffi::lua_pushcclosure(self.raw, call_native, 2);
        }
        self.last()
    }

    /// Stores functions in a table, each made by [`closure`](Self::closure).
    pub fn define(&mut self, table: Table, functions: &[(&str, Native)], captured: impl Push) {
        let captured = self.push(captured);
        for &(name, native) in functions {
            let function = self.closure(native, captured);
            self.set(table, name, function);
        }
    }

    pub fn captured(&mut self) -> Value<'s> {
        // SAFETY: an upvalue that does not exist reads as nil.
        unsafe { ffi::lua_pushvalue(self.raw, ffi::lua_upvalueindex(2)) };
        self.last()
    }

    /// Compiles source text, never bytecode, into a function or an error message.
    pub fn compile(&mut self, source: &[u8], name: &CStr) -> Result<Value<'s>, Value<'s>> {
        unsafe extern "C-unwind" {
            // mlua-sys hides this one behind an imitation, which relies on the first byte.
            fn luaL_loadbufferx(
                raw: *mut ffi::lua_State,
                source: *const u8,
                len: usize,
                name: *const std::ffi::c_char,
                mode: *const std::ffi::c_char,
            ) -> c_int;
        }
        // SAFETY: the buffers are valid, and one value is pushed either way.
        let status = unsafe {
            luaL_loadbufferx(self.raw, source.as_ptr(), source.len(), name.as_ptr(), c"t".as_ptr())
        };
        if status == ffi::LUA_OK { Ok(self.last()) } else { Err(self.last()) }
    }

    /// Calls a function, and gives the number of results, which are the last values on the stack.
    pub fn call(&mut self, function: Value, arguments: impl IntoIterator<Item: Push>) -> usize {
        let (height, count) = self.push_call(function, arguments);
        // SAFETY: this pops just what was pushed for it.
        unsafe { ffi::lua_call(self.raw, count, ffi::LUA_MULTRET) };
        self.height() - height
    }

    /// Like [`call`](Self::call), but catches an error, after passing it through `handler`.
    #[inline]
    pub fn try_call(
        &mut self,
        function: Value,
        arguments: impl IntoIterator<Item: Push>,
        handler: Option<Value>,
    ) -> Result<usize, Value<'s>> {
        let (height, count) = self.push_call(function, arguments);
        let handler = handler.map_or(0, |handler| handler.0);
        // SAFETY: this pops just what was pushed for it, and a failure leaves one value.
        match unsafe { ffi::lua_pcall(self.raw, count, ffi::LUA_MULTRET, handler) } {
            ffi::LUA_OK => Ok(self.height() - height),
            _ => Err(self.last()),
        }
    }

    #[inline]
    fn push_call(
        &mut self,
        function: Value,
        arguments: impl IntoIterator<Item: Push>,
    ) -> (usize, c_int) {
        let height = self.height();
        self.give(function);
        let count: usize = arguments.into_iter().map(|argument| self.give(argument)).sum();
        (height, count as c_int)
    }

    /// The first of the last `count` values, or nil if `count` is 0.
    #[inline]
    pub fn first_of(&mut self, count: usize) -> Value<'s> {
        match self.height().checked_sub(count) {
            Some(below) if count > 0 => Value(below as c_int + 1, PhantomData),
            _ => self.push(Nil),
        }
    }
}

impl<'s> From<Table<'s>> for Value<'s> {
    fn from(table: Table<'s>) -> Self {
        table.0
    }
}
