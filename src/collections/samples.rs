//! Seeded inputs for property tests.

use fastrand::Rng;

pub fn seeded() -> Rng {
    Rng::with_seed(0x1a4d)
}

/// One of `variety` texts. They cover every integer width and string encoding.
pub fn random_text(rng: &mut Rng, variety: usize) -> Vec<u8> {
    let id = rng.usize(..variety);
    let number = id as i64;
    match id % 8 {
        0 => number.to_string(),
        1 => ((number << (id / 8 * 13 % 48)) * (1 - (number & 8) / 4)).to_string(),
        2 if id % 61 == 2 => format!("{id:x<5000}"),
        3 if id % 5 == 3 => format!("{id:y<130}"),
        4 if id == 4 => String::new(),
        5 => format!("0{id}"),
        _ => format!("item:{id}"),
    }
    .into_bytes()
}
