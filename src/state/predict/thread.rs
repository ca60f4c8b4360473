//! What a process switch does to the thread that takes it.

use anyhow::{Result, bail};

use crate::state::State;

impl State {
    /// Gives the observing thread a value of the process switch `ssbd`, `indirect-branch` or
    /// `seccomp`. The error is the reason why the kernel would refuse it.
    pub fn switch_thread(&mut self, key: &str, value: &str) -> Result<()> {
        let running = self.mechanisms();
        let runs = |id: &str| running.iter().any(|mechanism| mechanism.id == id);
        let offers_barriers = runs("ibpb-opt-in") || runs("stibp-opt-in");
        let on = value != "off";
        let (is_offered, is_on, words, own) = match key {
            "ssbd" => (
                runs("ssbd-opt-in"),
                runs("ssbd"),
                ["thread vulnerable", "thread mitigated"],
                &mut self.thread.store_bypass,
            ),
            "indirect-branch" => (
                offers_barriers,
                runs("ibpb"),
                ["conditional enabled", "conditional disabled"],
                &mut self.thread.indirect_branch,
            ),
            _ => {
                // The kernels that tie SSBD to seccomp by default do the same with the barriers.
                let by_default = runs("ssbd-seccomp") && self.release() < Some([5, 16]);
                let mode = self.boot_value("spectre_v2_user").filter(|mode| mode != "auto");
                let restricts = mode.map_or(by_default, |mode| mode.starts_with("seccomp"));
                let thread = &mut self.thread;
                thread.seccomp = Some(2);
                thread.seccomp_filters = Some(thread.seccomp_filters.unwrap_or(0) + 1);
                if value != "spec-allow" && runs("ssbd-seccomp") {
                    thread.store_bypass = Some("thread force mitigated".to_owned());
                }
                if value != "spec-allow" && restricts && offers_barriers {
                    thread.indirect_branch = Some("conditional force disabled".to_owned());
                } else if offers_barriers {
                    thread.indirect_branch.get_or_insert_with(|| "conditional enabled".to_owned());
                }
                return Ok(());
            }
        };
        if is_on == on {
            return Ok(());
        }
        if !is_offered {
            bail!("this kernel does not let a process switch `{key}` {value}");
        }
        if own.as_deref().is_some_and(|words| words.contains("force")) {
            bail!("a parent process or a container has forced `{key}` on");
        }
        *own = Some(words[usize::from(on)].to_owned());
        Ok(())
    }
}
