//! What a rule works on: one batch, the policy's parameters, and gradients and measurements of the surrogate.

use rand::seq::SliceRandom;
use surefoot_base::{Result, refuse};
use surefoot_env::Rng;
use surefoot_nn::{Buffer, Passes, Team, clip_factor, vector};

use super::bonuses::BonusWeights;
use super::context::{Context, StepOptions, Trainable, UpdateState};
use super::fisher::Fisher;
use super::objective::{Objective, Unclipped};
use super::surrogate::{Score, Scratch, Surrogate};
use super::threads::Sharing;
use super::value_loss::ValueLoss;
use crate::estimate::{Sequences, ValueNetwork};
use crate::policy::Policy;

/// The optimisation problem of one iteration. A state is named by its row in the batch.
pub struct Problem<'a> {
    team: Team<'a>,
    policy: &'a mut Policy,
    passes: &'a mut Passes<Scratch>,
    /// The value loss, if the critic takes its steps together with the policy, and its network unless the two share one.
    value_loss: Option<ValueLoss>,
    critic: Option<(&'a mut ValueNetwork, &'a mut Passes)>,
    state: &'a mut UpdateState,
    rng: &'a mut Rng,
    options: StepOptions,
    bonuses: BonusWeights,
    context: Context<'a>,
    /// The sequences in the order of the last shuffle.
    order: Option<Sequences>,
    /// The factor on the gradients of a step that is due. It is taken along with the next gradient, so that the
    /// policy's thread and the critic's meet only once per minibatch.
    due_step: Option<f32>,
    /// The sum of the lengths of the gradients that were followed, and their number.
    followed: (f64, u32),
}

/// The last gradient that a [`Problem`] has computed, ready for [`Problem::step`].
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub struct Gradient {
    /// Its length, the critic's part included.
    pub norm: f64,
    /// The mean KL(π_old‖π) in its states, if [`Objective::needs_kl`], and else 0.
    pub kl: f64,
}

impl<'a> Problem<'a> {
    /// With `joint`, the weight of the value loss and memory for it, steps also train the critic.
    pub(super) fn new(
        team: Team<'a>,
        passes: &'a mut Passes<Scratch>,
        Trainable { policy, critic, state, rng }: Trainable<'a>,
        joint: Option<(f32, &'a mut Passes)>,
        options: StepOptions,
        context: Context<'a>,
    ) -> Self {
        let joint = critic.zip(joint);
        Self {
            value_loss: joint
                .as_ref()
                .map(|(critic, (weight, _))| ValueLoss { scale: critic.scale, weight: *weight }),
            critic: joint.and_then(|(critic, (_, passes))| Some((critic.network.as_mut()?, passes))),
            bonuses: options.bonuses.weights(context.samples, &policy.layout, context.progress),
            order: None,
            due_step: None,
            followed: (0.0, 0),
            team,
            policy,
            passes,
            state,
            rng,
            options,
            context,
        }
    }

    /// Every state of the batch.
    pub fn states(&self) -> &'a [u32] {
        &self.context.samples.states
    }

    /// The states in a new random order, cut into minibatches of at most `batch_size`.
    pub fn shuffled_minibatches(&mut self) -> Vec<Vec<u32>> {
        let Context { samples, batch_size, .. } = self.context;
        self.order.get_or_insert_with(|| samples.sequences.clone()).shuffled_minibatches(batch_size, self.rng)
    }

    /// `count` states at random, or all if there are no more.
    pub fn sample_states(&mut self, count: usize) -> Vec<u32> {
        let mut states = self.states().to_vec();
        if count < states.len() {
            states = states.partial_shuffle(self.rng, count).0.to_vec();
        }
        states.sort_unstable();
        states
    }

    /// How far the run's schedules have come: 0 at their start, and 1 at their end.
    pub fn progress(&self) -> f64 {
        self.context.progress
    }

    /// A number that the rule has set, in this update or an earlier one. Checkpoints keep it.
    pub fn variable(&self, name: &str) -> Option<f64> {
        self.state.variables.get(name).copied()
    }

    /// Sets a [`Problem::variable`]. A value that is not finite clears it.
    pub fn set_variable(&mut self, name: &str, value: f64) {
        self.state.variables.insert(name.into(), value);
        self.state.variables.retain(|_, value| value.is_finite());
    }

    /// The gradient of the surrogate with this `objective` in some `states`, and of the value loss there.
    pub fn gradient(&mut self, objective: impl Objective, states: &[u32]) -> Result<Gradient> {
        self.context.watch.check()?;
        let rows = self.context.samples.targets.len();
        if states.is_empty() || states.iter().any(|&state| state as usize >= rows) {
            refuse!("a gradient needs at least one state, and only those of the batch");
        }
        Ok(self.step_and_differentiate(objective, Some(states), 1.0))
    }

