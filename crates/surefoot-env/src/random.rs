//! Independent random streams from one seed.

pub use rand::RngExt;
use rand::{Rng as _, SeedableRng};
use rand_xoshiro::SplitMix64;

/// The generator behind every random choice.
pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// The seed of stream `index` under `seed`. Unlike with `seed + index`, runs with nearby seeds share nothing.
pub fn derive(seed: u64, index: u64) -> u64 {
    let mix = |value| SplitMix64::seed_from_u64(value).next_u64();
    mix(mix(seed) ^ index)
}

/// The stream that `seed` starts.
pub fn stream(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// The stream's state, for a snapshot.
pub fn to_bytes(rng: &Rng) -> Vec<u8> {
    rng.state().to_vec()
}

/// The stream to go on with after a snapshot: the saved one, or a new one if there is a `seed`.
pub fn resume(bytes: &[u8], seed: Option<u64>) -> Result<Rng, &'static str> {
    match seed {
        Some(seed) => Ok(stream(seed)),
        None => bytes.try_into().map(Rng::from_seed).map_err(|_| "the snapshot holds no random stream"),
    }
}
