//! Finds the part of the run in which a loss occurs, from the time slices.

use super::advisor::Advisor;
use crate::focus::request::Period;
use crate::sections::slices::SliceEfficiencies;

/// The period that is named has this share of the loss.
const HELD: f64 = 0.8;
/// If that takes over this share of the run, the loss occurs throughout.
const THROUGHOUT: f64 = 0.6;

impl Advisor<'_> {
    /// The time slices, if they speak for the focus. They have no call paths, so they do not for a part of the program.
    pub(super) fn slices(&self) -> Option<&[SliceEfficiencies]> {
        self.report.over_time.as_deref().filter(|slices| self.focus.has_all_time && !slices.is_empty())
    }

    /// The shortest period that has most of a loss, or the whole run if the loss occurs throughout. `lost` gives the loss
    /// of a slice.
    pub(super) fn when(&self, lost: impl Fn(&SliceEfficiencies) -> f64) -> Option<Period<f64>> {
        let slices = self.slices()?;
        let lost = Vec::from_iter(slices.iter().map(|slice| lost(slice).max(0.0)));
        let wanted = Some(HELD * lost.iter().sum::<f64>()).filter(|&wanted| wanted > 0.0)?;
        let period = |first: usize, last: usize| Period {
            from: slices[first].start,
            to: slices[last].start + slices[last].runtime,
        };
        let length = |period: Period<f64>| period.to - period.from;
        let from = |first: usize| {
            let last = (first..lost.len()).find(|&last| lost[first..=last].iter().sum::<f64>() >= wanted)?;
            Some((first, last))
        };
        let (mut first, mut last) = (0..lost.len()).filter_map(from).min_by_key(|(first, last)| last - first)?;
        // The period goes on for as long as its neighbours lose at half of its rate.
        let least = 0.5 * wanted / (last + 1 - first) as f64;
        first -= lost[..first].iter().rev().take_while(|&&lost| lost >= least).count();
        last += lost[last + 1..].iter().take_while(|&&lost| lost >= least).count();
        let (part, whole) = (period(first, last), period(0, slices.len() - 1));
        Some(if length(part) > THROUGHOUT * length(whole) { whole } else { part })
    }
}
