//! The masses, inertias and fluid drag that follow from a robot's shapes.

use std::f64::consts::PI;

use crate::robot::{Body, Capsule, Fluid, Robot};

/// How one body's mass is spread.
pub(crate) struct Mass {
    pub total: f64,
    pub centre: [f64; 2],
    /// The first principal axis. The second lies across it, and the third is the plane's normal.
    pub axis: [f64; 2],
    /// ∫ s² dm, for the distance s from the centre along each principal axis.
    spread: [f64; 3],
}

impl Mass {
    pub fn of_bodies(robot: &Robot) -> Vec<Self> {
        let volume: f64 = robot.capsules().map(|(_, capsule)| moments(capsule).0).sum();
        let density = robot.total_mass.map_or(robot.density, |mass| mass / volume);
        robot.bodies.iter().map(|body| Self::of(body, density)).collect()
    }

    fn of(body: &Body, density: f64) -> Self {
        let integral = |term: &dyn Fn(&Capsule) -> f64| density * body.capsules.iter().map(term).sum::<f64>();
        let total = integral(&|capsule| moments(capsule).0);
        let centre = [0, 1].map(|i| integral(&|capsule| moments(capsule).0 * capsule.centre()[i]) / total);
        let [xx, xz, zz] = [(0, 0), (0, 1), (1, 1)].map(|(i, j)| {
            integral(&|capsule| {
                let ((volume, along, across), (axis, _)) = (moments(capsule), capsule.axis());
                let offset = |k: usize| capsule.centre()[k] - centre[k];
                let own = (along - across) * axis[i] * axis[j] + if i == j { across } else { 0.0 };
                own + volume * offset(i) * offset(j)
            })
        });
        let (mean, half_gap) = (xx.midpoint(zz), ((xx - zz) / 2.0).hypot(xz));
        let (sin, cos) = ((2.0 * xz).atan2(xx - zz) / 2.0).sin_cos();
        let spread = [mean + half_gap, mean - half_gap, integral(&|capsule| moments(capsule).2)];
        Self { total, centre, axis: [cos, sin], spread }
    }

    /// The moment of inertia about the body's hinge.
    pub fn inertia_at_hinge(&self) -> f64 {
        let [x, z] = self.centre;
        self.spread[0] + self.spread[1] + self.total * (x * x + z * z)
    }

    /// The linear and the quadratic drag coefficient along the first axis, along the second, and in rotation.
    pub fn drag(&self, Fluid { density, viscosity }: Fluid) -> [[f64; 2]; 3] {
        // The half-sizes of the box with the same inertia.
        let [a, b, c] = self.spread.map(|spread| (3.0 * spread / self.total).sqrt());
        let radius = (a + b + c) / 3.0;
        let stokes = 6.0 * PI * viscosity * radius;
        [
            [stokes, 2.0 * density * b * c],
            [stokes, 2.0 * density * a * c],
            [8.0 * PI * viscosity * radius.powi(3), density * c * (a.powi(4) + b.powi(4)) / 2.0],
        ]
    }
}

/// A capsule's volume, and ∫ s² dV along its axis and across it.
fn moments(capsule: &Capsule) -> (f64, f64, f64) {
    let (radius, length) = (capsule.radius, capsule.axis().1);
    let (cylinder, caps) = (PI * radius * radius * length, 4.0 / 3.0 * PI * radius.powi(3));
    let ball = caps * radius * radius / 5.0;
    let along =
        cylinder * length * length / 12.0 + ball + caps * length * (2.0 * length + 3.0 * radius) / 8.0;
    (cylinder + caps, along, cylinder * radius * radius / 4.0 + ball)
}
