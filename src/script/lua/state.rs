//! Owns a Lua state, and bounds its memory, native stack and time.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use super::{Lua, Table, Value, View};
use crate::script::Host;
use crate::script::run::Run;

/// The most that one state, one encoded value or one reply may take.
pub const MEMORY_LIMIT: usize = 1 << 30;
const LONG_ENCODING: usize = 1 << 20;
/// LuaJIT does not limit calls that nest through native functions, such as `string.gsub`.
const NATIVE_STACK_LIMIT: usize = 768 << 10;
/// Few enough that the native stack cannot grow far past its limit between two checks.
const INSTRUCTIONS_PER_CHECK: c_int = 200;

/// A Lua state. The compiler and the FFI are never opened, so it only interprets.
pub struct State {
    raw: NonNull<ffi::lua_State>,
    shared: NonNull<Shared>,
    /// What the last full collection left.
    live_bytes: usize,
}

/// What native functions can reach. It travels as the allocator's user data.
pub(super) struct Shared {
    allocator: (ffi::lua_Alloc, *mut c_void),
    used_bytes: usize,
    max_bytes: usize,
    /// Set for the length of [`State::enter`].
    host: Option<NonNull<dyn Host>>,
    stack_base: usize,
    /// Once set, the script cannot go on, whatever it catches.
    abort: Option<&'static str>,
    /// A panic of the host's, on its way past the script.
    panic: Option<Box<dyn Any + Send>>,
    run: Run,
}

// SAFETY: a Lua state has no tie to a thread, and `host` is set only while `&mut State` is held.
unsafe impl Send for State {}

/// Keeps a value alive outside any call, until it is unpinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pinned(c_int);

#[derive(Clone, Copy)]
pub enum Library {
    Base,
    Bit,
    Math,
    Os,
    String,
    Table,
}

