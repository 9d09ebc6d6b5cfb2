//! The decimal digits of a double, by Loitsch's Grisu2.
//!
//! Redis prints with Grisu2, which for about one double in a thousand differs from the shortest
//! form that Rust's formatters give. Both read back alike, but only this one matches on the wire.

/// `mantissa × 2^exponent`.
#[derive(Clone, Copy)]
struct Float {
    mantissa: u64,
    exponent: i32,
}

impl Float {
    fn normalized(self) -> Self {
        let shift = self.mantissa.leading_zeros();
        Self { mantissa: self.mantissa << shift, exponent: self.exponent - shift as i32 }
    }

    fn times(self, other: Self) -> Self {
        let product = u128::from(self.mantissa) * u128::from(other.mantissa) + (1 << 63);
        Self { mantissa: (product >> 64) as u64, exponent: self.exponent + other.exponent + 64 }
    }
}

const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;

/// Every eighth power of ten, worked out to 124 bits and rounded to 64.
const POWERS: [Float; 87] = {
    let mut powers = [Float { mantissa: 0, exponent: 0 }; 87];
    let mut index = 0;
    while index < powers.len() {
        let mut power = FIRST_POWER + index as i32 * POWER_STEP;
        let (mut mantissa, mut exponent) = (1u128 << 123, -123);
        while power != 0 {
            mantissa = if power > 0 { mantissa * 10 } else { (mantissa << 4) / 10 };
            let excess = 4 - mantissa.leading_zeros() as i32;
            exponent += if power > 0 { excess } else { excess - 4 };
            mantissa >>= excess;
            power -= power.signum();
        }
        powers[index] =
            Float { mantissa: ((mantissa + (1 << 59)) >> 60) as u64, exponent: exponent + 60 };
        index += 1;
    }
    powers
};

/// A power of ten that scales `2^exponent` into the range that digit generation works in.
fn scale_for(exponent: i32) -> (Float, i32) {
    let estimate = (f64::from(-(exponent + 87)) * std::f64::consts::LOG10_2) as i32;
    let mut index = (estimate - FIRST_POWER) / POWER_STEP;
    loop {
        let power = POWERS[index as usize];
        match exponent + power.exponent + 64 {
            ..-60 => index += 1,
            -60..=-32 => return (power, FIRST_POWER + index * POWER_STEP),
            _ => index -= 1,
        }
    }
}

/// `(digits, exponent)` such that `digits × 10^exponent` reads back as the positive, finite `value`.
pub(crate) fn decimal(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (biased, fraction) = ((value.to_bits() >> 52) as i32, value.to_bits() % HIDDEN_BIT);
    let mantissa = if biased == 0 { fraction } else { fraction | HIDDEN_BIT };
    let exact = Float { mantissa, exponent: biased.max(1) - 1075 };

    // Anything between the midpoints to the neighbouring doubles reads back as this one.
    let upper = Float { mantissa: mantissa * 2 + 1, exponent: exact.exponent - 1 }.normalized();
    let halvings = if mantissa == HIDDEN_BIT { 2 } else { 1 };
    let lower = ((mantissa << halvings) - 1) << (exact.exponent - halvings - upper.exponent);
    let (scale, power) = scale_for(upper.exponent);
    let lower = Float { mantissa: lower, ..upper }.times(scale).mantissa + 1;
    let upper = upper.times(scale);
    let high = upper.mantissa - 1;

    let excess = high - exact.normalized().times(scale).mantissa;
    let (digits, exponent) = shortest(high, -upper.exponent, high - lower, excess);
    (digits, exponent - power)
}

/// Takes digits of `high`, which has `shift` bits of fraction, until what is left of it fits in
/// `width`. The value lies `excess` below `high`.
fn shortest(high: u64, shift: i32, mut width: u64, mut excess: u64) -> (u64, i32) {
    let one = 1 << shift;
    let (mut digits, mut rest, mut unit, mut exponent) = (high >> shift, high % one, one, 0);
    if rest <= width {
        // The fraction is not needed, and neither may the last digits of the whole part be.
        while digits >= 10 && rest + digits % 10 * unit <= width {
            (digits, rest, unit) = (digits / 10, rest + digits % 10 * unit, unit * 10);
            exponent += 1;
        }
    } else {
        while rest >= width {
            (digits, rest) = (digits * 10 + ((rest * 10) >> shift), rest * 10 % one);
            (width, excess, exponent) = (width * 10, excess * 10, exponent - 1);
        }
    }
    // Then step down while that comes closer to the value.
    while rest < excess
        && width - rest >= unit
        && (rest + unit < excess || excess - rest > rest + unit - excess)
    {
        digits -= 1;
        rest += unit;
    }
    (digits, exponent)
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_read_back_across_the_whole_range() {
        for bits in
            (1..f64::MAX.to_bits()).step_by(0x0001_a2b3_c4d5_e6f7).chain([f64::MAX.to_bits()])
        {
            let (digits, exponent) = super::decimal(f64::from_bits(bits));
            assert_eq!(format!("{digits}e{exponent}").parse(), Ok(f64::from_bits(bits)));
        }
    }
}
