//! Whatever generated commands leave, the AOF and the RDB must both give it back.

use std::ffi::OsStr;

use super::*;
use crate::persistence::content::{assert_same, describe};

/// Each seed starts from the files of the one before. A `peer` must read them to the same data.
pub fn compare_after_restarts(tables: &[&[&str]], peer: Option<&OsStr>) {
    let templates: Vec<_> = tables.concat().into_iter().map(Template::parse).collect();
    let folder = tempfile::tempdir().unwrap();
    let connect = |port| Client::connect(("127.0.0.1", port)).unwrap();
    for seed in seeds() {
        let thresholds = if seed & 2 == 0 { &[][..] } else { &LOW_THRESHOLDS };
        let directives = |appendonly| {
            [&[("dir", folder.path().to_str().unwrap()), ("appendonly", appendonly)], thresholds]
                .concat()
        };
        let start = |appendonly| {
            let builder = directives(appendonly)
                .into_iter()
                .fold(Server::builder(), |it, (name, value)| it.set(name, value));
            builder.start().unwrap()
        };
        let (server, mut random) = (start("yes"), Rng::with_seed(seed));
        let mut client = connect(server.port());
        for step in 0..COMMANDS_PER_SEED {
            client.call(random.choice(&templates).unwrap().generate(&mut random)).unwrap();
            if step == COMMANDS_PER_SEED / 2 && seed & 1 == 0 {
                connect(server.port()).call(["BGREWRITEAOF"]).unwrap();
            }
        }
        let mut client = connect(server.port());
        let expected = describe(&mut client);
        assert_eq!(client.call(["SAVE"]).unwrap().to_string(), "OK");
        drop(server);
        for appendonly in ["yes", "no"] {
            println!("seed {seed}, appendonly {appendonly}");
            match peer {
                Some(peer) => assert_same(
                    &describe(&mut connect(Oracle::start(peer, &directives(appendonly)).port)),
                    &expected,
                ),
                None => assert_same(&describe(&mut connect(start(appendonly).port())), &expected),
            }
        }
    }
}
