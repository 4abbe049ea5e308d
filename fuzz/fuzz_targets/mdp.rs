//! Whatever loads as an MDP can be evaluated.
#![no_main]

use surefoot::exact::FiniteMdp;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(mdp) = FiniteMdp::from_toml(bytes) {
        let _ = mdp.evaluate(&mdp.uniform_policy());
    }
});
