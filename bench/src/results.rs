//! Medians, ratios and verdicts.

use std::collections::HashMap;

use crate::measure::Samples;
use crate::peer::Peer;
use crate::row::{Baseline, Row, Target};

/// The samples of every cell, by the row's id and the peer.
pub struct Results(pub HashMap<(String, Peer), Samples>);

/// A baseline's figure divided by ours, so that above 1 is in our favour.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub value: f64,
    /// Whose figure it is, if it is another peer's.
    pub peer: Option<Peer>,
    /// Whether everyone who could have set the baseline was measured.
    complete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Met,
    Missed,
    /// A figure that could change the answer is missing.
    Unknown,
}

impl Results {
    pub fn cell(&self, row: &Row, peer: Peer) -> Option<&Samples> {
        self.0.get(&(row.id(), peer))
    }

    pub fn median(&self, row: &Row, peer: Peer) -> Option<f64> {
        let mut samples = self.cell(row, peer)?.clone().ok()?;
        samples.sort_by(f64::total_cmp);
        let count = samples.len();
        Some((samples.get(count / 2)? + samples[(count - 1) / 2]) / 2.0)
    }

    pub fn ratio(&self, row: &Row, ours: Peer, baseline: Baseline) -> Option<Ratio> {
        let figure = self.median(row, ours)?;
        // A figure of zero meets a target of zero.
        let divide = |theirs: f64| if theirs == figure { 1.0 } else { theirs / figure };
        let against = |theirs: f64| Ratio { value: divide(theirs), peer: None, complete: true };
        let best_of = |peers: &[Peer]| {
            let entered = || peers.iter().copied().filter(|peer| row.peers.contains(peer));
            let figures = entered().filter_map(|peer| Some((peer, self.median(row, peer)?)));
            let complete = figures.clone().count() == entered().count();
            let (peer, best) = figures.min_by(|a, b| a.1.total_cmp(&b.1))?;
            Some(Ratio { peer: Some(peer), complete, ..against(best) })
        };
        match baseline {
            Baseline::Best
                if ours.competing_peers().iter().any(|peer| row.peers.contains(peer)) =>
            {
                best_of(ours.competing_peers())
            }
            Baseline::Best => best_of(&[Peer::Std]),
            Baseline::Peer(peer) => best_of(&[peer]),
            Baseline::Limit => row.floor.map(against).or_else(|| best_of(ours.bare_loops())),
            Baseline::OneWorker => {
                self.median(&Row { workers: 1, ..row.clone() }, ours).map(against)
            }
            Baseline::Row(name) => self.median(&Row { name, ..row.clone() }, ours).map(against),
            Baseline::Fixed(figure) => Some(against(figure)),
        }
    }

    pub fn verdict(&self, row: &Row, target: &Target) -> Verdict {
        match self.ratio(row, target.ours, target.baseline) {
            Some(ratio) if ratio.value < target.factor => Verdict::Missed,
            Some(ratio) if ratio.complete => Verdict::Met,
            _ => Verdict::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix;

    fn verdict_on_spawn(cells: &[(Peer, &[f64])]) -> Verdict {
        let row = matrix::rows().into_iter().find(|row| row.id() == "spawn").unwrap();
        let cell = |&(peer, samples): &(Peer, &[f64])| ((row.id(), peer), Ok(samples.to_vec()));
        Results(cells.iter().map(cell).collect()).verdict(&row, &row.targets[0])
    }

    #[test]
    fn a_target_is_judged_on_medians_against_the_best_peer() {
        let with_tokio_at = |tokio: f64| {
            verdict_on_spawn(&[
                (Peer::Greenstd, &[900.0, 100.0, 1.0]),
                (Peer::Go, &[300.0]),
                (Peer::Tokio, &[tokio]),
                (Peer::May, &[1000.0]),
            ])
        };
        assert_eq!(with_tokio_at(200.0), Verdict::Met);
        assert_eq!(with_tokio_at(199.0), Verdict::Missed);
    }

    #[test]
    fn a_missing_peer_never_makes_a_target_met() {
        let with_only_go_at =
            |go: f64| verdict_on_spawn(&[(Peer::Greenstd, &[100.0]), (Peer::Go, &[go])]);
        assert_eq!(with_only_go_at(900.0), Verdict::Unknown);
        assert_eq!(with_only_go_at(150.0), Verdict::Missed);
    }

    #[test]
    fn every_target_has_its_baseline_in_the_matrix() {
        let rows = matrix::rows();
        let cells = rows
            .iter()
            .flat_map(|row| row.peers.iter().map(|&peer| ((row.id(), peer), Ok(vec![1.0]))));
        let results = Results(cells.collect());
        for row in &rows {
            for target in &row.targets {
                assert_ne!(results.verdict(row, target), Verdict::Unknown, "{}", row.id());
            }
        }
    }
}
