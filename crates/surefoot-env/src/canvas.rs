//! Pictures of environments.

use tiny_skia::{Color, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, Transform};

const WIDTH: u32 = 480;
const HEIGHT: u32 = 320;

/// Red, green and blue.
pub type Colour = [u8; 3];

/// A picture of one moment.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Pixels in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// Each pixel's red, green and blue, from the top left.
    pub rgb: Vec<u8>,
    /// The steps that the environment takes in a second of its own time.
    pub steps_per_second: f64,
}

/// Something to draw an environment on, in the environment's own coordinates with y upwards.
pub struct Canvas {
    pixels: Pixmap,
    view: Transform,
}

impl Canvas {
    /// For scenery.
    pub const GREY: Colour = [190, 196, 204];
    /// For joints and outlines.
    pub const INK: Colour = [40, 46, 56];
    /// For what moves.
    pub const BLUE: Colour = [0, 114, 178];
    /// For a second part that moves, or a goal.
    pub const ORANGE: Colour = [230, 159, 0];

    /// A white canvas of 3 by 2 that shows `width` units around `centre`.
    pub fn new(centre: [f64; 2], width: f64) -> Self {
        let mut pixels = Pixmap::new(WIDTH, HEIGHT).expect("the size is not zero");
        pixels.fill(Color::WHITE);
        let scale = WIDTH as f32 / width as f32;
        let view = Transform::from_translate(-centre[0] as f32, -centre[1] as f32)
            .post_scale(scale, -scale)
            .post_translate(WIDTH as f32 / 2.0, HEIGHT as f32 / 2.0);
        Self { pixels, view }
    }

    /// Paints everything within `radius` of the path through `points`. One point makes a disc.
    pub fn line(&mut self, points: &[[f64; 2]], radius: f64, [red, green, blue]: Colour) {
        let (mut path, mut paint) = (PathBuilder::new(), Paint::default());
        // A lone point is a segment of no length.
        for (index, &[x, y]) in points.iter().cycle().take(points.len().max(2)).enumerate() {
            if index == 0 { path.move_to(x as f32, y as f32) } else { path.line_to(x as f32, y as f32) }
        }
        paint.set_color_rgba8(red, green, blue, 255);
        let stroke = Stroke {
            width: 2.0 * radius as f32 * self.view.sx,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Stroke::default()
        };
        if let Some(path) = path.finish().and_then(|path| path.transform(self.view)) {
            self.pixels.stroke_path(&path, &paint, &stroke, Transform::identity(), None);
        }
    }

    /// The finished picture.
    pub fn frame(self, steps_per_second: f64) -> Frame {
        let rgb = self
            .pixels
            .pixels()
            .iter()
            .flat_map(|pixel| [pixel.red(), pixel.green(), pixel.blue()])
            .collect();
        Frame { width: WIDTH as usize, height: HEIGHT as usize, rgb, steps_per_second }
    }
}
