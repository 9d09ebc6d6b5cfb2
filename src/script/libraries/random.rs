//! `math.random` on POSIX's `rand48`, so that a seed gives the same numbers as in Redis.

use crate::script::lua::Lua;

pub struct Rand48(u64);

impl Rand48 {
    fn new(seed: u32) -> Rand48 {
        Rand48(u64::from(seed) << 16 | 0x330E)
    }

    /// At least 0, and less than 1.
    fn next_fraction(&mut self) -> f64 {
        const MAX: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
        ((self.0 >> 17) % MAX) as f64 / MAX as f64
    }
}

impl Default for Rand48 {
    fn default() -> Rand48 {
        Rand48::new(fastrand::u32(..))
    }
}

pub fn seed(lua: &mut Lua) -> usize {
    lua.run().random = Rand48::new(lua.number_argument(1) as i64 as u32);
    0
}

pub fn random(lua: &mut Lua) -> usize {
    let (fraction, count) = (lua.run().random.next_fraction(), lua.argument_count());
    let low = match count {
        0 => return lua.give(fraction),
        1 => 1.0,
        2 => lua.number_argument(1).trunc(),
        _ => lua.fail("wrong number of arguments"),
    };
    let high = lua.number_argument(count).trunc();
    if low > high {
        lua.bad_argument(count, "interval is empty");
    }
    lua.give((fraction * (high - low + 1.0)).floor() + low)
}
