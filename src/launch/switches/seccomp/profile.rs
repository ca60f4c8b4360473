//! A container's seccomp profile: the OCI format, with the conditions that Docker and Podman add.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_LOG};
use serde::Deserialize;
use syscalls::Sysno;

use crate::base::error::usage;
use crate::base::input::read_text;
use crate::state::kernel_version;

const LARGEST_FILE: u64 = 1 << 20;
/// As Go names it.
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
/// Docker's default set.
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
/// The thread that takes on the filter also starts the program, waits for it and ends it.
const NEEDED: &str =
    "close execve exit futex kill mmap mprotect munmap openat pwrite64 read setpgid wait4";

/// What a profile asks of this machine. Actions are the kernel's `SECCOMP_RET_*` values.
#[derive(Debug)]
pub struct Policy {
    pub default: u32,
    /// By system call number. The first rule whose conditions all hold applies.
    pub calls: BTreeMap<u32, Vec<(Vec<Condition>, u32)>>,
    pub spec_allow: bool,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub index: u32,
    #[serde(default)]
    pub value: u64,
    #[serde(default)]
    pub value_two: u64,
    pub op: Operator,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub enum Operator {
    #[serde(rename = "SCMP_CMP_NE")]
    NotEqual,
    #[serde(rename = "SCMP_CMP_LT")]
    Less,
    #[serde(rename = "SCMP_CMP_LE")]
    LessOrEqual,
    #[serde(rename = "SCMP_CMP_EQ")]
    Equal,
    #[serde(rename = "SCMP_CMP_GE")]
    GreaterOrEqual,
    #[serde(rename = "SCMP_CMP_GT")]
    Greater,
    /// The argument, masked by `value`, equals `value_two`.
    #[serde(rename = "SCMP_CMP_MASKED_EQ")]
    MaskedEqual,
}

/// Go writes an empty list as `null`, so every list is optional.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    default_action: String,
    default_errno_ret: Option<u16>,
    flags: Option<Vec<String>>,
    syscalls: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: Option<String>,
    names: Option<Vec<String>>,
    action: String,
    errno_ret: Option<u16>,
    args: Option<Vec<Condition>>,
    includes: Option<Scope>,
    excludes: Option<Scope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    arches: Option<Vec<String>>,
    caps: Option<Vec<String>>,
    min_kernel: Option<String>,
}

impl Scope {
    /// Whether each thing that it names is true of this machine.
    fn facts(&self) -> impl Iterator<Item = bool> {
        let running = kernel_version(&rustix::system::uname().release().to_string_lossy());
        let arches = self.arches.iter().filter(|arches| !arches.is_empty());
        let has = |cap: &String| CAPABILITIES.split(' ').any(|own| *cap == format!("CAP_{own}"));
        (arches.map(|arches| arches.iter().any(|arch| arch == ARCH)))
            .chain(self.caps.iter().flatten().map(has))
            .chain(self.min_kernel.as_deref().map(|least| running >= kernel_version(least)))
    }
}

impl Policy {
    pub fn read(path: &str) -> Result<Self> {
        let text = read_text(Path::new(path), LARGEST_FILE)?;
        Self::parse(&text).map_err(|error| usage(format!("the seccomp profile {path}: {error}")))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let profile: Profile = serde_json::from_str(text)?;
        let default = action(&profile.default_action, profile.default_errno_ret)?;
        // crun and runc 1.2 take SPEC_ALLOW as the default when a profile has no `flags` at all.
        let allows = |flags: &Vec<String>| flags.iter().any(|flag| flag.ends_with("_SPEC_ALLOW"));
        let spec_allow = profile.flags.as_ref().is_none_or(allows);
        let mut policy = Self { default, calls: BTreeMap::new(), spec_allow };
        for rule in profile.syscalls.iter().flatten() {
            let included = rule.includes.iter().flat_map(Scope::facts).all(|holds| holds);
            if included && !rule.excludes.iter().flat_map(Scope::facts).any(|holds| holds) {
                policy.add(rule)?;
            }
        }
        let denied: Vec<&str> = NEEDED.split(' ').filter(|name| !policy.allows(name)).collect();
        ensure!(
            denied.is_empty(),
            "spectax cannot start and end a program under it: allow {}",
            denied.join(", ")
        );
        Ok(policy)
    }

