//! The physics against results that can be worked out on paper.

use std::f64::consts::PI;

use surefoot_planar::{Body, Capsule, Floor, Fluid, Integrator, Joint, Precision, Robot, Task, gymnasium};

use crate::{Rig, assert_near};

const RADIUS: f64 = 0.1;
const BALL_MASS: f64 = 1000.0 * 4.0 / 3.0 * PI * RADIUS * RADIUS * RADIUS;
const BALL_INERTIA: f64 = 0.4 * BALL_MASS * RADIUS * RADIUS;

fn ball(centre: [f64; 2]) -> Vec<Capsule> {
    vec![Capsule::between(centre, centre, RADIUS)]
}

fn motor(gear: f64) -> Joint {
    Joint { gear: Some(gear), ..Joint::default() }
}

/// One body whose z coordinate is its height.
fn lone(joint: Joint, capsules: Vec<Capsule>) -> Robot {
    Robot { bodies: vec![Body { parent: None, hinge: [0.0; 2], joint, capsules }], ..Robot::default() }
}

fn in_space(robot: Robot) -> Robot {
    Robot { gravity: 0.0, floor: None, integrator: Integrator::RungeKutta, ..robot }
}

/// The state after `seconds` with the same action on every motor.
fn run(robot: &Robot, state: &[f64], action: f32, seconds: f64) -> Vec<f64> {
    let mut rig = Rig::new(&Task { frame_skip: 1, precision: Precision::F64, ..Task::new(robot.clone()) }, 1);
    rig.place(0, state);
    rig.hold(&vec![action; robot.motors()], (seconds / robot.timestep).round() as usize).state
}

#[test]
fn a_robot_in_the_air_falls_on_a_parabola() {
    let mut start = [0.0; 18];
    (start[1], start[9]) = (10.0, 2.0);
    let end = run(&gymnasium::walker2d().robot, &start, 0.0, 1.0);
    assert_near(end[0], 2.0, 1e-9);
    assert_near(end[1], 10.0 - 9.81 / 2.0, 1e-9);
}

#[test]
fn a_motor_turns_its_joint_the_way_that_the_joint_counts() {
    for (clockwise, side) in [(false, 1.0), (true, -1.0)] {
        let joint = Joint { clockwise, armature: 0.05, ..motor(0.1) };
        // The action is clamped to one.
        let end = run(&in_space(lone(joint, ball([1.0, 0.0]))), &[0.0; 6], 3.0, 1.0);
        let angle = 0.1 / (BALL_INERTIA + 0.05) / 2.0;
        assert_near(end[2], angle, 1e-9);
        // The hinge swings around the centre of mass, which stays put.
        assert_near(end[1], -side * angle.sin(), 1e-9);
    }
}

#[test]
fn euler_damps_implicitly() {
    let robot = in_space(lone(Joint { damping: 5.0, ..motor(1.0) }, ball([0.0; 2])));
    let robot = Robot { integrator: Integrator::Euler, ..robot };
    let end = run(&robot, &[0.0, 0.0, 0.0, 0.0, 0.0, 1.0], 0.0, robot.timestep);
    assert_near(end[5], BALL_INERTIA / (BALL_INERTIA + 5.0 * robot.timestep), 1e-12);
}

#[test]
fn a_skidding_ball_ends_up_rolling_at_five_sevenths_of_its_speed() {
    let robot = Robot { floor: Some(Floor { friction: 0.3 }), ..lone(motor(1.0), ball([0.0; 2])) };
    let end = run(&robot, &[0.0, RADIUS, 0.0, 1.4, 0.0, 0.0], 0.0, 2.0);
    assert_near(end[1], RADIUS, 1e-3);
    assert_near(end[3], 1.0, 0.01);
    assert_near(end[5] * RADIUS, -1.0, 0.01);
}

#[test]
fn a_sliding_rod_stops_where_coulomb_says() {
    let rod = vec![Capsule::between([-1.0, 0.0], [1.0, 0.0], 0.02).with_friction(0.5)];
    let robot = Robot { floor: Some(Floor { friction: 0.1 }), ..lone(motor(1.0), rod) };
    let end = run(&robot, &[0.0, 0.02, 0.0, 3.0, 0.0, 0.0], 0.0, 2.0);
    assert_near(end[0], 3.0 * 3.0 / (2.0 * 0.5 * 9.81), 0.03);
}

#[test]
fn a_limit_holds_against_the_motor_at_both_ends() {
    for clockwise in [false, true] {
        let joint = Joint { clockwise, range: Some([-0.2, 0.7]), ..motor(0.1) };
        let robot = in_space(lone(joint, ball([0.0; 2])));
        assert_near(run(&robot, &[0.0; 6], 1.0, 2.0)[2], 0.7, 1e-3);
        assert_near(run(&robot, &[0.0; 6], -1.0, 2.0)[2], -0.2, 1e-3);
    }
}

