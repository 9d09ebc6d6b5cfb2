//! A safe, thin interface to LuaJIT. All of the engine's `unsafe` is in this folder.
//!
//! It rests on three facts. Every use of a state happens inside a protected call. LuaJIT raises
//! errors by unwinding, so Rust frames that an error crosses run their destructors. And LuaJIT
//! grows its stack on every push, so no push can overrun it.

mod arguments;
mod stack;
mod state;

pub use stack::{Lua, Native, Nil, Null, Push, Table, Value, View};
pub use state::{Library, MEMORY_LIMIT, Pinned, State};
