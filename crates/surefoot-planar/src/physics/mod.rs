//! The physics, written once for any robot and any [`Lanes`](surefoot_simd::Lanes).
//!
//! In here every angle counts counter-clockwise, every vector has the world's axes, and what belongs to a
//! body is taken at its hinge.
//!
//! No lane may affect another, down to the last bit. So work is skipped only if it would add zero to every
//! lane, and a lane that has converged computes the same answer again while it waits for the rest.

mod articulated;
mod bodies;
mod constraint;
mod dynamics;
mod floor;
mod integrator;
mod limit;
mod pack;
mod pair;
mod plane;
mod weights;

use fearless_simd::Simd;
use surefoot_simd::{SimdLevel, with_simd};

use self::pack::Pack;
pub(crate) use self::pack::Physics;
use self::weights::Weights;
use crate::robot::Robot;
use crate::task::Precision;
use surefoot_simd::Vector;

pub(crate) fn compile(robot: &Robot, precision: Precision, level: SimdLevel) -> Box<dyn Physics> {
    let compile_at = |level: SimdLevel| with_simd!(level, simd => compile_for(simd, robot, precision));
    let avx2 = SimdLevel::available().into_iter().find(|level| level.name() == "avx2");
    match avx2 {
        Some(half) if level.name() == "avx512" => {
            Box::new(Tapered { wide: compile_at(level), half: compile_at(half), motors: robot.motors() })
        }
        _ => compile_at(level),
    }
}

fn compile_for<S: Simd>(simd: S, robot: &Robot, precision: Precision) -> Box<dyn Physics> {
    let weights = Weights::new(Vector::<S, f64>::zero(simd), robot);
    match precision {
        Precision::F32 => Box::new(Pack::new(Vector::<S, f32>::zero(simd), robot, &weights)),
        Precision::F64 => Box::new(Pack::new(Vector::<S, f64>::zero(simd), robot, &weights)),
    }
}

/// AVX-512, with a last pack that is at most half full left to AVX2, which gives the same bits sooner.
struct Tapered {
    wide: Box<dyn Physics>,
    half: Box<dyn Physics>,
    motors: usize,
}

impl Physics for Tapered {
    fn advance(&mut self, envs: &[usize], states: &mut [f64], actions: &[f32], steps: usize) {
        let spare = envs.len() % self.lanes();
        let split = if spare <= self.half.lanes() { envs.len() - spare } else { envs.len() };
        self.wide.advance(&envs[..split], states, actions, steps);
        self.half.advance(&envs[split..], states, &actions[split * self.motors..], steps);
    }

    fn lanes(&self) -> usize {
        self.wide.lanes()
    }
}
