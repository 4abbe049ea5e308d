//! Finite MDPs: reading them, the theory's identities and bounds, and the exact methods.

mod input;
mod methods;
mod theory;
