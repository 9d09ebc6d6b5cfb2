//! Adding places and reading them by name.

use larder_resp::Reply;

use super::{parse_point, parse_unit, point_of, reply_distance, reply_point};
use crate::commands::prelude::*;
use crate::commands::sorted_sets::members::{AddOptions, add_members};
use crate::types::SortedSet;
use crate::types::geo::Point;

pub const FAMILY: Family = super::family(&[
    Command::write("geoadd", -5, geoadd)
        .flags(DENY_OOM)
        .reach(Reach::Collection)
        .key(RW | UPDATE)
        .doc("key [NX|XX] [CH] <longitude latitude member>...", "Add places to a sorted set."),
    Command::read("geopos", -2, geopos)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key [member...]", "Get the coordinates of places."),
    Command::read("geohash", -2, geohash)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key [member...]", "Get the geohashes of places."),
    Command::read("geodist", -4, geodist)
        .reach(Reach::SecondWord)
        .key(RO | ACCESS)
        .doc("key member1 member2 [M|KM|FT|MI]", "Get the distance between two places."),
]);

fn geoadd(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, mut options) = (args.key()?, AddOptions::default());
    args.eat_flags(&mut [
        ("NX", &mut options.only_new),
        ("XX", &mut options.only_existing),
        ("CH", &mut options.counts_changed),
    ]);
    if args.is_done()
        || !args.remaining().is_multiple_of(3)
        || (options.only_new && options.only_existing)
    {
        return Err(SYNTAX);
    }
    let members =
        (0..args.remaining() / 3).map(|_| Ok((parse_point(args)?.score(), args.bytes()?)));
    add_members(cx, key, &members.collect::<Outcome<Vec<_>>>()?, options)
}

fn for_each_place(
    cx: &mut Context,
    args: &mut Args,
    write: impl Fn(&mut Reply, Option<Point>),
) -> Outcome {
    let set = cx.db.get::<SortedSet>(args.key()?)?.unwrap_or_default();
    cx.reply.array(args.remaining());
    args.rest().for_each(|member| write(&mut cx.reply, point_of(&set, member)));
    Ok(())
}

fn geopos(cx: &mut Context, args: &mut Args) -> Outcome {
    for_each_place(cx, args, |reply, point| match point {
        Some(point) => reply_point(reply, point),
        None => reply.null_array(),
    })
}

fn geohash(cx: &mut Context, args: &mut Args) -> Outcome {
    for_each_place(cx, args, |reply, point| reply.bulk_or_null(point.map(Point::geohash)))
}

fn geodist(cx: &mut Context, args: &mut Args) -> Outcome {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let unit = match args.remaining() {
        0 => 1.0,
        1 => parse_unit(args)?,
        _ => return Err(SYNTAX),
    };
    let set = cx.db.get::<SortedSet>(key)?.unwrap_or_default();
    match point_of(&set, from).zip(point_of(&set, to)) {
        Some((from, to)) => reply_distance(&mut cx.reply, from.distance(to) / unit),
        None => cx.reply.null(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn places_read_back_with_the_digits_of_redis() {
        transcript(
            r#"
            GEOADD g 13.361389 38.115556 a 15.087269 37.502669 b => 2
            ZSCORE g a            => "3479099956230698"
            GEOPOS g a x          => [["13.361389338970184", "38.1155563954963"], (nil)]
            GEOHASH g a           => ["sqc8b49rny0"]
            GEODIST g a b km      => "166.2742"
            GEODIST g a a         => "0.0000"
            GEOADD g 1 86 c       => (error) ERR invalid longitude,latitude pair 1.000000,86.000000
            GEOADD g XX CH 1 1 a 2 2 c => 1
            "#,
        );
    }
}
