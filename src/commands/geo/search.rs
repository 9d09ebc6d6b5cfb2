//! Finding the places within a circle or a box.

use larder_resp::Reply;

use super::{parse_point, parse_unit, point_of, reply_distance, reply_point};
use crate::collections::listpack::Element;
use crate::commands::collection::{reply_element, store};
use crate::commands::prelude::*;
use crate::types::geo::{Point, Shape};
use crate::types::pack_limits::PackLimits;
use crate::types::{SortedSet, sorted_set};

/// A `GEORADIUS` that may store. Its options start at word `options`.
const fn storing_radius(name: &'static str, options: i32, handler: Handler) -> Command {
    Command::write(name, -options, handler)
        .flags(DENY_OOM)
        .key(RO | ACCESS)
        .keys(KeySpec::after("STORE", options as isize, OW | UPDATE))
        .keys(KeySpec::after("STOREDIST", options as isize, OW | UPDATE))
        .key_finder(radius_keys)
}

macro_rules! syntax {
    ($before:literal, $after:literal) => {
        concat!($before, " [ASC|DESC] [COUNT count [ANY]]", $after)
    };
}

pub const FAMILY: Family = super::family(&[
    Command::read("geosearch", -7, |cx, args| search(cx, args, Form::Search, false))
        .reach(Reach::Collection)
        .key(RO | ACCESS)
        .doc(
            syntax!(
                "key <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS \
                 radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>>",
                " [WITHCOORD] [WITHDIST] [WITHHASH]"
            ),
            "Find the places within a circle or a box.",
        ),
    Command::write("geosearchstore", -8, |cx, args| search(cx, args, Form::Search, true))
        .flags(DENY_OOM)
        .key(OW | UPDATE)
        .keys(KeySpec::at(2, RO | ACCESS))
        .doc(
            syntax!(
                "destination source <FROMMEMBER member|FROMLONLAT longitude latitude> \
                 <BYRADIUS radius <M|KM|FT|MI>|BYBOX width height <M|KM|FT|MI>>",
                " [STOREDIST]"
            ),
            "Store the places within a circle or a box.",
        ),
    storing_radius("georadius", 6, |cx, args| search(cx, args, Form::AroundPoint, true)).doc(
        syntax!(
            "key longitude latitude radius <M|KM|FT|MI>",
            " [WITHCOORD] [WITHDIST] [WITHHASH] [STORE key|STOREDIST key]"
        ),
        "Find or store the places near a point.",
    ),
    storing_radius("georadiusbymember", 5, |cx, args| search(cx, args, Form::AroundMember, true))
        .doc(
            syntax!(
                "key member radius <M|KM|FT|MI>",
                " [WITHCOORD] [WITHDIST] [WITHHASH] [STORE key|STOREDIST key]"
            ),
            "Find or store the places near another.",
        ),
    Command::read("georadius_ro", -6, |cx, args| search(cx, args, Form::AroundPoint, false))
        .key(RO | ACCESS)
        .doc(
            syntax!(
                "key longitude latitude radius <M|KM|FT|MI>",
                " [WITHCOORD] [WITHDIST] [WITHHASH]"
            ),
            "Find the places near a point.",
        ),
    Command::read("georadiusbymember_ro", -5, |cx, args| {
        search(cx, args, Form::AroundMember, false)
    })
    .key(RO | ACCESS)
    .doc(
        syntax!("key member radius <M|KM|FT|MI>", " [WITHCOORD] [WITHDIST] [WITHHASH]"),
        "Find the places near another.",
    ),
]);

/// The source, and the last destination named.
fn radius_keys(args: &Args) -> Vec<(usize, KeyFlags)> {
    let (mut index, mut destination) = (5, None);
    while index + 1 < args.len() {
        if [&b"STORE"[..], b"STOREDIST"]
            .iter()
            .any(|keyword| args.get(index).eq_ignore_ascii_case(keyword))
        {
            index += 1;
            destination = Some((index, OW | UPDATE));
        }
        index += 1;
    }
    [(1, RO | ACCESS)].into_iter().chain(destination).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    AroundPoint,
    AroundMember,
    Search,
}

