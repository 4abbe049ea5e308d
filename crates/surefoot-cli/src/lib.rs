//! The `surefoot` command. The cargo binary and the Python entry point both run this one implementation.

mod analyze;
mod arguments;
mod check;
mod eval;
mod export;
mod follow_up;
mod list;
mod output;
mod report;
mod seeds;
mod settings;
mod train;
mod tune;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};
use output::Output;
use serde_json::Value;
use surefoot::{EnvName, Environment, Error, Result, UserCode, Watch};

/// Takes the keywords of Python's `surefoot.tune`, and gives its result as text and as JSON.
pub type Tuner<'a> = &'a dyn Fn(&Value) -> Result<(String, Value)>;

/// What the program around the command provides.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// Makes an environment from its name.
    pub environment: &'a dyn Fn(&EnvName) -> Result<Environment>,
    /// What the setting `device` needs, if the host has it.
    pub code: &'a UserCode,
    /// The search behind `tune`, likewise.
    pub tune: Option<Tuner<'a>>,
    /// Says when the user has asked to stop.
    pub watch: &'a dyn Watch,
}

const EXAMPLES: &str = "\
Examples:
  surefoot train trpo CartPole-v1
  surefoot train ppo Pendulum-v1 --steps 1M --gamma 0.95 --out runs/swing
  surefoot play runs/swing --video swing.gif
  surefoot train trpo Pendulum-v1 --seeds 0-9 --out runs/trpo
  surefoot report runs/swing runs/trpo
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
    /// Film a policy
    Play(eval::Play),
    /// Compare and diagnose runs, here and in one HTML file
    Report(report::ReportCommand),
    /// Write a policy as an ONNX graph, from raw observation to ready action
    Export(export::Export),
    /// Look for the usual mistakes in an environment; the exit code is 1 if there is one
    Check(check::Check),
    /// Search for better settings with Optuna, and test the winner on fresh seeds
    Tune(tune::Tune),
    /// Measure each gradient estimator against the exact gradient of a finite MDP
    Analyze(analyze::Analyze),
    /// List the algorithms, the built-in environments or the settings
    List(list::List),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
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
        Command::Play(play) => play.run(host),
        Command::Report(report) => report.run(),
        Command::Export(export) => export.run(),
        Command::Check(check) => check.run(host),
        Command::Tune(tune) => tune.run(host),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Analyze(analyze) => analyze.run(host),
        Command::List(list) => Ok(list.run()),
    };
    match outcome.and_then(|output| output.print(cli.json).map(|()| output.failed)) {
        Ok(failed) => failed.into(),
        Err(Error::Interrupted) => 130,
        Err(error) => {
            output::tell(format_args!("error: {error}"));
            if matches!(error, Error::Invalid(_) | Error::WrongType(_)) { 2 } else { 1 }
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Output {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "surefoot", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Output::new(script.clone(), serde_json::json!({"script": script}))
}
