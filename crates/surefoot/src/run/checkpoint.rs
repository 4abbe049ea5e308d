//! The checkpoint file: a learner, its environments, and how long the logs were.

pub(crate) mod version_1;

use serde::{Deserialize, Serialize};
use surefoot_base::{Error, Result};
use surefoot_env::random;
use surefoot_nn::{Buffer, Model, Optimizer};
use surefoot_settings::Settings;

use crate::archive::{Archive, Format};
use crate::collect::EnvState;
use crate::estimate::ValueScale;
use crate::learner::Learner;
use crate::parts::new_learner;
use crate::policy::Policy;
use crate::user_code::UserCode;

const FORMAT: Format = Format { name: "checkpoint", version: 2 };
const AVERAGES: [&str; 2] = ["mean", "square"];

#[derive(Serialize, Deserialize)]
struct Header {
    log_lengths: [u64; 2],
    /// Of the policy's optimiser and the critic's.
    optimizer_steps: [u32; 2],
    critic_scale: ValueScale,
}

pub(crate) struct Checkpoint {
    pub learner: Learner,
    pub envs: Vec<EnvState>,
    pub log_lengths: [u64; 2],
    /// Of its format. Version 1 left some of a run's state to other files.
    pub version: u64,
}

pub(crate) fn encode(learner: &Learner, envs: &[EnvState], log_lengths: [u64; 2]) -> Result<Vec<u8>> {
    let mut archive = Archive::default();
    archive.put_bytes("policy", learner.policy.to_bytes());
    learner.best.iter().for_each(|best| archive.put_bytes("best", best.to_bytes()));
    archive.put_bytes("task", learner.task.to_vec());
    let state = (&learner.progress, &learner.values.statistics, &learner.update.variables);
    archive.put_bytes("state", serde_json::to_vec(&state).map_err(Error::damaged)?);
    archive.put_bytes("observations", postcard::to_stdvec(&learner.observations).map_err(Error::damaged)?);
    archive.put_bytes("envs", postcard::to_stdvec(envs).map_err(Error::damaged)?);
    let mut optimizer_steps =
        [put_optimizer(&mut archive, "policy", &learner.update.optimizer, &*learner.policy.model), 0];
    if let Some(critic) = learner.values.critic.as_ref().and_then(|critic| critic.network.as_ref()) {
        archive.put_model("critic.", &*critic.model);
        optimizer_steps[1] = put_optimizer(&mut archive, "critic", &critic.optimizer, &*critic.model);
    }
    if let Some(baseline) = &learner.values.linear_baseline {
        archive.put_like("baseline.", &*baseline.model, baseline.model.parameters());
    }
    let critic_scale = learner.values.critic.as_ref().map_or_else(ValueScale::default, |critic| critic.scale);
    Ok(archive.write(FORMAT, &Header { log_lengths, optimizer_steps, critic_scale }))
}

fn put_optimizer(archive: &mut Archive, owner: &str, optimizer: &Optimizer, model: &dyn Model) -> u32 {
    let (steps, averages) = optimizer.state();
    for (name, average) in AVERAGES.into_iter().zip(averages) {
        // An average that is not in use counts as zeros.
        let mut flat = Buffer::from_slice(average);
        archive.put_like(&format!("{owner}_{name}."), model, flat.grow(model.parameters().len()));
    }
    steps
}

/// Reads a checkpoint of a run with these `settings`.
pub(crate) fn decode(bytes: &[u8], settings: &Settings, code: &UserCode) -> Result<Checkpoint> {
    let (archive, header): (_, Header) =
        Archive::read(FORMAT, bytes, version_1::upgrade_header).map_err(Error::damaged)?;
    let policy = Policy::from_bytes(archive.bytes("policy").map_err(Error::damaged)?, code)?;
    let mut learner = new_learner(settings, policy, code, &mut random::stream(0))?;
    learner.best = archive.bytes("best").ok().map(|best| Policy::from_bytes(best, code)).transpose()?;
    learner.task = archive.bytes("task").unwrap_or_default().into();
    let envs = fill(&mut learner, &archive, &header, settings)
        .map_err(|reason| Error::damaged(format!("it does not fit the run's settings: {reason}")))?;
    Ok(Checkpoint { learner, envs, log_lengths: header.log_lengths, version: archive.version })
}

fn fill(
    learner: &mut Learner,
    archive: &Archive,
    header: &Header,
    settings: &Settings,
) -> Result<Vec<EnvState>, String> {
    let optimizer = |owner: &str, steps: u32, model: &dyn Model| {
        let [mean, square] = AVERAGES.map(|name| archive.get_like(&format!("{owner}_{name}."), model));
        Ok::<_, String>(Optimizer::from_state(settings.optimizer, steps, [mean?, square?]))
    };
    let ((progress, statistics, variables), observations) = if archive.version == 1 {
        version_1::read_state(archive.bytes("ledger")?, &learner.policy.encoder)?
    } else {
        (
            serde_json::from_slice(archive.bytes("state")?).map_err(|error| error.to_string())?,
            postcard::from_bytes(archive.bytes("observations")?).map_err(|error| error.to_string())?,
        )
    };
    learner.update.optimizer = optimizer("policy", header.optimizer_steps[0], &*learner.policy.model)?;
    learner.values.critic.iter_mut().for_each(|critic| critic.scale = header.critic_scale);
    if let Some(critic) = learner.values.critic_network() {
        archive.fill_model("critic.", &mut *critic.model)?;
        critic.optimizer = optimizer("critic", header.optimizer_steps[1], &*critic.model)?;
    }
    if let Some(baseline) = &mut learner.values.linear_baseline {
        baseline.model.set_parameters(&archive.get_like("baseline.", &*baseline.model)?);
    }
    let envs: Vec<EnvState> =
        postcard::from_bytes(archive.bytes("envs")?).map_err(|error| error.to_string())?;
    if envs.len() != settings.n_envs {
        return Err(format!("it has {} environments, not {}", envs.len(), settings.n_envs));
    }
    let encoder = &learner.policy.encoder;
    let mut last = envs.iter().filter_map(|state| state.episode.as_ref()).map(|(_, observation)| observation);
    let fits = last.all(|observation| {
        observation.len() == encoder.raw_width() && encoder.find_fault(observation).is_none()
    });
    if !fits || observations.as_ref().is_some_and(|statistics| !statistics.fits(encoder)) {
        return Err("its observations are not the policy's".into());
    }
    (learner.progress, learner.observations) = (progress, observations);
    (learner.values.statistics, learner.update.variables) = (statistics, variables);
    Ok(envs)
}