#[derive(Default)]
struct Query<'a> {
    centre: Option<Point>,
    is_around_member: bool,
    /// With the metres in the unit that it was given in.
    shape: Option<(Shape, f64)>,
    is_descending: Option<bool>,
    count: Option<usize>,
    takes_any: bool,
    with_distance: bool,
    with_hash: bool,
    with_point: bool,
    destination: Option<Key<'a>>,
    stores_distance: bool,
}

struct Found<'a> {
    member: Element<'a>,
    score: f64,
    distance: f64,
}

fn parse_circle(args: &mut Args) -> Outcome<(Shape, f64)> {
    let radius = args.double_or(error("ERR need numeric radius"))?;
    if radius < 0.0 {
        return Err(error("ERR radius cannot be negative"));
    }
    parse_unit(args).map(|unit| (Shape::Circle { radius: radius * unit }, unit))
}

fn parse_box(args: &mut Args) -> Outcome<(Shape, f64)> {
    let width = args.double_or(error("ERR need numeric width"))?;
    let height = args.double_or(error("ERR need numeric height"))?;
    if width < 0.0 || height < 0.0 {
        return Err(error("ERR height or width cannot be negative"));
    }
    parse_unit(args).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}

/// In a missing set, any member will do: nothing is found anyway.
fn parse_member(args: &mut Args, set: Option<&SortedSet>) -> Outcome<Point> {
    let member = args.bytes()?;
    set.map_or(Some(Point::default()), |set| point_of(set, member))
        .ok_or(error("ERR could not decode requested zset member"))
}

impl<'a> Query<'a> {
    fn parse(
        &mut self,
        args: &mut Args<'a>,
        set: Option<&SortedSet>,
        form: Form,
        may_store: bool,
    ) -> Outcome {
        match form {
            Form::AroundPoint => {
                (self.centre, self.shape) = (Some(parse_point(args)?), Some(parse_circle(args)?))
            }
            Form::AroundMember if set.is_none() => _ = args.take(3),
            Form::AroundMember => {
                (self.centre, self.shape) =
                    (Some(parse_member(args, set)?), Some(parse_circle(args)?))
            }
            Form::Search => {}
        }
        let is_search = form == Form::Search;
        while let Some(keyword) = args.keyword() {
            let (left, shape) = (args.remaining(), self.shape.map(|(shape, _)| shape));
            match keyword.upper() {
                b"WITHDIST" => self.with_distance = true,
                b"WITHHASH" => self.with_hash = true,
                b"WITHCOORD" => self.with_point = true,
                b"ANY" => self.takes_any = true,
                b"ASC" => self.is_descending = Some(false),
                b"DESC" => self.is_descending = Some(true),
                b"COUNT" => {
                    let count = usize::try_from(args.int()?).ok().filter(|&count| count > 0);
                    self.count = Some(count.ok_or(error("ERR COUNT must be > 0"))?);
                }
                word @ (b"STORE" | b"STOREDIST") if may_store && !is_search => {
                    (self.destination, self.stores_distance) =
                        (Some(args.key()?), word == b"STOREDIST");
                }
                b"STOREDIST" if may_store => self.stores_distance = true,
                b"FROMMEMBER" if is_search && (self.centre.is_none() || self.is_around_member) => {
                    (self.centre, self.is_around_member) = (Some(parse_member(args, set)?), true);
                }
                b"FROMLONLAT" if is_search && left >= 2 && !self.is_around_member => {
                    self.centre = Some(parse_point(args)?)
                }
                b"BYRADIUS"
                    if is_search && left >= 2 && !matches!(shape, Some(Shape::Box { .. })) =>
                {
                    self.shape = Some(parse_circle(args)?);
                }
                b"BYBOX"
                    if is_search && left >= 3 && !matches!(shape, Some(Shape::Circle { .. })) =>
                {
                    self.shape = Some(parse_box(args)?);
                }
                _ => return Err(SYNTAX),
            }
        }
        self.check(args.get(0), is_search)
    }

