//! Requests that are encoded once, and then only have their numbers filled in.

use std::ops::Range;

use larder_resp::{encode_request, split_words};

/// The width of every number in a request.
pub const DIGITS: usize = 8;
pub const MAX_KEYS: u64 = 10u64.pow(DIGITS as u32);
/// Stand-ins of that width, found again after encoding.
const KEY_SLOT: &str = "\x01KEYKEY\x01";
const ITEM_SLOT: &str = "\x01ITEMIT\x01";

/// The data that requests range over.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    /// Elements in each key.
    pub items: u64,
    pub value_size: usize,
}

struct Template {
    bytes: Vec<u8>,
    key_slots: Vec<usize>,
    item_slots: Vec<usize>,
}

enum Order {
    Random(fastrand::Rng),
    /// The numbers of the items that are left, counted across keys.
    Sweep(Range<u64>),
}

/// Takes commands in turn. In each, `{key}` and `{item}` become numbers and `{value}` a string.
pub struct Requests {
    templates: Vec<Template>,
    turn: usize,
    shape: Shape,
    order: Order,
}

impl Requests {
    /// Never ends, and picks keys and items uniformly. Every server gets the same picks.
    pub fn random(commands: &[&str], shape: Shape) -> Requests {
        Requests::new(commands, shape, Order::Random(fastrand::Rng::with_seed(1)))
    }

    /// Runs `command` once for each item of each of `keys`.
    pub fn sweep(command: &str, shape: Shape, keys: Range<u64>) -> Requests {
        let items = keys.start * shape.items..keys.end * shape.items;
        Requests::new(&[command], shape, Order::Sweep(items))
    }

    fn new(commands: &[&str], shape: Shape, order: Order) -> Requests {
        let mut letters = fastrand::Rng::with_seed(2);
        let value: String = (0..shape.value_size).map(|_| letters.alphabetic()).collect();
        let template = |command: &&str| {
            let command = command.replace("{key}", KEY_SLOT).replace("{item}", ITEM_SLOT);
            let words = split_words(command.replace("{value}", &value).as_bytes());
            let mut bytes = Vec::new();
            encode_request(&mut bytes, words.expect("a workload's quotes are balanced"));
            let slots = |slot| memchr::memmem::find_iter(&bytes, slot).collect();
            Template { key_slots: slots(KEY_SLOT), item_slots: slots(ITEM_SLOT), bytes }
        };
        Requests { templates: commands.iter().map(template).collect(), turn: 0, shape, order }
    }

    /// Appends up to `count` requests, and says how many.
    pub fn append(&mut self, count: usize, out: &mut Vec<u8>) -> usize {
        let Shape { keys, items, .. } = self.shape;
        for done in 0..count {
            let (key, item) = match &mut self.order {
                Order::Random(random) => (random.u64(..keys), random.u64(..items)),
                Order::Sweep(left) => match left.next() {
                    Some(number) => (number / items, number % items),
                    None => return done,
                },
            };
            let (template, start) = (&self.templates[self.turn], out.len());
            self.turn = if self.turn + 1 == self.templates.len() { 0 } else { self.turn + 1 };
            out.extend_from_slice(&template.bytes);
            for (slots, number) in [(&template.key_slots, key), (&template.item_slots, item)] {
                for slot in slots {
                    out[start + slot..][..DIGITS].copy_from_slice(&digits(number as u32));
                }
            }
        }
        count
    }
}

fn digits(number: u32) -> [u8; DIGITS] {
    std::array::from_fn(|at| b'0' + (number / 10u32.pow((DIGITS - 1 - at) as u32) % 10) as u8)
}

#[test]
fn a_sweep_visits_each_item_once() {
    let shape = Shape { keys: 100, items: 2, value_size: 1 };
    let mut out = Vec::new();
    assert_eq!(Requests::sweep("X k{key} {item}", shape, 42..43).append(9, &mut out), 2);
    let request = |item| format!("*3\r\n$1\r\nX\r\n$9\r\nk00000042\r\n$8\r\n0000000{item}\r\n");
    assert_eq!(String::from_utf8(out).unwrap(), request(0) + &request(1));
}
