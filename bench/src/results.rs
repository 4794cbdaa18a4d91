//! The measurements and their summary, as a table and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use crate::clock::Measurement;

/// In a mean against a peer, a speed-up counts as this at most, so that a few wins cannot hide many losses.
pub const SPEED_UP_CAP: f64 = 3.0;

/// What the second cache of a current core sustains.
const CYCLES_PER_LINE: f64 = 2.0;

/// The peer that untuned code is compared with too.
pub const CRANELIFT: &str = "Cranelift";

/// One kernel.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    array_bytes: usize,
    pub untuned: Measurement,
    pub tuned: Measurement,
    predicted_cycles: Option<f64>,
    /// Whether it spends most predicted cycles in vector loops, and its arrays fit the second cache.
    is_resident_vector_code: bool,
    /// The time without a pass over the time with it, for the passes that change the code.
    pub pass_gains: BTreeMap<&'static str, f64>,
    pub peers: BTreeMap<&'static str, Measurement>,
    /// Each peer's time over that of the tuned code.
    speed_ups: BTreeMap<&'static str, f64>,
}

impl Row {
    pub fn new(name: &str, array_bytes: usize, untuned: Measurement, tuned: Measurement) -> Row {
        let (pass_gains, peers, speed_ups) = Default::default();
        Row {
            name: name.to_owned(),
            array_bytes,
            untuned,
            tuned,
            predicted_cycles: None,
            is_resident_vector_code: false,
            pass_gains,
            peers,
            speed_ups,
        }
    }

    pub fn add_peer(&mut self, name: &'static str, time: Measurement) {
        self.speed_ups.insert(name, time.over(&self.tuned));
        self.peers.insert(name, time);
    }

    pub fn set_prediction(&mut self, prediction: hemi::Prediction) {
        let (caches, bytes) = (hemi_microarch::Model::host().caches, self.array_bytes as u64);
        // Arrays that outgrow the first cache by more than one of its ways come from the second in every call.
        let lines = if bytes > caches.l1 + caches.l1 / 8 { bytes / u64::from(caches.line) } else { 0 };
        let in_loops =
            Some(prediction.scalar_cycles + prediction.vector_cycles).filter(|&cycles| cycles > 0.0);
        self.predicted_cycles = in_loops.map(|cycles| cycles.max(lines as f64 * CYCLES_PER_LINE));
        let is_resident = bytes <= caches.l2;
        self.is_resident_vector_code = is_resident && prediction.vector_cycles > prediction.scalar_cycles;
    }

    pub fn gain(&self) -> f64 {
        self.untuned.over(&self.tuned)
    }

    fn speed_up_over(&self, peer: &str) -> Option<f64> {
        self.speed_ups.get(peer).copied()
    }

    fn prediction_error(&self) -> Option<f64> {
        self.predicted_cycles.map(|cycles| cycles / self.tuned.cycles - 1.0)
    }
}

#[derive(Serialize)]
pub struct Results {
    pub model: String,
    pub clock: &'static str,
    /// The version and options of each peer.
    pub peers: BTreeMap<&'static str, String>,
    pub kernels: Vec<Row>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Summary {
    mean_gain: Option<f64>,
    capped_mean_speed_ups: BTreeMap<&'static str, Option<f64>>,
    /// Over the cache-resident vector kernels.
    median_prediction_error: Option<f64>,
}

fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = ratios.fold((0.0, 0.0), |(sum, count), ratio| (sum + ratio.ln(), count + 1.0));
    (count > 0.0).then(|| (sum / count).exp())
}

