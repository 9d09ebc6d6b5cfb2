//! The Lua sandbox. It knows no commands: scripts reach them through a [`Host`].

mod dialect;
mod flags;
mod from_reply;
mod libraries;
mod lua;
mod read_only;
mod registration;
mod run;
mod sandbox;
mod to_reply;

use std::ffi::CStr;

use larder_resp::{Reply, Request};

pub use flags::ScriptFlags;
pub use lua::Pinned as Handle;
use lua::{Lua, State};
pub use registration::{Function, check_name};
pub use run::{Failure, Invocation};
use sandbox::Sandbox;

use crate::config::LogLevel;

/// The server, as a running script sees it.
pub trait Host {
    /// Runs a command, and writes its reply or error in the protocol of `reply`.
    fn call(&mut self, request: &Request, reply: &mut Reply);
    /// Whether the script's user may run the command, or an error if there is no such command.
    fn permits(&mut self, request: &Request) -> Result<bool, &'static str>;
    /// Turns the logging of the script's writes on or off.
    fn set_logging(&mut self, is_on: bool);
    /// Notes an error that the script returned. One that came from a command is counted already.
    fn note_error(&mut self, text: &[u8], is_counted: bool);
    fn log(&mut self, level: LogLevel, message: &str);
    /// Called very often. An error reply that it gives ends the script.
    fn interruption(&mut self) -> Option<&'static str>;
}

/// What an engine runs. The two differ in their globals and in how they pass arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

impl Kind {
    fn chunk_name(self) -> &'static CStr {
        match self {
            Kind::Script => c"@user_script",
            Kind::Function => c"@user_function",
        }
    }
}

/// One Lua state, and the code compiled in it. Errors are texts without a code.
pub struct Engine {
    state: State,
    sandbox: Sandbox,
    kind: Kind,
}

impl Engine {
    pub fn new(kind: Kind, host: &mut dyn Host) -> Result<Engine, Vec<u8>> {
        let mut state = State::new().ok_or(b"not enough memory")?;
        let sandbox = state.enter(host, |lua| Sandbox::build(lua, kind))?;
        Ok(Engine { state, sandbox, kind })
    }

    pub fn used_bytes(&self) -> usize {
        self.state.used_bytes()
    }

    pub fn compile(&mut self, source: &[u8], host: &mut dyn Host) -> Result<Handle, Vec<u8>> {
        let name = self.kind.chunk_name();
        self.state.enter(host, |lua: &mut Lua| match dialect::compile(lua, source, name) {
            Ok(function) => lua.pin(function),
            Err(message) => lua.throw(message),
        })
    }

    /// Lets go of compiled code.
    pub fn release(&mut self, handles: impl IntoIterator<Item = Handle>, host: &mut dyn Host) {
        // Only a full heap could fail this, and the code then lasts as long as the engine.
        let _ = self.state.enter(host, |lua| handles.into_iter().for_each(|it| lua.unpin(it)));
    }
}

/// The lower-case hexadecimal SHA-1 that names a script.
pub fn digest(bytes: &[u8]) -> [u8; 40] {
    let mut digits = [0; 40];
    hex::encode_to_slice(<sha1::Sha1 as sha1::Digest>::digest(bytes), &mut digits)
        .expect("a SHA-1 has 20 bytes");
    digits
}

/// A text that Redis treats as a C string.
pub fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}
