//! What stands in for TLS in a build without it. No value of these types can exist.

use std::io;

use socket2::Socket;

use super::Duplex;
use crate::config::Config;

const ABSENT: &str = "this Larder was built without its `tls` feature";

pub fn connect(_: &Config, _: &str, _: std::net::TcpStream) -> io::Result<Box<dyn Duplex>> {
    Err(io::Error::other(ABSENT))
}

#[derive(Clone)]
pub enum Acceptor {}

pub enum Layer {}

impl Acceptor {
    pub fn new(_: &Config) -> io::Result<Self> {
        Err(io::Error::other(ABSENT))
    }

    pub fn accept(&self) -> io::Result<Layer> {
        match *self {}
    }
}

impl Layer {
    pub fn read(
        &mut self,
        _: impl FnOnce(&mut Vec<u8>) -> io::Result<usize>,
        _: &mut Vec<u8>,
    ) -> io::Result<usize> {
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