impl Results {
    pub fn new(model: &str, clock: &'static str) -> Results {
        Results {
            model: model.to_owned(),
            clock,
            peers: BTreeMap::from_iter(
                cfg!(feature = "cranelift").then(|| (CRANELIFT, "Cranelift at `speed`".to_owned())),
            ),
            kernels: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn summary(&self) -> Summary {
        let resident = self.kernels.iter().filter(|row| row.is_resident_vector_code);
        let mut errors: Vec<f64> = resident.filter_map(Row::prediction_error).map(f64::abs).collect();
        errors.sort_by(f64::total_cmp);
        let capped = |peer| {
            self.kernels
                .iter()
                .filter_map(move |row| row.speed_up_over(peer))
                .map(|ratio| ratio.min(SPEED_UP_CAP))
        };
        Summary {
            mean_gain: geometric_mean(self.kernels.iter().map(Row::gain)),
            capped_mean_speed_ups: self
                .peers
                .keys()
                .map(|&peer| (peer, geometric_mean(capped(peer))))
                .collect(),
            median_prediction_error: errors.get(errors.len() / 2).copied(),
        }
    }

    pub fn json(&self) -> String {
        let mut all = serde_json::json!(self);
        all["summary"] = serde_json::json!(self.summary());
        format!("{all:#}\n")
    }

    pub fn table(&self) -> String {
        let times = |ratio: Option<f64>| ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.2}x"));
        let mut rows = vec![
            ["kernel", "untuned", "tuned", "spread", "gain", "predicted", "error"]
                .map(str::to_owned)
                .to_vec(),
        ];
        rows[0].extend(self.peers.keys().map(|peer| format!("vs {peer}")));
        for row in &self.kernels {
            let mut cells = vec![
                format!("{}{}", row.name.escape_debug(), if row.is_resident_vector_code { " *" } else { "" }),
                format!("{:.0}", row.untuned.cycles),
                format!("{:.0}", row.tuned.cycles),
                format!("{:.0}%", row.tuned.spread * 100.0),
                times(Some(row.gain())),
                row.predicted_cycles.map_or("-".to_owned(), |cycles| format!("{cycles:.0}")),
                row.prediction_error().map_or("-".to_owned(), |error| format!("{:+.0}%", error * 100.0)),
            ];
            cells.extend(self.peers.keys().map(|peer| times(row.speed_up_over(peer))));
            rows.push(cells);
        }
        let mut text = format!(
            "Cycles per call, tuned for {}, by {}.\n\n{}\n",
            self.model.escape_debug(),
            self.clock,
            aligned(&rows)
        );

        let summary = self.summary();
        _ = writeln!(
            text,
            "Tuned (-O2) against untuned (-O1): {} in the geometric mean.",
            times(summary.mean_gain)
        );
        for (peer, mean) in summary.capped_mean_speed_ups.into_iter().filter(|(_, mean)| mean.is_some()) {
            _ = writeln!(
                text,
                "Against {}: {}, with each speed-up capped at {SPEED_UP_CAP}.",
                self.peers[peer],
                times(mean)
            );
        }
        let untuned_gains =
            self.kernels.iter().filter_map(|row| Some(row.peers.get(CRANELIFT)?.over(&row.untuned)));
        if let Some(mean) = geometric_mean(untuned_gains.map(|gain| gain.min(SPEED_UP_CAP))) {
            _ = writeln!(text, "Untuned (-O1) against Cranelift: {}, capped likewise.", times(Some(mean)));
        }
        if let Some(error) = summary.median_prediction_error {
            _ = writeln!(
                text,
                "Median error of the prediction for cache-resident vector code (*): {:.0}%.",
                error * 100.0
            );
        }
        text += &self.pass_tables();
        self.notes.iter().for_each(|note| _ = write!(text, "\nnote: {note}"));
        text.trim_end().to_owned() + "\n"
    }

    fn pass_tables(&self) -> String {
        let changes_code = |pass: &&str| self.kernels.iter().any(|row| row.pass_gains.contains_key(pass));
        let passes: Vec<&str> = hemi::passes().map(|pass| pass.name).filter(changes_code).collect();
        if passes.is_empty() {
            return String::new();
        }
        let line = |name: &str, gain: &dyn Fn(&str) -> Option<f64>| {
            let cells =
                passes.iter().map(|pass| gain(pass).map_or(".".to_owned(), |gain| format!("{gain:.2}")));
            [name.escape_debug().to_string()].into_iter().chain(cells).collect::<Vec<_>>()
        };
        let mut rows = vec![["kernel"].iter().chain(&passes).map(|&name| name.to_owned()).collect()];
        rows.extend(
            self.kernels.iter().map(|row| line(&row.name, &|pass| row.pass_gains.get(pass).copied())),
        );
        for (name, pick) in [("best", f64::max as fn(f64, f64) -> f64), ("worst", f64::min)] {
            rows.push(line(name, &|pass| {
                self.kernels.iter().filter_map(|row| row.pass_gains.get(pass).copied()).reduce(pick)
            }));
        }
        format!(
            "\nEach pass's share: the time without it over the time with it. A dot is the same code.\n\n{}",
            aligned(&rows)
        )
    }
}

/// The first column to the left, and the others to the right.
fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let line = |row: &Vec<String>| {
        let others: String =
            (1..row.len()).map(|column| format!("  {:>1$}", row[column], width(column))).collect();
        format!("{:1$}{others}\n", row[0], width(0))
    };
    rows.iter().map(line).collect()
}