    fn check(&self, command: &[u8], is_search: bool) -> Outcome {
        if self.destination.is_some() && self.extras() > 0 {
            let subject = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(format!(
                "ERR {subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )
            .into())
        } else if is_search && self.centre.is_none() {
            Err(CommandError::quoting(
                "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for ",
                command,
                "",
            ))
        } else if is_search && self.shape.is_none() {
            Err(CommandError::quoting(
                "ERR exactly one of BYRADIUS and BYBOX can be specified for ",
                command,
                "",
            ))
        } else if self.takes_any && self.count.is_none() {
            Err(error("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }

    fn extras(&self) -> usize {
        usize::from(self.with_distance) + usize::from(self.with_hash) + usize::from(self.with_point)
    }

    fn run<'s>(&self, set: Option<&'s SortedSet>) -> Vec<Found<'s>> {
        let (Some(set), Some(centre), Some((shape, unit))) = (set, self.centre, self.shape) else {
            return Vec::new();
        };
        let count = self.count.unwrap_or(usize::MAX);
        let candidates = shape.cover(centre).flat_map(|scores| {
            let members =
                set.range(set.partition_point(|_, score| score < scores.start)..set.len());
            members
                .map(|(member, score)| (member, score.value()))
                .take_while(move |&(_, score)| score < scores.end)
        });
        let inside = candidates.filter_map(|(member, score)| {
            Some(Found {
                member,
                score,
                distance: shape.distance_within(centre, Point::from_score(score))?,
            })
        });
        let mut found: Vec<_> =
            inside.take(if self.takes_any { count } else { usize::MAX }).collect();
        match self.is_descending.or((self.count.is_some() && !self.takes_any).then_some(false)) {
            Some(false) => found.sort_by(|left, right| left.distance.total_cmp(&right.distance)),
            Some(true) => found.sort_by(|left, right| right.distance.total_cmp(&left.distance)),
            None => {}
        }
        found.truncate(count);
        found.iter_mut().for_each(|place| place.distance /= unit);
        found
    }

    fn reply(&self, reply: &mut Reply, found: &[Found]) {
        reply.array(found.len());
        for place in found {
            if self.extras() > 0 {
                reply.array(1 + self.extras());
            }
            reply_element(reply, place.member);
            if self.with_distance {
                reply_distance(reply, place.distance);
            }
            if self.with_hash {
                reply.int(place.score as i64);
            }
            if self.with_point {
                reply_point(reply, Point::from_score(place.score));
            }
        }
    }
}

fn search(cx: &mut Context, args: &mut Args, form: Form, may_store: bool) -> Outcome {
    let destination = (form == Form::Search && may_store).then(|| args.key()).transpose()?;
    let mut query = Query { destination, ..Query::default() };
    let set = cx.db.get::<SortedSet>(args.key()?)?;
    query.parse(args, set.as_deref(), form, may_store)?;
    let found = query.run(set.as_deref());
    let Some(destination) = query.destination else {
        query.reply(&mut cx.reply, &found);
        return Ok(());
    };
    let scored =
        |place: &Found<'_>| if query.stores_distance { place.distance } else { place.score };
    let mut members: Vec<_> = found.iter().map(|place| (place.member, scored(place))).collect();
    sorted_set::sort(&mut members);
    let (len, limits) = (members.len(), PackLimits::for_sorted_sets(&cx.config));
    let result = SortedSet::from_sorted(members.into_iter(), limits);
    let event = if form == Form::Search { "geosearchstore" } else { "georadiusstore" };
    store(cx, destination, result, len, Event::sorted_set(event))
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn places_are_found_sorted_and_stored() {
        transcript(
            r#"
            GEOADD g 13.361389 38.115556 a 15.087269 37.502669 b 179.9 0 east -179.9 0 west => 4
            GEORADIUS g 15 37 200 km WITHDIST ASC                  => [["b", "56.4413"], ["a", "190.4424"]]
            GEOSEARCH g FROMLONLAT 15 37 BYBOX 400 200 km          => ["b"]
            GEOSEARCH g FROMMEMBER east BYRADIUS 30 km DESC        => ["west", "east"]
            GEORADIUSBYMEMBER g a 500 mi COUNT 1 WITHHASH          => [["a", 3479099956230698]]
            GEOSEARCHSTORE near g FROMMEMBER a BYRADIUS 1 m STOREDIST => 1
            ZSCORE near a                                          => "0"
            GEORADIUS g 0 0 1 m STORE near                         => 0
            EXISTS near                                            => 0
            GEORADIUS_RO g 0 0 1 m STORE near                      => (error) ERR syntax error
            GEORADIUSBYMEMBER g nowhere 1 m                        => (error) ERR could not decode*
            "#,
        );
    }
}
