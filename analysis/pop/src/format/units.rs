//! Formats numbers for people to read. The result does not depend on the locale.

/// The value with three significant digits, or with all digits before the point if there are more. It never has an
/// exponent.
fn rounded(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}

/// A time given in seconds, in the unit that suits it, as in `12.3 s`, `42.1 ms` and `2.00 us`.
pub fn seconds(value: f64) -> String {
    match value {
        0.0 => "0 s".to_owned(),
        0.9995.. => format!("{} s", rounded(value)),
        0.0009995.. => format!("{} ms", rounded(value * 1e3)),
        _ => format!("{} us", rounded(value * 1e6)),
    }
}

/// A value with a decimal prefix before its unit, as in `2.60 GHz` and `512 MB`.
pub fn scaled(value: f64, unit: &str) -> String {
    if value == 0.0 {
        return format!("0 {unit}");
    }
    let prefixes = ["", "k", "M", "G", "T", "P"];
    let power = (1..prefixes.len()).take_while(|&power| value >= 999.5 * 1000f64.powi(power as i32 - 1)).count();
    format!("{} {}{unit}", rounded(value / 1000f64.powi(power as i32)), prefixes[power])
}

/// A share of 1 as a percentage. One that would round to 0.0% without being zero is `<0.1%`.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", share * 100.0) }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A number followed by a noun, which gets an "s" unless the number is 1.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_three_digits() {
        let texts = [604_800.0, 12.345, 0.9996, 0.0421, 0.000_002, 0.0].map(seconds);
        assert_eq!(texts, ["604800 s", "12.3 s", "1.00 s", "42.1 ms", "2.00 us", "0 s"]);
    }

    #[test]
    fn large_values_get_a_prefix() {
        assert_eq!([512.0, 999_600.0, 2.6e9].map(|value| scaled(value, "B")), ["512 B", "1.00 MB", "2.60 GB"]);
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!([count(1, "rank"), count(1_002_030, "call")], ["1 rank", "1,002,030 calls"]);
    }
}
