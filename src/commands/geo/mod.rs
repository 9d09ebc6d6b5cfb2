//! Commands that keep places in a sorted set.

pub mod places;
pub mod search;

use larder_resp::Reply;

use super::prelude::*;
use crate::types::SortedSet;
use crate::types::geo::Point;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "geo", categories: category::GEO, commands }
}

fn parse_point(args: &mut Args) -> Outcome<Point> {
    let (longitude, latitude) = (args.double()?, args.double()?);
    let invalid =
        || format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into();
    Some(Point { longitude, latitude }).filter(|point| point.is_valid()).ok_or_else(invalid)
}

/// The metres in a unit.
fn parse_unit(args: &mut Args) -> Outcome<f64> {
    args.choice(&[("M", 1.0), ("KM", 1000.0), ("FT", 0.3048), ("MI", 1609.34)])
        .or(Err(error("ERR unsupported unit provided. please use M, KM, FT, MI")))
}

fn point_of(set: &SortedSet, member: &[u8]) -> Option<Point> {
    set.score(member).map(|score| Point::from_score(score.value()))
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// A string with four decimals.
fn reply_distance(reply: &mut Reply, distance: f64) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    let (mut whole, mut decimals) = (itoa::Buffer::new(), itoa::Buffer::new());
    reply.bulk(
        [whole.format(scaled / 10_000), ".", &decimals.format(10_000 + scaled % 10_000)[1..]]
            .concat(),
    );
}
