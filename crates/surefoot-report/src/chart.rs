//! Curves over seeds, as SVG.

use plotters::prelude::*;
use surefoot_base::{Error, Result};
use surefoot_env::random::{self, RngExt};

use crate::Seeds;
use crate::finding::short;
use crate::run::Metric;
use crate::statistics::{mean, middle_95};

/// Okabe and Ito's colours, which stay apart for the colour-blind, and then Tol's.
const COLOURS: [u32; 12] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x332288, 0x882255, 0x999933, 0x44aa99,
    0x555555, 0xaa4499,
];
/// Plotters rounds to whole units, so it draws this many times larger than the chart is shown.
const ZOOM: u32 = 4;
const RESAMPLES: usize = 400;
/// The points of all curves in a chart together, which bounds the page's size.
const POINT_BUDGET: usize = 4000;

pub(crate) fn colour(index: usize) -> u32 {
    COLOURS[index % COLOURS.len()]
}

/// A point of a group's mean curve, with the 95% bootstrap interval of that mean.
struct Point {
    x: f64,
    y: f64,
    band: [f64; 2],
}

fn interpolate(curve: &[(f64, f64)], x: f64) -> f64 {
    let after = curve.partition_point(|point| point.0 < x).min(curve.len() - 1);
    let ((x0, y0), (x1, y1)) = (curve[after.saturating_sub(1)], curve[after]);
    if x1 > x0 && x < x1 { y0 + (y1 - y0) * (x - x0) / (x1 - x0) } else { y1 }
}

/// The mean curve, from where every seed has begun to where half have ended. One that ends keeps its last value.
fn summarize(group: &Seeds, (x, y): (Metric, Metric), points: usize) -> Vec<Point> {
    let curves: Vec<_> =
        group.runs.iter().map(|run| run.curve(x, y)).filter(|curve| !curve.is_empty()).collect();
    let mut ends: Vec<f64> = curves.iter().map(|curve| curve[curve.len() - 1].0).collect();
    ends.sort_by(f64::total_cmp);
    let (Some(first), Some(&last)) =
        (curves.iter().map(|curve| curve[0].0).reduce(f64::max), ends.get(ends.len() / 2))
    else {
        return Vec::new();
    };
    let (count, mut rng) = (curves.len(), random::stream(0));
    // The same resamples at every point keep the band smooth.
    let picks: Vec<usize> =
        (0..if count > 1 { RESAMPLES * count } else { 1 }).map(|_| rng.random_range(0..count)).collect();
    let points = points.min(curves.iter().map(Vec::len).max().unwrap_or(0));
    let point = |index: usize| {
        let x = first + (last - first).max(0.0) * index as f64 / (points - 1).max(1) as f64;
        let values: Vec<f64> = curves.iter().map(|curve| interpolate(curve, x)).collect();
        let resampled = picks
            .chunks(count)
            .map(|picks| picks.iter().map(|&pick| values[pick]).sum::<f64>() / count as f64);
        Point { x, y: mean(&values), band: middle_95(&mut resampled.collect::<Vec<_>>()) }
    };
    (0..points).map(point).collect()
}

fn tick(value: &f64) -> String {
    match value.abs() {
        1e6..1e12 => format!("{}M", short(value / 1e6)),
        1e4..1e6 => format!("{}k", short(value / 1e3)),
        _ => short(if value.abs() < 1e-14 { 0.0 } else { *value }),
    }
}

/// What a chart shows.
#[derive(Clone, Copy)]
pub(crate) struct Chart {
    pub x: Metric,
    /// If there are two, the second is drawn thin and pale.
    pub ys: &'static [Metric],
    /// In CSS pixels.
    pub size: (u32, u32),
    /// The label of the vertical axis, for a chart that should make sense away from its page.
    pub label: Option<&'static str>,
}

impl Chart {
    /// The SVG, unless no group has anything to show.
    pub fn draw(self, groups: &[Seeds]) -> Result<Option<String>> {
        let points = (POINT_BUDGET
            / groups.iter().map(|group| if group.runs.len() > 1 { 3 } else { 1 }).sum::<usize>().max(1))
        .clamp(12, 200);
        let of_group =
            |group| self.ys.iter().map(|&y| summarize(group, (self.x, y), points)).collect::<Vec<_>>();
        let curves: Vec<_> = groups.iter().map(of_group).collect();
        if curves.iter().flatten().all(Vec::is_empty) {
            return Ok(None);
        }
        let mut svg = String::new();
        self.plot(groups, &curves, &mut svg)
            .map_err(|error| Error::Invalid(format!("a chart cannot be drawn: {error}")))?;
        let (width, height) = self.size;
        let drawn = format!("width=\"{}\" height=\"{}\"", ZOOM * width, ZOOM * height);
        Ok(Some(svg.replacen(&drawn, &format!("width=\"{width}\" height=\"{height}\""), 1)))
    }

