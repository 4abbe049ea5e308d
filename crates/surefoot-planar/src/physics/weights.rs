//! How easily each joint and body moves in the rest pose. MuJoCo scales its constraints' softness by this.

use surefoot_simd::Lanes;

use super::articulated::Articulated;
use super::bodies::{Bodies, Coordinate};
use super::plane::{Load, Motion, Point};
use crate::robot::Robot;

pub(super) struct Weights {
    /// Each joint's acceleration under a unit torque: MuJoCo's `dof_invweight0`.
    pub joints: Vec<f64>,
    /// The same for a unit force at each centre of mass, as a mean over the axes: `body_invweight0`.
    pub bodies: Vec<f64>,
}

impl Weights {
    pub fn new<L: Lanes>(zero: L, robot: &Robot) -> Self {
        let (mut bodies, mut system) = (Bodies::new(zero, robot), Articulated::new(zero, robot));
        let rest = vec![Coordinate { position: zero, velocity: zero }; robot.coordinates()];
        let mut accelerations = vec![Motion::none(zero); robot.bodies.len()];
        bodies.place(&rest);
        system.clear(&bodies);
        system.solve(&bodies, &mut accelerations);
        let mut response = |body: usize, load: Load<L>| {
            system.clear_loads();
            system.loads[body] = load;
            system.solve_again(&bodies, &mut accelerations);
            accelerations[body]
        };
        let mut weights = Self { joints: Vec::new(), bodies: Vec::new() };
        for (body, frame) in bodies.frames.iter().enumerate() {
            weights
                .joints
                .push(response(body, Load { joint: zero.constant(1.0), ..Load::none(zero) }).joint.lane(0));
            let [along_x, along_z] = [[1.0, 0.0], [0.0, 1.0]].map(|axis| {
                let (force, mut load) = (Point::constant(zero, axis), Load::none(zero));
                load.push(force, frame.centre);
                response(body, load).at(frame.centre).dot(force).lane(0)
            });
            // The axis out of the plane counts in the mean, although nothing moves along it.
            weights.bodies.push((along_x + along_z) / 3.0);
        }
        weights
    }
}
