//! The results as an SVG bar chart: each contestant's speed-up over untuned code, on a logarithmic scale.

use hemi::{Error, Result};
use plotters::prelude::*;

use crate::results::{Results, Row};

/// Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const BAR: i32 = 11;
const TOP: i32 = 80;
const PLOT_WIDTH: i32 = 620;

pub fn svg(results: &Results) -> Result<String> {
    let mut svg = String::new();
    draw(results, &mut svg).map_err(|error| Error::new(format!("cannot draw the chart: {error}")))?;
    Ok(svg)
}

fn draw(results: &Results, svg: &mut String) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let names: Vec<&str> = ["hemi"].into_iter().chain(results.peers.keys().copied()).collect();
    let bars = |row: &Row| {
        let times = names.iter().map(|name| row.peers.get(name).or((*name == "hemi").then_some(&row.tuned)));
        times
            .enumerate()
            .filter_map(|(series, time)| Some((series, row.untuned.over(time?))))
            .collect::<Vec<_>>()
    };
    let powers = || results.kernels.iter().flat_map(bars).map(|(_, ratio)| ratio.log2());
    let (low, high) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let left = 30 + 8 * results.kernels.iter().map(|row| row.name.len()).max().unwrap_or_default() as i32;
    let x = |power: f64| left + (f64::from(PLOT_WIDTH) * (power - low) / (high - low)) as i32;
    let bottom = TOP + results.kernels.iter().map(|row| BAR * (bars(row).len() as i32 + 1)).sum::<i32>();

    let area = SVGBackend::with_string(svg, ((left + PLOT_WIDTH + 60) as u32, bottom as u32 + 10))
        .into_drawing_area();
    let label = |text: &str, at, size: u32| {
        area.draw(&Text::new(text.escape_debug().to_string(), at, ("sans-serif", size)))
    };
    area.fill(&WHITE)?;
    label(&format!("Speed-up over untuned code (hemi -O1), tuned for {}", results.model), (10, 8), 19)?;
    for ((name, colour), start) in names.iter().zip(COLOURS).zip((10..).step_by(110)) {
        area.draw(&Rectangle::new([(start, 36), (start + BAR, 36 + BAR)], colour.filled()))?;
        label(name, (start + BAR + 5, 36), 15)?;
    }
    for power in (low as i32..=high as i32).map(f64::from) {
        area.draw(&PathElement::new(
            [(x(power), TOP - 5), (x(power), bottom)],
            BLACK.mix(if power == 0.0 { 0.8 } else { 0.15 }),
        ))?;
        label(&format!("{}x", power.exp2()), (x(power) - 6, TOP - 18), 14)?;
    }
    let mut y = TOP;
    for row in &results.kernels {
        label(&row.name, (10, y), 15)?;
        for (series, ratio) in bars(row) {
            let (start, end) = (x(ratio.log2().min(0.0)), x(ratio.log2().max(0.0)));
            area.draw(&Rectangle::new([(start, y), (end, y + BAR - 1)], COLOURS[series].filled()))?;
            label(&format!("{ratio:.2}"), (end + 4, y + 1), 12)?;
            y += BAR;
        }
        y += BAR;
    }
    Ok(area.present()?)
}
