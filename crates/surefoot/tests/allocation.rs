//! A loaded policy acts without allocating.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use serde_json::json;
use surefoot::env::{Action, Env, Rng, Space, Step};
use surefoot::{Agent, Algorithm, Environment, Policy, Predictor};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Camera;

impl Env for Camera {
    fn observation_space(&self) -> Space {
        Space::Tuple(vec![Space::discrete(3), Space::pixels(&[24, 30, 3])])
    }

    fn action_space(&self) -> Space {
        Space::Tuple(vec![Space::discrete(4), Space::symmetric(&[2.0])])
    }

    fn reset(&mut self, _: &mut Rng, observation: &mut [f32]) {
        observation.fill(1.0);
    }

    fn step(&mut self, action: Action, _: &mut Rng, observation: &mut [f32]) -> Step {
        observation.fill(action[0].min(2.0));
        Step { reward: action[1].into(), ..Step::default() }
    }
}

#[test]
fn predicting_allocates_only_the_first_time() {
    let builtin = |name| Environment::builtin(name).unwrap();
    for (env, overrides) in [
        (builtin("planar/Hopper"), json!({})),
        (builtin("MountainCar-v0"), json!({"features": "tiles"})),
        (builtin("mdp/GridWorld"), json!({"policy": "tabular"})),
        (Environment::new(|| Camera), json!({"frame_stack": 2, "n_envs": 2, "n_steps": 8})),
    ] {
        let settings = env.settings(Algorithm::Ppo, overrides.as_object().unwrap()).unwrap();
        let mut agent = Agent::new(env, settings).unwrap();
        agent.learn(1).unwrap();
        let policy = Policy::from_bytes(&agent.policy().to_bytes(), &Default::default()).unwrap();
        let observation = vec![1.0; policy.observation_space().width()];
        let mut predictor = Predictor::new(policy);
        let mut count = |deterministic| {
            let before = ALLOCATIONS.get();
            predictor.predict(&observation, None, deterministic).unwrap();
            ALLOCATIONS.get() - before
        };
        assert!(count(true) > 0, "the allocator is not counting");
        assert_eq!([count(true), count(false)], [0, 0], "{overrides}");
    }
}
