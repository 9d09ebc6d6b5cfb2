//! The libraries that Redis gives to scripts. Their error texts are Redis's.

pub mod base;
pub mod cjson;
pub mod cmsgpack;
pub mod random;
pub mod redis;
pub mod structs;

use super::lua::{Lua, MEMORY_LIMIT};

/// A table can mention another many times over, so its encoding needs a limit of its own.
fn check_encoded_size(lua: &mut Lua, encoded: &[u8]) {
    if encoded.len() > MEMORY_LIMIT {
        lua.throw("not enough memory");
    }
}
