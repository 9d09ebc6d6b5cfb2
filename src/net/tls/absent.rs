//! What stands in for TLS in a build without it. No value of these types can exist.

use std::io;

use socket2::Socket;

use crate::config::Config;

#[derive(Clone)]
pub enum Acceptor {}

pub enum Layer {}

impl Acceptor {
    pub fn new(_: &Config) -> io::Result<Self> {
        Err(io::Error::other("this Larder was built without its `tls` feature"))
    }

    pub fn accept(&self) -> io::Result<Layer> {
        match *self {}
    }
}

impl Layer {
    pub fn read(&mut self, _: &Socket, _: &mut [u8]) -> io::Result<(usize, bool)> {
        match *self {}
    }

    pub fn encrypt(&mut self, _: &[io::IoSlice]) -> io::Result<usize> {
        match *self {}
    }

    pub fn has_unsent(&self) -> bool {
        match *self {}
    }

    pub fn send(&mut self, _: &Socket) -> io::Result<usize> {
        match *self {}
    }

    pub fn close(&mut self, _: &Socket) {
        match *self {}
    }

    pub fn is_handshaking(&self) -> bool {
        match *self {}
    }

    pub fn common_name(&self) -> Option<Vec<u8>> {
        match *self {}
    }
}
