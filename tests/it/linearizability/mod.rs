//! Records what many clients see on four workers, and has porcupine look for one order of their
//! calls that explains it.

mod model;

use std::sync::Barrier;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;
use larder_resp::Value;
use porcupine_rs::{Operation, check_operations};

use crate::scale::rounds;
use crate::wire::{Line, start, together};
use model::{COUNTERS, Call, OneThread, QUEUES};

const CLIENTS: usize = 8;
const CALLS_PER_CLIENT: usize = 20;

/// Runs each argument as a command, and dawdles in between, so that other workers get a chance.
const SCRIPT: &str = "local replies = {} \
    for index, command in ipairs(ARGV) do \
        local words = {} \
        for word in command:gmatch('%S+') do words[#words + 1] = word end \
        replies[index] = redis.call(unpack(words)) \
        for _ = 1, 20000 do end \
    end \
    return replies";

fn random_command(random: &mut Rng) -> String {
    let (mut counters, mut queues) = (COUNTERS, QUEUES);
    random.shuffle(&mut counters);
    random.shuffle(&mut queues);
    // Far apart, so that a value tells which write it comes from.
    let ([a, b, c], [p, q], value) = (counters, queues, random.u32(..1_000_000) * 1000);
    match random.u8(..41) {
        0..4 => format!("GET {a}"),
        4..10 => format!("MGET {a} {b} {c}"),
        10..12 => format!("SET {a} {value} GET"),
        12..16 => format!("SET {a} {value} GET PX 1"),
        16..20 => format!("INCR {a}"),
        20 => format!("GETDEL {a}"),
        21..24 => format!("MSET {a} {value} {b} {value}"),
        24..27 => format!("COPY {a} {b} REPLACE"),
        27..31 => format!("RPUSH {p} {value}"),
        31..33 => format!("LLEN {p}"),
        33..35 => format!("BLPOP {p} 0.002"),
        35..37 => format!("BLPOP {p} {q} 0.002"),
        37..40 => format!("BLMOVE {p} {q} LEFT RIGHT 0.002"),
        _ => "FLUSHALL".into(),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Transaction,
    Script,
}

fn send(line: &mut Line, form: Form, commands: &[String]) -> Option<Vec<Value>> {
    let words = commands.iter().map(String::as_str);
    let reply = match form {
        Form::Plain => Value::Array(line.pipeline(words)),
        Form::Transaction => {
            line.pipeline(["MULTI"].into_iter().chain(words).chain(["EXEC"])).pop()?
        }
        Form::Script => {
            line.0.call(["EVAL", SCRIPT, "0"].into_iter().chain(words).collect::<Vec<_>>()).unwrap()
        }
    };
    let plain =
        |reply: &Value| if *reply == Value::NullArray { Value::Null } else { reply.clone() };
    (reply != Value::NullArray).then(|| reply.as_slice().unwrap().iter().map(plain).collect())
}

fn record(
    client: usize,
    line: &mut Line,
    seed: u64,
    time: &AtomicI64,
) -> Vec<Operation<OneThread>> {
    let (mut random, mut history) = (Rng::with_seed(seed), Vec::new());
    let mut call = |form, commands: Vec<String>| {
        let call_time = time.fetch_add(1, SeqCst);
        let replies = send(line, form, &commands);
        let return_time = time.fetch_add(1, SeqCst);
        let op = Call { client, commands, is_transaction: form == Form::Transaction, replies };
        history.push(Operation { client_id: None, call_time, return_time, op, metadata: None });
    };
    for _ in 0..CALLS_PER_CLIENT {
        let form =
            random.choice([Form::Plain, Form::Plain, Form::Transaction, Form::Script]).unwrap();
        if form == Form::Transaction && random.bool() {
            call(Form::Plain, vec![format!("WATCH {}", random.choice(COUNTERS).unwrap())]);
        }
        let count = if form == Form::Plain { 1 } else { random.usize(2..5) };
        call(form, (0..count).map(|_| random_command(&mut random)).collect());
    }
    history
}

#[test]
fn histories_are_linearizable() {
    let server = start(&[]);
    for round in 0..rounds(40) {
        Line::to(&server).ask("FLUSHALL");
        let (time, gate) = (AtomicI64::new(0), Barrier::new(CLIENTS));
        let histories = together(&server, CLIENTS, |client, line| {
            gate.wait();
            record(client, line, (round * CLIENTS + client) as u64, &time)
        });
        let mut history = histories.concat();
        history.sort_by_key(|operation| operation.call_time);
        let shown = history.iter().map(|Operation { call_time, return_time, op, .. }| {
            let Call { client, commands, is_transaction, replies } = op;
            let form = if *is_transaction { "MULTI " } else { "" };
            let replies = replies.clone().map_or(Value::NullArray, Value::Array);
            format!("{call_time}..{return_time} client {client}: {form}{commands:?} => {replies}\n")
        });
        assert!(check_operations(&history), "round {round}:\n{}", shown.collect::<String>());
    }
}
