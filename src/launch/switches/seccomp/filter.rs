//! Compiles a policy to classic BPF, and installs it.
//!
//! The `seccompiler` crate cannot do this: its filters have one action for all the calls that match,
//! while a container's profile allows some, and refuses others with various error numbers.

use std::io;
use std::mem::offset_of;

use anyhow::{Result, ensure};
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET,
    SECCOMP_RET_ALLOW, seccomp_data, sock_filter,
};

use super::profile::{Condition, Operator, Policy, failure, permits};
use crate::base::error::usage;

/// `AUDIT_ARCH_*`, from <linux/audit.h>.
const NATIVE: u32 = if cfg!(target_arch = "aarch64") { 0xC000_00B7 } else { 0xC000_003E };

pub struct Filter {
    program: Vec<sock_filter>,
    /// Without it, a kernel in `seccomp` mode also forces mitigations on for the thread.
    spec_allow: bool,
}

impl Filter {
    /// `value` is `on`, `spec-allow` or the path of a profile.
    pub fn new(value: &str) -> Result<Self> {
        if matches!(value, "on" | "spec-allow") {
            return Ok(Self { program: vec![ret(SECCOMP_RET_ALLOW)], spec_allow: value != "on" });
        }
        let compiled = Self::compile(&Policy::read(value)?);
        compiled.map_err(|error| usage(format!("the seccomp profile {value}: {error}")))
    }

    /// Tests the calls one after another, as libseccomp does unless asked for a tree.
    fn compile(policy: &Policy) -> Result<Self> {
        let mut program = vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, NATIVE, 1, 0),
            ret(SECCOMP_RET_ALLOW),
            load(offset_of!(seccomp_data, nr)),
        ];
        for (&number, rules) in &policy.calls {
            let mut body: Vec<_> =
                rules.iter().flat_map(|(all, action)| rule(all, *action)).collect();
            if body.len() == 1 {
                program.push(jump(BPF_JEQ, number, 0, 1));
            } else {
                body.push(ret(policy.default));
                // Only an unconditional jump reaches further than 255 instructions.
                let skip = statement(BPF_JMP | BPF_JA, body.len() as u32);
                program.extend([jump(BPF_JEQ, number, 1, 0), skip]);
            }
            program.extend(body);
        }
        // As under runc, a call newer than the profile seems absent, so that libc uses an older one.
        if let Some(&newest) = policy.calls.keys().last().filter(|_| !permits(policy.default)) {
            program.extend([jump(BPF_JGT, newest, 0, 1), ret(failure(libc::ENOSYS))]);
        }
        program.push(ret(policy.default));
        let most = libc::BPF_MAXINSNS as usize;
        ensure!(program.len() <= most, "its rules take over the kernel's {most} instructions");
        Ok(Self { program, spec_allow: policy.spec_allow })
    }

    /// On the calling thread, for good.
    pub fn install(&mut self) -> io::Result<()> {
        let program =
            libc::sock_fprog { len: self.program.len() as u16, filter: self.program.as_mut_ptr() };
        let flags = if self.spec_allow { libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW } else { 0 };
        let install = || {
            // SAFETY: `program` and its instructions outlive the call, which copies them.
            let result = unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        // An ordinary user must first give up set-user-ID programs; root need not.
        install().or_else(|_| {
            rustix::thread::set_no_new_privs(true)?;
            install()
        })
    }
}

/// Returns `action` if every condition holds, and otherwise goes on after its own end.
fn rule(conditions: &[Condition], action: u32) -> Vec<sock_filter> {
    let prepend =
        |rest: Vec<_>, condition| [&test(condition, rest.len() as u8)[..], &rest].concat();
    conditions.iter().rfold(vec![ret(action)], prepend)
}

