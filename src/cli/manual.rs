//! Writes the man pages and shell completions for a package.

use std::fs::create_dir_all;
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use super::Cli;

/// The hidden verb that runs [`write`].
pub const VERB: &str = "__manual";

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/spectax"),
    (Shell::Zsh, "zsh/vendor-completions/_spectax"),
    (Shell::Fish, "fish/vendor_completions.d/spectax.fish"),
];

/// Writes the man pages and completions into `share`, laid out like Debian's `/usr/share`.
pub fn write(share: &Path) -> Result<()> {
    let write_all = || -> std::io::Result<()> {
        let pages = share.join("man/man1");
        create_dir_all(&pages)?;
        clap_mangen::generate_to(Cli::command(), pages)?;
        let mut command = Cli::command().bin_name("spectax");
        command.build();
        for (shell, path) in COMPLETIONS {
            let path = share.join(path);
            path.parent().map(create_dir_all).transpose()?;
            shell.try_generate(&command, &mut std::fs::File::create(path)?)?;
        }
        Ok(())
    };
    write_all().with_context(|| format!("cannot write the manual in {}", share.display()))
}
