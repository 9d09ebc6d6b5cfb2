//! Many clients on four workers see what they would if one thread ran their commands.

use std::collections::BTreeSet;

use larder_resp::Value;

use crate::wire::{Line, eventually, number, start, together};

#[test]
fn every_increment_gets_a_number_of_its_own() {
    let replies = together(&start(&[]), 8, |_, client| client.pipeline(["INCR n"; 2000]));
    assert!(
        replies.iter().flatten().map(number).collect::<BTreeSet<_>>().into_iter().eq(1..=16_000)
    );
}

#[test]
fn transfers_by_transaction_and_by_script_never_show_half_done() {
    const READ: &str = "MGET a0 a1 a2 a3 a4 a5 a6 a7";
    const SCRIPT: &str = "redis.call('DECRBY',ARGV[1],3);redis.call('INCRBY',ARGV[2],3)";
    let server = start(&[]);
    Line::to(&server).pipeline((0..8).map(|account| format!("SET a{account} 0")));
    together(&server, 9, |index, client| {
        let mut random = fastrand::Rng::with_seed(index as u64);
        for _ in 0..400 {
            let [from, to] = [(); 2].map(|()| format!("a{}", random.u8(..8)));
            match index % 3 {
                0 => drop(client.pipeline([
                    "MULTI",
                    &format!("DECRBY {from} 7"),
                    &format!("INCRBY {to} 7"),
                    "EXEC",
                ])),
                1 => assert_eq!(
                    client.pipeline([format!("EVAL {SCRIPT} 0 {from} {to}")]),
                    [Value::Null]
                ),
                _ => assert_eq!(
                    client.ask(READ).as_slice().unwrap().iter().map(number).sum::<i64>(),
                    0
                ),
            }
        }
    });
}

#[test]
fn watch_lets_exactly_one_of_racing_writers_through() {
    let server = start(&[]);
    Line::to(&server).ask("SET n 0");
    let successes = together(&server, 6, |_, client| {
        let mut attempt = || {
            let seen = number(&client.pipeline(["WATCH n", "GET n"])[1]);
            client.pipeline(["MULTI", &format!("SET n {}", seen + 1), "EXEC"])[2]
                != Value::NullArray
        };
        (0..300).filter(|_| attempt()).count() as i64
    });
    assert_eq!(Line::to(&server).int("GET n"), successes.iter().sum::<i64>());
}

#[test]
fn a_renamed_or_swapped_key_is_always_in_exactly_one_place() {
    let server = start(&[]);
    Line::to(&server).ask("SET a token");
    together(&server, 6, |index, client| {
        for _ in 0..400 {
            match index % 3 {
                0 => drop(client.pipeline(["RENAME a b", "RENAME b a"])),
                1 => drop(client.ask("SWAPDB 0 1")),
                _ => {
                    let replies = client.pipeline([
                        "MULTI",
                        "EXISTS a b",
                        "SELECT 1",
                        "EXISTS a b",
                        "SELECT 0",
                        "EXEC",
                    ]);
                    assert_eq!(
                        replies[5]
                            .as_slice()
                            .unwrap()
                            .iter()
                            .filter_map(Value::as_int)
                            .sum::<i64>(),
                        1
                    );
                }
            }
        }
    });
}

#[test]
fn blocked_clients_are_served_oldest_first() {
    let server = start(&[]);
    let mut pusher = Line::to(&server);
    let mut waiters: Vec<_> = (0..8).map(|_| Line::to(&server)).collect();
    for (index, waiter) in waiters.iter_mut().enumerate() {
        waiter.0.send(["BLPOP", if index % 2 == 0 { "q" } else { "other" }, "q", "0"]);
        waiter.0.flush().unwrap();
        eventually(|| pusher.info("blocked_clients") == index as i64 + 1);
    }
    pusher.ask("RPUSH q 0 1 2 3 4 5 6 7");
    for (index, waiter) in waiters.iter_mut().enumerate() {
        assert_eq!(number(&waiter.0.receive().unwrap().as_slice().unwrap()[1]), index as i64);
    }
}

