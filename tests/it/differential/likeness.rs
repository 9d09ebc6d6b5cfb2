//! How closely two replies must agree.

use larder_resp::Value;

#[derive(Clone, Copy)]
pub enum Likeness {
    Exact,
    Unordered,
    /// A map, or a flat array of names and values.
    UnorderedPairs,
    /// The same types and lengths, for a random choice.
    Shape,
    /// Positive integers may be this far apart, for a clock reading.
    Within(u64),
}

impl Likeness {
    /// Splits the optional `unordered:`, `pairs:`, `shape:` or `within N:` off a template.
    pub fn strip(template: &str) -> (Likeness, &str) {
        match template.split_once(": ") {
            None => (Likeness::Exact, template),
            Some(("unordered", rest)) => (Likeness::Unordered, rest),
            Some(("pairs", rest)) => (Likeness::UnorderedPairs, rest),
            Some(("shape", rest)) => (Likeness::Shape, rest),
            Some((within, rest)) => {
                let distance = within.strip_prefix("within ").and_then(|it| it.parse().ok());
                (Likeness::Within(distance.expect(template)), rest)
            }
        }
    }

    pub fn holds(self, a: &Value, b: &Value) -> bool {
        if std::mem::discriminant(a) != std::mem::discriminant(b) {
            return false;
        }
        match (self, a, b, elements(a).zip(elements(b))) {
            (Likeness::Unordered, .., Some((a, b))) => sorted(&a, 1) == sorted(&b, 1),
            (Likeness::UnorderedPairs, .., Some((a, b))) => sorted(&a, 2) == sorted(&b, 2),
            (.., Some((a, b))) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.holds(a, b))
            }
            (Likeness::Shape, Value::Bulk(_) | Value::Double(_), ..) => true,
            (Likeness::Within(distance), &Value::Int(a @ 1..), &Value::Int(b @ 1..), _) => {
                a.abs_diff(b) <= distance
            }
            _ => a == b,
        }
    }
}

fn elements(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::Map(pairs) => Some(pairs.iter().flat_map(|(key, value)| [key, value]).collect()),
        _ => Some(value.as_slice()?.iter().collect()),
    }
}

fn sorted<'a>(elements: &'a [&'a Value], group: usize) -> Vec<&'a [&'a Value]> {
    let mut groups: Vec<_> = elements.chunks(group).collect();
    groups.sort();
    groups
}
