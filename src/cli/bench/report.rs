//! Rows of results, as tables or JSON.

use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Map, Value};

/// One measurement of one server: named cells, in the order of their columns.
#[derive(Default)]
pub struct Row(Vec<(&'static str, Value)>);

impl Row {
    pub fn with(mut self, column: &'static str, value: impl Into<Value>) -> Row {
        self.0.push((column, value.into()));
        self
    }

    /// Adds a figure, rounded to so many decimals; `None` if it could not be measured.
    pub fn figure(self, column: &'static str, value: impl Into<Option<f64>>, decimals: i32) -> Row {
        let scale = 10f64.powi(decimals);
        match value.into() {
            Some(value) if decimals == 0 => self.with(column, value.round() as i64),
            value => self.with(column, value.map(|value| (value * scale).round() / scale)),
        }
    }
}

pub fn json(rows: &[Row]) -> String {
    let object = |row: &Row| -> Map<_, _> {
        row.0.iter().map(|(column, value)| (column.to_string(), value.clone())).collect()
    };
    format!("{:#}", rows.iter().map(object).collect::<Value>())
}

/// The rows must share their columns.
pub fn table(rows: &[Row]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if let Some(first) = rows.first() {
        table.set_header(first.0.iter().map(|(column, _)| column.replace('_', "\n")));
    }
    for row in rows {
        table.add_row(row.0.iter().map(|(_, value)| match value {
            Value::Null => "-".to_owned(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        }));
    }
    table.column_iter_mut().skip(2).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let middle = values.len() / 2;
    Some((values.get(middle)? + values[values.len() - 1 - middle]) / 2.0)
}
