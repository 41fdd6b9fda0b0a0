//! Writes a process's command line as a user would type it into a shell.

use std::io::Read;

use popmeter_cube::is_unprintable;

/// The most bytes of a quoted command line.
const MAX_BYTES: usize = 2000;
/// Follows a command line whose last arguments are left out. It is a comment, and so cannot be taken for an argument.
const CUT: &str = "# and more";

/// Quotes the `arguments`, each of which ends in a zero byte, as in `/proc/self/cmdline`. Only whole arguments are
/// kept, and no more is read than could be kept. `None` if there are none, or if they cannot be read.
pub fn shell_command(arguments: impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    // Quoting never shortens an argument, so one that this limit cuts off does not fit in any case.
    arguments.take(MAX_BYTES as u64 + 2).read_to_end(&mut bytes).ok().filter(|&length| length > 0)?;
    let mut command = String::new();
    for argument in bytes.strip_suffix(b"\0").unwrap_or(&bytes).split(|&byte| byte == 0) {
        let word = quoted(argument);
        if command.len() + word.len() > MAX_BYTES {
            return Some(command + CUT);
        }
        command += &word;
        command.push(' ');
    }
    command.pop();
    Some(command)
}

/// One argument as a word for a shell. If it has bytes that a profile cannot store, it takes the form `$'...'`.
fn quoted(argument: &[u8]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c);
    match str::from_utf8(argument) {
        Ok(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        Ok(text) if !text.contains(is_unprintable) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => {
            let escape = |&byte: &u8| match byte {
                b'\'' | b'\\' => format!("\\{}", char::from(byte)),
                b' '..=b'~' => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            };
            format!("$'{}'", String::from_iter(argument.iter().map(escape)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_the_same_arguments_back() {
        let arguments = b"./app\0-n=3\0\0a b\0it's\0$HOME*~\0caf\xc3\xa9\0a\n1'\\\0\xff7\0";
        let command = shell_command(&arguments[..]).unwrap();
        assert_eq!(command, r"./app -n=3 '' 'a b' 'it'\''s' '$HOME*~' 'café' $'a\0121\'\\' $'\3777'");
        let script = format!(r"printf '%s\0' {command}");
        assert_eq!(std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout, arguments);
        assert_eq!(shell_command(&b""[..]), None);
    }

    #[test]
    fn a_long_command_line_is_cut_between_two_arguments() {
        let command = |length, rest| shell_command(format!("app\0{}\0{rest}", "x".repeat(length)).as_bytes()).unwrap();
        let longest = format!("app {}", "x".repeat(MAX_BYTES - 4));
        assert_eq!(command(MAX_BYTES - 4, ""), longest);
        assert_eq!(command(MAX_BYTES - 4, "\0"), format!("{longest} # and more"));
        assert_eq!(command(MAX_BYTES - 5, "yz\0"), format!("{} # and more", &longest[..MAX_BYTES - 1]));
        assert_eq!([command(MAX_BYTES - 3, ""), command(1 << 20, "y\0")], ["app # and more"; 2]);
    }
}