#[test]
fn no_element_is_lost_or_doubled_between_timeouts_and_pushes() {
    let server = start(&[]);
    let taken = together(&server, 8, |index, client| {
        let mut step = |round: usize| match index % 4 {
            0 => client
                .ask(format!("RPUSH q{} {}", round % 2, index * 1000 + round))
                .as_slice()
                .map(|_| 0),
            1 => client.ask("BLMOVE q0 q1 LEFT RIGHT 0.001").as_slice().map(|_| 0),
            2 => client.ask("BLPOP q1 0.001").as_slice().map(|reply| number(&reply[1])),
            _ => client.ask("BRPOP q0 q1 0.001").as_slice().map(|reply| number(&reply[1])),
        };
        (0..300).filter_map(&mut step).collect::<Vec<_>>()
    });
    let left = Line::to(&server).pipeline(["LRANGE q0 0 -1", "LRANGE q1 0 -1"]);
    let mut all: Vec<i64> = taken
        .concat()
        .into_iter()
        .chain(left.iter().flat_map(|list| list.as_slice().unwrap()).map(number))
        .collect();
    all.sort_unstable();
    assert!(all.into_iter().eq((0..300).chain(4000..4300)));
}

#[test]
fn a_scan_returns_every_lasting_key_while_others_come_and_go() {
    let server = start(&[]);
    Line::to(&server).ask("DEBUG POPULATE 3000 lasting");
    let seen = together(&server, 2, |index, client| {
        let (mut seen, mut cursor) = (BTreeSet::new(), 0);
        if index == 0 {
            for chunk in 0..20 {
                client.ask(format!("DEBUG POPULATE 5000 passing{chunk}"));
                client.pipeline((0..2500).map(|key| format!("DEL passing{chunk}:{key}")));
            }
            return seen;
        }
        loop {
            let page = client.ask(format!("SCAN {cursor} COUNT 200 MATCH lasting*"));
            let [next, keys] = page.as_slice().unwrap() else { panic!("{page}") };
            seen.extend(keys.as_slice().unwrap().iter().cloned());
            cursor = number(next);
            if cursor == 0 {
                return seen;
            }
        }
    });
    assert_eq!(seen[1].len(), 3000);
}

#[test]
fn an_invalidation_never_overtakes_the_read_that_it_voids() {
    let server = start(&[]);
    Line::to(&server).ask("SET k 0");
    together(&server, 2, |index, client| {
        if index == 0 {
            return (0..3000).for_each(|_| drop(client.ask("INCR k")));
        }
        client.pipeline(["HELLO 3", "CLIENT TRACKING ON"]);
        // A value is cached until a push says otherwise, and a stale one would wait here for ever.
        let mut cached = None;
        while cached != Some(3000) {
            client.0.send(["GET", "k"]);
            cached = Some(number(&client.0.receive().unwrap()));
            assert!(cached == Some(3000) || matches!(client.0.receive().unwrap(), Value::Push(_)));
        }
    });
}

#[test]
fn subscribers_on_different_workers_hear_one_order() {
    let server = start(&[]);
    let mut subscribers: Vec<_> = (0..4).map(|_| Line::to(&server)).collect();
    subscribers.iter_mut().for_each(|subscriber| drop(subscriber.ask("SUBSCRIBE news")));
    together(&server, 4, |index, client| {
        client.pipeline((0..500).map(|round| format!("PUBLISH news {index}-{round}")))
    });
    let heard: Vec<Vec<Value>> = subscribers
        .iter_mut()
        .map(|subscriber| (0..2000).map(|_| subscriber.0.receive().unwrap()).collect())
        .collect();
    assert!(heard.iter().all(|messages| *messages == heard[0]));
}

#[test]
fn a_key_that_expires_during_a_transaction_stays_alive_for_it() {
    let server = start(&[]);
    let mut client = Line::to(&server);
    let replies =
        client.pipeline(["MULTI", "SET k v PX 1", "DEBUG POPULATE 20000", "EXISTS k", "EXEC"]);
    assert_eq!(replies[4].as_slice().unwrap()[2], Value::Int(1));
    eventually(|| client.info("expired_keys") == 1);
}
