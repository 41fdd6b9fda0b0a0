use std::fmt::{self, Formatter};

use super::report_text::{ReportText, View};
use crate::report::Report;
use crate::report::trees::Model;

const SHOWN_CAUSES: usize = 2;

impl Report {
    /// The run's summary. With `colour`, the text holds terminal styles. Names from the profile never do.
    pub fn text(&self, model: Model, colour: bool) -> impl fmt::Display {
        self.view(View::Summary, model, colour)
    }

    pub fn view(&self, view: View, model: Model, colour: bool) -> impl fmt::Display {
        ReportText { report: self, model, colour, view }
    }
}

impl fmt::Display for ReportText<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.title(f)?;
        self.warnings(f)?;
        self.efficiencies(f)?;
        self.time(f)?;
        match self.view {
            View::Summary => {
                self.lists(f)?;
                self.advice_in_brief(f)?;
            }
            View::Full => {
                self.lists(f)?;
                // Where the machine or the measuring has spoilt the run, the code would get the blame.
                if self.report.warnings.is_empty() {
                    self.causes(f, SHOWN_CAUSES)?;
                }
                self.advice(f)?;
            }
            View::Waits => {
                self.wait_states(f)?;
                self.causes(f, usize::MAX)?;
                self.critical_path(f)?;
            }
            View::Tables { over_time } => {
                self.executables(f)?;
                self.phases(f)?;
                if over_time {
                    self.over_time(f)?;
                }
            }
        }
        self.notes(f)
    }
}
