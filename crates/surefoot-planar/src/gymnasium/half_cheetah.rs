use crate::{Body, Capsule, Floor, Impedance, Joint, Noise, Robot, Task};

const RADIUS: f64 = 0.046;

/// `HalfCheetah-v5`: a long torso on a back and a front leg, both sprung.
pub fn half_cheetah() -> Task {
    let free = Joint { clockwise: true, ..Joint::default() };
    let joint = |range, gear, stiffness, damping| Joint {
        range: Some(range),
        gear: Some(gear),
        armature: 0.1,
        damping,
        stiffness,
        ..free
    };
    let bone = |centre, tilt, half_length| Capsule::tilted(centre, tilt, half_length, RADIUS);
    let limb = |parent, hinge, joint, bone| Body { parent: Some(parent), hinge, joint, capsules: vec![bone] };
    let spine_and_head =
        vec![Capsule::between([-0.5, 0.0], [0.5, 0.0], RADIUS), bone([0.6, 0.1], 0.87, 0.15)];
    let bodies = vec![
        Body { parent: None, hinge: [0.0, 0.7], joint: free, capsules: spine_and_head },
        // The back thigh, shin and foot.
        limb(0, [-0.5, 0.0], joint([-0.52, 1.05], 120.0, 240.0, 6.0), bone([0.1, -0.13], -3.8, 0.145)),
        limb(1, [0.16, -0.25], joint([-0.785, 0.785], 90.0, 180.0, 4.5), bone([-0.14, -0.07], -2.03, 0.15)),
        limb(2, [-0.28, -0.14], joint([-0.4, 0.785], 60.0, 120.0, 3.0), bone([0.03, -0.097], -0.27, 0.094)),
        // The front thigh, shin and foot.
        limb(0, [0.5, 0.0], joint([-1.0, 0.7], 120.0, 180.0, 4.5), bone([-0.07, -0.12], 0.52, 0.133)),
        limb(4, [-0.14, -0.24], joint([-1.2, 0.87], 60.0, 120.0, 3.0), bone([0.065, -0.09], -0.6, 0.106)),
        limb(5, [0.13, -0.18], joint([-0.5, 0.5], 30.0, 60.0, 1.5), bone([0.045, -0.07], -0.6, 0.07)),
    ];
    let robot = Robot {
        bodies,
        total_mass: Some(14.0),
        floor: Some(Floor { friction: 0.4 }),
        contact_impedance: Impedance { shallow: 0.0, deep: 0.8, width: 0.01 },
        limit_impedance: Impedance { shallow: 0.0, deep: 0.8, width: 0.03 },
        timestep: 0.01,
        ..Robot::default()
    };
    Task {
        frame_skip: 5,
        ctrl_cost_weight: 0.1,
        reset_noise_scale: 0.1,
        velocity_noise: Noise::Normal,
        ..Task::new(robot)
    }
}
