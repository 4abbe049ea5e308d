//! Settings by name and from files.

use serde_json::{Value, json};
use surefoot::settings::{Choice, ConfigFile, parse_count};
use surefoot::{Algorithm, Environment, Settings};

use crate::{assert_refused, try_agent};

fn resolve(algorithm: Algorithm, overrides: Value) -> surefoot::Result<Settings> {
    Settings::resolve(algorithm, overrides.as_object().unwrap())
}

#[test]
fn mistakes_are_named() {
    let mistakes = [
        (Algorithm::Ppo, json!({"learning_rte": 0.1}), "did you mean `learning_rate`"),
        (Algorithm::Ppo, json!({"gamma": 1.5}), "gamma must be a number from 0 to 1, not 1.5"),
        (Algorithm::Ppo, json!({"gamma": "NaN"}), "gamma must be"),
        (Algorithm::Ppo, json!({"n_envs": 2.5}), "whole number"),
        (Algorithm::Ppo, json!({"net_arch": [64, 0]}), "from 1 to 65536"),
        (Algorithm::Ppo, json!({"activation": "swish"}), "one of tanh, relu, elu"),
        (Algorithm::Trpo, json!({"clip_range": 0.1}), "clip_range has no effect on trpo"),
        (Algorithm::Ppo, json!({"cg_damping": 0.1}), "only for the natural and trust_region updates"),
        (Algorithm::Reinforce, json!({"n_steps": 10}), "n_steps has no effect"),
        (Algorithm::Reinforce, json!({"n_episodes": null}), "needs whole episodes"),
        (Algorithm::Trpo, json!({"sampling": "vine", "target": "trajectory"}), "vine values an action"),
        (Algorithm::A3c, json!({"update": "clipped"}), "asynchronous"),
    ];
    for (algorithm, overrides, words) in mistakes {
        assert_refused(resolve(algorithm, overrides), words);
    }
}

#[test]
fn what_does_not_fit_the_environment_or_the_memory_is_refused_at_once() {
    let mistakes = [
        (json!({"policy": "tabular"}), "needs discrete observations"),
        (json!({"sampling": "vine", "vine_proposal": "uniform"}), "cannot cover a Gaussian"),
        (json!({"sampling": "vine", "vine_estimator": "all_actions"}), "needs a Discrete action space"),
        (json!({"n_envs": 1_000_000, "n_steps": 1_000_000}), "the limit is 16 GB"),
        (json!({"net_arch": [65536, 65536]}), "the limits are"),
        (json!({"features": "tiles", "n_tiles": 65536}), "the limits are"),
    ];
    for (overrides, words) in mistakes {
        assert_refused(
            try_agent(Algorithm::Trpo, &Environment::builtin("Pendulum-v1").unwrap(), overrides),
            words,
        );
    }
}

#[test]
fn every_algorithms_settings_survive_a_config_file() {
    for &(_, algorithm) in Algorithm::ALL {
        let settings = Settings::new(algorithm);
        let file = ConfigFile {
            algorithm: Some(algorithm),
            settings: settings.to_overrides(),
            ..ConfigFile::default()
        };
        let read = ConfigFile::parse(&file.to_text()).unwrap();
        assert_eq!(Settings::resolve(read.algorithm.unwrap(), &read.settings).unwrap(), settings);
    }
}

#[test]
fn an_environments_options_survive_a_config_file() {
    let env_kwargs =
        json!({"mode": "none", "render_mode": null, "range": [0.5, null], "nested": {"size": 3}});
    let file = ConfigFile { env_kwargs: env_kwargs.as_object().unwrap().clone(), ..ConfigFile::default() };
    assert_eq!(ConfigFile::parse(&file.to_text()).unwrap(), file);
}

#[test]
fn config_files_read_as_people_save_them() {
    let file = ConfigFile::parse(
        "\u{feff}# mine\r\ngamma = 1\r\nn_envs = 4.0\r\nsteps = \"1.5M\"\r\n[env_kwargs]\r\nsize = 3\r\n",
    )
    .unwrap();
    let settings = Settings::resolve(Algorithm::Ppo, &file.settings).unwrap();
    assert_eq!(
        (settings.gamma, settings.n_envs, file.steps, &file.env_kwargs["size"]),
        (1.0, 4, Some(1_500_000), &json!(3))
    );
}

#[test]
fn counts_are_read_in_every_usual_spelling() {
    for text in ["1000000", "1_000_000", "1e6", "1M", "1000k", "0.001B"] {
        assert_eq!(parse_count(text), Some(1_000_000), "{text}");
    }
    for text in ["", "-1", "1.5", "M", "1e30", "nan", "1,000"] {
        assert_eq!(parse_count(text), None, "{text}");
    }
}

#[test]
fn a_far_horizon_gets_longer_rollouts_and_more_damping() {
    let shape = |overrides: serde_json::Value| {
        let settings = surefoot::Settings::resolve(Algorithm::Trpo, overrides.as_object().unwrap()).unwrap();
        (settings.n_steps, settings.cg_damping)
    };
    assert_eq!([shape(json!({})), shape(json!({"gamma": 0.9}))], [(256, 0.3); 2]);
    assert_eq!(shape(json!({"gamma": 0.9999})), (1024, 2.0));
    assert_eq!(shape(json!({"gamma": 0.9999, "n_steps": 50, "cg_damping": 0.1})), (50, 0.1));
}

#[test]
fn the_normaliser_stops_moving_once_the_steps_have_shrunk_by_half() {
    let moves = |algorithm, overrides| {
        let agent = crate::trained(crate::agent(algorithm, "Pendulum-v1", overrides), 8 * 2048);
        agent.history().iter().map(|record| record.normalizer_kl.is_some()).collect::<Vec<_>>()
    };
    for algorithm in [Algorithm::Trpo, Algorithm::Ppo] {
        // The fifth batch is collected at exactly half, and is the last to be taken in.
        assert_eq!(moves(algorithm, json!({})), [false, true, true, true, true, true, false, false]);
    }
    assert!(moves(Algorithm::Trpo, json!({"kl_schedule": "constant"}))[7]);
}

#[test]
fn the_horizon_doubles_in_a_long_run_unless_gamma_is_given() {
    let doubles_at = |overrides| resolve(Algorithm::Trpo, overrides).unwrap().horizon_doubles_at;
    assert_eq!([doubles_at(json!({})), doubles_at(json!({"gamma": 0.992}))], [Some(2_000_000), None]);

    let overrides =
        json!({"gamma": 0.8, "horizon_doubles_at": 800, "gae_lambda": 1, "n_envs": 1, "n_steps": 200});
    let mut agent = crate::agent(Algorithm::Ppo, "Pendulum-v1", overrides);
    for gamma in [0.8, 0.8, 0.8, 1.0 - 0.2 / 1.5, 0.9, 0.9] {
        let batch = agent.collect(&()).unwrap();
        let (returns, rewards) = (batch.returns(), batch.rewards());
        let used = (f64::from(returns[0]) - rewards[0]) / f64::from(returns[1]);
        assert!((used - gamma).abs() < 1e-5, "{used} is not {gamma} after {} steps", agent.steps());
        agent.update(&batch, &()).unwrap();
    }
}
