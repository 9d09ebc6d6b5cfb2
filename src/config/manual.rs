//! The directive table as text, for `--help` and docs/configuration.md.

use std::fmt::Write;

use super::table::SECTIONS;

/// The flags that have an effect, each with its values, default and purpose.
pub fn directives_help() -> String {
    let mut text = String::new();
    for section in SECTIONS.iter().filter(|section| section.effective) {
        let _ = writeln!(text, "{}:", section.title);
        for directive in section.directives.iter().filter(|it| !it.hidden && !it.unsupported) {
            let _ = write!(text, "  --{} <{}>", directive.name, (directive.describe)());
            if !directive.default.is_empty() {
                let _ = write!(text, " [default: {}]", directive.default);
            }
            let _ = writeln!(text, "\n          {}", directive.help);
        }
        text.push('\n');
    }
    text + "Every other directive of Redis is listed in docs/configuration.md."
}

#[cfg(test)]
mod tests {
    use super::super::directive::{Access, Directive};
    use super::super::other_names::{ONLY_AS, SKIPPED};
    use super::*;

    const MARKER: &str =
        "<!-- Generated from src/config/table.rs: UPDATE_DOCS=1 cargo test manual -->\n";

    fn names(directive: &Directive) -> String {
        directive.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ")
    }

    fn row(directive: &Directive) -> String {
        let default = match directive.default {
            "" => String::new(),
            default => format!("`{default}`"),
        };
        let note = match directive.access {
            Access::Mutable => "",
            Access::Protected => " Protected.",
            Access::Immutable => " Start-up only.",
        };
        let (names, values) = (names(directive), (directive.describe)());
        format!("| {names} | {values} | {default} | {}{note} |\n", directive.help)
    }

    fn reference() -> String {
        let (mut effective, mut idle) = (String::new(), String::new());
        for section in SECTIONS {
            let directives = section.directives.iter().filter(|it| !it.unsupported);
            if section.effective {
                effective += &format!("\n## {}\n\n", section.title);
                effective += "| Directive | Values | Default | Meaning |\n|---|---|---|---|\n";
                effective.extend(directives.map(row));
            } else {
                let list = directives.map(names).collect::<Vec<_>>().join(", ");
                idle += &format!("| {} | {list} |\n", section.title);
            }
        }
        let skipped: Vec<_> = SKIPPED.iter().map(|name| format!("`{name}`")).collect();
        let skipped = skipped.join(", ");
        let ours = Directive::all().filter(|it| it.unsupported).map(|it| (names(it), it.default));
        let others = ONLY_AS.iter().map(|&(name, only)| (format!("`{name}`"), only));
        let refused: String = ours
            .chain(others)
            .map(|(names, only)| format!("| {names} | `\"{only}\"` |\n"))
            .collect();
        format!(
            "{effective}\n## Accepted without effect\n\n\
             These tune parts of Redis that Larder lacks. They are remembered, and shown by \
                 `CONFIG GET`.\n\n| Area | Directives |\n|---|---|\n{idle}\n\
             These, of Valkey and older Redis, are skipped in a file: {skipped}.\n\n\
             ## Refused\n\n\
             Any other value asks for a feature that Larder lacks, so it is an error. So is \
                 `loadmodule`.\n\n| Directive | Only value |\n|---|---|\n{refused}"
        )
    }

    #[test]
    fn the_manual_matches_the_table() {
        crate::testing::assert_page_ends_with("configuration.md", MARKER, &reference());
    }
}
