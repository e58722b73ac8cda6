//! The results as Markdown: a table for each group of rows, then why any cell is empty.

use std::collections::BTreeMap;

use clap::ValueEnum;

use crate::peer::Peer;
use crate::programs::CellError;
use crate::results::{Results, Verdict};
use crate::row::{Baseline, Job, Row, Target, Unit};

const LEGEND: &str = "Lower figures are better. A ratio is the other's figure over greenstd's, so above 1 \
greenstd is ahead. The best peer is the best of Go, tokio and may, and for io_uring of monoio too; std \
threads count only where they are the one peer. ✓ is a target met, ✗ one missed, and ? one that this \
run lacks a figure for.";

pub fn print(rows: &[Row], results: &Results) {
    println!("{LEGEND}");
    for group in rows.chunk_by(|a, b| a.group == b.group) {
        let unit = match group[0].unit {
            Unit::Nanos => "ns",
            Unit::Micros => "µs",
            Unit::Bytes => "bytes",
        };
        println!("\n### {} ({unit})\n", group[0].group);
        print_columns(columns(group, results));
    }
    println!();
    print_notes(rows, results);
}

struct Column {
    /// The heading, then a cell for each row.
    cells: Vec<String>,
    numeric: bool,
}

fn columns(rows: &[Row], results: &Results) -> Vec<Column> {
    let mut columns = Vec::new();
    let mut add = |heading: &str, numeric, cell: &dyn Fn(&Row) -> Option<String>| {
        let cells: Vec<_> = rows.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let cells = cells.into_iter().map(Option::unwrap_or_default);
            let cells = [heading.to_owned()].into_iter().chain(cells).collect();
            columns.push(Column { cells, numeric });
        }
    };
    add("Row", false, &|row| Some(format!("`{}`", row.name)));
    add("Workload", false, &|row| Some(row.title.to_owned()));
    add("Workers", true, &|row| Some(row.workers.to_string()));
    for &peer in Peer::value_variants() {
        add(peer.title(), true, &|row| figure(row, peer, results));
    }
    for &ours in Peer::value_variants().iter().filter(|peer| peer.is_ours()) {
        let prefix = ours.label_prefix();
        add(&format!("{prefix}vs best"), false, &|row| {
            let ratio = results.ratio(row, ours, Baseline::Best)?;
            Some(format!("{:.2} {}", ratio.value, ratio.peer?.title()))
        });
        add(&format!("{prefix}vs limit"), true, &|row| {
            Some(format!("{:.2}", results.ratio(row, ours, Baseline::Limit)?.value))
        });
    }
    add("Targets", false, &|row| {
        let verdicts: Vec<_> = targets(row, results).map(|it| verdict(row, it, results)).collect();
        (!verdicts.is_empty()).then(|| verdicts.join("; "))
    });
    columns
}

/// The row's targets for the back ends that were asked to run.
fn targets<'a>(row: &'a Row, results: &Results) -> impl Iterator<Item = &'a Target> {
    row.targets.iter().filter(|target| results.cell(row, target.ours).is_some())
}

fn figure(row: &Row, peer: Peer, results: &Results) -> Option<String> {
    let median = match results.cell(row, peer)? {
        Ok(_) => results.median(row, peer)?,
        Err(CellError::Unavailable(_)) => return Some("n/a".into()),
        Err(CellError::Failed(_)) => return Some("FAILED".into()),
        Err(CellError::Hung) => return Some("HUNG".into()),
    };
    let value = if row.unit == Unit::Micros { median / 1000.0 } else { median };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let mark = if row.job_for(peer) == row.job { "" } else { "†" };
    Some(format!("{value:.decimals$}{mark}"))
}

fn verdict(row: &Row, target: &Target, results: &Results) -> String {
    let mark = match results.verdict(row, target) {
        Verdict::Met => '✓',
        Verdict::Missed => '✗',
        Verdict::Unknown => '?',
    };
    let has_column = matches!(target.baseline, Baseline::Best | Baseline::Limit);
    let ratio = results.ratio(row, target.ours, target.baseline).filter(|_| !has_column);
    let ratio = ratio.map(|ratio| format!(" ({:.2})", ratio.value)).unwrap_or_default();
    format!("{mark} {}{}{ratio}", target.ours.label_prefix(), target.text)
}

fn print_columns(columns: Vec<Column>) {
    let mut lines = vec![String::from("|"); columns[0].cells.len() + 1];
    for Column { mut cells, numeric } in columns {
        let width = cells.iter().map(|cell| cell.chars().count()).fold(3, usize::max);
        cells.insert(1, "-".repeat(width - 1) + if numeric { ":" } else { "-" });
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line +=
                &if numeric { format!(" {cell:>width$} |") } else { format!(" {cell:width$} |") };
        }
    }
    println!("{}", lines.join("\n"));
}

fn print_notes(rows: &[Row], results: &Results) {
    let mut notes = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        for &peer in &row.peers {
            let note = match (results.cell(row, peer), row.job_for(peer)) {
                (Some(Err(CellError::Unavailable(why))), _) => format!("is unavailable: {why}"),
                (Some(Err(CellError::Failed(why))), _) => format!("failed: {why}"),
                (Some(Err(CellError::Hung)), _) => "hung, and was killed".to_owned(),
                (Some(Ok(_)), job @ Job::Workload(args)) if job != row.job => {
                    format!("† cannot reach that size {}, and ran `{args}`", row.size_limit)
                }
                _ => continue,
            };
            notes.entry((peer, note)).or_default().push(format!("`{}`", row.id()));
        }
    }
    for ((peer, note), ids) in notes {
        let ids = if ids.len() > 8 { format!("{} rows", ids.len()) } else { ids.join(", ") };
        println!("- {} {note} ({ids}).", peer.title());
    }
    let judged = |row| targets(row, results).map(move |target| results.verdict(row, target));
    let verdicts: Vec<_> = rows.iter().flat_map(judged).collect();
    let [met, missed, unknown] = [Verdict::Met, Verdict::Missed, Verdict::Unknown]
        .map(|kind| verdicts.iter().filter(|&&verdict| verdict == kind).count());
    println!("- Targets: {met} met, {missed} missed, {unknown} not judged.");
}
