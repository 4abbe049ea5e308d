//! Whatever resolves as settings can be written and read back unchanged.
#![no_main]

use surefoot::settings::ConfigFile;
use surefoot::{Algorithm, Settings};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(file) = ConfigFile::parse(text) else { return };
    let algorithm = file.algorithm.unwrap_or(Algorithm::Ppo);
    if let Ok(settings) = Settings::resolve(algorithm, &file.settings) {
        let again =
            ConfigFile::parse(&ConfigFile { settings: settings.to_overrides(), ..file }.to_text()).unwrap();
        assert_eq!(
            Settings::resolve(algorithm, &again.settings).unwrap().to_overrides(),
            settings.to_overrides()
        );
    }
});
