//! Hopper and Walker2d, which share a torso and the build of a leg.

use crate::{Body, Capsule, Floor, Health, Impedance, Integrator, Joint, Robot, Task};

const STANDING_HEIGHT: f64 = 1.25;
const FRICTION: f64 = 0.9;

/// `Hopper-v5`: a torso on one leg.
pub fn hopper() -> Task {
    let joint = Joint { gear: Some(200.0), armature: 1.0, damping: 1.0, ..Joint::default() };
    let foot = Capsule::between([-0.13, 0.0], [0.26, 0.0], 0.06).with_friction(2.0);
    let robot = Robot {
        self_collision: true,
        contact_margin: 0.002,
        contact_impedance: Impedance { shallow: 0.8, deep: 0.8, width: 0.01 },
        ..torso_on_legs(1, joint, foot)
    };
    stay_upright(robot, [0.7, f64::INFINITY], 0.2, Some([-100.0, 100.0]))
}

/// `Walker2d-v5`: a torso on two legs.
pub fn walker2d() -> Task {
    let joint = Joint { gear: Some(100.0), armature: 0.01, damping: 0.1, ..Joint::default() };
    let foot = Capsule::between([0.0, 0.0], [0.2, 0.0], 0.06).with_friction(1.9);
    let robot = Robot { floor: Some(Floor { friction: 0.7 }), ..torso_on_legs(2, joint, foot) };
    stay_upright(robot, [0.8, 2.0], 1.0, None)
}

fn stay_upright(robot: Robot, z_range: [f64; 2], max_lean: f64, state_range: Option<[f64; 2]>) -> Task {
    let health =
        Health { reward: 1.0, terminates: true, z_range, angle_range: [-max_lean, max_lean], state_range };
    Task { health: Some(health), observed_speed_limit: 10.0, ..Task::new(robot) }
}

fn torso_on_legs(legs: usize, joint: Joint, foot: Capsule) -> Robot {
    let vertical =
        |top, bottom, radius| Capsule::between([0.0, top], [0.0, bottom], radius).with_friction(FRICTION);
    let limb = |parent, hinge_z, degrees: [f64; 2], capsule| Body {
        parent: Some(parent),
        hinge: [0.0, hinge_z],
        joint: Joint { range: Some(degrees.map(f64::to_radians)), ..joint },
        capsules: vec![capsule],
    };
    let mut bodies = vec![Body {
        parent: None,
        hinge: [0.0, STANDING_HEIGHT],
        joint: Joint { clockwise: true, ..Joint::default() },
        capsules: vec![vertical(0.2, -0.2, 0.05)],
    }];
    for _ in 0..legs {
        let (torso, thigh, shin) = (0, bodies.len(), bodies.len() + 1);
        bodies.extend([
            limb(torso, -0.2, [-150.0, 0.0], vertical(0.0, -0.45, 0.05)),
            limb(thigh, -0.45, [-150.0, 0.0], vertical(0.0, -0.5, 0.04)),
            limb(shin, -0.5, [-45.0, 45.0], foot),
        ]);
    }
    Robot { bodies, rest_z: STANDING_HEIGHT, integrator: Integrator::RungeKutta, ..Robot::default() }
}
