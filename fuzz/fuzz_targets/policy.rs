//! Whatever loads as a policy can also act and be saved.
#![no_main]

use surefoot::{Policy, Predictor};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(policy) = Policy::from_bytes(bytes, &Default::default()) {
        policy.to_bytes();
        let observation = vec![0.0; policy.observation_space().width()];
        let _ = Predictor::new(policy).predict(&observation, None, false);
    }
});
