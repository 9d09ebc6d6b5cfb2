//! Turns what a script returns into a reply.

use larder_resp::Reply;

use super::lua::{Lua, MEMORY_LIMIT, Table, Value, View};
use super::run::COUNTED;
use super::until_zero;

/// Tables may contain themselves.
const MAX_DEPTH: usize = 1000;

pub fn write(lua: &mut Lua, value: Value, reply: &mut Reply) {
    let (has_booleans, start) = (lua.run().reply.is_resp3(), reply.len());
    Writer { reply, has_booleans, start }.value(lua, value, 0);
}

struct Writer<'a> {
    reply: &'a mut Reply,
    /// Whether the script chose RESP3, in which false is not null.
    has_booleans: bool,
    start: usize,
}

impl Writer<'_> {
    fn value(&mut self, lua: &mut Lua, value: Value, depth: usize) {
        let len = self.reply.len().saturating_sub(self.start);
        if len > MEMORY_LIMIT || self.reply.has_overflowed() {
            lua.throw("the script's reply is too large");
        }
        lua.check_encoded_size(len);
        match lua.view(value) {
            View::String(bytes) => self.reply.bulk(bytes),
            // As on x86, what does not fit becomes the lowest integer.
            View::Number(number) if number.abs() < -(i64::MIN as f64) => {
                self.reply.int(number as i64)
            }
            View::Number(_) => self.reply.int(i64::MIN),
            View::Boolean(truth) if self.has_booleans => self.reply.boolean(truth),
            View::Boolean(true) => self.reply.int(1),
            View::Table(_) if depth == MAX_DEPTH => {
                self.error(lua, b"ERR reached lua stack limit", false)
            }
            View::Table(table) => lua.scope(|lua| {
                if !self.tagged(lua, table, depth + 1) {
                    self.array(lua, table, depth + 1);
                }
            }),
            _ => self.reply.null(),
        }
    }

    fn error(&mut self, lua: &mut Lua, text: &[u8], is_counted: bool) {
        self.reply.error(text);
        lua.with_host(|host| host.note_error(text, is_counted));
    }

    /// Writes a table such as `{ok = ...}` or `{map = ...}`, and tells whether it was one.
    fn tagged(&mut self, lua: &mut Lua, table: Table, depth: usize) -> bool {
        if let View::String(text) = field(lua, table, "err") {
            let mark = lua.get(table, COUNTED);
            let is_counted = lua.is_true(mark);
            self.error(lua, until_zero(text), is_counted);
        } else if let View::String(text) = field(lua, table, "ok") {
            self.reply.status(until_zero(text));
        } else if let View::Number(number) = field(lua, table, "double") {
            self.reply.double(number);
        } else if let View::String(digits) = field(lua, table, "big_number") {
            let one_line =
                digits.iter().map(|&byte| if b"\r\n".contains(&byte) { b' ' } else { byte });
            self.reply.big_number(&one_line.collect::<Vec<_>>());
        } else if let View::Table(verbatim) = field(lua, table, "verbatim_string")
            && let View::String(format) = field(lua, verbatim, "format")
            && let View::String(text) = field(lua, verbatim, "string")
        {
            let format = std::array::from_fn(|at| *until_zero(format).get(at).unwrap_or(&b' '));
            self.reply.verbatim(&format, text);
        } else if let View::Table(entries) = field(lua, table, "map") {
            self.reply.map(count_entries(lua, entries));
            lua.for_each(entries, |lua, key, value| {
                self.value(lua, key, depth);
                self.value(lua, value, depth);
            });
        } else if let View::Table(members) = field(lua, table, "set") {
            self.reply.set(count_entries(lua, members));
            lua.for_each(members, |lua, member, _| self.value(lua, member, depth));
        } else {
            return false;
        }
        true
    }

    /// An array ends at its first nil.
    fn array(&mut self, lua: &mut Lua, table: Table, depth: usize) {
        let is_present = |&index: &usize| {
            lua.scope(|lua| {
                let element = lua.get(table, index);
                !lua.is_nil(element)
            })
        };
        let len = (1..).take_while(is_present).count();
        self.reply.array(len);
        for index in 1..=len {
            lua.scope(|lua| {
                let element = lua.get(table, index);
                self.value(lua, element, depth);
            });
        }
    }
}

fn field<'s>(lua: &mut Lua<'s>, table: Table, name: &str) -> View<'s> {
    let value = lua.get(table, name);
    lua.view(value)
}

fn count_entries(lua: &mut Lua, table: Table) -> usize {
    let mut count = 0;
    lua.for_each(table, |_, _, _| count += 1);
    count
}
