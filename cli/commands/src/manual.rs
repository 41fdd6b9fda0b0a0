//! `popmeter completions` and `popmeter man`. Both are generated from clap's declarations of the arguments.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

pub const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(popmeter completions bash)
  popmeter completions zsh > ~/.zfunc/_popmeter
  popmeter completions fish > ~/.config/fish/completions/popmeter.fish";

pub const MAN_EXAMPLES: &str = "\
Examples:
  popmeter man | man -l -
  popmeter man > ~/.local/share/man/man1/popmeter.1";

pub fn completions(shell: Shell, mut command: Command) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "popmeter", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Collects the roff text that `render` writes.
fn rendered(render: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    render(&mut bytes).expect("memory can be written");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The examples of a command as roff, in no-fill mode so that their columns stay aligned.
fn examples(command: &Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control("PP", []).control("nf", []);
    for line in text.lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).to_roff()
}

/// One man page, with a section for each command and one for the environment variables.
pub fn man_page(command: Command) -> String {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let top = Man::new(command.clone());
    let mut page = rendered(|out| {
        top.render_title(out)?;
        top.render_name_section(out)?;
        top.render_synopsis_section(out)?;
        top.render_description_section(out)
    });
    page += &examples(&command);
    for inner in command.get_subcommands() {
        let man = Man::new(inner.clone());
        let about = inner.get_about().map(ToString::to_string).unwrap_or_default();
        let title = format!("POPMETER {}", inner.get_name().to_uppercase());
        page += &Roff::new().control("SH", [&*title]).text([roman(about + ".")]).to_roff();
        let parts = rendered(|out| man.render_synopsis_section(out).and_then(|()| man.render_options_section(out)));
        page += &(parts.replace("\n.SH ", "\n.SS ") + &examples(inner));
    }
    let mut environment = Roff::new();
    environment.control("SH", ["ENVIRONMENT"]);
    for setting in popmeter_settings::DECLARATIONS {
        let meaning = format!("{} Takes {}.", setting.meaning, setting.accepts);
        environment.control("TP", []).text([bold(setting.variable)]).text([roman(meaning)]);
    }
    environment.control("TP", []).text([bold("NO_COLOR")]).text([roman("If set, nothing is coloured.")]);
    page + &environment.to_roff()
}
