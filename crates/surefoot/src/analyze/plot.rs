//! The picture of a [`Curve`].

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use surefoot_base::{Error, Result, files};
use surefoot_report::short;

use super::Curve;

type Drawn = Result<(), Box<dyn std::error::Error>>;

impl Curve {
    /// An SVG with the whole way to the greedy policy, and beside it the start, where the bound promises a gain.
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        let mut draw = || -> Drawn {
            let page = SVGBackend::with_string(&mut svg, (1040, 420)).into_drawing_area();
            page.fill(&WHITE)?;
            let (left, right) = page.split_horizontally(520);
            self.panel(&left, "All the way to the greedy policy", 1.0)?;
            let near = if self.safe_alpha > 0.0 { (3.0 * self.safe_alpha).min(1.0) } else { 1.0 };
            self.panel(
                &right,
                &format!("The start: the bound peaks at α = {}", short(self.safe_alpha)),
                near,
            )?;
            Ok(page.present()?)
        };
        draw().map_err(|error| Error::Invalid(format!("the curve cannot be drawn: {error}")))?;
        Ok(svg)
    }

    /// Writes [`Curve::to_svg`] to `path`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        files::replace(path.as_ref(), self.to_svg()?.as_bytes())
    }

    fn panel(&self, area: &DrawingArea<SVGBackend, Shift>, title: &str, end: f64) -> Drawn {
        let gains = |values: &[f64]| -> Vec<(f64, f64)> {
            let points = self.alpha.iter().zip(values).filter(|(alpha, _)| **alpha <= end * 1.000_001);
            points.map(|(&alpha, value)| (alpha, value - self.value[0])).collect()
        };
        let lines = [
            ("true value J", gains(&self.value), RGBColor(30, 30, 30)),
            ("surrogate L", gains(&self.surrogate), RGBColor(0, 114, 178)),
            ("lower bound", gains(&self.lower_bound), RGBColor(213, 94, 0)),
        ];
        let top = lines[..2]
            .iter()
            .flat_map(|(_, points, _)| points)
            .fold(f64::MIN_POSITIVE, |top, point| point.1.abs().max(top));
        // The bound dives far below everything else, so it is cut off.
        let floor = lines[0].1.iter().fold(-0.3 * top, |floor, point| point.1.min(floor));
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 19))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(76)
            .build_cartesian_2d(0.0..end, floor..1.05 * top)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 15))
            .x_labels(6)
            .y_labels(8)
            .x_label_formatter(&|alpha| short(*alpha))
            .y_label_formatter(&|gain| short(*gain))
            .x_desc("share α of the greedy policy")
            .y_desc("gain in value")
            .draw()?;
        for (name, mut points, colour) in lines {
            if let Some(below) = points.iter().position(|point| point.1 < floor).filter(|&below| below > 0) {
                let ((x0, y0), (x1, y1)) = (points[below - 1], points[below]);
                points.splice(below.., [(x0 + (x1 - x0) * (floor - y0) / (y1 - y0), floor)]);
            }
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(points, style))?
                .label(name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        Ok(legend
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(("sans-serif", 15))
            .background_style(WHITE.mix(0.8))
            .draw()?)
    }
}
