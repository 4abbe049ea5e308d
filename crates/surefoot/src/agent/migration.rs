//! Taking into a checkpoint of format version 1 what its run folder kept elsewhere.

use std::path::Path;

use crate::error::Result;
use crate::policy::Policy;
use crate::run::BEST_POLICY_FILE;
use crate::run::checkpoint::Checkpoint;
use crate::schedule::Span;
use crate::settings::Settings;
use crate::user_code::UserCode;

pub(super) fn upgrade_run(
    checkpoint: &mut Checkpoint,
    settings: &mut Settings,
    budget: Option<u64>,
    folder: &Path,
    code: &UserCode,
) -> Result<()> {
    if !checkpoint.is_version_1 {
        return Ok(());
    }
    let learner = &mut checkpoint.learner;
    if learner.ledger.best_return.is_some() {
        learner.best = Some(Policy::load_with(&folder.join(BEST_POLICY_FILE), code)?);
    }
    // That version wrote its first budget as `schedule_steps`. Only the user can have set one beyond the budget.
    if let Some(end) = settings.schedule_steps.take_if(|&mut steps| Some(steps) <= budget) {
        learner.ledger.span = Span { start: 0, end };
    }
    Ok(())
}
