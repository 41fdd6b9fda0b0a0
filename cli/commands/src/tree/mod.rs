//! `popmeter tree`, which shows one metric over the call tree, the regions or the system, as Cube's browser does.
//!
//! The `quantity` that is shown is a metric of the profile, or is derived by a `formula` and then has a `unit` of its
//! own. `table` sums the profile's values as the `arguments` ask, `views` arranges them as the lines of a tree and
//! folds the small ones away, and `text` or `csv` prints them. A line's *exclusive* value is its own, and its
//! *inclusive* value adds all that is below it.

mod arguments;
mod caption;
mod csv;
mod formula;
mod labels;
mod metric_sum;
mod quantity;
mod table;
mod text;
mod unit;
mod views;

use std::io::{self, BufWriter, Write};

pub use self::arguments::TreeArgs;
use self::table::TreeTable;
use crate::common::error::CommandError;
use crate::common::input::profile;
use crate::common::terminal::check_printed;

pub fn tree(arguments: &TreeArgs) -> Result<(), CommandError> {
    let request = arguments.request()?;
    let profile = profile::open(&request.path)?;
    let mut table = TreeTable::new(&request, &profile)?;
    table.fold(&request);
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if request.view.csv { csv::write(&mut out, &table) } else { text::write(&mut out, &table, &request) };
    check_printed(printed.and_then(|()| out.flush()))
}