/// Goes on if `condition` holds, and otherwise skips `rest` instructions. BPF has 32-bit words, so
/// the upper halves are compared first.
fn test(condition: &Condition, rest: u8) -> [sock_filter; 8] {
    let Condition { index, value, value_two, op } = *condition;
    let (mask, value) = if op == Operator::MaskedEqual { (value, value_two) } else { (!0, value) };
    let [less, equal, greater] = match op {
        Operator::NotEqual => [0, rest, 0],
        Operator::Less => [0, rest, rest],
        Operator::LessOrEqual => [0, 0, rest],
        Operator::Equal | Operator::MaskedEqual => [rest, 0, rest],
        Operator::GreaterOrEqual => [rest, 0, 0],
        Operator::Greater => [rest, rest, 0],
    };
    let lower_half = offset_of!(seccomp_data, args) + 8 * index as usize;
    [
        load(lower_half + 4),
        statement(BPF_ALU | BPF_AND, (mask >> 32) as u32),
        jump(BPF_JGT, (value >> 32) as u32, 5 + greater, 0),
        jump(BPF_JEQ, (value >> 32) as u32, 0, 4 + less),
        load(lower_half),
        statement(BPF_ALU | BPF_AND, mask as u32),
        jump(BPF_JGT, value as u32, 1 + greater, 0),
        jump(BPF_JEQ, value as u32, equal, less),
    ]
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | comparison, k) }
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_ABS, offset as u32)
}

fn ret(action: u32) -> sock_filter {
    statement(BPF_RET, action)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Which `getppid` calls, by their first two arguments, the kernel denies under these rules.
    fn denied(conditions: &[Value], calls: &[[u64; 2]]) -> Vec<bool> {
        let rule = |args| json!({"name": "getppid", "action": "SCMP_ACT_ERRNO", "args": args});
        let rules: Vec<_> = conditions.iter().map(rule).collect();
        let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}).to_string();
        let mut filter = Filter::compile(&Policy::parse(&profile).unwrap()).unwrap();
        // SAFETY: getppid ignores its arguments.
        let fails = |[a, b]: &[u64; 2]| unsafe { libc::syscall(libc::SYS_getppid, *a, *b) } < 0;
        let filtered = || filter.install().map(|()| calls.iter().map(fails).collect());
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap().unwrap())
    }

    fn is(index: u8, op: &str, value: u64) -> Value {
        json!({"index": index, "op": format!("SCMP_CMP_{op}"), "value": value, "valueTwo": 1})
    }

    #[test]
    fn the_kernel_compares_all_64_bits_as_the_profile_says() {
        const VALUE: u64 = 5 << 32 | 5;
        let calls: Vec<_> =
            (4..7).flat_map(|high| (0..7).map(move |n| [0, high << 32 | n])).collect();
        let holds = |op, argument: u64| match op {
            "NE" => argument != VALUE,
            "LT" => argument < VALUE,
            "LE" => argument <= VALUE,
            "EQ" => argument == VALUE,
            "GE" => argument >= VALUE,
            "GT" => argument > VALUE,
            _ => argument & (1 << 32 | 5) == 1,
        };
        for op in ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"] {
            let value = if op == "MASKED_EQ" { 1 << 32 | 5 } else { VALUE };
            let expected: Vec<_> = calls.iter().map(|call| holds(op, call[1])).collect();
            assert_eq!(denied(&[json!([is(1, op, value)])], &calls), expected, "{op}");
        }
    }

    #[test]
    fn conditions_and_rules_combine_as_under_runc() {
        let calls = [[1, 2], [1, 0], [2, 2], [90, 0]];
        let both = json!([is(0, "EQ", 1), is(1, "EQ", 2)]);
        assert_eq!(denied(std::slice::from_ref(&both), &calls), [true, false, false, false]);
        assert_eq!(denied(&[both, Value::Null], &calls), [true; 4]);
        let any: Value = (2..99).map(|value| is(0, "EQ", value)).collect();
        assert_eq!(denied(&[any], &calls), [false, false, true, true]);
    }
}
