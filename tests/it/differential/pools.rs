//! The words that templates draw from. Few keys and fields, so that commands meet each other.
//!
//! No time is near the present, so that no reply depends on which server ran first.

use fastrand::Rng;

pub const DATABASES: [&str; 3] = ["0", "1", "2"];

const POOLS: &[(&str, &str)] = &[
    ("key", "k0 k1 k2 k3 k4 k5"),
    ("field", "a b c d e f 1 -7 a-field-past-the-low-threshold"),
    ("int", "0 1 -1 2 7 -300 70000 4294967296 9223372036854775807 -9223372036854775808"),
    ("float", "0 1 -1 0.1 -2.5 1e3 3.0e-5 .5 1e17 1.7e308 inf -inf"),
    ("index", "0 1 2 3 5 -1 -2 -4 40 -40"),
    ("count", "0 1 2 3 10"),
    ("offset", "0 1 3 30 300"),
    ("pattern", "* k* k[0-2] k[^1] ?3 *5 nothing"),
    ("seconds", "10000 20000 30000 0 -5"),
    ("millis", "10000000 20000000 30000000 0 -5"),
    ("unix-seconds", "4102444800 4102444801 4202444800 1000"),
    ("unix-millis", "4102444800000 4102444800499 4102444800500 4202444800000 1000"),
    ("score-bound", "-inf +inf (-inf (inf 0 (0 1 (1 0.1 -2.5 (1e3"),
    ("name-bound", "- + [a (a [c (e [1 ["),
    ("longitude", "13.361389 13.4 15.087269 -0.1 179.9 -180 181"),
    ("latitude", "38.115556 37.502669 38.2 0 70.5 -85.05112878"),
    ("distance", "0 1 50 300 5000 30000"),
    ("unit", "km km mi m ft"),
    ("weights", "k* k*->a"),
    ("width", "u1 u8 i5 i32 u63 i64 u64"),
    ("id", "0 1-1 2-0 5 5-1 5-2 5-3 5-5 5-8"),
    ("new-id", "0-0 1-1 2-0 5-* 5-* 5-* 5-8"),
    ("id-bound", "- - + + 5 (5-1 5-3 (2"),
    ("next", "> > > 0 5-1"),
    ("group", "g g h"),
    ("consumer", "ann bob"),
    ("relay", "return(redis.pcall(unpack(ARGV)))"),
    ("junk", " x -1 0 1.5 +1 01 nan 9223372036854775807 9223372036854775808 -9223372036854775808"),
];

pub fn is_key(word: &[u8]) -> bool {
    matches!(word, [b'k', b'0'..=b'9'])
}

pub fn draw(pool: &str, random: &mut Rng) -> Vec<u8> {
    match pool {
        "database" => random.choice(DATABASES).unwrap().into(),
        "value" => match random.u8(..10) {
            0..3 => draw("int", random),
            3 => draw("float", random),
            4 => (0..random.usize(..6)).map(|_| random.choice(*b"\0\r\n\xff 1").unwrap()).collect(),
            // Around the lengths at which strings and collections change their encoding.
            5 => vec![b'v'; random.choice([8, 9, 44, 45, 64, 65, 255, 256, 5000]).unwrap()],
            _ => draw("field", random),
        },
        _ => {
            let (_, words) = POOLS.iter().find(|(name, _)| *name == pool).expect(pool);
            random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().into()
        }
    }
}
