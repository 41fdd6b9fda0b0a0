//! The options of `popmeter whatif`, and the changes that they stand for.

use std::path::PathBuf;

use popmeter_cube::Anchor;
use popmeter_pop::matches;
use popmeter_pop::units::{percent, scaled, seconds};
use popmeter_whatif::{Change, PathSet, Peers};

use crate::common::error::CommandError;
use crate::common::quantities;

const CHANGES: &str = "Changes, which may be mixed. Those with a NAME, as for popmeter report --focus, may be repeated";

const EXAMPLES: &str = "\
Examples:
  popmeter whatif DIR                                   which functions gain most, and the latency that is tolerated
  popmeter whatif --faster solve=30% DIR                solve takes 30% less time
  popmeter whatif --balance assemble DIR                all ranks and threads have the same share of assemble
  popmeter whatif --remove 'step > MPI_Barrier' DIR     without that barrier
  popmeter whatif --latency +5us --bandwidth 10GB/s DIR on another network
  popmeter whatif --faster-io 50% DIR                   file calls take half their time";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct WhatIfArgs {
    /// Print JSON, with times in seconds
    #[arg(long)]
    pub json: bool,

    /// Take a share off the time of a function or region, with all it calls but MPI; a negative one adds time
    #[arg(long, value_name = "NAME=SHARE", value_parser = name_and_share, help_heading = CHANGES)]
    faster: Vec<(String, f64)>,
    /// Leave out a function, a region or a barrier, with all it calls
    #[arg(long, value_name = "NAME", help_heading = CHANGES)]
    remove: Vec<String>,
    /// Spread a function or region evenly over all ranks, and inside parallel regions over all threads
    #[arg(long, value_name = "NAME", help_heading = CHANGES)]
    balance: Vec<String>,
    /// The same over the ranks only
    #[arg(long, value_name = "NAME", help_heading = CHANGES)]
    balance_ranks: Vec<String>,
    /// The same over each rank's threads only
    #[arg(long, value_name = "NAME", help_heading = CHANGES)]
    balance_threads: Vec<String>,
    /// Take a share off the time of all file calls, as in 50%
    #[arg(long, value_name = "SHARE", value_parser = share, allow_hyphen_values = true, help_heading = CHANGES)]
    faster_io: Option<f64>,
    /// The network's latency, as in 2us, or a change to it, as in +5us or -1us
    #[arg(long, value_name = "TIME", value_parser = latency, allow_hyphen_values = true, help_heading = CHANGES)]
    latency: Option<Change>,
    /// The network's bandwidth, as in 10GB/s or 100Gbit/s
    #[arg(long, value_name = "RATE", value_parser = quantities::network_bandwidth, help_heading = CHANGES)]
    bandwidth: Option<f64>,

    /// The output directory of a run
    #[arg(value_name = "DIR")]
    pub path: PathBuf,
}

fn share(text: &str) -> Result<f64, &'static str> {
    quantities::share(text).ok_or("it takes a percentage of at most 100, such as 30%")
}

/// A name may have `=` in it, as C++'s operators do.
fn name_and_share(text: &str) -> Result<(String, f64), &'static str> {
    let parts = text.rsplit_once('=').filter(|(name, _)| !name.trim().is_empty());
    let parsed = parts.and_then(|(name, share)| Some((name.trim().to_owned(), quantities::share(share)?)));
    parsed.ok_or("it takes a name and a percentage of at most 100, such as solve=30%")
}

fn latency(text: &str) -> Result<Change, &'static str> {
    let text = text.trim();
    let duration = |text| quantities::duration(text).filter(|&seconds| seconds <= 10.0);
    let change = match text.split_at_checked(1) {
        Some(("+", time)) => duration(time).map(Change::AddLatency),
        Some(("-", time)) => duration(time).map(|seconds| Change::AddLatency(-seconds)),
        _ => duration(text).map(Change::SetLatency),
    };
    change.ok_or("it takes a time of up to 10 s, such as 2us, +5us or -500ns")
}

/// "30.0% less", or "20.0% more" for a negative share.
fn less(share: f64) -> String {
    format!("{} {}", percent(share.abs()), if share < 0.0 { "more" } else { "less" })
}

impl WhatIfArgs {
    /// Each change, after a clause that describes it.
    pub fn changes(&self, anchor: &Anchor) -> Result<Vec<(String, Change)>, CommandError> {
        let paths = |name: &String| match matches(anchor, name) {
            Ok(named) => Ok(PathSet::with_callees(anchor, named)),
            Err(error) => Err(CommandError::new(1, format!("cannot predict for {:?}: {error}.", self.path))),
        };
        let mut changes = Vec::new();
        for (name, share) in &self.faster {
            changes.push((format!("{name} takes {} time", less(*share)), Change::Faster(paths(name)?, *share)));
        }
        for name in &self.remove {
            changes.push((format!("{name} is left out"), Change::Remove(paths(name)?)));
        }
        for (names, peers, whom) in [
            (&self.balance, Peers::Both, "all ranks and threads"),
            (&self.balance_ranks, Peers::Ranks, "the ranks"),
            (&self.balance_threads, Peers::Threads, "each rank's threads"),
        ] {
            for name in names {
                changes.push((format!("{name} is balanced over {whom}"), Change::Balance(paths(name)?, peers)));
            }
        }
        changes.extend(
            self.faster_io.map(|share| (format!("file calls take {} time", less(share)), Change::FasterFiles(share))),
        );
        changes.extend(self.latency.clone().map(|change| match change {
            Change::AddLatency(time @ ..0.0) => (format!("the latency is {} lower", seconds(-time)), change),
            Change::AddLatency(time) => (format!("the latency is {} higher", seconds(time)), change),
            Change::SetLatency(time) => (format!("the latency is {}", seconds(time)), change),
            _ => unreachable!("the option gives a latency"),
        }));
        let with_bandwidth = |rate| (format!("the bandwidth is {}", scaled(rate, "B/s")), Change::SetBandwidth(rate));
        changes.extend(self.bandwidth.map(with_bandwidth));
        Ok(changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_need_a_percent_sign_and_names_may_have_any_other() {
        assert_eq!(name_and_share("operator+= = 30 %"), Ok(("operator+=".into(), 0.3)));
        assert_eq!(name_and_share("f=-50%"), Ok(("f".into(), -0.5)));
        assert!(["f", "f=30", "=30%", "f=101%", "f=NaN%", "f=0,5%"].iter().all(|text| name_and_share(text).is_err()));
    }

    #[test]
    fn a_latency_with_a_sign_is_a_change() {
        let parsed = ["+5us", "-500 ns", "2µs", "0"].map(|text| format!("{:?}", latency(text).unwrap()));
        assert_eq!(parsed, ["AddLatency(5e-6)", "AddLatency(-5e-7)", "SetLatency(2e-6)", "SetLatency(0.0)"]);
        assert!(["5", "+", "--5us", "5%", "µs", "1e300s"].iter().all(|text| latency(text).is_err()));
    }
}
