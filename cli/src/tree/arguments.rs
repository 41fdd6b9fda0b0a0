//! The options of `popmeter tree`.

use std::path::PathBuf;

use popmeter_metrics::Metric;

const EXAMPLES: &str = "\
Examples:
  popmeter tree DIR                              time over the call tree
  popmeter tree --metrics DIR                    what else there is to show
  popmeter tree --metric comp --flat DIR         the functions that compute most
  popmeter tree -m mpi --system -f solve DIR     each rank's MPI time in solve
  popmeter tree -m visits --csv DIR > calls.csv";

/// The default of `--threshold` for call paths and regions in text, in percent.
const DEFAULT_THRESHOLD: f64 = 1.0;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct TreeArgs {
    /// The metric to show
    #[arg(short, long, value_name = "NAME", default_value = Metric::Time.name())]
    pub metric: String,
    /// List regions, wherever they were called, instead of call paths
    #[arg(long, group = "view")]
    pub flat: bool,
    /// Show hosts, ranks and threads instead of call paths
    #[arg(long, group = "view")]
    pub system: bool,
    /// Show the profile's metrics with their totals
    #[arg(long, group = "view", conflicts_with = "metric")]
    pub metrics: bool,
    /// Show each value with all that is below it [default, except with --flat]
    #[arg(short, long)]
    pub inclusive: bool,
    /// Show each value without what is below it
    #[arg(short, long, conflicts_with = "inclusive")]
    pub exclusive: bool,
    /// Fold what has less than this share of the total into its parent [default: 1 for call paths and regions in text,
    /// else 0]
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage, conflicts_with = "metrics")]
    pub threshold: Option<f64>,
    /// Fold what lies more levels than this below the root
    #[arg(short, long, value_name = "LEVELS", conflicts_with = "flat")]
    pub depth: Option<usize>,
    /// Count only this function and all it calls; may be repeated
    #[arg(short, long, value_name = "NAME")]
    pub focus: Vec<String>,
    /// Print CSV, with both values of each line in full
    #[arg(long)]
    pub csv: bool,
    /// An output directory, an experiment directory or a .cubex file
    #[arg(value_name = "PROFILE")]
    pub path: PathBuf,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100, such as 0.5")
}

impl TreeArgs {
    pub fn is_exclusive(&self) -> bool {
        self.exclusive || (self.flat && !self.inclusive)
    }

    /// The share of the total, in percent, under which a line is folded.
    pub fn threshold(&self) -> f64 {
        self.threshold.unwrap_or(if self.csv || self.system || self.metrics { 0.0 } else { DEFAULT_THRESHOLD })
    }
}
