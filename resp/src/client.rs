//! A small blocking client.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};

use crate::{ReplyParser, Value, encode_request};

/// One connection. Requests queue up until [`flush`](Self::flush) or
/// [`receive`](Self::receive), so pipelining is a run of [`send`](Self::send)s.
#[derive(Debug)]
pub struct Client<Stream = TcpStream> {
    stream: Stream,
    parser: ReplyParser,
    output: Vec<u8>,
    input: Vec<u8>,
    /// How much of `input` the parser has taken in.
    parsed: usize,
}

impl Client {
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Client> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Client::new(stream))
    }
}

impl<Stream: Read + Write> Client<Stream> {
    pub fn new(stream: Stream) -> Self {
        let parser = ReplyParser::default();
        Client { stream, parser, output: Vec::new(), input: Vec::new(), parsed: 0 }
    }

    /// The connection, to set timeouts or write bytes of one's own.
    pub fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    /// Sends a request and waits for the next reply. An error reply is a [`Value::Error`].
    pub fn call<Words>(&mut self, words: Words) -> io::Result<Value>
    where
        Words: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        self.send(words);
        self.receive()
    }

    /// Queues a request.
    pub fn send<Words>(&mut self, words: Words)
    where
        Words: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        encode_request(&mut self.output, words);
    }

    /// Writes the queued requests.
    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.output))?;
        self.stream.flush()
    }

    /// Flushes, then waits for the next reply or push.
    pub fn receive(&mut self) -> io::Result<Value> {
        self.flush()?;
        loop {
            let mut rest = &self.input[self.parsed..];
            let reply = self.parser.parse(&mut rest);
            self.parsed = self.input.len() - rest.len();
            match reply.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))? {
                Some(reply) => return Ok(reply),
                None => self.read_more()?,
            }
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        self.input.drain(..std::mem::take(&mut self.parsed));
        let mut chunk = [0; 16 * 1024];
        match self.stream.read(&mut chunk) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.input.extend_from_slice(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
