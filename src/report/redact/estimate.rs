//! Takes private text out of estimates and profiles.

use super::Redactor;
use crate::estimate::{Answer, Profile};

impl Redactor {
    /// Hides what is private in a profile. An estimate that is made from it afterwards names its
    /// subject and its host in the same way.
    pub fn profile(&mut self, profile: &mut Profile) {
        self.state(&mut profile.machine);
        self.text(&mut profile.subject);
        profile.warnings.iter_mut().for_each(|warning| self.message(warning));
        let frames = profile.activity.callers.iter_mut().flat_map(|caller| &mut caller.stack);
        frames.for_each(|frame| self.text(frame));
    }

    /// Hides what an estimate adds to its profile: the names of other machines, cgroups, processes
    /// and pods, and the settings of configurations.
    pub fn estimate(&mut self, answer: &mut Answer) {
        let setting = answer.setting();
        setting.host.iter_mut().for_each(|host| self.text(host));
        setting.kernel.iter_mut().chain([&mut setting.costs]).for_each(|text| self.text(text));
        setting.warnings.iter_mut().for_each(|warning| self.message(warning));
        for outcome in &mut setting.options.what_if {
            self.text(&mut outcome.config);
            outcome.how.iter_mut().chain(&mut outcome.notes).for_each(|text| self.text(text));
        }
        let Answer::Workload(estimation) = answer else { return };
        for group in estimation.groups.iter_mut().flatten() {
            self.text(&mut group.name);
            if let Some(it) = &mut group.in_pod {
                self.name("namespace", &mut it.namespace);
                self.name("pod", &mut it.pod);
                self.name("container", &mut it.container);
            }
        }
    }
}
