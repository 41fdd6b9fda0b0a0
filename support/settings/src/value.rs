//! The kinds of value that a setting can take, each with a parser for the ways in which people write it. A parser
//! returns `None` for a text that is not valid.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

/// A kind of value: its parser, and the words that tell a user what it accepts.
pub struct ValueKind<T> {
    pub placeholder: &'static str,
    pub accepts: &'static str,
    pub parse: fn(&OsStr) -> Option<T>,
}

pub const SWITCH: ValueKind<bool> =
    ValueKind { placeholder: "on|off", accepts: "on or off (also yes, no, true, false, 1, 0)", parse: switch };
pub const SWITCH_OR_AUTO: ValueKind<Option<bool>> =
    ValueKind { placeholder: "auto|on|off", accepts: "auto, on or off", parse: switch_or_auto };
pub const DIRECTORY: ValueKind<Option<PathBuf>> = ValueKind { placeholder: "DIR", accepts: "a directory", parse: path };
pub const FILE: ValueKind<Option<PathBuf>> = ValueKind { placeholder: "FILE", accepts: "a file", parse: path };
pub const SIZE: ValueKind<u64> =
    ValueKind { placeholder: "SIZE", accepts: "a size such as 512K, 64MiB or 1.5GB", parse: size };
pub const SIZE_OR_AUTO: ValueKind<Option<u64>> =
    ValueKind { placeholder: "SIZE", accepts: "a size such as 512K, 64MiB or 1.5GB, or auto", parse: size_or_auto };
pub const PERIOD: ValueKind<Option<Duration>> =
    ValueKind { placeholder: "PERIOD", accepts: "a period such as 500ms, 30s, 10min or 1h, or off", parse: period };
pub const LIMIT: ValueKind<Option<Duration>> =
    ValueKind { placeholder: "PERIOD", accepts: "a period such as 500ms, 30s, 10min or 1h, or auto", parse: limit };
pub const RATE: ValueKind<SampleRate> = ValueKind {
    placeholder: "HZ",
    accepts: "a rate from 1 to 10000 Hz such as 100 or 1kHz, auto, on, or off",
    parse: rate,
};
pub const SHARE: ValueKind<Option<u32>> =
    ValueKind { placeholder: "PERCENT", accepts: "a share from 0.01% to 100% such as 3%, or off", parse: share };
pub const EVENTS: ValueKind<Vec<String>> =
    ValueKind { placeholder: "EVENTS", accepts: "auto, off, or event names separated by commas", parse: events };

/// How often stacks are sampled, per second of a thread's CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleRate {
    Off,
    /// Sample at [`Self::USUAL`] if the kernel's timers cannot interrupt the program's system calls, and otherwise not
    /// at all.
    Auto,
    Hertz(u32),
}

impl SampleRate {
    /// The rate in hertz that `auto` and `on` stand for.
    pub const USUAL: u32 = 100;
}

/// The text in lower case and without surrounding white space, if it is UTF-8.
fn normalised(text: &OsStr) -> Option<String> {
    Some(text.to_str()?.trim().to_ascii_lowercase())
}

fn switch(text: &OsStr) -> Option<bool> {
    match normalised(text)?.as_str() {
        "on" | "yes" | "true" | "1" => Some(true),
        "off" | "no" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// Parses a switch. `auto` gives `Some(None)`.
fn switch_or_auto(text: &OsStr) -> Option<Option<bool>> {
    if normalised(text)? == "auto" { Some(None) } else { switch(text).map(Some) }
}

/// Parses a path. An empty text gives `Some(None)`, which means that the setting is unset.
fn path(text: &OsStr) -> Option<Option<PathBuf>> {
    // A job script saved on Windows ends every value with a carriage return.
    let path = text.to_str().map_or(text, |text| text.trim_end_matches('\r').as_ref());
    Some((!path.is_empty()).then(|| path.into()))
}

/// Parses a decimal number with a unit, and multiplies it by the factor that `factor_of` gives for that unit. It uses
/// integer arithmetic, because the measured program may have enabled floating-point traps.
fn quantity(text: &OsStr, factor_of: fn(&str) -> Option<u64>) -> Option<u64> {
    let text = normalised(text)?;
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(factor_of(unit.trim_start())?.into())? / divisor).try_into().ok()
}

/// Parses a size in bytes. All units are powers of 1024, however they are spelt.
fn size(text: &OsStr) -> Option<u64> {
    quantity(text, |unit| match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    })
}

/// Parses a size. `auto` gives `Some(None)`.
fn size_or_auto(text: &OsStr) -> Option<Option<u64>> {
    if normalised(text)? == "auto" { Some(None) } else { size(text).map(Some) }
}

/// Parses a percentage, and gives it in millionths. `off` gives `Some(None)`. The sign is required, since 0.5 might mean half.
fn share(text: &OsStr) -> Option<Option<u32>> {
    if normalised(text)? == "off" {
        return Some(None);
    }
    let millionths = quantity(text, |unit| (unit == "%").then_some(10_000))?;
    (100..=1_000_000).contains(&millionths).then_some(Some(millionths as u32))
}

