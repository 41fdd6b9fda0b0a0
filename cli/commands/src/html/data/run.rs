//! Packs all that the page holds of one run into its two data blocks.

use popmeter_cube::algebra::is_difference;
use popmeter_pop::units::count;
use popmeter_pop::{Error, Profile, Selection};
use serde_json::{Value, json};

use super::number_store::NumberStore;
use super::source_files::SourceOptions;
use super::trees::{self, MergedRegions};
use super::values::{self, MetricTotals, PackedValues};
use super::{efficiencies, pairs, ranks};
use crate::html::compression::packed_json;
use crate::html::inputs::PageRun;
use crate::html::trace::PageTrace;

/// The excerpts of the timeline may take the inverse of this as a share of a run's room.
const ROOM_FOR_EXCERPTS_DIVISOR: usize = 4;

/// The two data blocks of a run, and what the caller needs besides.
pub struct PackedRun {
    /// Gzipped JSON, which `explorer/data/types.js` calls `Description`.
    pub description: Vec<u8>,
    /// The gzipped array of numbers that the description points into.
    pub numbers: Vec<u8>,
    pub totals: MetricTotals,
    /// A message for the user at the terminal, if locations had to be summarised.
    pub remark: Option<String>,
}

/// Packs a run so that its two blocks together take at most `room` bytes, if that can be done.
pub fn pack(input: &PageRun, sources: &SourceOptions, room: usize) -> Result<PackedRun, Error> {
    let profile = Profile::open(&input.file)?;
    let anchor = profile.anchor();
    let mut store = NumberStore::default();
    let regions = MergedRegions::new(anchor);
    let mut description = trees::describe(anchor, &regions);
    description["isDifference"] = is_difference(anchor).into();
    let is_top = |&cnode: &usize| {
        input.covered[cnode] && anchor.cnodes[cnode].parent.is_none_or(|parent| !input.covered[parent])
    };
    description["covered"] = (0..anchor.cnodes.len()).filter(is_top).collect();
    description["whyNoReport"] = json!(input.report.as_ref().err());
    description["measured"] = match &input.report {
        Ok(report) => {
            let by_call_path = efficiencies::by_call_path(&profile, &regions, &mut store)?;
            let ranks = ranks::ranks(&profile, &input.covered)?;
            // The trees have all call paths, so their efficiencies need the lines and the notes of the whole run.
            let unfocused = (!report.focus.is_empty()).then(|| profile.report(&Selection::default())).transpose()?;
            let whole = unfocused.as_ref().unwrap_or(report);
            let whole = json!({"tree": whole.tree, "warnings": whole.warnings, "notes": whole.notes});
            let files = sources.files(report);
            json!({"report": report, "files": files, "wholeRun": whole, "byCallPath": by_call_path, "ranks": ranks})
        }
        Err(_) => json!(null),
    };
    let ranks = anchor.groups.iter().map(|group| u64::from(group.rank) + 1).max().unwrap_or(0);
    description["matrix"] = match profile.pairs() {
        Ok(text) => json!(pairs::matrix(&text, ranks)?),
        Err(error @ Error::Cube(_)) => return Err(error),
        Err(_) => json!(null),
    };

    description["trace"] = json!(input.trace.as_ref().map(|PageTrace { predictions, excerpts }| {
        let mut left = room / ROOM_FOR_EXCERPTS_DIVISOR;
        let fits = |excerpt: &&Value| left.checked_sub(packed_json(excerpt).len()).map(|rest| left = rest).is_some();
        json!({"predictions": predictions, "excerpts": Vec::from_iter(excerpts.iter().take_while(fits))})
    }));

    let room = room.saturating_sub(packed_json(&description).len());
    let (PackedValues { index: values, numbers }, totals) = values::pack(&profile, &regions, store, room)?;
    let remark = values.summary.as_ref().map(|summary| {
        format!(
            "to fit the page, its {} are summarised in {}. Totals and extremes stay exact. \
             A larger --max-size keeps more.",
            count(anchor.locations.len() as u64, "location"),
            count(summary.columns.len() as u64, "group"),
        )
    });
    description["values"] = json!(values);
    Ok(PackedRun { description: packed_json(&description), numbers, totals, remark })
}
