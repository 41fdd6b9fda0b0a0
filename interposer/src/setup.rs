//! What the user has asked for, and what of that can be had.

use popmeter_counters::{Plan, timers_never_interrupt};
use popmeter_settings::{Rate, Settings};

use crate::filter;

pub struct Setup {
    pub settings: Settings,
    pub counters: Option<&'static Plan>,
    /// Why events are missing. These go into the profile.
    pub about_counters: Vec<String>,
}

impl Setup {
    /// Also gives what should be said at once, rather than after a week.
    pub fn read() -> (Self, Vec<String>) {
        let (settings, problems) = Settings::read(std::env::vars_os());
        let unusable = problems.iter().map(|problem| format!("{problem} {}", problem.fallback()));
        let unavailable =
            settings.unavailable().into_iter().map(|name| format!("{name} has no effect in this version."));
        let mut messages: Vec<_> =
            unusable.chain(unavailable).chain(settings.filter.as_deref().and_then(filter::load)).collect();
        let (plan, about_counters) = Plan::new(&settings.counters);
        let setup =
            Self { settings, counters: (!plan.counters.is_empty()).then(|| &*Box::leak(plan.into())), about_counters };
        messages.extend_from_slice(setup.said_about_counters());
        (setup, messages)
    }

    /// Who has named no events need not hear at once that the machine has none.
    pub fn said_about_counters(&self) -> &[String] {
        if self.settings.counters == Settings::default().counters { &[] } else { &self.about_counters }
    }

    pub fn sample_period(&self) -> Option<u64> {
        let hertz = match self.settings.sample {
            Rate::Auto if timers_never_interrupt() => Rate::USUAL,
            Rate::Auto | Rate::Off => return None,
            Rate::Hertz(hertz) => hertz,
        };
        Some(1_000_000_000 / u64::from(hertz))
    }
}
