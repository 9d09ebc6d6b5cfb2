//! `MODULE`, for clients that ask what is loaded. Larder runs no modules.

use crate::commands::prelude::*;

const fn refused(name: &'static str, arity: i32, syntax: &'static str) -> Command {
    Command::new(name, arity, |_, _| Err(error("ERR Larder does not support modules")))
        .flags(ADMIN | NO_SCRIPT | NO_ASYNC_LOADING)
        .doc(syntax, "Always fails.")
}

pub const FAMILY: Family = super::family(&[Command::container(
    "module",
    &[
        Command::new("list", 2, list)
            .flags(ADMIN | NO_SCRIPT)
            .tips(ANY_ORDER)
            .doc("", "Give an empty list."),
        refused("load", -3, "path [argument...]"),
        refused("loadex", -3, "path [CONFIG name value]... [ARGS argument...]"),
        refused("unload", 3, "name"),
    ],
)
.doc("", "Modules, which Larder does not run.")]);

fn list(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.array(0);
    Ok(())
}
