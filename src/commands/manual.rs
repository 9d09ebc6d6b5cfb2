//! Keeps the list of commands in docs/compatibility.md in step with the table.

use std::collections::BTreeMap;

use super::FAMILIES;
use super::table::Table;

#[test]
fn the_manual_lists_every_command() {
    let table = Table::new(FAMILIES, &[]).unwrap();
    let mut groups = BTreeMap::<&str, Vec<String>>::new();
    for command in table.callable() {
        groups.entry(command.group).or_default().push(format!("`{}`", command.name.to_uppercase()));
    }
    let mut list = String::from("\n| Group | Commands |\n|---|---|\n");
    for (group, mut names) in groups {
        names.sort_unstable();
        list += &format!("| {group} | {} |\n", names.join(", "));
    }
    crate::testing::assert_page_ends_with(
        "compatibility.md",
        "<!-- Generated from the command table. -->\n",
        &list,
    );
}
