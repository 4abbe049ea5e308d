//! The choice of instruction set, made at run time and shared by every kernel.

use std::sync::LazyLock;

use fearless_simd::Level;

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(Level);

static ACTIVE: LazyLock<SimdLevel> = LazyLock::new(|| {
    let available = SimdLevel::available();
    let wanted = std::env::var("SUREFOOT_SIMD").unwrap_or_default();
    *available.iter().find(|level| level.name() == wanted).unwrap_or(&available[0])
});

impl SimdLevel {
    /// The level in use: the widest one, unless `SUREFOOT_SIMD` names another that the CPU has.
    #[inline]
    pub fn active() -> Self {
        *ACTIVE
    }

    /// Every level that this CPU has, widest first.
    pub fn available() -> Vec<Self> {
        let mut levels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            levels.extend(Level::new().as_avx512().map(Level::Avx512));
            levels.extend(Level::new().as_avx2().map(Level::Avx2));
        }
        levels.push(Level::baseline());
        levels.into_iter().map(Self).collect()
    }

    /// The level as `fearless_simd` knows it.
    #[inline]
    pub fn token(self) -> Level {
        self.0
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            _ if cfg!(target_arch = "aarch64") => "neon",
            _ => "portable",
        }
    }
}

/// Runs `$body` compiled for `$level`. Whatever it calls must be `#[inline(always)]`, closures included,
/// or it is compiled without the level's instructions.
#[macro_export]
macro_rules! with_simd {
    ($level:expr, $simd:pat => $body:expr) => {
        fearless_simd::dispatch!($level.token(), $simd => $body)
    };
}
