//! Points on the globe as sorted set scores.
//!
//! A score interleaves 26 bits of longitude with 26 of latitude, so each cell of a grid at any
//! level is one range of scores. The arithmetic is done in Redis's order, to give its digits.

use std::f64::consts::PI;
use std::ops::Range;

const LEVELS: u32 = 26;
/// Web Mercator ends here.
const MAX_LATITUDE: f64 = 85.051_128_78;
const MAX_LONGITUDE: f64 = 180.0;
const EARTH_RADIUS: f64 = 6_372_797.560_856;
const HALF_EQUATOR: f64 = 20_037_726.37;
const DEGREE: f64 = PI / 180.0;

#[derive(Clone, Copy, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_valid(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> f64 {
        Cell::around(self, LEVELS, MAX_LATITUDE).bits() as f64
    }

    /// The middle of the cell that a score names.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        // Any sorted set can be read as points. Scores out of range convert as in Redis on x86-64.
        let bits = match score {
            _ if score.abs() >= u64::MAX as f64 => 0,
            ..0.0 => score as i64 as u64,
            _ => score as u64,
        };
        let cell = Cell { column: gather(bits >> 1), row: gather(bits), level: LEVELS };
        let middle = |span: Range<f64>, max: f64| ((span.start + span.end) / 2.0).clamp(-max, max);
        Self {
            longitude: middle(cell.longitudes(), MAX_LONGITUDE),
            latitude: middle(cell.latitudes(), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose latitudes reach the poles. The last letter is always `0`.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = Cell::around(self, LEVELS, 90.0).bits();
        std::array::from_fn(|index| {
            LETTERS[47usize.checked_sub(5 * index).map_or(0, |shift| bits >> shift & 31) as usize]
        })
    }

    /// Metres along a great circle.
    #[inline]
    pub fn distance(self, other: Self) -> f64 {
        let across = ((other.longitude * DEGREE - self.longitude * DEGREE) / 2.0).sin();
        if across == 0.0 {
            return self.distance_north_south(other);
        }
        let (from, to) = (self.latitude * DEGREE, other.latitude * DEGREE);
        let along = ((to - from) / 2.0).sin();
        2.0 * EARTH_RADIUS * (along * along + from.cos() * to.cos() * across * across).sqrt().asin()
    }

    #[inline]
    fn distance_north_south(self, other: Self) -> f64 {
        EARTH_RADIUS * (other.latitude * DEGREE - self.latitude * DEGREE).abs()
    }
}

/// One of the 4^level cells of a grid.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    fn around(point: Point, level: u32, max_latitude: f64) -> Self {
        let index =
            |degrees: f64, max: f64| ((degrees + max) / (2.0 * max) * f64::from(1 << level)) as u32;
        Self {
            column: index(point.longitude, MAX_LONGITUDE),
            row: index(point.latitude, max_latitude),
            level,
        }
    }

    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    fn scores(self) -> Range<f64> {
        let score = |bits: u64| (bits << (2 * (LEVELS - self.level))) as f64;
        score(self.bits())..score(self.bits() + 1)
    }

    #[inline]
    fn span(self, index: u32, max: f64) -> Range<f64> {
        let edge = |index: u32| -max + f64::from(index) / f64::from(1 << self.level) * (2.0 * max);
        edge(index)..edge(index.wrapping_add(1))
    }

    #[inline]
    fn longitudes(self) -> Range<f64> {
        self.span(self.column, MAX_LONGITUDE)
    }

    #[inline]
    fn latitudes(self) -> Range<f64> {
        self.span(self.row, MAX_LATITUDE)
    }

    /// A neighbour. The grid wraps around.
    fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by: i32| {
            if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.level) }
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }
}

/// Runs of 1, 2, 4, 8, 16 and 32 bits, with gaps as long between them.
const RUNS: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit `n` to bit `2n`.
fn spread(index: u32) -> u64 {
    (0..5).rev().fold(index.into(), |bits: u64, step| (bits | bits << (1 << step)) & RUNS[step])
}

/// Moves bit `2n` to bit `n`, and drops the odd bits.
#[inline]
fn gather(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, step| (bits | bits >> (1 << step)) & RUNS[step + 1]) as u32
}

/// Sizes are in metres.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

impl Shape {
    /// How far `point` is from `centre`, if it lies within the shape.
    #[inline]
    pub fn distance_within(self, centre: Point, point: Point) -> Option<f64> {
        let north_south = centre.distance_north_south(point);
        match self {
            // Most points are ruled out without trigonometry. The margin covers its rounding.
            Self::Circle { radius } if north_south > radius + 1.0 => None,
            Self::Circle { radius } => {
                Some(centre.distance(point)).filter(|&distance| distance <= radius)
            }
            Self::Box { width, height } => {
                let is_inside = north_south <= height / 2.0
                    && point.distance(Point { longitude: centre.longitude, ..point })
                        <= width / 2.0;
                is_inside.then(|| centre.distance(point))
            }
        }
    }

    /// The scores of up to nine cells that cover the shape, in the order that Redis searches them.
    pub fn cover(self, centre: Point) -> impl Iterator<Item = Range<f64>> {
        let (half_width, half_height, reach) = match self {
            Self::Circle { radius } => (radius, radius, radius),
            Self::Box { width, height } => {
                (width / 2.0, height / 2.0, (width / 2.0).hypot(height / 2.0))
            }
        };
        let rise = half_height / EARTH_RADIUS / DEGREE;
        let (south, north) = (centre.latitude - rise, centre.latitude + rise);
        let poleward = if centre.latitude < 0.0 { south } else { north };
        let run = half_width / EARTH_RADIUS / (poleward * DEGREE).cos() / DEGREE;
        let (west, east) = (centre.longitude - run, centre.longitude + run);

        let mut home = Cell::around(centre, level_for(reach, centre.latitude), MAX_LATITUDE);
        let falls_short = home.moved(0, 1).latitudes().end < north
            || home.moved(0, -1).latitudes().start > south
            || home.moved(1, 0).longitudes().end < east
            || home.moved(-1, 0).longitudes().start > west;
        if falls_short && home.level > 1 {
            home = Cell::around(centre, home.level - 1, MAX_LATITUDE);
        }
        let is_spared = |step: i32, span: Range<f64>, low: f64, high: f64| {
            home.level > 1 && ((step < 0 && span.start < low) || (step > 0 && span.end > high))
        };
        let mut cells = Vec::with_capacity(9);
        for (across, up) in
            [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]
        {
            let cell = home.moved(across, up);
            if !is_spared(across, home.longitudes(), west, east)
                && !is_spared(up, home.latitudes(), south, north)
                && !cells.contains(&cell)
            {
                cells.push(cell);
            }
        }
        cells.into_iter().map(Cell::scores)
    }
}

/// The finest grid whose cells are about as wide as `reach`. Cells narrow towards the poles.
fn level_for(reach: f64, latitude: f64) -> u32 {
    if reach == 0.0 {
        return LEVELS;
    }
    let doublings =
        (0..32).take_while(|&count| reach * 2f64.powi(count) < HALF_EQUATOR).count() as u32;
    let coarser = 1 + u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    doublings.saturating_sub(coarser).clamp(1, LEVELS)
}