/// Parses a duration, in seconds if it has no unit. `off` and 0 give `Some(None)`.
fn period(text: &OsStr) -> Option<Option<Duration>> {
    if switch(text) == Some(false) {
        return Some(None);
    }
    let millis = quantity(text, |unit| match unit {
        "ms" => Some(1),
        "" | "s" | "sec" | "second" | "seconds" => Some(1000),
        "m" | "min" | "minute" | "minutes" => Some(60_000),
        "h" | "hour" | "hours" => Some(3_600_000),
        _ => None,
    })?;
    Some((millis > 0).then(|| Duration::from_millis(millis)))
}

/// Parses a duration that cannot be turned off. `auto` gives `Some(None)`.
fn limit(text: &OsStr) -> Option<Option<Duration>> {
    if normalised(text)? == "auto" { Some(None) } else { period(text).filter(Option::is_some) }
}

fn rate(text: &OsStr) -> Option<SampleRate> {
    match switch(text) {
        Some(on) => return Some(if on { SampleRate::Hertz(SampleRate::USUAL) } else { SampleRate::Off }),
        None if normalised(text)? == "auto" => return Some(SampleRate::Auto),
        None => {}
    }
    let hertz = quantity(text, |unit| match unit {
        "" | "hz" => Some(1),
        "khz" => Some(1000),
        _ => None,
    })?;
    (1..=10_000).contains(&hertz).then_some(SampleRate::Hertz(hertz as u32))
}

/// Parses a list of event names. `on` is the same as `auto`, and `off` gives an empty list.
fn events(text: &OsStr) -> Option<Vec<String>> {
    match switch(text) {
        Some(false) => return Some(Vec::new()),
        None if normalised(text)? != "auto" => {}
        Some(true) | None => return Some(vec!["auto".to_owned()]),
    }
    // Commas between slashes, as in perf's `cpu/event=1,umask=2/`, belong to one event's name.
    let mut is_in_terms = false;
    let is_separator = |c: char| {
        is_in_terms ^= c == '/';
        c.is_ascii_whitespace() || (c == ',' && !is_in_terms)
    };
    let names: Vec<String> =
        text.to_str()?.split(is_separator).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    let plausible = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-:.=/,".contains(c));
    (!names.is_empty() && names.iter().all(plausible)).then_some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_take_every_usual_spelling() {
        for text in ["ON", "yes", "true", "1", " On\r"] {
            assert_eq!(switch(text.as_ref()), Some(true), "{text:?}");
        }
        for text in ["off", "No", "FALSE", "0"] {
            assert_eq!(switch(text.as_ref()), Some(false), "{text:?}");
        }
        assert_eq!(switch("maybe".as_ref()), None);
    }

    #[test]
    fn sizes_take_units() {
        for (text, bytes) in [("4096", 4096), ("512K", 512 << 10), ("64 MiB", 64 << 20), ("1.5gb", 3 << 29)] {
            assert_eq!(size(text.as_ref()), Some(bytes), "{text}");
        }
        for text in ["M", "-1", "1,5G", "1.2.3", "12 parsecs", "99999999999T"] {
            assert_eq!(size(text.as_ref()), None, "{text}");
        }
    }

    #[test]
    fn periods_take_units_or_off() {
        for (text, millis) in [("30", 30_000), ("500ms", 500), ("10 min", 600_000), ("0.5h", 1_800_000)] {
            assert_eq!(period(text.as_ref()), Some(Some(Duration::from_millis(millis))), "{text}");
        }
        assert_eq!(period("OFF".as_ref()), Some(None));
        assert_eq!(period("soon".as_ref()), None);
        assert_eq!(["Auto", "2s", "off"].map(|text| limit(text.as_ref())), [Some(None), period("2s".as_ref()), None]);
    }

    #[test]
    fn a_share_needs_its_percent_sign() {
        let shares = ["3%", " 0.5 %\r", "OFF", "0.03", "0%", "101%"].map(|text| share(text.as_ref()));
        assert_eq!(shares, [Some(Some(30_000)), Some(Some(5000)), Some(None), None, None, None]);
    }

    #[test]
    fn rates_are_bounded() {
        assert_eq!(rate("1kHz".as_ref()), Some(SampleRate::Hertz(1000)));
        assert_eq!(rate("yes".as_ref()), Some(SampleRate::Hertz(100)));
        assert_eq!(rate("off".as_ref()), Some(SampleRate::Off));
        assert_eq!(rate("20000".as_ref()), None);
    }

    #[test]
    fn event_names_keep_their_case() {
        let names = |text: &str| events(text.as_ref()).unwrap();
        assert_eq!(names("PAPI_TOT_INS, cpu/event=1,umask=2/,cs"), ["PAPI_TOT_INS", "cpu/event=1,umask=2/", "cs"]);
        assert_eq!([names("Auto"), names("off")], [vec!["auto"], vec![]]);
        assert_eq!(events("a;b".as_ref()), None);
    }

    #[test]
    fn a_directory_loses_only_a_windows_line_end() {
        assert_eq!(path("my results \r".as_ref()), Some(Some("my results ".into())));
    }
}
