//! Sorted set commands.

pub mod algebra;
pub mod members;
pub mod pops;
pub mod ranges;

use larder_resp::Reply;

use super::collection::{reply_element, reply_pair};
use super::prelude::*;
use crate::collections::listpack::Element;
use crate::types::sorted_set::Score;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "sorted-set", categories: category::SORTED_SET, commands }
}

#[inline]
fn reply_score(reply: &mut Reply, score: Score) {
    match score {
        Score::Packed(element) => element.with_text(|text| reply.double_text(text)),
        Score::Number(score) => reply.double(score),
    }
}

/// Writes one item of an array that `reply_items` started.
#[inline]
fn reply_member(reply: &mut Reply, (member, score): (Element, Score), with_score: bool) {
    if with_score {
        reply_pair(reply);
    }
    reply_element(reply, member);
    if with_score {
        reply_score(reply, score);
    }
}
