//! `popmeter tree`, which shows one metric over the call tree, the regions or the system, as Cube's browser does.
//!
//! `table` sums the profile's values as the `arguments` ask, `views` arranges them as the lines of a tree and folds the
//! small ones away, and `text` or `csv` prints them. A line's *exclusive* value is its own, and its *inclusive* value
//! adds all that is below it.

mod arguments;
mod csv;
mod metric_sum;
mod table;
mod text;
mod views;

use std::io::{self, BufWriter, Write};

pub use self::arguments::TreeArgs;
use self::table::TreeTable;
use crate::common::error::CommandError;
use crate::common::input::profile;
use crate::common::terminal::check_printed;

pub fn tree(arguments: &TreeArgs) -> Result<(), CommandError> {
    let profile = profile::open(&arguments.path)?;
    let mut table = TreeTable::new(arguments, &profile)?;
    table.fold(arguments);
    let mut out = BufWriter::new(io::stdout().lock());
    let printed = if arguments.csv { csv::write(&mut out, &table) } else { text::write(&mut out, &table, arguments) };
    check_printed(printed.and_then(|()| out.flush()))
}