    /// Follows runc and libseccomp: unknown names and rules that repeat the default are left out, a
    /// rule without conditions overrides those with some, and conditions on one argument are
    /// alternatives.
    fn add(&mut self, rule: &Rule) -> Result<()> {
        let action = action(&rule.action, rule.errno_ret)?;
        let args = rule.args.as_deref().unwrap_or_default();
        ensure!(args.iter().all(|arg| arg.index < 6), "an argument's `index` goes from 0 to 5");
        let repeats = (0..6).any(|index| args.iter().filter(|arg| arg.index == index).count() > 1);
        let alternatives = if repeats { args.chunks(1).collect() } else { vec![args] };
        let names = rule.names.iter().flatten().chain(&rule.name);
        for number in names.filter_map(|name| number(name)).filter(|_| action != self.default) {
            let rules = self.calls.entry(number).or_default();
            if rules.first().is_none_or(|(conditions, _)| !conditions.is_empty()) {
                rules.retain(|_| !args.is_empty());
                rules.extend(alternatives.iter().map(|conditions| (conditions.to_vec(), action)));
            }
        }
        Ok(())
    }

    /// Whatever its arguments are.
    fn allows(&self, name: &str) -> bool {
        let rules = number(name).and_then(|number| self.calls.get(&number));
        match rules.map_or(&[][..], Vec::as_slice) {
            [(conditions, action)] if conditions.is_empty() => permits(*action),
            rules => permits(self.default) && rules.iter().all(|(_, action)| permits(*action)),
        }
    }
}

pub fn permits(action: u32) -> bool {
    [SECCOMP_RET_ALLOW, SECCOMP_RET_LOG].contains(&action)
}

pub fn failure(errno: i32) -> u32 {
    SECCOMP_RET_ERRNO | errno.unsigned_abs()
}

fn number(name: &str) -> Option<u32> {
    // The table has the kernel's own name for this one on arm64.
    let known = name.parse().or_else(|()| name.replace("newfstatat", "fstatat").parse());
    known.ok().map(|call: Sysno| call.id().unsigned_abs())
}

fn action(name: &str, errno: Option<u16>) -> Result<u32> {
    Ok(match name.strip_prefix("SCMP_ACT_") {
        Some("ALLOW") => SECCOMP_RET_ALLOW,
        Some("LOG") => SECCOMP_RET_LOG,
        Some("ERRNO") => failure(errno.map_or(libc::EPERM, i32::from)),
        // These would end spectax itself, one of whose threads has the filter.
        Some("KILL" | "KILL_THREAD" | "KILL_PROCESS" | "TRAP") => failure(libc::EPERM),
        // What the kernel answers when nobody listens.
        Some("TRACE" | "NOTIFY") => failure(libc::ENOSYS),
        _ => bail!("`{name}` is no action such as SCMP_ACT_ALLOW"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_that_cannot_work_is_refused_with_the_reason() {
        let rule =
            |rest| format!(r#"{{"defaultAction":"SCMP_ACT_ALLOW","syscalls":[{{{rest}}}]}}"#);
        for (text, reason) in [
            ("{}".into(), "defaultAction"),
            (r#"{"defaultAction":"SCMP_ACT_KILL"}"#.into(), "allow close, execve"),
            (rule(r#""name":"futex","action":"SCMP_ACT_TRAP""#), "allow futex"),
            (rule(r#""name":"sync","action":"deny""#), "`deny` is no action"),
            (rule(r#""action":"SCMP_ACT_LOG","args":[{"index":6,"op":"SCMP_CMP_EQ"}]"#), "0 to 5"),
        ] {
            let error = Policy::parse(&text).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn mitigations_are_tied_to_a_profile_only_by_flags_that_lack_spec_allow() {
        for (flags, expected) in [
            ("null", true),
            (r#"["SECCOMP_FILTER_FLAG_SPEC_ALLOW"]"#, true),
            (r#"["SECCOMP_FILTER_FLAG_LOG"]"#, false),
            ("[]", false),
        ] {
            let text = format!(r#"{{"defaultAction": "SCMP_ACT_ALLOW", "flags": {flags}}}"#);
            assert_eq!(Policy::parse(&text).unwrap().spec_allow, expected, "{flags}");
        }
    }

    #[test]
    fn a_rule_applies_to_its_architectures_capabilities_and_kernels() {
        for (scope, holds) in [
            (r#"{"arches":["amd64","arm64"],"caps":null}"#, true),
            (r#"{"arches":["s390"]}"#, false),
            (r#"{"caps":["CAP_SYS_CHROOT"]}"#, true),
            (r#"{"caps":["CAP_SYS_ADMIN"]}"#, false),
            (r#"{"minKernel":"2.60"}"#, true),
            (r#"{"minKernel":"100.0"}"#, false),
        ] {
            for (key, applies) in [("includes", holds), ("excludes", !holds)] {
                let text = format!(
                    r#"{{"defaultAction":"SCMP_ACT_ALLOW",
                    "syscalls":[{{"names":["sync"],"action":"SCMP_ACT_ERRNO","{key}":{scope}}}]}}"#
                );
                assert_eq!(!Policy::parse(&text).unwrap().allows("sync"), applies, "{key} {scope}");
            }
        }
    }
}
