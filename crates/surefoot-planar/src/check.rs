//! The checks that a task passes before it is simulated.

use crate::robot::{Body, Impedance, Robot};
use crate::task::Task;

type Verdict = Result<(), String>;

const MAX_FRAME_SKIP: usize = 1000;

impl Task {
    pub(crate) fn check(&self) -> Verdict {
        self.robot.check()?;
        let valid_skip = (1..=MAX_FRAME_SKIP).contains(&self.frame_skip);
        require(valid_skip, "frame_skip", &format!("from 1 to {MAX_FRAME_SKIP}"), self.frame_skip)?;
        require(self.max_episode_steps > 0, "max_episode_steps", "positive", self.max_episode_steps)?;
        require(
            self.observed_speed_limit > 0.0,
            "observed_speed_limit",
            "positive",
            self.observed_speed_limit,
        )?;
        finite("forward_reward_weight", self.forward_reward_weight)?;
        finite("ctrl_cost_weight", self.ctrl_cost_weight)?;
        not_negative("reset_noise_scale", self.reset_noise_scale)?;
        let Some(health) = self.health else { return Ok(()) };
        finite("healthy_reward", health.reward)?;
        ordered("healthy_z_range", health.z_range)?;
        ordered("healthy_angle_range", health.angle_range)?;
        health.state_range.map_or(Ok(()), |range| ordered("healthy_state_range", range))
    }
}

impl Robot {
    fn check(&self) -> Verdict {
        for (index, body) in self.bodies.iter().enumerate() {
            body.check(index).map_err(|problem| format!("body {index}: {problem}"))?;
        }
        if self.motors() == 0 {
            return Err("the robot needs a joint with a `gear`, or there is no action to take".into());
        }
        positive("timestep", self.timestep)?;
        positive("density", self.density)?;
        finite("gravity", self.gravity)?;
        finite("rest_z", self.rest_z)?;
        not_negative("slide_armature", self.slide_armature)?;
        not_negative("contact_margin", self.contact_margin)?;
        self.total_mass.map_or(Ok(()), |mass| positive("total_mass", mass))?;
        self.floor.map_or(Ok(()), |floor| positive("floor.friction", floor.friction))?;
        if let Some(fluid) = self.fluid {
            not_negative("fluid.density", fluid.density)?;
            not_negative("fluid.viscosity", fluid.viscosity)?;
        }
        self.contact_impedance.check("contact_impedance")?;
        self.limit_impedance.check("limit_impedance")
    }
}

impl Body {
    fn check(&self, index: usize) -> Verdict {
        let in_order = self.parent.map_or(index == 0, |parent| parent < index);
        require(in_order, "parent", "an earlier body, or None for the first", self.parent)?;
        require(!self.capsules.is_empty(), "capsules", "at least one capsule", &self.capsules)?;
        self.hinge.iter().try_for_each(|&value| finite("hinge", value))?;
        for capsule in &self.capsules {
            capsule.ends.as_flattened().iter().try_for_each(|&value| finite("ends", value))?;
            positive("radius", capsule.radius)?;
            not_negative("friction", capsule.friction)?;
        }
        not_negative("armature", self.joint.armature)?;
        not_negative("damping", self.joint.damping)?;
        not_negative("stiffness", self.joint.stiffness)?;
        self.joint.gear.map_or(Ok(()), |gear| finite("gear", gear))?;
        self.joint.range.map_or(Ok(()), |range| ordered("range", range))
    }
}

impl Impedance {
    fn check(self, name: &str) -> Verdict {
        let valid =
            [self.shallow, self.deep].iter().all(|value| (0.0..=1.0).contains(value)) && self.width > 0.0;
        require(valid, name, "two values from 0 to 1 and a positive width", self)
    }
}

fn require(holds: bool, name: &str, wanted: &str, value: impl std::fmt::Debug) -> Verdict {
    if holds { Ok(()) } else { Err(format!("`{name}` must be {wanted}, not {value:?}")) }
}

fn finite(name: &str, value: f64) -> Verdict {
    require(value.is_finite(), name, "finite", value)
}

fn positive(name: &str, value: f64) -> Verdict {
    finite(name, value).and(require(value > 0.0, name, "positive", value))
}

fn not_negative(name: &str, value: f64) -> Verdict {
    finite(name, value).and(require(value >= 0.0, name, "zero or more", value))
}

fn ordered(name: &str, range: [f64; 2]) -> Verdict {
    require(range[0] < range[1], name, "a lower bound followed by a greater one", range)
}
