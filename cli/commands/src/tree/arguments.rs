//! The options of `popmeter tree`.

use std::path::PathBuf;

use popmeter_metrics::Metric;

use crate::common::error::CommandError;

const EXAMPLES: &str = "\
Examples:
  popmeter tree DIR                              time over the call tree
  popmeter tree --metrics DIR                    what else there is to show
  popmeter tree --metric comp --flat DIR         the functions that compute most
  popmeter tree --metrics 'comp / visits' DIR    a metric derived from others
  popmeter tree -m mpi --system -f solve DIR     each rank's MPI time in solve
  popmeter tree -m visits --csv DIR > calls.csv";

/// The default of `--threshold` for call paths and regions in text, in percent.
const DEFAULT_THRESHOLD: f64 = 1.0;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct TreeArgs {
    /// The metric to show, or a formula such as 'comp / visits'
    #[arg(short, long, value_name = "NAME", default_value = Metric::Time.name())]
    metric: String,
    /// Show the profile's metrics with their totals, or the metric that a formula derives from them
    #[arg(long, value_name = "FORMULA", conflicts_with = "metric")]
    metrics: Option<Option<PathBuf>>,
    #[command(flatten)]
    view: TreeView,
    /// An output directory, an experiment directory or a .cubex file
    #[arg(value_name = "PROFILE", required_unless_present = "metrics")]
    path: Option<PathBuf>,
}

/// The options that choose the lines and their form.
#[derive(clap::Args, Clone)]
pub struct TreeView {
    /// List regions, wherever they were called, instead of call paths
    #[arg(long, group = "view")]
    pub flat: bool,
    /// Show hosts, ranks and threads instead of call paths
    #[arg(long, group = "view")]
    pub system: bool,
    /// Show each value with all that is below it [default, except with --flat]
    #[arg(short, long)]
    pub inclusive: bool,
    /// Show each value without what is below it
    #[arg(short, long, conflicts_with = "inclusive")]
    pub exclusive: bool,
    /// Fold what has less than this share of the total into its parent [default: 1 for call paths and regions in text,
    /// else 0]
    #[arg(short, long, value_name = "PERCENT", value_parser = percentage)]
    pub threshold: Option<f64>,
    /// Fold what lies more levels than this below the root
    #[arg(short, long, value_name = "LEVELS", conflicts_with = "flat")]
    pub depth: Option<usize>,
    /// Count only this function and all it calls; may be repeated
    #[arg(short, long, value_name = "NAME")]
    pub focus: Vec<String>,
    /// Print names whole, with their template arguments and all scopes
    #[arg(long)]
    pub full_paths: bool,
    /// Print CSV, with both values of each line in full
    #[arg(long)]
    pub csv: bool,
}

/// What the arguments ask for.
pub struct TreeRequest {
    pub path: PathBuf,
    /// The name or the formula of the metric to show. `None` for the list of all metrics.
    pub metric: Option<String>,
    pub view: TreeView,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100, such as 0.5")
}

impl TreeArgs {
    /// The word after `--metrics` is a formula if a profile is given too, and else it is the profile.
    pub fn request(&self) -> Result<TreeRequest, CommandError> {
        let usage = |message: &str| Err(CommandError::new(CommandError::USAGE, message.to_owned()));
        let (path, metric) = match (&self.path, &self.metrics) {
            (Some(path), None) => (path, Some(self.metric.clone())),
            (Some(path), Some(Some(formula))) => (path, Some(formula.to_string_lossy().into_owned())),
            (Some(path), Some(None)) | (None, Some(Some(path))) => (path, None),
            (None, _) => {
                return usage("no profile is given, so there is nothing to show. Name the directory of a run.");
            }
        };
        if metric.is_none() && (self.view.flat || self.view.system || self.view.threshold.is_some()) {
            return usage(
                "--metrics without a formula lists the metrics, so --flat, --system and --threshold do not apply. \
                 Leave them out, or give both a formula and a profile.",
            );
        }
        Ok(TreeRequest { path: path.clone(), metric, view: self.view.clone() })
    }
}

impl TreeView {
    pub fn is_exclusive(&self) -> bool {
        self.exclusive || (self.flat && !self.inclusive)
    }
}

impl TreeRequest {
    /// The share of the total, in percent, under which a line is folded.
    pub fn threshold(&self) -> f64 {
        let shows_all = self.view.csv || self.view.system || self.metric.is_none();
        self.view.threshold.unwrap_or(if shows_all { 0.0 } else { DEFAULT_THRESHOLD })
    }
}
