//! Saying in plain words what went wrong in a run.
//!
//! Most symptoms also occur in runs that do well: a solved task needs no entropy, and leaves a critic nothing to
//! explain. So a symptom is a fault only if the run has failed, and otherwise a note.

use crate::finding::{Finding, short};
use crate::gain::{START_EPISODES, Sample, no_gain};
use crate::record::{RECENT_EPISODES, Record};
use crate::statistics::mean;

/// A shorter run has not had its chance.
const MIN_RECORDS: usize = 10;

/// What the run scored at first, and how far a later mean must lie above that to be more than luck.
#[derive(Clone, Copy)]
struct Start {
    mean: f64,
    margin: f64,
}

/// `first_returns` are those of the first episodes, whose policy `was_random` unless the run fine-tunes another.
pub(crate) fn diagnose(records: &[Record], first_returns: &[f64], was_random: bool) -> Vec<Finding> {
    let Some(last) = records.last().filter(|_| records.len() >= MIN_RECORDS) else { return Vec::new() };
    let first = Sample::of(&first_returns[..first_returns.len().min(START_EPISODES)]);
    let start = (first.count >= 4.0 && last.episodes >= 2 * first.count as u64).then(|| {
        let error = first.error_against(last.episodes.min(RECENT_EPISODES as u64) as f64);
        Start { mean: first.mean, margin: 3.0 * error + 1e-6 * first.mean.abs() }
    });
    let unseen = unseen_reward(records).filter(|_| was_random);
    // A run that fell had learned before.
    let fallen = start.and_then(|start| fall(records, start));
    let failures = [fallen.or_else(|| no_gain(records, first_returns).filter(|_| was_random)), unseen];
    let mut findings: Vec<_> = failures.into_iter().flatten().collect();
    let has_failed = !findings.is_empty();
    let late = &records[records.len() * 3 / 4..];
    let symptoms =
        [collapse(late), blind_critic(records), rejection(&records[records.len() / 2..]), saturation(late)];
    findings
        .extend(symptoms.into_iter().flatten().map(|symptom| Finding { is_fault: has_failed, ..symptom }));
    findings.extend(slow_environment(records));
    findings
}

fn mean_of(records: &[Record], of: impl Fn(&Record) -> Option<f64>) -> Option<f64> {
    Some(mean(&records.iter().filter_map(of).collect::<Vec<_>>())).filter(|mean| !mean.is_nan())
}

fn fall(records: &[Record], start: Start) -> Option<Finding> {
    let scored = records.iter().filter_map(|record| Some((record.episode_return?, record.steps)));
    let ((best, at), score) = (scored.max_by(|a, b| a.0.total_cmp(&b.0))?, records.last()?.episode_return?);
    (best - start.mean > 2.0 * start.margin && best - score > 0.5 * (best - start.mean)).then(|| {
        Finding::fault(
            "fell_from_best",
            "The return fell far from its best",
            format!("It was {} at {} steps, and {} at the end.", short(best), short(at as f64), short(score)),
            "Lower learning_rate or target_kl, or raise n_steps. With eval_freq, the best policy is kept.",
        )
    })
}

fn unseen_reward(records: &[Record]) -> Option<Finding> {
    let reward = records[0].reward_min?;
    let mut returns = records.iter().filter_map(|record| record.episode_return);
    // One reward for every step still teaches, if episodes differ in length.
    let is_flat =
        returns.next().is_none_or(|first| returns.all(|other| (other - first).abs() <= 1e-9 * first.abs()));
    (is_flat && records.iter().all(|record| [record.reward_min, record.reward_max] == [Some(reward); 2]))
        .then(|| {
            Finding::fault(
                "reward_never_seen",
                "The reward was never seen",
                format!("Every step paid {}, and no episode did better than another.", short(reward)),
                "Add shaping or easier starts, or explore more with a higher ent_coef or log_std_init.",
            )
        })
}

fn collapse(late: &[Record]) -> Option<Finding> {
    let evidence = match mean_of(late, |record| record.action_std) {
        Some(std) => (std < 0.02).then(|| {
            format!(
                "The actions' standard deviation ended at {}, so the policy tries nothing new.",
                short(std)
            )
        })?,
        None => {
            mean_of(late, |record| Some(record.entropy)).filter(|&entropy| entropy < 0.02).map(|entropy| {
                format!("The entropy ended at {} nats, so the policy tries nothing new.", short(entropy))
            })?
        }
    };
    let advice = "If it could do better: raise ent_coef, or noise_bonus for continuous actions, and lower learning_rate.";
    Some(Finding::note("entropy_collapsed", "The entropy collapsed", evidence, advice))
}

fn blind_critic(records: &[Record]) -> Option<Finding> {
    let tenths = records.chunks(records.len().div_ceil(10));
    let best =
        tenths.filter_map(|tenth| mean_of(tenth, |record| record.explained_variance)).reduce(f64::max)?;
    (best < 0.1).then(|| {
        Finding::note(
            "critic_explains_nothing",
            "The critic explains nothing",
            format!("Its explained variance was {} in the best tenth of the run.", short(best)),
            "The observations may not tell how much reward is to come: add what is missing, set frame_stack, or lower gamma.",
        )
    })
}

fn rejection(later: &[Record]) -> Option<Finding> {
    // Without a gradient there was no step to reject.
    let tried = |record: &Record| {
        record.accepted.map(|accepted| f64::from(!accepted && record.line_search_steps.is_some()))
    };
    let share = mean_of(later, tried).filter(|&share| share > 0.5)?;
    Some(Finding::note(
        "steps_rejected",
        "Steps keep being rejected",
        format!("The line search refused {:.0}% of the steps in the second half of the run.", 100.0 * share),
        "Lower target_kl, or raise cg_damping, fisher_fraction or line_search_max_iter.",
    ))
}

fn saturation(late: &[Record]) -> Option<Finding> {
    let share = mean_of(late, |record| record.saturation).filter(|&share| share > 0.9)?;
    Some(Finding::note(
        "actions_at_bounds",
        "Actions are stuck at their bounds",
        format!("Late in the run, {:.0}% of the mean actions lay beyond a bound.", 100.0 * share),
        "The best actions may lie at the bounds. If they should not, lower learning_rate, or charge for large actions.",
    ))
}

fn slow_environment(records: &[Record]) -> Option<Finding> {
    // The first record also pays for setting up.
    let seconds = records.last()?.seconds - records[0].seconds;
    let share = records[1..].iter().map(|record| record.collect_seconds).sum::<f64>() / seconds;
    (share > 0.9).then(|| {
        Finding::note(
            "environment_bound",
            "The environment takes nearly all the time",
            format!("Collecting took {:.0}% of {} seconds.", 100.0 * share.min(1.0), short(seconds)),
            "Raise workers and n_envs, or use ray. More n_epochs or cg_max_steps would cost almost nothing.",
        )
    })
}
