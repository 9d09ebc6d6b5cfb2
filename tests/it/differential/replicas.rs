//! Whatever generated commands do to a master, its replica must end up with the same data.

use std::ffi::OsStr;

use super::families::MIXES;
use super::*;
use crate::persistence::{LARDER, peer};
use crate::replication::{Node, older_redis};
use crate::scale::rounds;

/// Redis and Valkey do not always replicate a consumer that a fruitless read or claim creates, so
/// they are given it first.
fn creation_of_consumer(words: &Words) -> Option<[&[u8]; 5]> {
    let (key, group, consumer) = match &words[..] {
        [name, key, group, consumer, ..] if name.ends_with(b"CLAIM") => (key, group, consumer),
        [name, _, group, consumer, .., key, _] if name == b"XREADGROUP" => (key, group, consumer),
        _ => return None,
    };
    Some([b"XGROUP", b"CREATECONSUMER", key, group, consumer])
}

/// `peer` is Larder's master in one pair, and its replica in another. Larder as a master gets only
/// the commands that the peer has accepted, as a user who may want to go back would keep to those.
fn compare_with_replicas(peer: &OsStr) {
    let mut pairs = [[peer, LARDER.as_ref()], [LARDER.as_ref(), peer]].map(|programs| {
        // Otherwise Redis only logs a replicated command that fails.
        let arguments = "--propagation-error-behavior panic --hash-max-listpack-entries 3";
        let [mut master, mut replica] = programs.map(|program| Node::start(program, arguments));
        replica.follow(&mut master);
        [master, replica]
    });
    for (seed, (name, tables)) in
        (seeds().start..).zip(MIXES.iter().cycle().take(rounds(MIXES.len())))
    {
        println!("{peer:?}, {name}, seed {seed}");
        let templates: Vec<_> = tables.concat().into_iter().map(Template::parse).collect();
        let mut random = Rng::with_seed(seed);
        for _ in 0..COMMANDS_PER_SEED {
            let words = random.choice(&templates).unwrap().generate(&mut random);
            // Redis 8.6 fails an assertion when this names a field twice.
            if words[0] == b"HSETEX" && (1..words.len()).any(|at| words[..at].contains(&words[at]))
            {
                continue;
            }
            if let Some(creation) = creation_of_consumer(&words) {
                pairs[0][0].process.client.call(creation).unwrap();
            }
            for [master, _] in &mut pairs {
                if let Value::Error(_) = master.process.client.call(&words).unwrap()
                    && words[0] != b"EXEC"
                {
                    break;
                }
            }
        }
        for [master, replica] in &mut pairs {
            master.run("RESET");
            replica.catch_up(master);
            master.run("FLUSHALL");
        }
    }
}

#[test]
fn larder_follows_larder() {
    compare_with_replicas(LARDER.as_ref());
}

#[test]
#[ignore = "needs LARDER_TEST_ORACLE"]
fn with_redis() {
    compare_with_replicas(&oracle_program());
}

#[test]
#[ignore = "needs LARDER_TEST_OLDER_REDIS"]
fn with_older_redis() {
    older_redis().iter().for_each(|redis| compare_with_replicas(redis));
}

#[test]
#[ignore = "needs LARDER_TEST_VALKEY"]
fn with_valkey() {
    compare_with_replicas(&peer("LARDER_TEST_VALKEY"));
}
