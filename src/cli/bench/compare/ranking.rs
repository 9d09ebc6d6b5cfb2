//! Every workload's ratio to the better peer, worst first: as a table and as a chart.

use crate::cli::bench::report::Row;
use crate::cli::bench::svg::{self, BAR_PITCH, BOLD, COLOURS, bar, text};

pub struct Standing {
    pub workload: &'static str,
    pub pipeline: usize,
    pub ratio: f64,
}

/// Ends with the geometric mean of the pipelined ones.
pub fn rows(standings: &mut [Standing]) -> Vec<Row> {
    standings.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
    let row = |name, pipeline: Option<usize>, ratio: Option<f64>| {
        let row = Row::default().with("measure", name).with("pipeline", pipeline);
        row.figure("ratio_to_better_peer", ratio, 2)
    };
    let pipelined = || standings.iter().filter(|standing| standing.pipeline > 1);
    let mean = pipelined().map(|it| it.ratio.ln()).sum::<f64>() / pipelined().count() as f64;
    let each = standings.iter().map(|it| row(it.workload, Some(it.pipeline), Some(it.ratio)));
    each.chain([row("geometric mean, pipelined", None, Some(mean.exp()))]).collect()
}

/// A row for each workload, and a panel for no pipelining and for each of `pipelines`. A workload
/// with a pipeline of its own is drawn in the nearest.
pub fn chart(standings: &[Standing], pipelines: &[usize]) -> String {
    const LEFT: usize = 150;
    const TOP: usize = 64;
    const PANEL_WIDTH: usize = 250;
    const PIXELS_PER_TIME: f64 = 40.0;
    const LONGEST_BAR: usize = 200;
    let mut panels = [&[1], pipelines].concat();
    panels.sort_unstable();
    panels.dedup();
    let workloads: Vec<_> = standings.chunk_by(|a, b| a.workload == b.workload).collect();
    let bottom = TOP + workloads.len() * BAR_PITCH;
    let title = "Larder's throughput as a multiple of the better peer's. The line marks 1.";
    let mut body = text(16, 26, "font-size=\"15\"", title);
    for (row, standings) in workloads.iter().enumerate() {
        let y = TOP + row * BAR_PITCH;
        body += &text(16, y + 11, "", standings[0].workload);
        for Standing { pipeline, ratio, .. } in *standings {
            let nearest = (0..panels.len()).min_by_key(|&panel| panels[panel].abs_diff(*pipeline));
            let x = LEFT + nearest.unwrap_or(0) * PANEL_WIDTH;
            let length = ((ratio * PIXELS_PER_TIME) as usize).min(LONGEST_BAR);
            body += &bar(x, y, length, COLOURS[usize::from(*ratio < 1.0)]);
            body += &text(x + length + 5, y + 11, "", &format!("{ratio:.2}"));
        }
    }
    for (panel, pipeline) in panels.iter().enumerate() {
        let x = LEFT + panel * PANEL_WIDTH;
        let line = x + PIXELS_PER_TIME as usize;
        body += &text(x, TOP - 10, BOLD, &format!("Pipeline of {pipeline}"));
        body += &format!("<path d=\"M{line} {}V{bottom}\" stroke=\"#000\"/>\n", TOP - 3);
    }
    svg::document(LEFT + panels.len() * PANEL_WIDTH, bottom + 12, &body)
}
