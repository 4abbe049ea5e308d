//! The choice of instruction set, made at run time and shared by every kernel.

use std::sync::LazyLock;

use fearless_simd::Level;

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    token: Level,
    registers: usize,
}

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
    ///
    /// On x86-64 the last is `neon-tiles`: the portable level's four lanes with NEON's tile sizes, so that tests
    /// there run the code that ARM does.
    pub fn available() -> Vec<Self> {
        let baseline = |registers| Self { token: Level::baseline(), registers };
        cfg_select! {
            target_arch = "x86_64" => {
                let avx512 = Level::new().as_avx512().map(|token| Self { token: Level::Avx512(token), registers: 32 });
                let avx2 = Level::new().as_avx2().map(|token| Self { token: Level::Avx2(token), registers: 16 });
                avx512.into_iter().chain(avx2).chain([baseline(16), baseline(32)]).collect()
            }
            target_arch = "aarch64" => { vec![baseline(32)] }
            _ => { vec![baseline(16)] }
        }
    }

    /// The vector registers that a kernel's tiles may count on.
    #[inline]
    pub fn registers(self) -> usize {
        self.registers
    }

    /// The level as `fearless_simd` knows it.
    #[inline]
    pub fn token(self) -> Level {
        self.token
    }

    /// `avx512`, `avx2`, `neon`, `portable` or `neon-tiles`.
    pub fn name(self) -> &'static str {
        match self.token {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            _ if cfg!(target_arch = "aarch64") => "neon",
            _ if self.registers == 32 => "neon-tiles",
            _ => "portable",
        }
    }
}
