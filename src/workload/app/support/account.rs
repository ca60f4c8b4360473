//! Another user, as whom root runs a server.

use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

impl Account {
    /// Looks up a user by name or number. It also asks `getent`, which knows a directory service's
    /// users, whom a static binary cannot look up itself.
    pub fn find(user: &str) -> Option<Self> {
        let local = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        Self::parse(&local, user).or_else(|| {
            let listed = Command::new("getent").args(["passwd", "--", user]).output().ok()?;
            Self::parse(&String::from_utf8_lossy(&listed.stdout), user)
        })
    }

    /// The conventional `nobody` account, for a machine whose files name no unprivileged user.
    pub fn nobody() -> Self {
        Self { name: "nobody".into(), uid: 65534, gid: 65534, home: "/".into() }
    }

    fn parse(passwd: &str, user: &str) -> Option<Self> {
        passwd.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, gid, _, home, ..] if name == user || uid == user => Some(Self {
                name: name.into(),
                uid: uid.parse().ok()?,
                gid: gid.parse().ok()?,
                home: home.into(),
            }),
            _ => None,
        })
    }

    pub fn ids(&self) -> (u32, u32) {
        (self.uid, self.gid)
    }

    /// Whether this user may pass through every folder down to `path`.
    pub fn can_enter(&self, path: &Path) -> bool {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"cd "$0""#]).arg(path).uid(self.uid).gid(self.gid);
        command.stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    }
}

/// Makes a folder that only `owner` can enter, or only the current user if `owner` is `None`.
pub fn private_folder(path: &Path, owner: Option<&Account>) -> Result<()> {
    std::fs::DirBuilder::new().mode(0o700).create(path)?;
    hand_over(path, owner)
}

pub fn hand_over(path: &Path, owner: Option<&Account>) -> Result<()> {
    let (uid, gid) = owner.map(Account::ids).unzip();
    chown(path, uid, gid).with_context(|| format!("cannot hand over {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_is_found_by_its_whole_name_or_its_number() {
        let passwd = "postgres2:x:1:1::/:/bin/sh\npostgres:x:26:27::/:/bin/sh\n";
        let ids = |user| Account::parse(passwd, user).map(|account| account.ids());
        assert_eq!(
            [ids("postgres"), ids("26"), ids("nobody")],
            [Some((26, 27)), Some((26, 27)), None]
        );
    }
}
