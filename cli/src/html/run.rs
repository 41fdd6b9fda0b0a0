//! All that the page holds of one run.

use popmeter_cube::algebra::is_difference;
use popmeter_pop::units::count;
use popmeter_pop::{Error, Profile};
use serde_json::json;

use super::inputs::Input;
use super::page::packed_json;
use super::pool::Pool;
use super::trees::{self, Regions};
use super::values::{self, Totals};
use super::{efficiencies, pairs, ranks};

pub struct Packed {
    /// Compressed: JSON, and the numbers that it points into.
    pub description: Vec<u8>,
    pub numbers: Vec<u8>,
    pub totals: Totals,
    /// For the user at the terminal.
    pub remark: Option<String>,
}

/// It is to fit in `room` bytes.
pub fn pack(input: &Input, room: usize) -> Result<Packed, Error> {
    let profile = Profile::open(&input.file)?;
    let (anchor, mut pool) = (profile.anchor(), Pool::default());
    let regions = Regions::new(anchor);
    let mut description = trees::describe(anchor, &regions);
    description["isDifference"] = is_difference(anchor).into();
    description["whyNoReport"] = json!(input.report.as_ref().err());
    description["measured"] = match &input.report {
        Ok(report) => {
            let by_call_path = efficiencies::by_call_path(&profile, &mut pool)?;
            let ranks = ranks::ranks(&profile, &Vec::from_iter(by_call_path.starts.iter().map(Option::is_some)))?;
            json!({"report": report, "byCallPath": by_call_path, "ranks": ranks})
        }
        Err(_) => json!(null),
    };
    let ranks = anchor.groups.iter().map(|group| u64::from(group.rank) + 1).max().unwrap_or(0);
    description["matrix"] = match profile.pairs() {
        Ok(text) => json!(pairs::matrix(&text, ranks)?),
        Err(error @ Error::Cube(_)) => return Err(error),
        Err(_) => json!(null),
    };

    let room = room.saturating_sub(packed_json(&description).len());
    let (values, numbers, totals) = values::pack(&profile, &regions, pool, room)?;
    let remark = values.summary.as_ref().map(|summary| {
        format!(
            "to fit the page, its {} are summarised in {}. Totals and extremes stay exact. \
             A larger --max-size keeps more.",
            count(anchor.locations.len() as u64, "location"),
            count(summary.columns.len() as u64, "group"),
        )
    });
    description["values"] = json!(values);
    Ok(Packed { description: packed_json(&description), numbers, totals, remark })
}
