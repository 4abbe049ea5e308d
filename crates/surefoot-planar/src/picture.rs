//! What a robot looks like.

use surefoot_env::{Canvas, Frame};

use crate::robot::SLIDES;
use crate::task::Task;

/// The robot at the positions `qpos`, followed by the camera.
pub(crate) fn draw(task: &Task, qpos: &[f64]) -> Frame {
    let robot = &task.robot;
    let place = |([x, z], angle): ([f64; 2], f64), [dx, dz]: [f64; 2]| {
        [x + dx * angle.cos() - dz * angle.sin(), z + dx * angle.sin() + dz * angle.cos()]
    };
    let mut poses: Vec<([f64; 2], f64)> = Vec::new();
    for (body, &angle) in robot.bodies.iter().zip(&qpos[SLIDES..]) {
        let parent = body.parent.map_or(([qpos[0], qpos[1] - robot.rest_z], 0.0), |parent| poses[parent]);
        poses.push((place(parent, body.hinge), parent.1 + if body.joint.clockwise { -angle } else { angle }));
    }
    let length: f64 = robot.capsules().map(|(_, capsule)| capsule.axis().1 + capsule.radius).sum();
    let (width, [x, z]) =
        (if robot.floor.is_some() { 2.0 * length.sqrt() } else { 1.8 * length }, poses[0].0);
    let mut canvas = Canvas::new([x, if robot.floor.is_some() { 0.28 * width } else { z }], width);
    // Marks that stand still show how fast it goes.
    let marks = |centre: f64| {
        (-6..=6).map(move |index| ((centre * 8.0 / width).round() + f64::from(index)) * width / 8.0)
    };
    if robot.floor.is_some() {
        canvas.line(&[[x - width, -0.003 * width], [x + width, -0.003 * width]], 0.003 * width, Canvas::GREY);
        marks(x).for_each(|x| {
            canvas.line(&[[x, 0.0], [x - 0.02 * width, -0.03 * width]], 0.002 * width, Canvas::GREY)
        });
    } else {
        marks(x).for_each(|x| marks(z).for_each(|z| canvas.line(&[[x, z]], 0.004 * width, Canvas::GREY)));
    }
    let mut limbs = 0;
    for (body, &pose) in robot.bodies.iter().zip(&poses) {
        limbs += usize::from(body.parent == Some(0));
        for capsule in &body.capsules {
            let ends = capsule.ends.map(|end| place(pose, end));
            canvas.line(
                &ends,
                capsule.radius,
                if limbs > 0 && limbs % 2 == 0 { Canvas::ORANGE } else { Canvas::BLUE },
            );
        }
    }
    poses[1..].iter().for_each(|&(hinge, _)| canvas.line(&[hinge], 0.006 * width, Canvas::INK));
    canvas.frame((robot.timestep * task.frame_skip as f64).recip())
}