    fn ranges(self, curves: &[Vec<Vec<Point>>]) -> (std::ops::Range<f64>, std::ops::Range<f64>) {
        let all = || curves.iter().flatten().flatten();
        let right = all().map(|point| point.x).fold(1e-9, f64::max);
        let (low, high) = all().fold((f64::MAX, f64::MIN), |(low, high), point| {
            (low.min(point.band[0]), high.max(point.band[1]))
        });
        // Where the targets hardly differ, the share of their variance can be anything below zero.
        let low = if self.ys == [Metric::ExplainedVariance] { low.max(-1.0).min(high) } else { low };
        let high = if matches!(self.ys[0], Metric::Kl | Metric::GradientNorm) {
            // One group that has blown up must not flatten all the others.
            let mut peaks: Vec<f64> =
                curves.iter().filter_map(|own| own[0].iter().map(|point| point.y).reduce(f64::max)).collect();
            peaks.sort_by(f64::total_cmp);
            peaks
                .get(peaks.len().saturating_sub(1) / 2)
                .map_or(high, |middle| high.min(10.0 * middle).max(low))
        } else {
            high
        };
        let margin = (0.04 * (high - low)).max(1e-3 * high.abs()).max(if high == low { 0.05 } else { 0.0 });
        (0.0..right, low - margin..high + margin)
    }

    fn plot(
        self,
        groups: &[Seeds],
        curves: &[Vec<Vec<Point>>],
        svg: &mut String,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let page = SVGBackend::with_string(svg, (ZOOM * self.size.0, ZOOM * self.size.1)).into_drawing_area();
        page.fill(&WHITE)?;
        let ((xs, ys), font) =
            (self.ranges(curves), ("sans-serif", 15 * ZOOM).into_font().color(&RGBColor(70, 76, 86)));
        let mut chart = ChartBuilder::on(&page)
            .margin(6 * ZOOM)
            .margin_right(18 * ZOOM)
            .x_label_area_size(36 * ZOOM)
            .y_label_area_size(if self.label.is_some() { 60 } else { 46 } * ZOOM)
            .build_cartesian_2d(xs, ys.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08).stroke_width(ZOOM))
            .axis_style(RGBColor(170, 176, 184).stroke_width(ZOOM))
            .set_all_tick_mark_size(4 * ZOOM)
            .label_style(font.clone())
            .x_labels(6)
            .y_labels(7)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(if self.x == Metric::Steps { "steps" } else { "seconds" })
            .y_desc(self.label.unwrap_or_default())
            .draw()?;
        let has_legend = self.label.is_some() && (2..=6).contains(&groups.len());
        let inside = |x: f64, y: f64| (x, y.clamp(ys.start, ys.end));
        // The best group comes first, and is drawn last.
        for (index, (group, curves)) in groups.iter().zip(curves).enumerate().rev() {
            let [_, red, green, blue] = colour(index).to_be_bytes();
            let (ink, main) = (RGBColor(red, green, blue), &curves[0]);
            if group.runs.len() > 1 && !main.is_empty() {
                let edges = main
                    .iter()
                    .map(|p| inside(p.x, p.band[0]))
                    .chain(main.iter().rev().map(|p| inside(p.x, p.band[1])));
                chart.draw_series([Polygon::new(edges.collect::<Vec<_>>(), ink.mix(0.16))])?;
            }
            let styles = [ink.stroke_width(2 * ZOOM), ink.mix(0.5).stroke_width(ZOOM)];
            for (curve, style) in curves.iter().zip(styles) {
                let dots = if curve.len() < 3 { 3 * ZOOM } else { 0 };
                chart.draw_series(
                    LineSeries::new(curve.iter().map(|p| inside(p.x, p.y)), style).point_size(dots),
                )?;
            }
        }
        for (index, group) in groups.iter().enumerate().filter(|_| has_legend) {
            let [_, red, green, blue] = colour(index).to_be_bytes();
            let (style, name) = (
                RGBColor(red, green, blue).stroke_width(2 * ZOOM),
                group.name.chars().take(32).collect::<String>(),
            );
            let mark = move |(x, y)| PathElement::new([(x, y), (x + 16 * ZOOM as i32, y)], style);
            chart.draw_series(std::iter::empty::<Pixel<(f64, f64)>>())?.label(name).legend(mark);
        }
        if has_legend {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::LowerRight)
                .label_font(font)
                .legend_area_size(22 * ZOOM)
                .margin(8 * ZOOM);
            legend.background_style(WHITE.mix(0.8)).draw()?;
        }
        Ok(page.present()?)
    }
}
