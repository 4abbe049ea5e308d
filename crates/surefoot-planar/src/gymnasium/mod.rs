//! Gymnasium's planar MuJoCo tasks, version 5.

mod half_cheetah;
mod swimmer;
mod upright;

pub use half_cheetah::half_cheetah;
use surefoot_env::builtin::Builtin;
pub use swimmer::swimmer;
pub use upright::{hopper, walker2d};

/// Every built-in planar environment.
pub const ALL: &[Builtin] = &[
    Builtin {
        name: "planar/Hopper",
        summary: "Hop forward on one leg, as in Hopper-v5",
        open: |options| hopper().open(options),
    },
    Builtin {
        name: "planar/Walker2d",
        summary: "Walk forward on two legs, as in Walker2d-v5",
        open: |options| walker2d().open(options),
    },
    Builtin {
        name: "planar/HalfCheetah",
        summary: "Run on a front and a back leg, as in HalfCheetah-v5",
        open: |options| half_cheetah().open(options),
    },
    Builtin {
        name: "planar/Swimmer",
        summary: "Swim through a thick fluid, as in Swimmer-v5",
        open: |options| swimmer().open(options),
    },
];
