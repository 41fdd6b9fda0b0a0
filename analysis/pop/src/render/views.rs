//! Puts the parts of the text together for each [`View`].

use std::fmt::{self, Formatter};

use super::report_text::{Layout, ReportText, View};
use crate::report::Report;
use crate::report::trees::Model;

/// How many of the call paths that made others wait the full report lists.
const SHOWN_CAUSES: usize = 2;

impl Report {
    /// The summary that a run prints. Its terminal styles never come from the names in a profile.
    pub fn text(&self, model: Model, layout: Layout) -> impl fmt::Display {
        self.view(View::Summary, model, layout)
    }

    /// The text of one view, with the efficiency tree of `model`.
    pub fn view(&self, view: View, model: Model, layout: Layout) -> impl fmt::Display {
        ReportText { report: self, model, layout, view }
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
                self.budget(f)?;
                self.libraries(f)?;
                self.lists(f)?;
                self.mpi_functions(f)?;
                // If the machine or the measuring has distorted the run, the list would wrongly point at the code.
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
            View::Lines => {
                self.libraries(f)?;
                self.source_lines(f)?;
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
