//! An environment of any shape that costs nothing: it hands out observations that exist already.

use std::sync::Arc;

use surefoot::Environment;
use surefoot::env::random::{self, RngExt};
use surefoot::env::{Action, Element, Env, EnvSpec, Rng, Space, Step};

const STOCK: usize = 61;

#[derive(Clone)]
struct Canned {
    spec: EnvSpec,
    stock: Arc<[f32]>,
}

pub fn environment(spec: &EnvSpec) -> Environment {
    let (elements, mut rng) = (spec.observation_space.elements(), random::stream(0));
    let stock = elements.iter().cycle().take(STOCK * elements.len()).map(|element| match *element {
        Element::Choice(count) => rng.random_range(0..count) as f32,
        Element::Real { low, high, .. } => rng.random_range(low..high),
    });
    let env = Canned { spec: spec.clone(), stock: stock.collect() };
    Environment::new(move || env.clone())
}

impl Env for Canned {
    fn observation_space(&self) -> Space {
        self.spec.observation_space.clone()
    }

    fn action_space(&self) -> Space {
        self.spec.action_space.clone()
    }

    fn reset(&mut self, rng: &mut Rng, observation: &mut [f32]) {
        let start = rng.random_range(0..STOCK) * observation.len();
        observation.copy_from_slice(&self.stock[start..][..observation.len()]);
    }

    fn step(&mut self, _: Action, rng: &mut Rng, observation: &mut [f32]) -> Step {
        self.reset(rng, observation);
        Step { reward: rng.random(), ..Step::default() }
    }
}
