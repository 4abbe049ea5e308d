//! Changing the training environments between rounds, and putting them back after a round that failed.

use surefoot_base::{Result, Watch};

use super::Agent;

impl Agent {
    /// Lets `change` act on the environments between iterations, and keeps what it does through any rollback.
    pub fn change_envs<T>(&mut self, watch: &dyn Watch, change: impl FnOnce() -> T) -> Result<T> {
        self.return_to_boundary(watch)?;
        let result = change();
        if let Some(store) = &mut self.folder {
            (store.envs, store.unsaved) = (self.collector.state(watch)?, true);
        }
        Ok(result)
    }

    /// Keeps `changes`, the source's record of what the user has changed in the environments, in the checkpoint.
    ///
    /// Scores on another task do not compare, so if they differ from the last ones, the best score starts anew.
    pub fn set_task(&mut self, changes: Vec<u8>) {
        if *self.learner.task != *changes {
            // The last best policy stays until the next evaluation replaces it.
            (self.learner.task, self.learner.progress.best_return) = (changes.into(), None);
            self.folder.iter_mut().for_each(|store| store.unsaved = true);
        }
    }

    /// Gives up the episodes under way, as it has to when something else has stepped the environments.
    pub fn abandon_episodes(&mut self, watch: &dyn Watch) -> Result<()> {
        self.return_to_boundary(watch)?;
        self.collector.abandon_episodes(watch)?;
        self.change_envs(watch, || ())
    }

    /// Puts the environments back where the last whole round left them, so that a failed one leaves no trace.
    pub(super) fn return_to_boundary(&mut self, watch: &dyn Watch) -> Result<()> {
        if let Some(store) = self.folder.as_mut().filter(|store| store.are_envs_ahead) {
            self.collector.restore(&store.envs, watch)?;
            store.are_envs_ahead = false;
        }
        Ok(())
    }
}
