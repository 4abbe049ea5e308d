//! What the classic-control tasks look like.

use crate::{Canvas, Frame};

/// The point `length` from `start`, at `angle` clockwise from straight up.
fn reach([x, y]: [f64; 2], angle: f64, length: f64) -> [f64; 2] {
    [x + length * angle.sin(), y + length * angle.cos()]
}

pub(super) fn cart_pole(position: f64, angle: f64) -> Frame {
    let (mut canvas, hinge) = (Canvas::new([0.0, 0.5], 5.4), [position, 0.08]);
    canvas.line(&[[-2.4, -0.17], [2.4, -0.17]], 0.02, Canvas::GREY);
    canvas.line(&[[position - 0.16, 0.0], [position + 0.16, 0.0]], 0.15, Canvas::BLUE);
    canvas.line(&[hinge, reach(hinge, angle, 1.0)], 0.04, Canvas::ORANGE);
    canvas.line(&[hinge], 0.05, Canvas::INK);
    canvas.frame(50.0)
}

pub(super) fn pendulum(angle: f64) -> Frame {
    let mut canvas = Canvas::new([0.0; 2], 3.6);
    canvas.line(&[[0.0; 2], reach([0.0; 2], -angle, 1.0)], 0.08, Canvas::BLUE);
    canvas.line(&[[0.0; 2]], 0.04, Canvas::INK);
    canvas.frame(20.0)
}

/// The angles count from hanging straight down.
pub(super) fn acrobot(shoulder: f64, elbow: f64) -> Frame {
    let (mut canvas, joint) = (Canvas::new([0.0; 2], 6.6), reach([0.0; 2], -shoulder, -1.0));
    canvas.line(&[[-3.3, 1.0], [3.3, 1.0]], 0.015, Canvas::GREY);
    canvas.line(&[[0.0; 2], joint], 0.1, Canvas::BLUE);
    canvas.line(&[joint, reach(joint, -shoulder - elbow, -1.0)], 0.1, Canvas::ORANGE);
    [[0.0; 2], joint].into_iter().for_each(|hinge| canvas.line(&[hinge], 0.05, Canvas::INK));
    canvas.frame(15.0)
}

pub(super) fn mountain_car(position: f64, goal: f64) -> Frame {
    let above =
        |x: f64, height: f64| reach([x, 0.45 * (3.0 * x).sin()], -(1.35 * (3.0 * x).cos()).atan(), height);
    let (mut canvas, [x, y]) = (Canvas::new([-0.3, 0.08], 1.9), above(goal, 0.0));
    let hill: Vec<_> = (0..=90).map(|step| above(-1.2 + 0.02 * f64::from(step), 0.0)).collect();
    canvas.line(&hill, 0.006, Canvas::GREY);
    canvas.line(&[[x, y], [x, y + 0.15], [x + 0.05, y + 0.125], [x, y + 0.1]], 0.006, Canvas::ORANGE);
    canvas.line(&[above(position - 0.03, 0.05), above(position + 0.03, 0.05)], 0.028, Canvas::BLUE);
    [-0.03, 0.03]
        .into_iter()
        .for_each(|end| canvas.line(&[above(position + end, 0.022)], 0.017, Canvas::INK));
    canvas.frame(30.0)
}