impl State {
    pub fn new() -> Option<State> {
        // SAFETY: the state is new. LuaJIT's own allocator stays underneath ours, because it alone
        // guarantees addresses that fit in a Lua value.
        unsafe {
            let raw = NonNull::new(ffi::luaL_newstate())?;
            let mut data = ptr::null_mut();
            let shared = Box::into_non_null(Box::new(Shared {
                allocator: (ffi::lua_getallocf(raw.as_ptr(), &mut data), data),
                used_bytes: ffi::lua_gc(raw.as_ptr(), ffi::LUA_GCCOUNT, 0) as usize * 1024,
                max_bytes: MEMORY_LIMIT,
                host: None,
                stack_base: 0,
                abort: None,
                panic: None,
                run: Run::default(),
            }));
            ffi::lua_setallocf(raw.as_ptr(), allocate, shared.as_ptr().cast());
            ffi::lua_sethook(raw.as_ptr(), Some(check), ffi::LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
            Some(State { raw, shared, live_bytes: 0 })
        }
    }

    pub fn used_bytes(&self) -> usize {
        // SAFETY: no call is in progress, so nothing else refers to `shared`.
        unsafe { self.shared.as_ref().used_bytes }
    }

    /// LuaJIT does not collect when it runs out, so one script's garbage must not crowd the next.
    #[inline]
    pub fn collect_if_crowded(&mut self, host: &mut dyn Host) {
        self.collect_past(MEMORY_LIMIT.saturating_sub(self.live_bytes) / 16, host);
    }

    /// For after loading code, which may be followed by nothing that would drive the collector.
    pub fn collect_if_grown(&mut self, host: &mut dyn Host) {
        self.collect_past(self.live_bytes / 8, host);
    }

    fn collect_past(&mut self, growth: usize, host: &mut dyn Host) {
        if self.used_bytes() <= self.live_bytes + growth {
            return;
        }
        // SAFETY: no call is in progress when the limit changes. It is lifted because even entering
        // the state allocates. Scripts cannot make finalizers, so none of their code runs.
        unsafe {
            self.shared.as_mut().max_bytes = usize::MAX;
            let _ = self.enter(host, |lua| ffi::lua_gc(lua.raw, ffi::LUA_GCCOLLECT, 0));
            self.shared.as_mut().max_bytes = MEMORY_LIMIT;
        }
        self.live_bytes = self.used_bytes();
    }

    /// Runs `work` in a protected call. An error that it lets through comes back as text.
    pub fn enter<R>(
        &mut self,
        host: &mut dyn Host,
        work: impl FnOnce(&mut Lua) -> R,
    ) -> Result<R, Vec<u8>> {
        type Work<'a> = &'a mut dyn FnMut(&mut Lua);
        unsafe extern "C-unwind" fn protected(raw: *mut ffi::lua_State) -> c_int {
            // SAFETY: `enter` is below us on the stack, and has left its work in the first slot.
            unsafe { (*ffi::lua_touserdata(raw, 1).cast::<Work>())(&mut Lua::new(raw)) };
            0
        }
        let (mut work, mut outcome) = (Some(work), None);
        let mut once: Work = &mut |lua| outcome = work.take().map(|work| work(lua));
        let (raw, shared) = (self.raw.as_ptr(), self.shared.as_ptr());
        // SAFETY: the host's lifetime is erased, but the pointer is cleared before it ends. After
        // a failure the error is on top of the stack, and is read only if it is already a string.
        let message = unsafe {
            (*shared).host = Some(std::mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host));
            (*shared).stack_base = stack_position();
            let status = ffi::lua_cpcall(raw, protected, (&raw mut once).cast());
            (*shared).host = None;
            if let Some(payload) = (*shared).panic.take() {
                panic::resume_unwind(payload);
            }
            let abort = (*shared).abort.take();
            if abort.is_some() {
                ffi::lua_sethook(raw, Some(check), ffi::LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
            }
            (status != ffi::LUA_OK).then(|| {
                let lua = Lua::new(raw);
                let message = match lua.view(lua.last()) {
                    View::String(message) => message.to_vec(),
                    _ => abort.map_or("unknown error", |it| it.trim_start_matches("ERR ")).into(),
                };
                ffi::lua_settop(raw, 0);
                message
            })
        };
        outcome.ok_or_else(|| message.unwrap_or_default())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: both pointers are ours alone. LuaJIT frees its arena only if it finds its own
        // allocator in place.
        unsafe {
            let (allocator, data) = Box::from_non_null(self.shared).allocator;
            ffi::lua_setallocf(self.raw.as_ptr(), allocator, data);
            ffi::lua_close(self.raw.as_ptr());
        }
    }
}

unsafe extern "C" fn allocate(
    data: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    let shared = data.cast::<Shared>();
    // SAFETY: `data` is the state's `Shared`, and no reference to it lives across a call into Lua.
    unsafe {
        let used = (*shared).used_bytes.saturating_sub(old_size).saturating_add(new_size);
        if new_size > old_size && used > (*shared).max_bytes {
            return ptr::null_mut();
        }
        let (allocator, data) = (*shared).allocator;
        let block = allocator(data, block, old_size, new_size);
        if !block.is_null() || new_size == 0 {
            (*shared).used_bytes = used;
        }
        block
    }
}

unsafe extern "C-unwind" fn check(raw: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua code runs only inside `State::enter`.
    let mut lua = unsafe { Lua::new(raw) };
    lua.check_native_stack();
    lua.check_interruption();
}

fn stack_position() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

impl<'s> Lua<'s> {
    fn shared(&mut self) -> &mut Shared {
        let mut data = ptr::null_mut();
        // SAFETY: the allocator's data is the state's `Shared`. Borrowing `self` rules out any call
        // into Lua, and so any other reference, for as long as this one lives.
        unsafe {
            ffi::lua_getallocf(self.raw, &mut data);
            &mut *data.cast()
        }
    }

    /// A panic that reached LuaJIT would abort the process, so one in the host ends the script,
    /// and goes on from [`State::enter`].
    #[inline]
    pub fn with_host<R>(&mut self, work: impl FnOnce(&mut dyn Host) -> R) -> R {
        if self.shared().panic.is_none() {
            // SAFETY: `State::enter` holds the host's unique borrow, and lends it here.
            let host = unsafe { self.shared().host.expect("a state has a host").as_mut() };
            match panic::catch_unwind(AssertUnwindSafe(|| work(host))) {
                Ok(result) => return result,
                Err(payload) => self.shared().panic = Some(payload),
            }
        }
        self.abort("ERR The server has panicked")
    }