    /// The estimate of ∇J from the whole batch: a sum over each episode if episodes are whole, and else a mean.
    pub fn policy_gradient(&mut self) -> Result<Gradient> {
        self.context.watch.check()?;
        Ok(self.step_and_differentiate(Unclipped, Some(self.states()), self.context.samples.gradient_scale))
    }

    /// One step of the run's optimiser along the last `gradient`, cut to `max_grad_norm`. It is skipped if that is not finite.
    pub fn step(&mut self, gradient: Gradient) {
        self.take_due_step();
        self.due_step = clip_factor(gradient.norm, self.options.max_grad_norm);
        self.followed = (self.followed.0 + gradient.norm, self.followed.1 + 1);
    }

    /// The surrogate on the whole batch and its gradient, for a rule that moves the parameters itself.
    pub fn surrogate_gradient(&mut self, objective: impl Objective) -> (f64, Buffer) {
        self.take_due_step();
        let (surrogate, states) = (self.surrogate(objective), self.states());
        let score = surrogate.differentiate(&mut self.team, self.passes, self.policy, states, -1.0);
        (score.objective, Buffer::from_slice(self.passes.gradient()))
    }

    /// The Fisher matrix of the policy that collected the batch, in some `states`. The policy must not have moved.
    pub fn fisher<'b>(&'b mut self, states: &'b [u32]) -> Fisher<'b> {
        self.take_due_step();
        Fisher::new(
            self.team.reborrow(),
            self.passes,
            self.policy,
            self.context.samples,
            states,
            self.context.watch,
        )
    }

    /// The score on the whole batch, and the largest change in the log-probability of any discrete action there.
    pub fn measure(&mut self, objective: impl Objective) -> Result<(Score, f64)> {
        self.context.watch.check()?;
        self.take_due_step();
        let (surrogate, states) = (self.surrogate(objective), self.states());
        Ok(surrogate.measure(&mut self.team, self.passes, self.policy, states))
    }

    /// The mean KL(π_old‖π) in up to 256 evenly spaced states.
    pub fn probe_kl(&mut self) -> f64 {
        self.take_due_step();
        Surrogate::plain(self.context.samples).probe_kl(&mut self.team, self.passes, self.policy)
    }

    /// The policy's parameters as one flat vector, which may hold zeros as padding.
    pub fn parameters(&mut self) -> &[f32] {
        self.take_due_step();
        self.policy.model.parameters()
    }

    /// Lets `change` rewrite the [`Problem::parameters`]. The padding has to stay zero.
    pub fn edit_parameters(&mut self, mut change: impl FnMut(&mut [f32])) {
        self.take_due_step();
        self.policy.model.edit(&mut change);
    }

    /// Ends the update, and gives the mean length of the gradients that were followed.
    pub(crate) fn finish(mut self) -> Option<f64> {
        self.take_due_step();
        let (sum, count) = self.followed;
        (count > 0).then(|| sum / f64::from(count))
    }

    fn surrogate<O: Objective>(&self, objective: O) -> Surrogate<'a, O> {
        Surrogate { objective, samples: self.context.samples, bonuses: self.bonuses, value_loss: None }
    }

    fn take_due_step(&mut self) {
        if self.due_step.is_some() {
            let _ = self.step_and_differentiate(Unclipped, None, 1.0);
        }
    }

    /// Takes the step that is due, and then computes the gradients in `states`, with the policy's times `scale`.
    fn step_and_differentiate(
        &mut self,
        objective: impl Objective,
        states: Option<&[u32]>,
        scale: f32,
    ) -> Gradient {
        let Context { samples, progress, batch_size, .. } = self.context;
        let [rate, critic_rate] = [self.options.learning_rate, self.options.critic_learning_rate]
            .map(|rate| rate.at(progress) as f32);
        let shared_value_loss = self.value_loss.filter(|_| self.critic.is_none());
        let surrogate = Surrogate { value_loss: shared_value_loss, ..self.surrogate(objective) };
        let Self { team, policy, passes, critic, value_loss, state, due_step, .. } = self;
        let (factor, critic_model) = (due_step.take(), critic.as_ref().map(|(network, _)| &*network.model));
        let ((square, kl), critic_square) =
            Sharing::for_gradients(&*policy.model, critic_model, batch_size, samples.states.len()).run(
                team,
                |team| {
                    factor.inspect(|&factor| {
                        state.optimizer.step(team, &mut *policy.model, passes.gradient(), factor, rate)
                    });
                    let Some(states) = states else { return (0.0, 0.0) };
                    let kl = surrogate.differentiate(team, passes, policy, states, scale).kl;
                    (vector::dot(passes.gradient(), passes.gradient()), kl)
                },
                |team| {
                    let Some(((network, passes), loss)) = critic.as_mut().zip(*value_loss) else {
                        return 0.0;
                    };
                    factor.inspect(|&factor| network.step(team, passes.gradient(), factor, critic_rate));
                    states.map_or(0.0, |states| {
                        loss.differentiate(team, passes, &*network.model, samples, states)
                    })
                },
            );
        Gradient { norm: (square + critic_square).sqrt(), kl }
    }
}
