//! HyperLogLog in Redis's bytes: a 16-byte header, then 16,384 six-bit registers, either packed
//! (dense) or as runs (sparse).
//!
//! ```text
//! header: "HYLL" encoding:1 unused:3 cached_count:8 (top bit set if stale)
//! runs:   00nnnnnn           1 to 64 zeros
//!         01nnnnnn nnnnnnnn  1 to 16,384 zeros
//!         1vvvvvnn           1 to 4 registers of value 1 to 32
//! ```

pub const REGISTERS: usize = 1 << INDEX_BITS;
pub const DENSE_LEN: usize = HEADER_LEN + REGISTERS * 6 / 8;

const INDEX_BITS: u32 = 14;
const HEADER_LEN: usize = 16;
const ENCODING_AT: usize = 4;
const CACHE_AT: usize = 8;
const STALE: u8 = 0x80;
const MAX_SPARSE_VALUE: u8 = 32;
const HASH_SEED: u64 = 0xadc8_3b19;

pub type Registers = [u8; REGISTERS];

/// The runs do not add up to the number of registers.
#[derive(Debug)]
pub struct Corrupt;

#[derive(Clone, Copy)]
pub struct Run {
    pub value: u8,
    pub len: usize,
    /// Of its encoding.
    pub width: usize,
}

impl Run {
    #[inline]
    fn decode(bytes: &[u8]) -> Option<Self> {
        Some(match *bytes {
            [byte @ 0x80..=0xff, ..] => {
                Self { value: (byte >> 2 & 0x1f) + 1, len: usize::from(byte & 3) + 1, width: 1 }
            }
            [byte @ 0..=0x3f, ..] => Self { value: 0, len: usize::from(byte) + 1, width: 1 },
            [high, low, ..] => Self {
                value: 0,
                len: usize::from(u16::from_be_bytes([high & 0x3f, low])) + 1,
                width: 2,
            },
            _ => return None,
        })
    }
}

fn encode_run(out: &mut Vec<u8>, value: u8, len: usize) {
    match (value, len) {
        (_, 0) => {}
        (0, ..=64) => out.push(len as u8 - 1),
        (0, _) => out.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
        _ => out.push(value_run(value, len)),
    }
}

fn value_run(value: u8, len: usize) -> u8 {
    0x80 | (value - 1) << 2 | (len as u8 - 1)
}

pub fn empty() -> Vec<u8> {
    let mut bytes = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0".to_vec();
    encode_run(&mut bytes, 0, REGISTERS);
    bytes
}

/// Whether a string has a HyperLogLog's header. The other functions here require that.
pub fn is_valid(bytes: &[u8]) -> bool {
    bytes.len() >= HEADER_LEN
        && bytes.starts_with(b"HYLL")
        && (bytes[ENCODING_AT] == 1 || (is_dense(bytes) && bytes.len() == DENSE_LEN))
}

pub fn is_dense(bytes: &[u8]) -> bool {
    bytes[ENCODING_AT] == 0
}

/// The register that an element falls in, and the value that it offers.
pub fn place(element: &[u8]) -> (usize, u8) {
    let hash = murmur2::murmur64a(element, HASH_SEED);
    (
        hash as usize % REGISTERS,
        (hash >> INDEX_BITS | 1 << (64 - INDEX_BITS)).trailing_zeros() as u8 + 1,
    )
}

pub fn runs(sparse: &[u8]) -> impl Iterator<Item = Run> {
    let mut rest = &sparse[HEADER_LEN..];
    std::iter::from_fn(move || Run::decode(rest).inspect(|run| rest = &rest[run.width..]))
}

/// Four dense registers share three bytes.
fn unpack(bytes: [u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]);
    (bits & 0x3f | bits << 2 & 0x3f00 | bits << 4 & 0x3f_0000 | bits << 6 & 0x3f00_0000)
        .to_le_bytes()
}

