//! Describes a new robot and its task, and drives it with a fixed rhythm.
//!
//!     cargo run --release -p surefoot-planar --example own_robot

use surefoot_env::{EnvError, Outcome};
use surefoot_planar::{Body, Capsule, Joint, Robot, Task};

/// Three rods that lie end to end on the floor, with a motor in each of the two hinges.
fn inchworm() -> Robot {
    let rod = vec![Capsule::between([0.0, 0.0], [0.3, 0.0], 0.04)];
    let motor =
        Joint { range: Some([-1.2, 1.2]), gear: Some(8.0), armature: 0.02, damping: 0.5, ..Joint::default() };
    let bodies = vec![
        Body { parent: None, hinge: [0.0, 0.05], joint: Joint::default(), capsules: rod.clone() },
        Body { parent: Some(0), hinge: [0.3, 0.0], joint: motor, capsules: rod.clone() },
        Body { parent: Some(1), hinge: [0.3, 0.0], joint: motor, capsules: rod },
    ];
    Robot { bodies, timestep: 0.005, ..Robot::default() }
}

fn main() -> Result<(), EnvError> {
    // The usual reward for speed, less a cost for lifting the tail.
    let task =
        Task { extra_reward: Some(|positions, _, _| -0.1 * positions[1].abs()), ..Task::new(inchworm()) };
    let mut envs = task.factory()?(1);

    let mut observation = vec![0.0; envs.spec().observation_space.width()];
    let (mut outcome, mut total) = ([Outcome::default()], 0.0);
    envs.reset(&[0], Some(&[0]), &mut observation)?;
    for step in 0..500 {
        let phase = 0.2 * step as f32;
        envs.step(&[0], &[phase.cos(), phase.sin()], &mut observation, &mut outcome)?;
        total += outcome[0].reward;
    }
    println!("In 10 s it crawled to x = {:.2} m, for a return of {total:.1}.", envs.snapshot(0)?.numbers[0]);
    Ok(())
}
