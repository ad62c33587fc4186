//! Window size against calls.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

/// The tokens in the window before each call.
#[derive(Default)]
pub struct Windows {
    pub ours: Vec<usize>,
    pub whole_history: Vec<usize>,
}

pub fn draw(path: &Path, windows: &Windows) -> Result<()> {
    let area = SVGBackend::new(path, (720, 360)).into_drawing_area();
    area.fill(&WHITE)?;
    let top = 2.0 * windows.whole_history.last().map_or(1.0, |&tokens| tokens as f64);
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .margin_right(32)
        .x_label_area_size(44)
        .y_label_area_size(76)
        .build_cartesian_2d(0..windows.whole_history.len(), (100.0..top).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .x_desc("calls in one request")
        .y_desc("tokens in the window (log scale)")
        .y_label_formatter(&|tokens| format!("{tokens:.0}"))
        .label_style(("sans-serif", 16))
        .draw()?;
    for (name, tokens, colour) in [
        ("a loop that keeps its whole history", &windows.whole_history, RGBColor(200, 90, 30)),
        ("CRP, with the model writing every call", &windows.ours, RGBColor(20, 110, 180)),
    ] {
        // The largest of each stretch, so that thinning the points hides no peak.
        let stretch = tokens.len().div_ceil(200);
        let peaks = tokens.chunks(stretch).enumerate().map(|(index, tokens)| {
            (index * stretch, tokens.iter().max().map_or(0.0, |&peak| peak as f64))
        });
        let style = colour.stroke_width(3);
        chart
            .draw_series(LineSeries::new(peaks, style))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(("sans-serif", 17))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
