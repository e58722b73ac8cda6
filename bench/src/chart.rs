//! The ratios to the best peer as an SVG bar chart, on a logarithmic axis about 1.

use crate::peer::Peer;
use crate::results::Results;
use crate::row::{Baseline, Row};

const WIDTH: usize = 900;
const TOP: usize = 76;
const PITCH: usize = 16;
/// Where a ratio of 1 is, and how far a doubling goes.
const ORIGIN: f64 = 530.0;
const DOUBLING: f64 = 80.0;
/// Bars stop this many doublings from the origin. Their labels still give the true ratio.
const REACH: i32 = 3;

fn x(ratio: f64) -> f64 {
    ORIGIN + DOUBLING * ratio.log2().clamp(-f64::from(REACH), f64::from(REACH))
}

pub fn draw(rows: &[Row], results: &Results) -> String {
    let mut bars = String::new();
    let mut y = TOP;
    for group in rows.chunk_by(|a, b| a.group == b.group) {
        for row in group {
            for ours in [Peer::Greenstd, Peer::GreenstdUring] {
                if let Some(bar) = bar(row, ours, results, y) {
                    bars += &bar;
                    y += PITCH;
                }
            }
        }
        y += PITCH / 2;
    }
    let grid: String = (-REACH..=REACH).map(|doublings| grid_line(doublings, y)).collect();
    let height = y + PITCH;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">greenstd against the best peer in each row</text>
<text x="16" y="42">The peer's time or memory divided by greenstd's: to the right of 1, greenstd is ahead. Paler bars are on io_uring.</text>
{grid}{bars}</svg>
"##
    )
}

fn grid_line(doublings: i32, bottom: usize) -> String {
    let ratio = 2_f64.powi(doublings);
    let (x, top, label) = (x(ratio), TOP - 4, TOP - 10);
    let colour = if doublings == 0 { "#222" } else { "#ddd" };
    format!(
        r#"<path d="M{x} {top}V{bottom}" stroke="{colour}"/><text x="{x}" y="{label}" text-anchor="middle">{ratio}</text>
"#
    )
}

fn bar(row: &Row, ours: Peer, results: &Results, y: usize) -> Option<String> {
    let ratio = results.ratio(row, ours, Baseline::Best)?;
    let (value, peer) = (ratio.value, ratio.peer?.title());
    let (left, right) = (x(value).min(ORIGIN), x(value).max(ORIGIN));
    let (width, label, baseline) = (right - left, right + 5.0, y + 10);
    let colour = if value >= 1.0 { "#1b7f5c" } else { "#d1561f" };
    let (opacity, back_end) = if ours == Peer::Greenstd { (1.0, "") } else { (0.5, ", io_uring") };
    let workers =
        if row.workers > 1 { format!(", {} workers", row.workers) } else { String::new() };
    let name = row.name;
    Some(format!(
        r#"<text x="275" y="{baseline}" text-anchor="end">{name}{workers}{back_end}</text><rect x="{left:.1}" y="{y}" width="{width:.1}" height="12" fill="{colour}" opacity="{opacity}"/><text x="{label:.1}" y="{baseline}">{value:.2} {peer}</text>
"#
    ))
}
