//! The page's style sheet: the CSS files in `cli/explorer/style`, and the colours of the time classes.

use popmeter_metrics::TimeClass;

/// Later sheets override earlier ones.
const SHEETS: [&str; 11] = [
    include_str!("../../../../explorer/style/theme.css"),
    include_str!("../../../../explorer/style/page.css"),
    include_str!("../../../../explorer/style/views.css"),
    include_str!("../../../../explorer/style/tables.css"),
    include_str!("../../../../explorer/style/source.css"),
    include_str!("../../../../explorer/style/panes.css"),
    include_str!("../../../../explorer/style/tree.css"),
    include_str!("../../../../explorer/style/charts.css"),
    include_str!("../../../../explorer/style/tracks.css"),
    include_str!("../../../../explorer/style/narrow.css"),
    include_str!("../../../../explorer/style/print.css"),
];

/// Defines `--time-KEY` for each time class in both themes. As in `theme.css`, the dark one holds only on the screen.
fn time_class_colours() -> String {
    let mut light = String::new();
    let mut dark = String::new();
    for (class, labels) in TimeClass::reported() {
        let [light_colour, dark_colour] = labels.colours;
        light += &format!("--time-{}: {light_colour}; ", class.key());
        dark += &format!("--time-{}: {dark_colour}; ", class.key());
    }
    format!(":root {{ {light}}}\n@media screen {{ :root[data-theme=\"dark\"] {{ {dark}}} }}\n")
}

pub fn joined() -> String {
    time_class_colours() + &SHEETS.concat()
}
