//! The manual page and the shells' completions, made from the definition of the command line.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;

use crate::arguments::Arguments;

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "tenonc", &mut script);
    script
}

/// One page, with a section for each subcommand.
pub fn page() -> io::Result<Vec<u8>> {
    let (command, mut page) = (Arguments::command(), Vec::new());
    let main = Man::new(command.clone());
    for render in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        render(&main, &mut page)?;
    }
    for subcommand in command.get_subcommands() {
        let about = subcommand.get_about().unwrap_or_default();
        writeln!(page, ".SH \"tenonc {}\"\n{about}.", subcommand.get_name())?;
        let mut options = Vec::new();
        Man::new(subcommand.clone().disable_help_flag(true)).render_options_section(&mut options)?;
        let options = String::from_utf8_lossy(&options);
        page.write_all(options.split_once(".SH OPTIONS\n").unwrap_or_default().1.as_bytes())?;
    }
    let examples = command.get_after_help().unwrap_or_default().to_string().replace('-', "\\-");
    writeln!(page, ".SH EXAMPLES\n.nf\n{}\n.fi", examples.trim_start_matches("Examples:\n"))?;
    Ok(page)
}
