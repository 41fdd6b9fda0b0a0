//! Parses times and rates as people type them, such as `2min` and `200GB/s`.

use popmeter_pop::PeriodBound;

/// Splits a quantity into its number, which may not be negative, and its unit in lower case.
fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let value = number.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
    Some((value, text[number.len()..].trim().to_lowercase()))
}

fn in_seconds(value: f64, unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" => value / 1e9,
        // The second is the micro sign, and the third the Greek letter.
        "us" | "µs" | "μs" => value / 1e6,
        "ms" => value / 1e3,
        "s" => value,
        "min" => value * 60.0,
        "h" => value * 3600.0,
        _ => return None,
    })
}

/// Parses a time with a unit, and returns its seconds.
pub fn duration(text: &str) -> Option<f64> {
    split(text)
        .and_then(|(value, unit)| if value == 0.0 && unit.is_empty() { Some(0.0) } else { in_seconds(value, &unit) })
}

/// Parses a percentage of at most 100, which may be negative, and returns it as a share of 1.
pub fn share(text: &str) -> Option<f64> {
    let percent: f64 = text.trim().strip_suffix('%')?.trim_end().parse().ok()?;
    (-1e6..=100.0).contains(&percent).then_some(percent / 100.0)
}

/// Parses a point in the run: a time from its start, in seconds unless a unit is given, or a percentage.
pub fn moment(text: &str) -> Result<PeriodBound, &'static str> {
    let moment = split(text).and_then(|(value, unit)| match &*unit {
        "%" => (value <= 100.0).then_some(PeriodBound::Share(value / 100.0)),
        "" => Some(PeriodBound::Seconds(value)),
        _ => in_seconds(value, &unit).map(PeriodBound::Seconds),
    });
    moment.ok_or("it takes a time in us, ms, s, min or h, or a share of the run such as 25%")
}

/// Parses a rate with one of these `units`, and returns it in that unit per second. `Gi` and its like are powers of
/// 1024. A bare number under a million is refused, since `200` could be meant with any prefix.
fn rate(text: &str, units: &[&str]) -> Option<f64> {
    let (value, unit) = split(text)?;
    let unit = unit.strip_suffix("/s").unwrap_or(&unit);
    let prefix = units.iter().find_map(|name| unit.strip_suffix(name)).unwrap_or(unit);
    let (prefix, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|&known| known == prefix)?;
    (value > 0.0 && (power > 0 || !unit.is_empty() || value >= 1e6)).then(|| value * base.powi(power as i32))
}

pub fn bandwidth(text: &str) -> Result<f64, &'static str> {
    rate(text, &["b"]).ok_or("it takes bytes per second, such as 800MB/s or 200GB/s")
}

/// Like [`bandwidth`], but also takes bits, in which networks are quoted: `100Gbit/s`, `100Gbps` or `100Gb/s`.
pub fn network_bandwidth(text: &str) -> Result<f64, &'static str> {
    let has_bits = text.contains(['K', 'M', 'G', 'T']) && text.trim().trim_end_matches("/s").ends_with('b');
    let in_bits = rate(text, &["bit", "bps", "b"]).filter(|_| has_bits || bandwidth(text).is_err());
    in_bits.map(|bits| bits / 8.0).or(bandwidth(text).ok()).ok_or("it takes a rate such as 10GB/s or 100Gbit/s")
}

pub fn flops(text: &str) -> Result<f64, &'static str> {
    rate(text, &["flops", "flop"]).ok_or("it takes operations per second, such as 800Gflop/s or 2.5Tflop/s")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    split(text)
        .filter(|(value, unit)| *value > 0.0 && unit.is_empty())
        .map(|(value, _)| value)
        .ok_or("it takes a number above 0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_shares() {
        let expected = [
            PeriodBound::Seconds(1.5),
            PeriodBound::Seconds(0.25),
            PeriodBound::Seconds(120.0),
            PeriodBound::Share(0.1),
        ];
        assert_eq!(["1.5", "250ms", " 2 min", "10%"].map(moment), expected.map(Ok));
        assert!(["", "-1", "soon", "3 days", "120%", "1,5"].iter().all(|text| moment(text).is_err()));
    }

    #[test]
    fn rates_need_a_unit_unless_they_are_plainly_in_the_base_one() {
        assert_eq!(["200GB/s", "2 MiB/s", "5g", "3e9"].map(bandwidth), [2e11, 2_097_152.0, 5e9, 3e9].map(Ok));
        let rates = ["10GB/s", "10gb/s", "80Gb/s", "80 Gbit/s", "80Gbps"];
        assert_eq!(rates.map(network_bandwidth), [Ok(1e10); 5]);
        assert_eq!(["2.5Tflop/s", "800 GFLOPS"].map(flops), [2.5e12, 8e11].map(Ok));
        assert!(["200", "0GB/s", "fast", "3 Gflop/s"].iter().all(|text| bandwidth(text).is_err()));
    }
}
