//! A reply as a value of its own.

use std::fmt::{self, Display};

/// Any RESP2 or RESP3 reply. It displays on one line, much as redis-cli shows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Status(Vec<u8>),
    /// An error's text, starting with its code.
    Error(Vec<u8>),
    Int(i64),
    Bulk(Vec<u8>),
    /// RESP2's missing string, and RESP3's one null.
    Null,
    /// RESP2's missing array.
    NullArray,
    Array(Vec<Value>),
    Boolean(bool),
    /// A double, as the server printed it.
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    Verbatim {
        format: [u8; 3],
        text: Vec<u8>,
    },
    Map(Vec<(Value, Value)>),
    Set(Vec<Value>),
    Push(Vec<Value>),
}

impl Value {
    /// The content of a status or a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Value::Status(text) | Value::Bulk(text) | Value::Verbatim { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The content of a status or a string, if it is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Value::Int(number) => Some(*number),
            _ => None,
        }
    }

    /// The elements of an array, a set or a push.
    pub fn as_slice(&self) -> Option<&[Value]> {
        match self {
            Value::Array(items) | Value::Set(items) | Value::Push(items) => Some(items),
            _ => None,
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plain = String::from_utf8_lossy;
        match self {
            Value::Status(text) => write!(out, "{}", plain(text)),
            Value::Error(text) => write!(out, "(error) {}", plain(text)),
            Value::Int(number) => write!(out, "{number}"),
            Value::Bulk(text) | Value::Verbatim { text, .. } => {
                write!(out, "\"{}\"", text.escape_ascii().to_string().replace("\\'", "'"))
            }
            Value::Null | Value::NullArray => write!(out, "(nil)"),
            Value::Boolean(truth) => write!(out, "({truth})"),
            Value::Double(text) => write!(out, "(double) {}", plain(text)),
            Value::BigNumber(text) => write!(out, "(big number) {}", plain(text)),
            Value::Array(items) => write!(out, "[{}]", joined(items)),
            Value::Set(items) => write!(out, "~[{}]", joined(items)),
            Value::Push(items) => write!(out, ">[{}]", joined(items)),
            Value::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, value)| format!("{key}: {value}"));
                write!(out, "{{{}}}", joined(pairs))
            }
        }
    }
}

fn joined(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
