//! Requests that are encoded once, and then only have their numbers filled in.
//!
//! In a command, `{key}` and `{item}` become the numbers that were picked for it, each `{any}` a
//! key of its own, `{team}` the number of the sender's team, and `{value}` a string. Commands that
//! are joined by ` ; ` share their picks and are sent together. An empty one sends nothing, and
//! awaits a message.

use std::ops::Range;
use std::rc::Rc;

use larder_resp::{encode_request, split_words};

use super::zipf;

/// The width of every number in a request.
pub const DIGITS: usize = 8;
pub const MAX_KEYS: u64 = 10u64.pow(DIGITS as u32);

#[derive(Clone, Copy)]
enum Slot {
    Key,
    Item,
    Any,
    Team,
}

/// Each slot's name, and a stand-in of a number's width that is found again after encoding.
const SLOTS: [(Slot, &str, &str); 4] = [
    (Slot::Key, "{key}", "\x01KEYKEY\x01"),
    (Slot::Item, "{item}", "\x01ITEMIT\x01"),
    (Slot::Any, "{any}", "\x01ANYANY\x01"),
    (Slot::Team, "{team}", "\x01TEAMTE\x01"),
];

/// The data that requests range over.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    /// Elements in each key.
    pub items: u64,
    pub value_size: usize,
}

#[derive(Clone)]
struct Template {
    bytes: Vec<u8>,
    slots: Vec<(usize, Slot)>,
    requests: usize,
}

#[derive(Clone)]
enum Order {
    Uniform,
    /// Keys that were drawn beforehand, and the place of the next.
    Drawn(Rc<[u32]>, usize),
    /// The numbers of the items that are left, counted across keys.
    Sweep(Range<u64>),
}

/// Takes commands in turn. Every server gets the same picks.
#[derive(Clone)]
pub struct Requests {
    templates: Vec<Template>,
    turn: usize,
    shape: Shape,
    order: Order,
    random: fastrand::Rng,
}

impl Requests {
    /// Never ends, and picks keys and items uniformly.
    pub fn random(commands: &[&str], shape: Shape) -> Requests {
        Requests::new(commands, shape, Order::Uniform)
    }

    /// Never ends, and picks keys by Zipf's law.
    pub fn skewed(commands: &[&str], shape: Shape) -> Requests {
        // A prime above any count of keys, which scatters the popular ones among the rest.
        const STRIDE: u64 = 2_654_435_761;
        let ranks = zipf::ranks(shape.keys as usize, 1).take(shape.keys as usize);
        let keys = ranks.map(|rank| (rank as u64 * STRIDE % shape.keys) as u32).collect();
        Requests::new(commands, shape, Order::Drawn(keys, 0))
    }

    /// Runs `command` once for each item of each of `keys`.
    pub fn sweep(command: &str, shape: Shape, keys: Range<u64>) -> Requests {
        let items = keys.start * shape.items..keys.end * shape.items;
        Requests::new(&[command], shape, Order::Sweep(items))
    }

    fn new(commands: &[&str], shape: Shape, order: Order) -> Requests {
        let mut letters = fastrand::Rng::with_seed(2);
        let value: String = (0..shape.value_size).map(|_| letters.alphabetic()).collect();
        let templates = commands.iter().map(|command| Template::new(command, &value)).collect();
        Requests { templates, turn: 0, shape, order, random: fastrand::Rng::with_seed(1) }
    }

    pub fn longest_bytes(&self) -> usize {
        self.templates.iter().map(|template| template.bytes.len()).max().unwrap_or(0)
    }

    /// Appends `count` requests, or fewer if they run out, or more to complete joined ones.
    /// Says how many.
    pub fn append(&mut self, count: usize, team: usize, out: &mut Vec<u8>) -> usize {
        let (Shape { keys, items, .. }, mut done) = (self.shape, 0);
        while done < count {
            let (key, item) = match &mut self.order {
                Order::Uniform => (self.random.u64(..keys), self.random.u64(..items)),
                Order::Drawn(drawn, next) => {
                    *next = if *next + 1 == drawn.len() { 0 } else { *next + 1 };
                    (drawn[*next].into(), self.random.u64(..items))
                }
                Order::Sweep(left) => match left.next() {
                    Some(number) => (number / items, number % items),
                    None => break,
                },
            };
            let (template, start) = (&self.templates[self.turn], out.len());
            self.turn = if self.turn + 1 == self.templates.len() { 0 } else { self.turn + 1 };
            out.extend_from_slice(&template.bytes);
            for &(offset, slot) in &template.slots {
                let number = match slot {
                    Slot::Key => key,
                    Slot::Item => item,
                    Slot::Any => self.random.u64(..keys),
                    Slot::Team => team as u64,
                };
                out[start + offset..][..DIGITS].copy_from_slice(&digits(number as u32));
            }
            done += template.requests;
        }
        done
    }
}

impl Template {
    fn new(commands: &str, value: &str) -> Template {
        let mark = |text: String, &(_, name, mark): &(_, &str, &str)| text.replace(name, mark);
        let commands = SLOTS.iter().fold(commands.to_owned(), mark).replace("{value}", value);
        let mut bytes = Vec::new();
        for command in commands.split(" ; ").filter(|command| !command.is_empty()) {
            let words = split_words(command.as_bytes()).expect("a workload's quotes are balanced");
            encode_request(&mut bytes, words);
        }
        let slots = SLOTS.iter().flat_map(|&(slot, _, mark)| {
            memchr::memmem::find_iter(&bytes, mark).map(move |offset| (offset, slot))
        });
        Template { slots: slots.collect(), requests: commands.split(" ; ").count(), bytes }
    }
}

fn digits(number: u32) -> [u8; DIGITS] {
    std::array::from_fn(|at| b'0' + (number / 10u32.pow((DIGITS - 1 - at) as u32) % 10) as u8)
}

#[test]
fn a_sweep_visits_each_item_once() {
    let shape = Shape { keys: 100, items: 2, value_size: 1 };
    let mut out = Vec::new();
    assert_eq!(Requests::sweep("X k{key} {item}", shape, 42..43).append(9, 0, &mut out), 2);
    let request = |item| format!("*3\r\n$1\r\nX\r\n$9\r\nk00000042\r\n$8\r\n0000000{item}\r\n");
    assert_eq!(String::from_utf8(out).unwrap(), request(0) + &request(1));
}

#[test]
fn joined_commands_are_never_cut() {
    let (shape, mut out) = (Shape { keys: 1, items: 1, value_size: 1 }, Vec::new());
    assert_eq!(Requests::random(&["A ; B {team}"], shape).append(1, 7, &mut out), 2);
    assert_eq!(out, b"*1\r\n$1\r\nA\r\n*2\r\n$1\r\nB\r\n$8\r\n00000007\r\n");
}
