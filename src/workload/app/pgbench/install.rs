//! Finds PostgreSQL's programs, and the account that runs them.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::base::error::{unavailable, usage};
use crate::launch::Launcher;
use crate::workload::app::support::account::Account;
use crate::workload::app::support::first_line;

const PROGRAMS: [&str; 5] = ["postgres", "initdb", "pgbench", "psql", "pg_isready"];

/// Folders that hold one folder for each version, and how those are named: Debian, Red Hat with
/// the project's own packages, and Homebrew.
const VERSIONED: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql@"),
    ("/usr/local/opt", "postgresql@"),
];

#[derive(Debug, Clone, PartialEq)]
pub struct Install {
    bin: PathBuf,
    /// The account that runs PostgreSQL when spectax is root, since PostgreSQL refuses to run as
    /// root.
    pub account: Option<Account>,
}

impl Install {
    pub fn find(bindir: Option<&str>) -> Result<Self> {
        let missing = |bin: &Path| PROGRAMS.into_iter().find(|name| !bin.join(name).is_file());
        let bin = match bindir.map(std::path::absolute).transpose()? {
            Some(bin) => match missing(&bin) {
                Some(name) => {
                    return Err(usage(format!("bindir: no `{name}` in {}", bin.display())));
                }
                None => bin,
            },
            None => candidates().find(|bin| missing(bin).is_none()).ok_or_else(|| {
                unavailable(
                    "PostgreSQL is missing: install the package postgresql (on Red Hat, \
                     postgresql-server and postgresql-contrib), or name its folder with `bindir`",
                )
            })?,
        };
        let unprivileged = || Account::find("postgres").or_else(|| Account::find("nobody"));
        let account =
            crate::base::user::is_root().then(|| unprivileged().unwrap_or_else(Account::nobody));
        Ok(Self { bin, account })
    }

    /// One of PostgreSQL's own programs.
    pub fn command(&self, launcher: &Launcher, name: &str) -> Command {
        self.as_account(launcher, &self.bin.join(name))
    }

    /// A command that runs `program` unprivileged and in the C locale. The inherited `PG*`
    /// variables are removed, since they point to other servers.
    pub fn as_account(&self, launcher: &Launcher, program: &Path) -> Command {
        let mut command = launcher.command(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("PG") && !launcher.env.contains_key(&*text) {
                command.env_remove(&name);
            }
        }
        command.env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        if let Some(account) = &self.account {
            command.uid(account.uid).gid(account.gid);
        }
        command
    }

    pub fn version(&self) -> String {
        let mut command = self.command(&Launcher::default(), "postgres");
        command.arg("--version");
        first_line(command).replace("postgres (PostgreSQL) ", "")
    }
}

/// The folders that may hold PostgreSQL's programs. PATH comes first, then `pg_config`, then the
/// newest version in the usual places.
fn candidates() -> impl Iterator<Item = PathBuf> {
    let on_path = which::which("postgres").ok().and_then(|path| path.canonicalize().ok());
    let configured = std::iter::once_with(|| {
        let mut command = Command::new("pg_config");
        command.arg("--bindir");
        PathBuf::from(first_line(command))
    });
    let on_path = on_path.and_then(|path| Some(path.parent()?.to_owned()));
    let versioned = VERSIONED.into_iter().flat_map(|(folder, prefix)| versions(folder, prefix));
    let plain = ["/usr/bin", "/usr/local/pgsql/bin"].map(PathBuf::from);
    on_path.into_iter().chain(configured).chain(versioned).chain(plain)
}

fn versions(folder: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
    let versioned = |entry: std::fs::DirEntry| {
        let version: f64 = entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?;
        Some((version, entry.path().join("bin")))
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(versioned).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|(_, bin)| bin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_comes_first() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["pgsql-9.6", "pgsql-17", "pgsql-10", "share"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        let wanted = ["pgsql-17/bin", "pgsql-10/bin", "pgsql-9.6/bin"];
        assert_eq!(versions(folder.path(), "pgsql-"), wanted.map(|bin| folder.path().join(bin)));
    }
}
