//! Spaces, resets, rewards, terminations and options.

use serde_json::{Value, json};
use surefoot_env::{Dtype, Space, Status};
use surefoot_planar::{ALL, Robot, Task, gymnasium};

use crate::{Rig, all_tasks, assert_near};

fn open(name: &str, options: Value) -> Result<Rig, String> {
    let builtin = ALL.iter().find(|builtin| builtin.name == format!("planar/{name}")).unwrap();
    Ok(Rig((builtin.open)(options.as_object().unwrap())?(1)))
}

#[test]
fn spaces_are_gymnasiums() {
    for (name, seen, all, motors) in
        [("Hopper", 11, 12, 3), ("Walker2d", 17, 18, 6), ("HalfCheetah", 17, 18, 6), ("Swimmer", 8, 10, 2)]
    {
        for (width, exclude) in [(seen, true), (all, false)] {
            let mut rig =
                open(name, json!({ "exclude_current_positions_from_observation": exclude })).unwrap();
            let (low, high) = (vec![f64::NEG_INFINITY; width], vec![f64::INFINITY; width]);
            let spec = rig.0.spec();
            assert_eq!(
                spec.observation_space,
                Space::Box { shape: vec![width], low, high, dtype: Dtype::Float64 }
            );
            assert_eq!(spec.action_space, Space::symmetric(&vec![1.0; motors]));
            assert_eq!(spec.max_episode_steps, Some(1000));
            let observation = rig.reset(0, None);
            assert_eq!(
                observation,
                Vec::from_iter(rig.state(0)[all - width..].iter().map(|&value| value as f32))
            );
        }
    }
}

#[test]
fn resets_scatter_around_the_rest_pose() {
    let uniform = |scale: f64| scale / 3.0_f64.sqrt();
    let (small, large) = (uniform(5e-3), uniform(0.1));
    let expected =
        [(1.25, [small, small]), (1.25, [small, small]), (0.0, [large, 0.1]), (0.0, [large, large])];
    for (task, (rest_z, deviations)) in all_tasks().iter().zip(expected) {
        let (mut rig, count) = (Rig::new(task, 1), task.robot.coordinates());
        let draws = Vec::from_iter((0..2000).map(|_| (rig.reset(0, None), rig.state(0)).1));
        for index in 0..2 * count {
            let (centre, deviation) = (if index == 1 { rest_z } else { 0.0 }, deviations[index / count]);
            let moment =
                |power| draws.iter().map(|state| (state[index] - centre).powi(power)).sum::<f64>() / 2000.0;
            assert_near(moment(1), 0.0, 0.1 * deviation);
            assert_near(moment(2).sqrt(), deviation, 0.07 * deviation);
        }
    }
}

#[test]
fn the_reward_weighs_speed_effort_and_health() {
    let custom =
        json!({ "forward_reward_weight": 3, "ctrl_cost_weight": 0.5, "healthy_reward": 7, "frame_skip": 2 });
    for (name, options, seconds, [forward, effort, health]) in [
        ("Hopper", json!({}), 0.008, [1.0, 1e-3, 1.0]),
        ("Walker2d", json!({}), 0.008, [1.0, 1e-3, 1.0]),
        ("HalfCheetah", json!({}), 0.05, [1.0, 0.1, 0.0]),
        ("Swimmer", json!({}), 0.04, [1.0, 1e-4, 0.0]),
        ("Hopper", custom, 0.004, [3.0, 0.5, 7.0]),
    ] {
        let mut rig = open(name, options).unwrap();
        let motors = rig.0.spec().action_space.width();
        let step = rig.hold(&vec![-2.0; motors], 1);
        let expected = forward * step.state[0] / seconds - effort * 4.0 * motors as f64 + health;
        assert_near(step.outcome.reward, expected, 1e-12);
    }
}

#[test]
fn an_extra_reward_sees_the_new_state_and_the_action() {
    let plain = Rig::new(&gymnasium::swimmer(), 1).hold(&[0.5, 0.25], 1);
    let task = Task { extra_reward: Some(|q, v, a| q[3] + v[4] * f64::from(a[1])), ..gymnasium::swimmer() };
    let extra = Rig::new(&task, 1).hold(&[0.5, 0.25], 1).outcome.reward - plain.outcome.reward;
    assert_near(extra, plain.state[3] + plain.state[9] * 0.25, 1e-12);
}

