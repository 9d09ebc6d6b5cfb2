//! Turning client-side caching on and off.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::clients::{ClientId, Tracker};
use crate::commands::client_state::{Caching, TrackedReads};
use crate::commands::prelude::*;

impl Context<'_> {
    pub(in crate::commands) fn stop_tracking(&mut self) {
        if self.client.modes.caching.take().is_some() {
            self.server.clients.tracking.stop(self.client.handle.id);
        }
    }
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<ClientId>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context, args: &mut Args<'a>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = args.keyword() {
            match keyword.upper() {
                b"REDIRECT" if options.redirect.is_some() && !args.is_done() => {
                    return Err(error("ERR A client can only redirect to a single other client"));
                }
                b"REDIRECT" => {
                    let target = cx.server.clients.get(args.int()? as u64);
                    let target = target
                        .ok_or(error("ERR The client ID you want redirect to does not exist"))?;
                    options.redirect = Some(target.id);
                }
                b"PREFIX" => options.prefixes.push(args.bytes()?),
                b"BCAST" => options.broadcast = true,
                b"OPTIN" => options.opt_in = true,
                b"OPTOUT" => options.opt_out = true,
                b"NOLOOP" => options.no_loop = true,
                _ => return Err(SYNTAX),
            }
        }
        Ok(options)
    }

    /// The mode that the options ask for, if a client may go to it from its `current` one.
    fn mode(&self, current: Option<TrackedReads>) -> Outcome<TrackedReads> {
        use TrackedReads::*;
        let cannot_switch = |what: &str| {
            Err(format!(
                "ERR You can't switch {what} before disabling tracking for this \
                 client, and then re-enabling it with a different mode."
            )
            .into())
        };
        match (self.broadcast, self.opt_in, self.opt_out, current) {
            (false, ..) if !self.prefixes.is_empty() => {
                Err(error("ERR PREFIX option requires BCAST mode to be enabled"))
            }
            (.., Some(current)) if (current == Broadcast) != self.broadcast => {
                cannot_switch("BCAST mode on/off")
            }
            (true, false, false, _) => Ok(Broadcast),
            (true, ..) => Err(error("ERR OPTIN and OPTOUT are not compatible with BCAST")),
            (_, true, true, _) => Err(error("ERR You can't use both OPTIN and OPTOUT")),
            (_, true, _, Some(OptOut)) | (_, _, true, Some(OptIn)) => {
                cannot_switch("OPTIN/OPTOUT mode")
            }
            (_, true, ..) => Ok(OptIn),
            (_, _, true, _) => Ok(OptOut),
            _ => Ok(All),
        }
    }
}

pub(super) fn tracking(cx: &mut Context, args: &mut Args) -> Outcome {
    let (switch, options) = (args.keyword().ok_or(SYNTAX)?, Options::parse(cx, args)?);
    match switch.upper() {
        b"ON" => start(cx, options)?,
        b"OFF" => cx.stop_tracking(),
        _ => return Err(SYNTAX),
    }
    cx.publish_profile();
    cx.reply.ok();
    Ok(())
}

fn start(cx: &mut Context, options: Options) -> Outcome {
    let current = cx.client.modes.caching.as_ref();
    let reads = options.mode(current.map(|caching| caching.reads))?;
    let mut prefixes = current.map(|caching| caching.tracker.prefixes.clone()).unwrap_or_default();
    check_overlaps(&prefixes, &options.prefixes)?;
    prefixes.extend(options.prefixes.iter().map(|prefix| prefix.to_vec()));
    if options.broadcast && options.prefixes.is_empty() {
        prefixes.insert(Vec::new());
    }
    let tracker = Arc::new(Tracker {
        client: cx.client.handle.clone(),
        redirect: options.redirect,
        no_loop: options.no_loop,
        prefixes,
        is_redirect_broken: false.into(),
    });
    cx.server.clients.tracking.start(tracker.clone());
    cx.client.modes.caching = Some(Caching { tracker, reads, is_inverted: false });
    Ok(())
}

