//! Pictures of a solve and of a matrix, as SVG or PNG.

use std::io::{self, Write};
use std::path::Path;

use gridstride::io::Draft;
use gridstride::solve::Progress;
use gridstride::sparse::CsrMatrix;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::Result;
use crate::output::count;

const FONT: &str = "sans-serif";
const INK: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);
/// The most cells along a side of a matrix's picture.
const CELLS: usize = 256;
/// The most characters of a title, of which the last are kept.
const LONGEST_TITLE: usize = 76;

/// The residuals of each system that a solve has reported.
#[derive(Default)]
pub struct History {
    curves: Vec<Vec<(usize, f64)>>,
    target: f64,
}

impl History {
    /// Returns after how many iterations the next point is due: each at first, and then fewer.
    pub fn note(
        &mut self,
        Progress { iterations, relative_residual, target, .. }: Progress<'_>,
    ) -> usize {
        if iterations == 0 {
            self.curves.push(Vec::new());
        }
        let gap = (iterations / 256).max(1);
        let curve = self.curves.last_mut().expect("a solve reports before it iterates");
        let is_due = curve.last().is_none_or(|last| iterations - last.0 >= gap)
            || relative_residual <= target;
        if is_due && relative_residual.is_finite() {
            curve.push((iterations, relative_residual.clamp(1e-30, 1e30)));
        }
        self.target = target;
        gap
    }
}

enum Picture<'a> {
    History(&'a History),
    Pattern(&'a CsrMatrix),
}

/// A file that a picture is going to be written to.
#[derive(Clone, Copy)]
pub struct PlotFile<'a> {
    path: &'a Path,
    is_svg: bool,
}

impl<'a> PlotFile<'a> {
    /// Checks that `path` has one of the two extensions, and that it can be written.
    pub fn new(path: &'a Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "svg" && extension != "png" {
            return Err(format!(
                "{}: cannot tell the format: end the name in .svg or .png",
                path.display()
            )
            .into());
        }
        Draft::new(path)?;
        Ok(Self { path, is_svg: extension == "svg" })
    }

    /// Draws the residual against the iteration.
    pub fn history(self, title: &str, history: &History) -> Result<()> {
        self.write(title, (900, 560), &Picture::History(history))
    }

    /// Draws where the entries are.
    pub fn pattern(self, name: &str, matrix: &CsrMatrix) -> Result<()> {
        self.write(
            &format!("{name}: {}", count(matrix.nnz(), "entry", "entries")),
            (900, 900),
            &Picture::Pattern(matrix),
        )
    }

    fn write(self, title: &str, size: (u32, u32), picture: &Picture<'_>) -> Result<()> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| "the font is damaged")?;
        let title = Vec::from_iter(title.chars().filter(|it| !it.is_control()));
        let cut = title.len().saturating_sub(LONGEST_TITLE);
        let title = String::from_iter((cut > 0).then_some(&'…').into_iter().chain(&title[cut..]));
        if self.is_svg {
            let mut text = String::new();
            picture.draw(&title, &SVGBackend::with_string(&mut text, size).into_drawing_area())?;
            return Ok(Draft::new(self.path)?.finish(|file| file.write_all(text.as_bytes()))?);
        }
        let mut pixels = vec![0; 3 * (size.0 * size.1) as usize];
        picture.draw(&title, &BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area())?;
        Ok(Draft::new(self.path)?.finish(|file| {
            let mut encoder = png::Encoder::new(file, size.0, size.1);
            encoder.set_color(png::ColorType::Rgb);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(io::Error::from)
        })?)
    }
}

impl Picture<'_> {
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        title: &str,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        area.fill(&WHITE)?;
        let mut frame = ChartBuilder::on(area);
        frame
            .caption(title, (FONT, 20))
            .margin(20)
            .margin_right(40)
            .x_label_area_size(50)
            .y_label_area_size(90);
        match self {
            Self::History(history) => draw_history(&mut frame, history)?,
            Self::Pattern(matrix) => draw_pattern(&mut frame, matrix)?,
        }
        Ok(area.present()?)
    }
}

fn draw_history<B: DrawingBackend<ErrorType: 'static>>(
    frame: &mut ChartBuilder<'_, '_, B>,
    history: &History,
) -> Result<()> {
    let (points, target) = (
        history.curves.iter().flatten(),
        Some(history.target).filter(|it| (1e-30..1e30).contains(it)),
    );
    let last = points.clone().map(|it| it.0).max().unwrap_or(0).max(1);
    let (least, most) = points
        .map(|it| it.1)
        .chain(target)
        .fold((1.0, 1.0), |(least, most), it| (it.min(least), it.max(most)));
    let mut chart = frame.build_cartesian_2d(0..last, (0.5 * least..2.0 * most).log_scale())?;
    let mut mesh = chart.configure_mesh();
    // Asked for no light lines, plotters searches for their spacing without end.
    mesh.max_light_lines(1).light_line_style(TRANSPARENT);
    mesh.label_style((FONT, 16)).y_label_formatter(&|it| format!("{it:.0e}"));
    mesh.x_desc("iteration").y_desc("residual, relative to b").draw()?;
    if let Some(target) = target {
        chart.draw_series(DashedLineSeries::new(
            [(0, target), (last, target)],
            6,
            6,
            BLACK.into(),
        ))?;
    }
    for curve in &history.curves {
        chart.draw_series(LineSeries::new(curve.iter().copied(), INK.stroke_width(2)))?;
    }
    Ok(())
}

/// A cell is the darker, the more entries it has.
fn draw_pattern<B: DrawingBackend<ErrorType: 'static>>(
    frame: &mut ChartBuilder<'_, '_, B>,
    matrix: &CsrMatrix,
) -> Result<()> {
    let (rows, cols) = (matrix.shape().0.max(1), matrix.shape().1.max(1));
    let (height, width) = (rows.div_ceil(CELLS), cols.div_ceil(CELLS));
    let mut counts = vec![0_usize; CELLS * CELLS];
    matrix
        .entries()
        .for_each(|(row, column, _)| counts[row / height * CELLS + column / width] += 1);
    let most = counts.iter().copied().max().unwrap_or(0) as f64;

    let mut chart = frame.build_cartesian_2d(0.5..cols as f64 + 0.5, rows as f64 + 0.5..0.5)?;
    let whole = |at: &f64| if at.fract() == 0.0 { format!("{at}") } else { String::new() };
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh()
        .label_style((FONT, 16))
        .x_labels(7)
        .x_label_formatter(&whole)
        .y_label_formatter(&whole);
    mesh.x_desc("column").y_desc("row").draw()?;
    let corner = |row: usize, column: usize| {
        (column.saturating_mul(width).min(cols) as f64 + 0.5, (row * height).min(rows) as f64 + 0.5)
    };
    chart.draw_series(counts.iter().enumerate().filter(|(_, count)| **count > 0).map(
        |(cell, count)| {
            let (row, column, shade) =
                (cell / CELLS, cell % CELLS, 0.35 + 0.65 * (*count as f64 / most).sqrt());
            Rectangle::new(
                [corner(row, column), corner(row + 1, column + 1)],
                INK.mix(shade).filled(),
            )
        },
    ))?;
    Ok(())
}