#[test]
fn a_sinking_ball_reaches_the_speed_at_which_drag_bears_its_weight() {
    let fluid = Fluid { density: 500.0, viscosity: 2.0 };
    let robot = Robot { fluid: Some(fluid), floor: None, ..lone(motor(1.0), ball([0.0; 2])) };
    let speed = -run(&robot, &[0.0; 6], 0.0, 5.0)[4];
    // Half the side of the cube with the ball's inertia.
    let half = RADIUS * 0.6_f64.sqrt();
    let drag = (2.0 * fluid.density * half * half * speed + 6.0 * PI * fluid.viscosity * half) * speed;
    assert_near(drag, BALL_MASS * 9.81, 1e-6);
}

/// A ball on a hinge at the root, and two arms, each of two balls, that can swing into it and each other.
fn star() -> Robot {
    let limb = |parent, hinge, centre| Body {
        parent: Some(parent),
        hinge,
        joint: motor(0.3),
        capsules: ball(centre),
    };
    let mut robot = in_space(lone(Joint::default(), ball([0.0; 2])));
    for side in [1.0, -1.0] {
        let (upper, length) = (robot.bodies.len(), [0.3 * side, 0.0]);
        robot.bodies.extend([limb(0, [0.0; 2], length), limb(upper, length, length)]);
    }
    robot
}

/// The position and the velocity of each of the star's balls, and its spin.
fn star_balls(state: &[f64]) -> Vec<([f64; 2], [f64; 2], f64)> {
    let (q, v) = state.split_at(7);
    let mut balls = vec![([q[0], q[1]], [v[0], v[1]], v[2])];
    for (side, first) in [(0.3, 3), (-0.3, 5)] {
        let (([mut x, mut z], [mut vx, mut vz], mut spin), mut angle) = (balls[0], q[2]);
        for joint in [first, first + 1] {
            (angle, spin) = (angle + q[joint], spin + v[joint]);
            let (dx, dz) = (side * angle.cos(), side * angle.sin());
            (x, z, vx, vz) = (x + dx, z + dz, vx - spin * dz, vz + spin * dx);
            balls.push(([x, z], [vx, vz], spin));
        }
    }
    balls
}

/// The star's momentum along x and z, its angular momentum, and its energy.
fn star_invariants(state: &[f64]) -> [f64; 4] {
    star_balls(state).iter().fold([0.0; 4], |sum, &([x, z], [vx, vz], spin)| {
        let angular = BALL_MASS * (x * vz - z * vx) + BALL_INERTIA * spin;
        let energy = (BALL_MASS * (vx * vx + vz * vz) + BALL_INERTIA * spin * spin) / 2.0;
        [sum[0] + BALL_MASS * vx, sum[1] + BALL_MASS * vz, sum[2] + angular, sum[3] + energy]
    })
}

#[test]
fn a_tumbling_tree_keeps_its_momenta_and_energy() {
    let start = [0.0, 0.0, 40.0, 0.3, -0.5, 1.0, 2.0, 0.5, -0.2, 3.0, -2.0, 4.0, 1.0, -5.0];
    let end = run(&star(), &start, 0.0, 2.0);
    assert_near(crate::largest_difference(&star_invariants(&start), &star_invariants(&end)), 0.0, 1e-5);
}

#[test]
fn bodies_that_collide_stay_apart_and_keep_their_momenta() {
    // With these motors each arm folds its outer ball onto the root, so two contacts press at once.
    let mut robot = star();
    for (body, gear) in robot.bodies[1..].iter_mut().zip([0.0, 1.0, 0.0, 1.0]) {
        body.joint = Joint { damping: 0.3, ..motor(gear) };
    }
    let gaps = |state: &[f64]| {
        let balls = star_balls(state);
        [2, 4].map(|outer| (balls[outer].0[0] - state[0]).hypot(balls[outer].0[1] - state[1]) - 2.0 * RADIUS)
    };
    let end = run(&Robot { self_collision: true, ..robot.clone() }, &[0.0; 14], 1.0, 3.0);
    gaps(&end).iter().for_each(|&gap| assert_near(gap, 0.0, 1e-3));
    assert_near(crate::largest_difference(&star_invariants(&end)[..3], &[0.0; 3]), 0.0, 1e-3);
    assert!(gaps(&run(&robot, &[0.0; 14], 1.0, 3.0))[0].abs() > 0.01);
}