    pub fn run(&mut self) -> &mut Run {
        &mut self.shared().run
    }

    pub fn abort_reason(&mut self) -> Option<&'static str> {
        self.shared().abort
    }

    /// Raises an error reply now, and again at every instruction, so that `pcall` is no refuge.
    fn abort(&mut self, reason: &'static str) -> ! {
        self.shared().abort = Some(reason);
        // SAFETY: the state is valid.
        unsafe { ffi::lua_sethook(self.raw, Some(check), ffi::LUA_MASKCOUNT, 1) };
        self.throw_reply(reason.as_bytes())
    }

    fn check_interruption(&mut self) {
        if let Some(reason) =
            self.abort_reason().or_else(|| self.with_host(|host| host.interruption()))
        {
            self.abort(reason);
        }
    }

    /// For a native function that has encoded `len` bytes so far. A table can mention another many
    /// times over, so that needs a limit of its own, and can take long enough to be killed.
    #[inline]
    pub fn check_encoded_size(&mut self, len: usize) {
        if len > MEMORY_LIMIT {
            self.throw("not enough memory");
        } else if len > LONG_ENCODING {
            self.check_interruption();
        }
    }

    pub(super) fn check_native_stack(&mut self) {
        let shared = self.shared();
        if shared.abort.is_none()
            && shared.stack_base.abs_diff(stack_position()) > NATIVE_STACK_LIMIT
        {
            self.abort("ERR C stack overflow");
        }
    }

    /// Scripts can stop or slow the collector, which must not outlast them.
    pub fn restore_collector(&mut self) {
        // SAFETY: these only set numbers.
        unsafe {
            ffi::lua_gc(self.raw, ffi::LUA_GCSETPAUSE, 200);
            ffi::lua_gc(self.raw, ffi::LUA_GCSETSTEPMUL, 200);
            ffi::lua_gc(self.raw, ffi::LUA_GCRESTART, 0);
        }
    }

    /// Adds one of LuaJIT's libraries to the globals.
    pub fn open(&mut self, library: Library) {
        let open = match library {
            Library::Base => ffi::luaopen_base,
            Library::Bit => ffi::luaopen_bit,
            Library::Math => ffi::luaopen_math,
            Library::Os => ffi::luaopen_os,
            Library::String => ffi::luaopen_string,
            Library::Table => ffi::luaopen_table,
        };
        // SAFETY: these are Lua functions that take no arguments.
        unsafe {
            ffi::lua_pushcfunction(self.raw, open);
            ffi::lua_call(self.raw, 0, 0);
        }
    }

    pub fn globals(&mut self) -> Table<'s> {
        // SAFETY: the pseudo-index always holds a table.
        unsafe { ffi::lua_pushvalue(self.raw, ffi::LUA_GLOBALSINDEX) };
        Table(self.last())
    }

    /// Chooses the globals of code that is loaded from now on.
    pub fn set_globals(&mut self, globals: Table) {
        self.push(globals);
        // SAFETY: a table was just pushed.
        unsafe { ffi::lua_replace(self.raw, ffi::LUA_GLOBALSINDEX) };
    }

    pub fn pin(&mut self, value: impl super::Push) -> Pinned {
        self.push(value);
        // SAFETY: this pops the value that was just pushed.
        Pinned(unsafe { ffi::luaL_ref(self.raw, ffi::LUA_REGISTRYINDEX) })
    }

    pub fn pinned(&mut self, pinned: Pinned) -> Value<'s> {
        // SAFETY: the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.raw, ffi::LUA_REGISTRYINDEX, pinned.0) };
        self.last()
    }

    pub fn unpin(&mut self, pinned: Pinned) {
        // SAFETY: the registry is a table.
        unsafe { ffi::luaL_unref(self.raw, ffi::LUA_REGISTRYINDEX, pinned.0) };
    }
}
