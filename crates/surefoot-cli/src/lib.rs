//! The `surefoot` command. The cargo binary and the Python entry point both run this one implementation.

mod analyze;
mod arguments;
mod eval;
mod list;
mod output;
mod settings;
mod train;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use surefoot::{EnvName, Environment, Error, Result, UserCode, Watch};

/// What the program around the command provides.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// Makes an environment from its name.
    pub environment: &'a dyn Fn(&EnvName) -> Result<Environment>,
    /// What the setting `device` needs, if the host has it.
    pub code: &'a UserCode,
    /// Says when the user has asked to stop.
    pub watch: &'a dyn Watch,
}

const EXAMPLES: &str = "\
Examples:
  surefoot train trpo CartPole-v1
  surefoot train ppo Pendulum-v1 --steps 1M --gamma 0.95 --out runs/swing
  surefoot eval runs/swing
  surefoot analyze mdp/OffsetChain";

/// Fast policy-gradient reinforcement learning
#[derive(Parser)]
#[command(name = "surefoot", bin_name = "surefoot", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Train a policy, and save it in a run folder
    Train(train::Train),
    /// Go on with a run from its last checkpoint
    Resume(train::Resume),
    /// Score a policy on whole episodes
    Eval(eval::Eval),
    /// Measure each gradient estimator against the exact gradient of a finite MDP
    Analyze(analyze::Analyze),
    /// List the algorithms, the built-in environments or the settings
    List(list::List),
}

/// Runs the command and returns its exit code: 0, 2 for wrong usage, 130 if interrupted, or else 1.
pub fn run(args: impl IntoIterator<Item = OsString>, host: Host) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(error) => {
            // If even this cannot be printed, there is nobody to tell.
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    let outcome = match cli.command {
        Command::Train(train) => train.run(host),
        Command::Resume(resume) => resume.run(host),
        Command::Eval(eval) => eval.run(host),
        Command::Analyze(analyze) => analyze.run(host),
        Command::List(list) => Ok(list.run()),
    };
    match outcome.and_then(|output| output.print(cli.json)) {
        Ok(()) => 0,
        Err(Error::Interrupted) => 130,
        Err(error) => {
            output::tell(format_args!("error: {error}"));
            if matches!(error, Error::Invalid(_) | Error::WrongType(_)) { 2 } else { 1 }
        }
    }
}
