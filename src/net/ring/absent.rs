//! Stands in for io_uring on systems that lack it.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use super::poller::{Completion, Ticket};

pub enum Ring {}

impl Ring {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_receiving(&self) -> bool {
        match *self {}
    }

    pub fn receive(&mut self, _: RawFd, _: Ticket) {
        match *self {}
    }

    pub fn cancel(&mut self, _: Ticket) {
        match *self {}
    }

    pub fn wait(&mut self, _: RawFd, _: Duration, _: impl FnMut(Completion)) {
        match *self {}
    }

    pub fn send_all<'b>(
        &mut self,
        _: impl Iterator<Item = (RawFd, &'b [u8])>,
        _: impl FnMut(Completion),
    ) {
        match *self {}
    }
}
