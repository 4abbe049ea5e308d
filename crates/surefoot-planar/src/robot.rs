//! The description of a robot. Points are `[x, z]` in metres, with x forward and z up; angles are in radians.

/// A tree of bodies joined by hinges, and the world around it.
///
/// Its coordinates are MuJoCo's `qpos`: the root's x and z, then one angle for each body.
#[derive(Clone, Debug, PartialEq)]
pub struct Robot {
    /// The root, then the other bodies, each after its parent.
    pub bodies: Vec<Body>,
    /// The root's z coordinate in the rest pose (the `ref` of MuJoCo's slide).
    pub rest_z: f64,
    /// Inertia added to the root's x and z coordinates.
    pub slide_armature: f64,
    /// The density of every capsule, in kg/m³.
    pub density: f64,
    /// If given, all masses are scaled to this sum.
    pub total_mass: Option<f64>,
    /// The acceleration towards −z.
    pub gravity: f64,
    /// The floor at height zero, if there is one.
    pub floor: Option<Floor>,
    /// The fluid around the robot, if there is one.
    pub fluid: Option<Fluid>,
    /// Whether bodies collide, without friction. A body never collides with its parent.
    pub self_collision: bool,
    /// The gap at which a contact starts to push: the sum of both geoms' margins in MuJoCo.
    pub contact_margin: f64,
    /// How hard contacts are.
    pub contact_impedance: Impedance,
    /// How hard joint limits are.
    pub limit_impedance: Impedance,
    /// How time advances.
    pub integrator: Integrator,
    /// The integrator's step, in seconds.
    pub timestep: f64,
}

/// No bodies yet, above a floor, with MuJoCo's default settings.
impl Default for Robot {
    fn default() -> Self {
        Self {
            bodies: Vec::new(),
            rest_z: 0.0,
            slide_armature: 0.0,
            density: 1000.0,
            total_mass: None,
            gravity: 9.81,
            floor: Some(Floor { friction: 1.0 }),
            fluid: None,
            self_collision: false,
            contact_margin: 0.0,
            contact_impedance: Impedance::default(),
            limit_impedance: Impedance::default(),
            integrator: Integrator::Euler,
            timestep: 0.002,
        }
    }
}

impl Robot {
    /// The number of position coordinates, which is also the number of velocities.
    pub fn coordinates(&self) -> usize {
        SLIDES + self.bodies.len()
    }

    /// The number of motors. An action has one number for each, in the order of the bodies.
    pub fn motors(&self) -> usize {
        self.bodies.iter().filter(|body| body.joint.gear.is_some()).count()
    }

    /// Every capsule, with the index of its body.
    pub(crate) fn capsules(&self) -> impl Iterator<Item = (usize, &Capsule)> {
        let bodies = self.bodies.iter().enumerate();
        bodies.flat_map(|(index, body)| body.capsules.iter().map(move |capsule| (index, capsule)))
    }
}

/// The number of coordinates before the first angle.
pub(crate) const SLIDES: usize = 2;

/// A rigid body. Its frame has its origin at its hinge, and the world's axes in the rest pose.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    /// The index of the body that this one hangs on; `None` for the root.
    pub parent: Option<usize>,
    /// Where the hinge is in the parent's frame. For the root, where it is in the world in the rest pose.
    pub hinge: [f64; 2],
    /// The hinge's properties.
    pub joint: Joint,
    /// The shapes that give the body its mass and its contacts.
    pub capsules: Vec<Capsule>,
}

/// A hinge, whose angle is zero in the rest pose. The default turns freely.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Joint {
    /// Whether the angle, range and torque count clockwise, as about MuJoCo's +y axis in the x-z plane.
    pub clockwise: bool,
    /// The least and the greatest angle.
    pub range: Option<[f64; 2]>,
    /// The motor's torque at an action of one; `None` for no motor.
    pub gear: Option<f64>,
    /// The inertia of the motor's rotor.
    pub armature: f64,
    /// The torque against each rad/s.
    pub damping: f64,
    /// The torque against each radian.
    pub stiffness: f64,
}

/// The points within `radius` of a segment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capsule {
    /// The segment's ends, in the body's frame.
    pub ends: [[f64; 2]; 2],
    /// Half the capsule's thickness.
    pub radius: f64,
    /// The coefficient of friction on the floor, unless the floor's is larger.
    pub friction: f64,
}

impl Capsule {
    /// The capsule around the segment between two points, with the floor's friction.
    pub fn between(from: [f64; 2], to: [f64; 2], radius: f64) -> Self {
        Self { ends: [from, to], radius, friction: 0.0 }
    }

    /// The capsule around `centre` whose axis leans clockwise from the vertical by `tilt`.
    pub fn tilted([x, z]: [f64; 2], tilt: f64, half_length: f64, radius: f64) -> Self {
        let (dx, dz) = (half_length * tilt.sin(), half_length * tilt.cos());
        Self::between([x - dx, z - dz], [x + dx, z + dz], radius)
    }

    /// The same capsule with a friction of its own.
    pub fn with_friction(self, friction: f64) -> Self {
        Self { friction, ..self }
    }

    pub(crate) fn centre(&self) -> [f64; 2] {
        [0, 1].map(|axis| self.ends[0][axis].midpoint(self.ends[1][axis]))
    }

    /// The unit vector along the segment, and the segment's length.
    pub(crate) fn axis(&self) -> ([f64; 2], f64) {
        let [dx, dz] = [0, 1].map(|axis| self.ends[1][axis] - self.ends[0][axis]);
        let length = dx.hypot(dz);
        (if length > 0.0 { [dx / length, dz / length] } else { [1.0, 0.0] }, length)
    }
}

/// A level floor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floor {
    /// The coefficient of friction, unless the capsule's is larger.
    pub friction: f64,
}

/// A still fluid, which drags on each body as on a box of the same inertia.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fluid {
    /// In kg/m³; it gives the drag that grows with the square of the speed.
    pub density: f64,
    /// In Pa·s; it gives the drag that grows with the speed.
    pub viscosity: f64,
}

/// How fully a constraint acts, from 0 to 1, as its violation deepens (MuJoCo's `solimp`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Impedance {
    /// The value at first touch.
    pub shallow: f64,
    /// The value from `width` on.
    pub deep: f64,
    /// The depth over which the value changes.
    pub width: f64,
}

impl Default for Impedance {
    fn default() -> Self {
        Self { shallow: 0.9, deep: 0.95, width: 0.001 }
    }
}

/// A way to advance time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integrator {
    /// Semi-implicit Euler, with implicit joint damping.
    Euler,
    /// Classic fourth-order Runge-Kutta, which solves the constraints at each of its stages.
    RungeKutta,
}
