//! One update: the rule improves the policy, and the critic learns its targets.

use std::sync::Arc;

use surefoot_base::Result;
use surefoot_env::random::{self, RngExt};
use surefoot_nn::Team;

use super::context::{Context, StepOptions, Trainable, UpdateBuffers};
use super::critic_fit::CriticFit;
use super::problem::Problem;
use super::rule::{UpdateRule, UpdateStats};
use super::threads::Sharing;
use super::value_loss::ValueLoss;
use crate::estimate::{Critic, Samples};

pub(crate) struct Updater {
    pub rule: Arc<dyn UpdateRule>,
    pub steps: StepOptions,
    pub batch_size: usize,
    pub critic: CriticTraining,
}

/// How the critic learns, if there is one.
#[derive(Clone, Copy)]
pub(crate) enum CriticTraining {
    /// In the rule's own steps, with this weight on its loss.
    Joint { weight: f32 },
    /// In epochs of its own.
    Apart { epochs: usize },
}

impl Updater {
    pub fn update(
        &self,
        team: &mut Team,
        buffers: &mut UpdateBuffers,
        mut trainable: Trainable,
        context: Context,
    ) -> Result<UpdateStats> {
        let Context { samples, batch_size, .. } = context;
        hold_inputs(&trainable, Some(samples));
        let mut rng = random::stream(trainable.rng.random());
        let Trainable { policy, critic, state, rng: policy_rng } = &mut trainable;
        let stats = match (self.critic, critic.as_deref_mut()) {
            (CriticTraining::Apart { epochs }, Some(Critic { network: Some(network), scale, .. })) => {
                let (loss, UpdateBuffers { policy: passes, critic: critic_passes }) =
                    (ValueLoss { scale: *scale, weight: 1.0 }, buffers);
                let (stats, fitted) = Sharing::for_critic_epochs(&*network.model, batch_size).run(
                    team,
                    |team| {
                        let trainable = Trainable { policy, critic: None, state, rng: policy_rng };
                        self.apply_rule(Problem::new(
                            team.reborrow(),
                            passes,
                            trainable,
                            None,
                            self.steps,
                            context,
                        ))
                    },
                    |team| {
                        CriticFit { loss, epochs, steps: self.steps }.run(
                            team,
                            critic_passes,
                            network,
                            &mut rng,
                            context,
                        )
                    },
                );
                fitted.and(stats)
            }
            (_, critic) => self.apply_rule(self.problem(
                team,
                buffers,
                Trainable { policy, critic, state, rng: policy_rng },
                context,
            )),
        };
        hold_inputs(&trainable, None);
        stats
    }

    /// The problem of the policy, and of the critic if the two take their steps together.
    pub fn problem<'a>(
        &self,
        team: &'a mut Team,
        buffers: &'a mut UpdateBuffers,
        trainable: Trainable<'a>,
        context: Context<'a>,
    ) -> Problem<'a> {
        let joint = match self.critic {
            CriticTraining::Joint { weight } => Some((weight, &mut buffers.critic)),
            CriticTraining::Apart { .. } => None,
        };
        Problem::new(team.reborrow(), &mut buffers.policy, trainable, joint, self.steps, context)
    }

    fn apply_rule(&self, mut problem: Problem) -> Result<UpdateStats> {
        // Short whole episodes can leave a vine without a single branch.
        if problem.states().is_empty() {
            return Ok(UpdateStats { kl: Some(0.0), ..UpdateStats::default() });
        }
        let stats = self.rule.update(&mut problem)?;
        let mean_gradient_norm = problem.finish();
        Ok(UpdateStats { gradient_norm: stats.gradient_norm.or(mean_gradient_norm), ..stats })
    }
}

/// Lets a device keep the inputs of `samples` between passes, or lets them go.
fn hold_inputs(Trainable { policy, critic, .. }: &Trainable, samples: Option<&Samples>) {
    policy.model.hold(samples.map(|samples| samples.inputs.view()));
    critic
        .as_deref()
        .and_then(Critic::model)
        .inspect(|model| model.hold(samples.map(Samples::critic_inputs)));
}
