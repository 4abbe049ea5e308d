//! Keyword options, with the names that Gymnasium gives them.

use serde_json::Value;
use surefoot_env::builtin::Options;

use crate::task::{Precision, Task};

/// A setting that an option can change.
enum Setting<'a> {
    Number(&'a mut f64),
    Count(&'a mut usize),
    Flag(&'a mut bool),
    Range(&'a mut [f64; 2]),
    Precision(&'a mut Precision),
}

impl Task {
    /// The task with keyword options applied. It has health options only for the checks that it makes.
    pub fn with_options(mut self, options: &Options) -> Result<Self, String> {
        let mut settings = self.settings();
        for (key, value) in options {
            let Some((_, setting)) = settings.iter_mut().find(|(name, _)| name == key) else {
                let names: Vec<_> = settings.iter().map(|&(name, _)| name).collect();
                return Err(format!("there is no option `{key}`; the options are {}", names.join(", ")));
            };
            setting.set(value).map_err(|wanted| format!("`{key}` must be {wanted}, not {value}"))?;
        }
        Ok(self)
    }

    fn settings(&mut self) -> Vec<(&'static str, Setting<'_>)> {
        let mut settings = vec![
            ("forward_reward_weight", Setting::Number(&mut self.forward_reward_weight)),
            ("ctrl_cost_weight", Setting::Number(&mut self.ctrl_cost_weight)),
            ("reset_noise_scale", Setting::Number(&mut self.reset_noise_scale)),
            (
                "exclude_current_positions_from_observation",
                Setting::Flag(&mut self.exclude_current_positions_from_observation),
            ),
            ("frame_skip", Setting::Count(&mut self.frame_skip)),
            ("precision", Setting::Precision(&mut self.precision)),
        ];
        if let Some(health) = &mut self.health {
            settings.extend([
                ("healthy_reward", Setting::Number(&mut health.reward)),
                ("terminate_when_unhealthy", Setting::Flag(&mut health.terminates)),
                ("healthy_z_range", Setting::Range(&mut health.z_range)),
                ("healthy_angle_range", Setting::Range(&mut health.angle_range)),
            ]);
            settings.extend(
                health.state_range.as_mut().map(|range| ("healthy_state_range", Setting::Range(range))),
            );
        }
        settings
    }
}

impl Setting<'_> {
    /// Takes `value`, or says what it should have been.
    fn set(&mut self, value: &Value) -> Result<(), &'static str> {
        match self {
            Self::Number(number) => **number = value.as_f64().ok_or("a number")?,
            Self::Count(count) => {
                **count = value.as_u64().and_then(|n| n.try_into().ok()).ok_or("a positive whole number")?;
            }
            Self::Flag(flag) => **flag = value.as_bool().ok_or("true or false")?,
            Self::Range(range) => {
                **range = read_range(value).ok_or(r#"two bounds, each a number, null, "inf" or "-inf""#)?;
            }
            Self::Precision(precision) => {
                **precision = match value.as_str() {
                    Some("f32") => Precision::F32,
                    Some("f64") => Precision::F64,
                    _ => return Err(r#""f32" or "f64""#),
                };
            }
        }
        Ok(())
    }
}

/// JSON has no infinity, so an open end is null or a string.
fn read_range(value: &Value) -> Option<[f64; 2]> {
    let bound = |value: &Value, open_end: f64| match value.as_str() {
        Some("inf") => Some(f64::INFINITY),
        Some("-inf") => Some(f64::NEG_INFINITY),
        _ if value.is_null() => Some(open_end),
        _ => value.as_f64(),
    };
    let [least, greatest] = value.as_array()?.as_slice() else { return None };
    Some([bound(least, f64::NEG_INFINITY)?, bound(greatest, f64::INFINITY)?])
}
