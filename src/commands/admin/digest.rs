//! `DEBUG DIGEST`: equal for equal data, whatever its encoding or order in memory.

use sha1::{Digest as _, Sha1};

use crate::collections::listpack::Element;
use crate::commands::prelude::*;
use crate::keyspace::Item;
use crate::types::Value;
use crate::types::stream::StreamId;

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    /// Adds something whose place in the order matters.
    fn then(self, bytes: &[u8]) -> Self {
        Self(Sha1::new().chain_update(self.0).chain_update(bytes).finalize().into())
    }

    fn then_element(self, element: Element) -> Self {
        element.with_text(|text| self.then(text))
    }

    /// Adds something whose place does not.
    fn with(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] ^ other.0[index]))
    }

    /// Like Redis's, it covers whether there is a deadline, and not a stream's groups.
    fn of(item: Item) -> Self {
        let start = Self::default()
            .then(item.type_of().name().as_bytes())
            .then(&[item.deadline().is_some().into()]);
        match &*item.value() {
            Value::String(string) => start.then(string),
            Value::List(list) => list.iter().fold(start, Self::then_element),
            Value::Set(set) => {
                set.iter().map(|member| start.then_element(member)).fold(start, Self::with)
            }
            Value::SortedSet(set) => set.iter().fold(start, |digest, (member, score)| {
                digest.then_element(member).then(&(score.value() + 0.0).to_le_bytes())
            }),
            Value::Hash(hash) => {
                let fields = hash.iter().map(|field| {
                    start
                        .then_element(field.key)
                        .then_element(field.value)
                        .then(&[field.deadline.is_some().into()])
                });
                fields.fold(start, Self::with)
            }
            Value::Stream(stream) => {
                stream.entries.range(StreamId::MIN, StreamId::MAX).fold(start, |digest, entry| {
                    let digest = digest.then(&entry.id.to_bits().to_le_bytes());
                    entry.fields().fold(digest, |digest, (name, value)| {
                        digest.then_element(name).then_element(value)
                    })
                })
            }
        }
    }
}

pub(super) fn digest(cx: &mut Context, _: &mut Args) -> Outcome {
    let mut all = Digest::default();
    for number in cx.db.summarize().into_keys() {
        cx.db.in_db(number, |db| {
            db.scan(0, usize::MAX, |item| {
                all = all.with(Digest::of(item).then(item.key()).then(&number.to_le_bytes()))
            })
        });
    }
    cx.reply.status(hex::encode(all.0));
    Ok(())
}

pub(super) fn digest_value(cx: &mut Context, args: &mut Args) -> Outcome {
    cx.reply.array(args.remaining());
    for key in args.rest_as_keys() {
        cx.reply.status(hex::encode(
            cx.db.lookup(key, Lookup::Silent).map(Digest::of).unwrap_or_default().0,
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use larder_resp::Client;

    use crate::Server;

    #[test]
    fn it_follows_content_and_not_encoding() {
        let server = Server::builder().set("enable-debug-command", "yes").start().unwrap();
        let mut client = Client::connect(("127.0.0.1", server.port())).unwrap();
        let mut digest_after = |lines: &[&str]| {
            lines
                .iter()
                .for_each(|line| drop(client.call(line.split(' ').collect::<Vec<_>>()).unwrap()));
            client.call(["DEBUG", "DIGEST"]).unwrap().to_string()
        };
        let packed = digest_after(&["HSET h a 1 b 2", "RPUSH l a b"]);
        assert_eq!(digest_after(&["FLUSHALL"]), "0".repeat(40));
        assert_eq!(
            digest_after(&[
                "CONFIG SET hash-max-listpack-entries 0",
                "RPUSH l a b",
                "HSET h b 2 a 1"
            ]),
            packed
        );
        assert_ne!(digest_after(&["LMOVE l l LEFT RIGHT"]), packed);
    }
}
