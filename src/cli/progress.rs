//! Shows the progress of a run. Nothing here runs on a timer, so nothing is drawn while a sample is
//! taken.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::note;
use crate::base::units::rough_duration;
use crate::experiment::{Listener, Progress};

const STEPS: u64 = 1000;
const REDRAW: Duration = Duration::from_millis(200);
/// How often progress is printed as a line for a log, when there is no terminal.
const LOG_EVERY: Duration = Duration::from_secs(60);

pub struct Bar {
    bar: ProgressBar,
    shown: Instant,
}

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}%  {msg}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        Self { bar: ProgressBar::new(STEPS).with_style(style), shown: Instant::now() }
    }
}

impl Listener for Bar {
    fn progress(&mut self, progress: &Progress) {
        let pause = if self.bar.is_hidden() { LOG_EVERY } else { REDRAW };
        if self.shown.elapsed() < pause {
            return;
        }
        self.shown = Instant::now();
        let Progress { block, seconds_done, seconds_left } = *progress;
        let text =
            format!("block {}, about {} left", block + 1, rough_duration(seconds_left.max(1.0)));
        if self.bar.is_hidden() {
            return note(&text);
        }
        self.bar.set_position((STEPS as f64 * seconds_done / (seconds_done + seconds_left)) as u64);
        self.bar.set_message(text);
    }

    fn forecast(&mut self, text: &str) {
        self.bar.suspend(|| note(text));
    }

    fn failure(&mut self, text: &str) {
        self.bar.suspend(|| note(&format!("spectax: {text}")));
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
