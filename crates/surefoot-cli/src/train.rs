//! `surefoot train` and `surefoot resume`

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{HumanCount, ProgressDrawTarget};
use serde_json::json;
use surefoot::run::{Group, POLICY_FILE, Progress, REPORT_FILE, new_folder, parse_seeds};
use surefoot::settings::{Choice, ConfigFile};
use surefoot::{Agent, Algorithm, EnvName, Environment, Error, Result, Resumable};

use crate::Host;
use crate::arguments::{EnvKwargs, count};
use crate::follow_up::FollowUp;
use crate::output::{Output, tell};
use crate::settings::SettingFlags;

/// How often a log file, which can show no bar, gets a line.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Train {
    /// Such as trpo or ppo; `surefoot list` has them all
    algorithm: String,
    /// A built-in environment, or with the Python package any Gymnasium id
    env: String,
    /// Environment steps in all, such as 1000000, 1e6 or 1M [default: 500k, or 2M from pixels]
    #[arg(long, value_parser = count)]
    steps: Option<u64>,
    /// One run for each of these seeds, such as 0-9 or 1,4,7, side by side
    #[arg(long, conflicts_with = "seed")]
    seeds: Option<String>,
    /// A TOML file of settings, such as a run's config.toml; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    kwargs: EnvKwargs,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Train {
    pub fn run(self, host: Host) -> Result<Output> {
        let (algorithm, seeds) =
            (Algorithm::find(&self.algorithm)?, self.seeds.as_deref().map(parse_seeds).transpose()?);
        let mut config =
            self.config.as_deref().map(ConfigFile::read_for_new_run).transpose()?.unwrap_or_default();
        if let Some(other) = config.algorithm.filter(|&other| other != algorithm) {
            return Err(Error::Invalid(format!(
                "the config file is for {}, not {}",
                other.name(),
                algorithm.name()
            )));
        }
        let file_env = config.env.get_or_insert_with(|| self.env.clone());
        if *file_env != self.env && !config.env_kwargs.is_empty() {
            tell(format_args!(
                "The config file's env_kwargs are for {file_env}, so {} does not get them.",
                self.env
            ));
        }
        let name = self.kwargs.extend(EnvName::choose(Some(self.env), config.env_name())?);
        let env = (host.environment)(&name)?;
        config.settings.extend(self.settings.0);
        let mut settings = env.settings(algorithm, &config.settings)?;
        let steps = self.steps.or(config.steps).unwrap_or(settings.usual_steps());
        let unnamed = settings.out.is_none().then(|| new_folder(algorithm.name(), &name.name)).transpose()?;
        settings.out = settings.out.or(unnamed.clone());
        // It was made a moment ago, and holds no run.
        let discard = |_: &Error| drop(unnamed.as_ref().map(std::fs::remove_dir_all));
        if let Some((seeds, out)) = seeds.zip(settings.out.as_deref()) {
            let group = Group::create(out, &env, &settings, &seeds, steps).inspect_err(discard)?;
            return crate::seeds::run(&group, &name, &env, None, host);
        }
        let agent =
            Agent::with_code(env.clone(), settings, host.code.clone(), host.watch).inspect_err(discard)?;
        learn(agent, &name, &env, steps, host)
    }
}

#[derive(Args)]
pub struct Resume {
    /// The run folder, or that of a group of seeds
    folder: PathBuf,
    /// The run's new total of steps; by default the total that it had
    #[arg(long, value_parser = count)]
    steps: Option<u64>,
    /// The environment, if the folder may not name it
    #[arg(long)]
    env: Option<String>,
    #[command(flatten)]
    kwargs: EnvKwargs,
}

impl Resume {
    pub fn run(self, host: Host) -> Result<Output> {
        if let Some(group) = Group::open(&self.folder)? {
            let name = self.kwargs.extend(EnvName::choose(self.env, group.config().env_name())?);
            return crate::seeds::run(&group, &name, &(host.environment)(&name)?, self.steps, host);
        }
        let run = Resumable::open(&self.folder)?;
        let name = self.kwargs.extend(run.env_name(self.env)?);
        let env = (host.environment)(&name)?;
        let agent = run.resume(env.clone(), host.code.clone(), host.watch)?;
        let total = self.steps.or(agent.budget()).unwrap_or(agent.steps());
        learn(agent, &name, &env, total, host)
    }
}

fn learn(mut agent: Agent, name: &EnvName, env: &Environment, total: u64, host: Host) -> Result<Output> {
    agent.take_notices().iter().for_each(tell);
    let progress = Progress::new(ProgressDrawTarget::stderr(), agent.steps(), total);
    let mut next_line = (!std::io::stderr().is_terminal()).then(|| Instant::now() + LINE_INTERVAL);
    let outcome = agent.learn_until(total, &progress.beside(host.watch), |record| {
        progress.show(record);
        if let Some(due) = next_line.as_mut().filter(|due| Instant::now() >= **due) {
            *due = Instant::now() + LINE_INTERVAL;
            tell(format_args!(
                "{} of {} steps, return {}",
                HumanCount(record.steps),
                HumanCount(total),
                score(record.episode_return)
            ));
        }
        ControlFlow::Continue(())
    });
    drop(progress);
    agent.take_notices().iter().for_each(tell);
    let folder = agent.settings().out.clone().unwrap_or_default();
    if matches!(outcome, Err(Error::Interrupted | Error::Env(_))) {
        tell(format_args!(
            "Saved at {} steps. To go on: {}",
            HumanCount(agent.steps()),
            FollowUp::new("resume", &folder).on(name, env, env.0.name())
        ));
    }
    outcome?;
    let last = agent.history().last().cloned().unwrap_or_default();
    let findings = agent.saved_report().map_or(&[][..], |report| &report.groups[0].runs[0].findings);
    let text = format!(
        "Trained for {} steps in {:.2} s. Mean return of the last episodes: {}\n{}The policy is {}\nThe report is {}\nTo score it: {}",
        HumanCount(last.steps),
        last.seconds,
        score(last.episode_return),
        findings.iter().map(|finding| format!("{finding}\n")).collect::<String>(),
        folder.join(POLICY_FILE).display(),
        folder.join(REPORT_FILE).display(),
        FollowUp::new("eval", &folder).on(name, env, agent.policy().env().cloned()),
    );
    let (out, policy) = (folder.display().to_string(), folder.join(POLICY_FILE).display().to_string());
    let json = json!({"steps": last.steps, "seconds": last.seconds, "episode_return": last.episode_return, "out": out, "policy": policy, "findings": findings});
    Ok(Output::new(text, json))
}

fn score(mean: Option<f64>) -> String {
    mean.map_or("none has ended".into(), |mean| format!("{mean:.2}"))
}
