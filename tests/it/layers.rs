//! Keeps the source in the layers that docs/architecture.md lists.

use std::fs;
use std::path::Path;

/// These are built for tests alone, and may use anything.
const FOR_TESTS: [&str; 2] = ["testing", "fuzzing"];

/// The name that `text` starts with.
fn first_name(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

/// The top-level modules in the table of layers, highest first.
fn layers(page: &str) -> Vec<&str> {
    let section = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let places = section.lines().filter_map(|row| row.split('|').nth(1));
    places.flat_map(|place| place.split("`src/").skip(1).map(first_name)).collect()
}

/// The top-level modules that a file uses outside its comments and tests.
fn imports(source: &str) -> impl Iterator<Item = &str> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = lines
        .filter(|line| !line.contains("pub(in crate::"))
        .flat_map(|line| line.split("crate::").skip(1));
    let names = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split(", ").collect(),
        None => vec![path],
    });
    names.map(first_name).filter(|name| *name != "REDIS_VERSION" && !FOR_TESTS.contains(name))
}

#[test]
fn imports_point_down_the_list() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let layers = layers(&page);
    let depth = |name: &str| layers.iter().position(|layer| *layer == name);
    let pattern = format!("{}/src/**/*.rs", glob::Pattern::escape(root.to_str().unwrap()));
    let (mut checked, mut faults) = (0, Vec::new());
    for path in glob::glob(&pattern).unwrap().map(Result::unwrap) {
        let file = path.strip_prefix(root.join("src")).unwrap().to_str().unwrap();
        let layer = first_name(file);
        let is_test = file.split(['/', '.']).any(|part| part == "tests");
        if layer == "lib" || FOR_TESTS.contains(&layer) || is_test {
            continue;
        }
        let own = depth(layer).unwrap_or_else(|| panic!("src/{layer} is not in the table"));
        for used in imports(&fs::read_to_string(&path).unwrap()) {
            checked += 1;
            if depth(used).is_none_or(|other| other < own) {
                faults.push(format!("src/{file} uses crate::{used}"));
            }
        }
    }
    assert!(checked > 100, "only {checked} imports were found");
    assert_eq!(faults, [""; 0]);
}