#[test]
fn leaving_a_healthy_range_ends_the_episode_and_the_healthy_reward() {
    // Each case changes one number of a robot at rest in the air: 1 is its height, 2 its lean, 7 Hopper's fall.
    for (name, options, (index, value), healthy, ends) in [
        ("Hopper", json!({}), (1, 50.0), true, false),
        ("Hopper", json!({}), (2, 0.3), false, true),
        ("Hopper", json!({}), (7, 101.0), false, true),
        ("Hopper", json!({ "healthy_state_range": ["-inf", "inf"] }), (7, 101.0), true, false),
        ("Hopper", json!({ "healthy_angle_range": [null, 0.4] }), (2, -0.3), true, false),
        ("Hopper", json!({ "healthy_z_range": [1.6, null] }), (2, 0.0), false, true),
        ("Hopper", json!({ "terminate_when_unhealthy": false }), (2, 0.3), false, false),
        ("Walker2d", json!({}), (2, 0.9), true, false),
        ("Walker2d", json!({}), (2, -1.1), false, true),
        ("Walker2d", json!({}), (1, 2.1), false, true),
    ] {
        let mut rig = open(name, options).unwrap();
        let mut state = rig.state(0);
        (state[1], state[index]) = (1.5, value);
        rig.place(0, &state);
        let outcome = rig.hold(&vec![0.0; rig.0.spec().action_space.width()], 1).outcome;
        assert_eq!(outcome.status, Status::from_flags(ends, false), "{name} with {value} at {index}");
        assert_near(outcome.reward, f64::from(u8::from(healthy)), 1e-3);
    }
}

#[test]
fn only_the_upright_robots_clamp_the_velocities_that_they_show() {
    for (mut task, clamps) in all_tasks().into_iter().zip([true, true, false, false]) {
        // Drag would slow Swimmer to below the clamp within the step.
        task.robot.fluid = None;
        let (mut rig, count) = (Rig::new(&task, 1), task.robot.coordinates());
        let mut state = rig.state(0);
        (state[1], state[count]) = (5.0, 15.0);
        rig.place(0, &state);
        let step = rig.hold(&vec![0.0; task.robot.motors()], 1);
        assert!(step.state[count] > 10.0);
        let shown = step.observation[step.observation.len() - count];
        assert_eq!(shown, if clamps { 10.0 } else { step.state[count] as f32 });
    }
}

#[test]
fn a_wrong_option_is_named() {
    for (name, key, value, reason) in [
        ("Hopper", "ctrl_cost", json!(1), "the options are forward_reward_weight, ctrl_cost_weight"),
        ("Walker2d", "healthy_state_range", json!([0, 1]), "no option"),
        ("Swimmer", "healthy_reward", json!(1), "no option"),
        ("Hopper", "healthy_reward", json!("much"), "a number"),
        ("Hopper", "terminate_when_unhealthy", json!(0), "true or false"),
        ("Hopper", "reset_noise_scale", json!(-0.1), "zero or more"),
        ("Hopper", "healthy_z_range", json!([1]), "two bounds"),
        ("Hopper", "healthy_z_range", json!([1, "high"]), "two bounds"),
        ("Hopper", "healthy_z_range", json!(["inf", 1]), "a lower bound followed by a greater one"),
        ("Hopper", "frame_skip", json!(0), "from 1 to"),
        ("Hopper", "frame_skip", json!(1.5), "whole number"),
        ("Hopper", "precision", json!("f16"), "\"f32\" or \"f64\""),
    ] {
        let error = open(name, json!({ key: value })).err().unwrap();
        assert!(error.contains(&format!("`{key}`")) && error.contains(reason), "{error}");
    }
}

#[test]
fn a_wrong_robot_is_refused() {
    let refusal = |spoil: fn(&mut Robot)| {
        let mut task = gymnasium::hopper();
        spoil(&mut task.robot);
        task.factory().err().unwrap()
    };
    assert!(refusal(|robot| robot.bodies.clear()).contains("`gear`"));
    assert!(refusal(|robot| robot.bodies[1].parent = Some(2)).contains("body 1: `parent`"));
    assert!(refusal(|robot| robot.bodies[2].parent = None).contains("body 2: `parent`"));
    assert!(refusal(|robot| robot.bodies[3].capsules.clear()).contains("body 3: `capsules`"));
    assert!(refusal(|robot| robot.bodies[0].capsules[0].radius = 0.0).contains("body 0: `radius`"));
    assert!(refusal(|robot| robot.timestep = f64::NAN).contains("`timestep`"));
}
