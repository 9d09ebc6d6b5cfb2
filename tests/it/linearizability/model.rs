//! What one thread would answer: three counters that may expire, two queues, and watches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use larder_resp::Value;
use porcupine_rs::Model;

pub const COUNTERS: [&str; 3] = ["a", "b", "c"];
pub const QUEUES: [&str; 2] = ["p", "q"];

/// Commands that ran as one unit, and their replies.
#[derive(Clone, Debug)]
pub struct Call {
    pub client: usize,
    pub commands: Vec<String>,
    pub is_transaction: bool,
    /// `None` if `EXEC` refused.
    pub replies: Option<Vec<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Watch {
    Intact,
    /// The key has expired, before `WATCH` or since.
    InDoubt,
    Broken,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct State {
    counters: BTreeMap<String, i64>,
    /// These may go between any two units, and never within one.
    expiring: BTreeSet<String>,
    queues: BTreeMap<String, VecDeque<i64>>,
    watches: BTreeMap<usize, (String, Watch)>,
}

fn bulk(number: Option<i64>) -> Value {
    number.map_or(Value::Null, |number| Value::Bulk(number.to_string().into()))
}

impl State {
    fn disturb(&mut self, key: &str, to: Watch) {
        let watches = self.watches.values_mut().filter(|(watched, _)| watched == key);
        watches.for_each(|(_, watch)| *watch = to.max(*watch));
    }

    fn set(&mut self, key: &str, value: i64, expires: bool) -> Option<i64> {
        self.disturb(key, Watch::Broken);
        self.expiring.remove(key);
        self.expiring.extend(expires.then(|| key.to_owned()));
        self.counters.insert(key.into(), value)
    }

    fn remove(&mut self, key: &str, effect: Watch) -> Option<i64> {
        let value = self.counters.remove(key)?;
        self.disturb(key, effect);
        self.expiring.remove(key);
        Some(value)
    }

    fn queue(&mut self, key: &str) -> &mut VecDeque<i64> {
        self.queues.get_mut(key).unwrap()
    }

    fn run(&mut self, client: usize, command: &str) -> Value {
        let (number, ok) = (|word: &str| word.parse().unwrap(), Value::Status("OK".into()));
        let get = |key: &str| self.counters.get(key).copied();
        match command.split(' ').collect::<Vec<_>>()[..] {
            ["GET", key] => bulk(get(key)),
            ["MGET", ref keys @ ..] => {
                Value::Array(keys.iter().map(|key| bulk(get(key))).collect())
            }
            ["SET", key, value, "GET", ref expiry @ ..] => {
                bulk(self.set(key, number(value), !expiry.is_empty()))
            }
            ["INCR", key] => {
                let total = get(key).unwrap_or(0) + 1;
                self.set(key, total, self.expiring.contains(key));
                Value::Int(total)
            }
            ["GETDEL", key] => bulk(self.remove(key, Watch::Broken)),
            ["MSET", first, x, second, y] => {
                self.set(first, number(x), false);
                self.set(second, number(y), false);
                ok
            }
            ["COPY", from, to, "REPLACE"] => {
                let value = get(from);
                value.map(|value| self.set(to, value, self.expiring.contains(from)));
                Value::Int(value.is_some().into())
            }
            ["FLUSHALL"] => {
                COUNTERS.iter().for_each(|key| _ = self.remove(key, Watch::Broken));
                self.queues.values_mut().for_each(VecDeque::clear);
                ok
            }
            ["RPUSH", key, value] => {
                self.queue(key).push_back(number(value));
                Value::Int(self.queue(key).len() as i64)
            }
            ["LLEN", key] => Value::Int(self.queue(key).len() as i64),
            // One that waits takes effect when it is served, or gives up.
            ["BLPOP", ref keys @ .., _] => {
                let popped = keys.iter().find_map(|key| Some((*key, self.queue(key).pop_front()?)));
                popped.map_or(Value::Null, |(key, value)| {
                    Value::Array(vec![Value::Bulk(key.into()), bulk(Some(value))])
                })
            }
            ["BLMOVE", from, to, "LEFT", "RIGHT", _] => {
                let moved = self.queue(from).pop_front();
                self.queue(to).extend(moved);
                bulk(moved)
            }
            ["WATCH", key] => {
                self.watches.insert(client, (key.into(), Watch::Intact));
                ok
            }
            _ => panic!("the model lacks {command}"),
        }
    }

    /// This state, and each that it can become by expiry alone.
    fn after_any_expiry(&self) -> impl Iterator<Item = Self> {
        (0..1 << self.expiring.len()).map(|choice| {
            let mut next = self.clone();
            let expired = self.expiring.iter().enumerate().filter(|(at, _)| choice >> at & 1 == 1);
            expired.for_each(|(_, key)| _ = next.remove(key, Watch::InDoubt));
            next
        })
    }

    fn explains(&mut self, call: &Call) -> bool {
        let watch = call.is_transaction.then(|| self.watches.remove(&call.client)).flatten();
        let watch = watch.map_or(Watch::Intact, |(_, watch)| watch);
        let Some(replies) = &call.replies else { return watch != Watch::Intact };
        let mut expected = call.commands.iter().map(|command| self.run(call.client, command));
        watch != Watch::Broken && expected.by_ref().eq(replies.iter().cloned())
    }
}

#[derive(Clone, Debug)]
pub struct OneThread;

impl Model for OneThread {
    /// Every state that explains the replies so far, since a reply need not show an expiry.
    type State = BTreeSet<State>;
    type Op = Call;
    type Metadata = ();

    fn init() -> Self::State {
        let queues = QUEUES.map(|key| (key.into(), VecDeque::new())).into();
        [State { queues, ..State::default() }].into()
    }

    fn step(states: &Self::State, call: &Call) -> (bool, Self::State) {
        let before = states.iter().flat_map(State::after_any_expiry);
        let after: Self::State =
            before.filter_map(|mut state| state.explains(call).then_some(state)).collect();
        (!after.is_empty(), after)
    }
}

#[test]
fn a_flush_breaks_a_watch_unless_the_key_may_have_expired() {
    let ok = || Value::Status("OK".into());
    for (set, lets_exec_run) in [("SET a 1 GET PX 1", true), ("SET a 1 GET", false)] {
        let calls =
            [(set, Value::Null), ("WATCH a", ok()), ("FLUSHALL", ok()), ("GET a", Value::Null)];
        let last = calls.into_iter().fold(OneThread::init(), |states, (command, reply)| {
            let (is_transaction, replies) = (command == "GET a", Some(vec![reply]));
            let call = Call { client: 0, commands: vec![command.into()], is_transaction, replies };
            OneThread::step(&states, &call).1
        });
        assert_eq!(!last.is_empty(), lets_exec_run, "{set}");
    }
}
