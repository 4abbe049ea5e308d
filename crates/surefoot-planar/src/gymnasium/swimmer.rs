use crate::{Body, Capsule, Fluid, Integrator, Joint, Robot, Task};

const ARMATURE: f64 = 0.1;

/// `Swimmer-v5`: three segments in a fluid, seen from above, so that z here is MuJoCo's y.
pub fn swimmer() -> Task {
    let free = Joint { armature: ARMATURE, ..Joint::default() };
    let motor = Joint { range: Some([-100.0, 100.0].map(f64::to_radians)), gear: Some(150.0), ..free };
    let segment = |front: f64| vec![Capsule::between([front, 0.0], [front - 1.0, 0.0], 0.1)];
    let robot = Robot {
        bodies: vec![
            Body { parent: None, hinge: [0.0, 0.0], joint: free, capsules: segment(1.5) },
            Body { parent: Some(0), hinge: [0.5, 0.0], joint: motor, capsules: segment(0.0) },
            Body { parent: Some(1), hinge: [-1.0, 0.0], joint: motor, capsules: segment(0.0) },
        ],
        slide_armature: ARMATURE,
        gravity: 0.0,
        floor: None,
        fluid: Some(Fluid { density: 4000.0, viscosity: 0.1 }),
        integrator: Integrator::RungeKutta,
        timestep: 0.01,
        ..Robot::default()
    };
    Task { ctrl_cost_weight: 1e-4, reset_noise_scale: 0.1, ..Task::new(robot) }
}
