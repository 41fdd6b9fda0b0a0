//! Copies one of popmeter's profiles with up to 10% of noise on each value, for the benchmark of the explorer. Usage:
//! `noisy_profile FROM TO`.
//!
//! The rows of a synthetic profile repeat, and so take next to no room in a page. Those of a measured one do not.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;

use popmeter_cube::{Row, Writer};
use popmeter_pop::Profile;
use popmeter_pop::convention::{REPLAY_MEMBER, SLICES_MEMBER};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [from, to] = &arguments[..] else { return Err("give FROM TO".into()) };
    let profile = Profile::open(from)?;
    let noise = ahash::RandomState::with_seeds(1, 2, 3, 4);
    let anchor = profile.anchor();
    let mut writer = Writer::new(BufWriter::new(File::create_new(to)?));
    for metric in 0..anchor.metrics.len() {
        // The metrics of one tree share their noise, so that each still includes its children.
        let root = std::iter::successors(Some(metric), |&metric| anchor.metrics[metric].parent).last();
        for cnode in 0..anchor.cnodes.len() {
            let Some(row) = profile.row(metric, cnode)? else { continue };
            let factor = |location: usize| 0.9 + 0.2 * noise.hash_one((root, cnode, location)) as f64 / u64::MAX as f64;
            let values = row.reals().enumerate().map(|(location, value)| value * factor(location));
            let row = match row {
                Row::Real(_) => Row::Real(values.collect()),
                Row::Count(_) => Row::Count(values.map(|value| value as u64).collect()),
            };
            writer.row(anchor, metric, cnode, &row)?;
        }
    }
    for name in [REPLAY_MEMBER, SLICES_MEMBER] {
        if let Some(bytes) = profile.member(name)? {
            writer.text(name, bytes.len() as u64, str::from_utf8(&bytes)?)?;
        }
    }
    writer.finish(anchor)?;
    Ok(())
}
