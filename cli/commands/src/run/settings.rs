//! `popmeter settings`.

use popmeter_settings::{DECLARATIONS, Declaration};

/// Each setting with its flag, its meaning, its default and the value that it has now.
pub fn listing() -> String {
    let layout = textwrap::Options::new(100).initial_indent("    ").subsequent_indent("    ");
    let describe = |setting: &Declaration| {
        let Declaration { variable, placeholder, meaning, accepts, default, .. } = setting;
        let default = if default.is_empty() { "unset" } else { default };
        let now = std::env::var_os(variable).map(|value| format!(" Now: {value:?}.")).unwrap_or_default();
        let values = textwrap::fill(&format!("Takes {accepts}. Default: {default}.{now}"), &layout);
        format!("{variable}  (--{} {placeholder})\n{}\n{values}\n", setting.flag(), textwrap::fill(meaning, &layout))
    };
    DECLARATIONS.iter().map(describe).collect::<Vec<_>>().join("\n")
}