fn check_overlaps(existing: &BTreeSet<Vec<u8>>, added: &[&[u8]]) -> Outcome {
    // In order, each prefix comes right before those that start with it.
    let mut all: Vec<&[u8]> =
        existing.iter().map(Vec::as_slice).chain(added.iter().copied()).collect();
    all.sort_unstable();
    let (mut overlapping, mut stem) = (BTreeSet::new(), None);
    for prefix in all {
        match stem {
            Some(stem) if prefix.starts_with(stem) => overlapping.extend([stem, prefix]),
            _ => stem = Some(prefix),
        }
    }
    for (index, prefix) in added.iter().enumerate().filter(|(_, it)| overlapping.contains(*it)) {
        let existing = existing.iter().map(|other| ("an existing", other.as_slice()));
        let mut others =
            existing.chain(added[index + 1..].iter().map(|&other| ("another provided", other)));
        if let Some((whose, other)) =
            others.find(|(_, other)| prefix.starts_with(other) || other.starts_with(prefix))
        {
            let [prefix, other] = [prefix, other].map(String::from_utf8_lossy);
            return Err(format!(
                "ERR Prefix '{prefix}' overlaps with {whose} prefix '{other}'. \
                 Prefixes for a single client must not overlap."
            )
            .into());
        }
    }
    Ok(())
}

pub(super) fn caching(cx: &mut Context, args: &mut Args) -> Outcome {
    let caching = cx.client.modes.caching.as_mut().ok_or(error(
        "ERR CLIENT CACHING can be called only when the client is in \
         tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    let (word, mode, needed) = args.choice(&[
        ("YES", ("YES", "OPTIN", TrackedReads::OptIn)),
        ("NO", ("NO", "OPTOUT", TrackedReads::OptOut)),
    ])?;
    if caching.reads != needed {
        return Err(format!(
            "ERR CLIENT CACHING {word} is only valid when tracking is enabled in {mode} mode."
        )
        .into());
    }
    caching.is_inverted = true;
    cx.reply.ok();
    Ok(())
}

fn redirect(caching: Option<&Caching>) -> i64 {
    caching.map_or(-1, |caching| caching.tracker.redirect.unwrap_or(0) as i64)
}

pub(super) fn getredir(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.int(redirect(cx.client.modes.caching.as_ref()));
    Ok(())
}

pub(super) fn trackinginfo(cx: &mut Context, _: &mut Args) -> Outcome {
    let caching = cx.client.modes.caching.as_ref();
    let flags = caching.map_or(vec!["off"], |Caching { tracker, reads, is_inverted }| {
        let mode: &[&str] = match (reads, is_inverted) {
            (TrackedReads::All, _) => &[],
            (TrackedReads::Broadcast, _) => &["bcast"],
            (TrackedReads::OptIn, false) => &["optin"],
            (TrackedReads::OptIn, true) => &["optin", "caching-yes"],
            (TrackedReads::OptOut, false) => &["optout"],
            (TrackedReads::OptOut, true) => &["optout", "caching-no"],
        };
        let extras = [
            tracker.no_loop.then_some("noloop"),
            tracker.is_redirect_broken.load(Relaxed).then_some("broken_redirect"),
        ];
        ["on"].into_iter().chain(mode.iter().copied()).chain(extras.into_iter().flatten()).collect()
    });
    cx.reply.map(3);
    cx.reply.field("flags").set(flags.len());
    flags.into_iter().for_each(|flag| cx.reply.bulk(flag));
    cx.reply.field("redirect").int(redirect(caching));
    cx.reply
        .field("prefixes")
        .bulks(caching.map_or(&BTreeSet::new(), |caching| &caching.tracker.prefixes));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_transactions_write_does_not_void_its_later_read() {
        transcript(
            r#"
            HELLO 3              => *
            CLIENT TRACKING ON   => OK
            MULTI                => OK
            SET k 1              => QUEUED
            GET k                => QUEUED
            EXEC                 => [OK, "1"]
            PING                 => PONG
            bob: SET k 2         => OK
                                 => >["invalidate", ["k"]]
            "#,
        );
    }

    #[test]
    fn a_broadcast_covers_its_prefix_and_flushes() {
        transcript(
            r#"
            HELLO 3                                  => *
            CLIENT TRACKING ON BCAST PREFIX a PREFIX ab => (error) ERR Prefix 'a' overlaps*
            CLIENT TRACKING ON BCAST PREFIX a NOLOOP => OK
            SET a0 mine                              => OK
            bob: MSET a1 x b1 x                      => OK
                                                     => >["invalidate", ["a1"]]
            bob: FLUSHALL                            => OK
                                                     => >["invalidate", (nil)]
            "#,
        );
    }
}
