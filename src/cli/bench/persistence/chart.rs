//! The measurements as panels of bars, a row for each mode.

use super::Measurement;
use crate::cli::bench::svg::{self, BAR_PITCH, BOLD, COLOURS, bar, text};

const LEFT: usize = 120;
const TOP: usize = 92;
const PANEL_WIDTH: usize = 215;
const LONGEST_BAR: f64 = 140.0;
const MODE_GAP: usize = 14;

/// A panel's title, and each bar's length and label.
type Panel = (&'static str, fn(&Measurement) -> Option<(f64, String)>);

const PANELS: [Panel; 4] = [
    ("Writes a second", |it| {
        Some((it.ops_per_second, format!("{:.0}k", it.ops_per_second / 1000.0)))
    }),
    ("p99 latency", |it| Some((it.latency_ms[1], format!("{:.1} ms", it.latency_ms[1])))),
    ("Lost on kill -9", |it| Some(lost(it.kill))),
    ("Lost on a power cut", |it| it.power_cut.map(lost)),
];

fn lost(loss: super::Loss) -> (f64, String) {
    let label = match loss.writes {
        0 => "nothing".into(),
        _ if loss.is_total => format!("all {:.1} s", loss.seconds),
        _ => format!("{:.2} s", loss.seconds),
    };
    (loss.seconds, label)
}

pub fn draw(title: &str, measurements: &[Measurement]) -> String {
    let modes: Vec<_> = measurements.chunk_by(|a, b| a.mode == b.mode).collect();
    let servers = modes.first().copied().unwrap_or_default();
    let mode_height = servers.len() * BAR_PITCH + MODE_GAP;
    let (width, height) = (LEFT + PANELS.len() * PANEL_WIDTH, TOP + modes.len() * mode_height + 8);
    let mut body = text(16, 26, "font-size=\"15\"", title);
    let mut x = 16;
    for (server, colour) in servers.iter().zip(COLOURS.iter().cycle()) {
        body += &(bar(x, 39, BAR_PITCH - 3, colour) + &text(x + 18, 50, "", &server.server));
        x += 40 + 7 * server.server.chars().count();
    }
    for (row, mode) in modes.iter().enumerate() {
        body += &text(
            16,
            TOP + row * mode_height + (mode_height - MODE_GAP) / 2 + 3,
            BOLD,
            mode[0].mode,
        );
    }
    for (column, (name, measure)) in PANELS.iter().enumerate() {
        let x = LEFT + column * PANEL_WIDTH;
        let longest = measurements
            .iter()
            .filter_map(measure)
            .fold(f64::MIN_POSITIVE, |most, (value, _)| most.max(value));
        body += &text(x, TOP - 12, BOLD, name);
        for (row, mode) in modes.iter().enumerate() {
            for (index, (measurement, colour)) in
                mode.iter().zip(COLOURS.iter().cycle()).enumerate()
            {
                let y = TOP + row * mode_height + index * BAR_PITCH;
                body += &match measure(measurement) {
                    Some((value, label)) => {
                        let length = ((value / longest * LONGEST_BAR) as usize).max(2);
                        bar(x, y, length, colour) + &text(x + length + 5, y + 11, "", &label)
                    }
                    None => text(x, y + 11, "fill=\"#888\"", "not measured"),
                };
            }
        }
    }
    svg::document(width, height, &body)
}
