//! Draws plots as SVG. The colours suit a light and a dark page, and CSS colours the text.

use anyhow::Result;
use plotters::prelude::{
    ChartBuilder, Circle, Color, IntoDrawingArea, IntoFont, PathElement, RGBColor, Ranged,
    Rectangle, SVGBackend, Text,
};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::ser::{Error, Serialize, Serializer};

use super::axis::Axis;
pub use super::axis::Scale;
use crate::report::words::shortened;

/// The most rows in one plot.
pub const PLOT_ROWS: usize = 10;
/// Narrow enough to be read on a phone.
const WIDTH: u32 = 440;
const HEIGHT: u32 = 270;
const ROW_HEIGHT: u32 = 34;
const CAPTION_LETTERS: usize = 56;
const GREY: RGBColor = RGBColor(128, 134, 144);
const PALETTE: [RGBColor; 8] = [
    RGBColor(56, 128, 226),
    RGBColor(226, 124, 32),
    RGBColor(24, 160, 132),
    RGBColor(200, 84, 164),
    RGBColor(140, 108, 226),
    RGBColor(164, 150, 32),
    RGBColor(222, 78, 78),
    GREY,
];

pub type Point = (f64, f64);

pub enum Mark {
    Line(Vec<Point>),
    Dot(Point),
    /// Two opposite corners.
    Bar(Point, Point),
    /// Beside a point.
    Label(Point, String),
    /// At the left edge, above the row at this height.
    Caption(f64, String),
}

impl Mark {
    pub fn dotted_line(points: Vec<Point>) -> Vec<Self> {
        let line = (!points.is_empty()).then(|| Self::Line(points.clone()));
        line.into_iter().chain(points.into_iter().map(Self::Dot)).collect()
    }

    /// A horizontal bar in the row at height `y`.
    pub fn row_bar(y: f64, from: f64, to: f64) -> Self {
        Self::Bar((from, y + 0.17), (to, y - 0.17))
    }

    fn points(&self) -> Vec<Point> {
        match self {
            Self::Line(points) => points.clone(),
            Self::Dot(point) | Self::Label(point, _) => vec![*point],
            Self::Bar(one, other) => vec![*one, *other],
            Self::Caption(..) => Vec::new(),
        }
    }
}

pub struct Plot {
    title: String,
    x: Scale,
    y: Scale,
    /// The marks of each colour. The legend lists those that have a name.
    series: Vec<(String, Vec<Mark>)>,
}

impl Plot {
    pub fn new(title: &str, x: Scale, y: Scale) -> Self {
        Self { title: title.into(), x, y, series: Vec::new() }
    }

    /// Each new name takes the next colour, even without marks.
    pub fn add(&mut self, name: &str, marks: impl IntoIterator<Item = Mark>) {
        match self.series.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => known.extend(marks),
            None => self.series.push((name.into(), Vec::from_iter(marks))),
        }
    }

    pub fn with(mut self, name: &str, marks: impl IntoIterator<Item = Mark>) -> Self {
        self.add(name, marks);
        self
    }

    pub fn if_marked(self) -> Option<Self> {
        self.series.iter().any(|(_, marks)| !marks.is_empty()).then_some(self)
    }
}

/// For the template: the title, the SVG with its text escaped, and the legend's colours and names.
impl Serialize for Plot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let coloured = self.series.iter().zip(PALETTE.iter().cycle());
        let named = coloured.filter(|((name, marks), _)| !name.is_empty() && !marks.is_empty());
        let legend = Vec::from_iter(named.map(|((name, _), colour)| (colour.rgb(), name)));
        (&self.title, draw(self).map_err(Error::custom)?, legend).serialize(serializer)
    }
}

fn draw(&Plot { x, y, ref series, .. }: &Plot) -> Result<String> {
    let marks = || series.iter().flat_map(|(_, marks)| marks);
    let captions = || {
        marks()
            .filter_map(|mark| if let Mark::Caption(y, _) = mark { Some(y + 0.45) } else { None })
    };
    let points = || marks().flat_map(Mark::points);
    let x_axis = Axis::fit(x, points().map(|point| point.0));
    let y_axis = Axis::fit(y, points().map(|point| point.1).chain(captions()));
    let (height, y_labels) = match y {
        Scale::Rows => (64 + ROW_HEIGHT * captions().count() as u32, 4),
        _ => (HEIGHT, 62),
    };
    let (left, font) = (x_axis.range().start, ("sans-serif", 15).into_font().color(&GREY));

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    let mut chart = ChartBuilder::on(&area)
        .margin_top(12)
        .margin_right(16)
        .x_label_area_size(40)
        .y_label_area_size(y_labels)
        .build_cartesian_2d(x_axis, y_axis)?;
    chart
        .configure_mesh()
        .x_desc(x.title())
        .y_desc(y.title())
        .label_style(font.clone())
        .axis_style(GREY)
        .bold_line_style(GREY.mix(0.2))
        .draw()?;
    let canvas = chart.plotting_area();
    let text = |text: &str, at: Point| {
        Text::new(format!("\u{a0}{text}"), at, font.pos(Pos::new(HPos::Left, VPos::Bottom)))
    };
    for ((_, marks), colour) in series.iter().zip(PALETTE.iter().cycle()) {
        for mark in marks {
            match mark {
                Mark::Line(points) => {
                    canvas.draw(&PathElement::new(points.clone(), colour.stroke_width(2)))?
                }
                Mark::Dot(at) => canvas.draw(&Circle::new(*at, 3, colour.filled()))?,
                Mark::Bar(one, other) => {
                    canvas.draw(&Rectangle::new([*one, *other], colour.mix(0.75).filled()))?
                }
                Mark::Label(at, label) => canvas.draw(&text(label, *at))?,
                Mark::Caption(y, caption) => {
                    canvas.draw(&text(&shortened(caption, CAPTION_LETTERS), (left, y + 0.2)))?;
                }
            }
        }
    }
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}