fn pack(values: [u8; 4]) -> [u8; 3] {
    let [a, b, c, d] = values;
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

/// Raises each of `registers` to at least the HyperLogLog's.
pub fn merge_into(registers: &mut Registers, bytes: &[u8]) -> Result<(), Corrupt> {
    if is_dense(bytes) {
        let mut unpacked = [[0; 4]; REGISTERS / 4];
        unpacked
            .iter_mut()
            .zip(bytes[HEADER_LEN..].as_chunks().0)
            .for_each(|(values, &packed)| *values = unpack(packed));
        registers
            .iter_mut()
            .zip(unpacked.as_flattened())
            .for_each(|(register, &value)| *register = value.max(*register));
        return Ok(());
    }
    let mut rest = &mut registers[..];
    for run in runs(bytes) {
        let covered = rest.split_off_mut(..run.len).ok_or(Corrupt)?;
        if run.value > 0 {
            covered.iter_mut().for_each(|register| *register = run.value.max(*register));
        }
    }
    if rest.is_empty() { Ok(()) } else { Err(Corrupt) }
}

/// Replaces the registers with these, in the dense form.
pub fn store_dense(bytes: &mut Vec<u8>, registers: &Registers) {
    bytes.resize(DENSE_LEN, 0);
    bytes[ENCODING_AT] = 0;
    bytes[HEADER_LEN..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(registers.as_chunks().0)
        .for_each(|(packed, &values)| *packed = pack(values));
}

pub fn make_dense(bytes: &mut Vec<u8>) -> Result<(), Corrupt> {
    let mut registers = [0; REGISTERS];
    merge_into(&mut registers, bytes)?;
    store_dense(bytes, &registers);
    Ok(())
}

/// Raises one register to at least `value`, and tells whether that changed it. A sparse string
/// turns dense rather than grow past `max_sparse` bytes.
pub fn raise(
    bytes: &mut Vec<u8>,
    index: usize,
    value: u8,
    max_sparse: usize,
) -> Result<bool, Corrupt> {
    if !is_dense(bytes) {
        match raise_sparse(bytes, index, value, max_sparse)? {
            Some(changed) => return Ok(changed),
            None => make_dense(bytes)?,
        }
    }
    let packed = &mut bytes[HEADER_LEN..].as_chunks_mut().0[index / 4];
    let mut values = unpack(*packed);
    let changed = values[index % 4] < value;
    if changed {
        values[index % 4] = value;
        *packed = pack(values);
    }
    Ok(changed)
}

/// `None` if the change needs the dense form.
fn raise_sparse(
    bytes: &mut Vec<u8>,
    index: usize,
    value: u8,
    max_len: usize,
) -> Result<Option<bool>, Corrupt> {
    if value > MAX_SPARSE_VALUE {
        return Ok(None);
    }
    let (mut previous, mut at, mut before) = (HEADER_LEN, HEADER_LEN, index);
    let run = loop {
        let run = Run::decode(&bytes[at..]).ok_or(Corrupt)?;
        if before < run.len {
            break run;
        }
        (previous, at, before) = (at, at + run.width, before - run.len);
    };
    if run.value >= value {
        return Ok(Some(false));
    }
    let mut split = Vec::with_capacity(5);
    for (value, len) in [(run.value, before), (value, 1), (run.value, run.len - before - 1)] {
        encode_run(&mut split, value, len);
    }
    if split.len() > run.width && bytes.len() + split.len() - run.width > max_len {
        return Ok(None);
    }
    bytes.splice(at..at + run.width, split);
    // Redis joins equal neighbours in just these five steps, and its bytes depend on that.
    at = previous;
    for _ in 0..5 {
        let Some(run) = Run::decode(&bytes[at..]) else { break };
        match Run::decode(&bytes[at + run.width..]) {
            Some(next) if run.value > 0 && next.value == run.value && run.len + next.len <= 4 => {
                bytes[at] = value_run(run.value, run.len + next.len);
                bytes.remove(at + 1);
            }
            _ => at += run.width,
        }
    }
    Ok(Some(true))
}

pub fn cached_count(bytes: &[u8]) -> Option<u64> {
    bytes[CACHE_AT..]
        .first_chunk()
        .filter(|count: &&[u8; 8]| count[7] & STALE == 0)
        .map(|&count| u64::from_le_bytes(count))
}

pub fn cache_count(bytes: &mut [u8], count: Option<u64>) {
    match count {
        Some(count) => bytes[CACHE_AT..HEADER_LEN].copy_from_slice(&count.to_le_bytes()),
        None => bytes[HEADER_LEN - 1] |= STALE,
    }
}

/// The estimate for one HyperLogLog. A sparse one is counted by its runs, without unpacking.
pub fn count(bytes: &[u8]) -> Result<u64, Corrupt> {
    if is_dense(bytes) {
        let mut registers = [0; REGISTERS];
        merge_into(&mut registers, bytes)?;
        return Ok(estimate(&registers));
    }
    let mut histogram = [0; 64];
    runs(bytes).for_each(|run| histogram[usize::from(run.value)] += run.len);
    if histogram.iter().sum::<usize>() != REGISTERS {
        return Err(Corrupt);
    }
    Ok(estimate_from(|value| histogram[value] as f64))
}

pub fn estimate(registers: &Registers) -> u64 {
    // Four histograms, so that equal neighbours do not wait on one counter.
    let mut histograms = [[0u32; 64]; 4];
    for values in registers.as_chunks::<4>().0 {
        histograms
            .iter_mut()
            .zip(values)
            .for_each(|(histogram, &value)| histogram[usize::from(value % 64)] += 1);
    }
    estimate_from(|value| histograms.iter().map(|histogram| histogram[value]).sum::<u32>().into())
}

/// Ertl's improved estimator, from "New cardinality estimation algorithms for HyperLogLog
/// sketches". `with_value` counts the registers that have a value.
fn estimate_from(with_value: impl Fn(usize) -> f64) -> u64 {
    const HIGHEST: usize = 64 - INDEX_BITS as usize + 1;
    let total = REGISTERS as f64;
    let sum = (1..HIGHEST)
        .rfold(total * tau((total - with_value(HIGHEST)) / total), |sum, value| {
            (sum + with_value(value)) * 0.5
        });
    (0.5 / std::f64::consts::LN_2 * total * total / (sum + total * sigma(with_value(0) / total)))
        .round() as u64
}

/// Corrects for registers that are still zero.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut weight, mut sum) = (1.0, x);
    loop {
        x *= x;
        if sum + x * weight == sum {
            return sum;
        }
        (sum, weight) = (sum + x * weight, weight * 2.0);
    }
}

/// Corrects for registers that have reached their highest value.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut weight, mut sum) = (1.0, 1.0 - x);
    loop {
        (x, weight) = (x.sqrt(), weight * 0.5);
        let term = (1.0 - x).powi(2) * weight;
        if sum - term == sum {
            return sum / 3.0;
        }
        sum -= term;
    }
}

/// Whether both forms agree on a made-up set, and estimate its size within five standard errors.
pub fn passes_self_test() -> Result<bool, Corrupt> {
    let (mut sparse, mut dense, mut added) = (empty(), empty(), 0u64);
    make_dense(&mut dense)?;
    for size in [10, 1000, 100_000u64] {
        for (index, value) in (added..size).map(|element| place(&element.to_le_bytes())) {
            raise(&mut sparse, index, value, 3000)?;
            raise(&mut dense, index, value, 0)?;
        }
        added = size;
        let mut both = [[0; REGISTERS]; 2];
        merge_into(&mut both[0], &sparse)?;
        merge_into(&mut both[1], &dense)?;
        if both[0] != both[1] || estimate(&both[0]).abs_diff(size) > size / 25 + 1 {
            return Ok(false);
        }
    }
    Ok(true)
}
