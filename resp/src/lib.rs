//! The Redis protocol, RESP2 and RESP3, without any I/O on the server's side.
//!
//! ```
//! use larder_resp::{Limits, Parsed, Reply, RequestParser};
//!
//! let input = b"*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\n";
//! let mut words = Vec::new();
//! let parsed = RequestParser::default().parse(input, 0, Limits::default(), &mut words)?;
//! assert!(matches!(parsed, Parsed::Borrowed { .. }));
//!
//! let mut reply = Reply::default();
//! reply.bulk(words[1].of(input));
//! assert_eq!(reply.to_vec(), b"$2\r\nhi\r\n");
//! # Ok::<(), larder_resp::ProtocolError>(())
//! ```

#![forbid(unsafe_code)]

mod client;
mod grisu;
mod inline;
mod number;
mod parser;
mod reply;
mod reply_parser;
mod request;
mod value;

pub use client::Client;
pub use inline::split_words;
pub use number::{DoubleText, parse_int};
pub use parser::{Limits, Parsed, ProtocolError, RequestParser};
pub use reply::{Mark, Protocol, Reply};
pub use reply_parser::{MalformedReply, ReplyParser};
pub use request::{Request, Span, encode_request};
pub use value::Value;
