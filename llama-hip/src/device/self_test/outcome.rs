//! Reads what the helper printed and how it ended. `native/self-test/report.h` in ggml-hip-sys has the protocol.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const PREFIX: &str = "llama-hip-qualify ";
const KEPT_LINES: usize = 6;
const KEPT_CHARACTERS: usize = 200;
/// What HIP, CUDA and Vulkan say, in lower case, when another program has the GPU or its memory.
const SIGNS_OF_CROWDING: [&str; 6] = [
    "out of memory",
    "outofmemory",
    "outofdevicememory",
    "outofhostmemory",
    "out_of_resources",
    "busy or unavailable",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    /// With what the suite was to find out.
    Passed(Vec<String>),
    Failed {
        /// Such as "it gave NaN at rope".
        how: String,
        /// For a hang, the seconds that were waited.
        waited: Option<u64>,
    },
    /// Nothing was learnt, for this reason.
    Unknown(String),
}

/// How a helper ended that gave no verdict of its own.
#[derive(Clone, Debug)]
pub(super) enum Ending {
    /// With the exit status, in words.
    Crashed(String),
    /// By the user, or by the system for want of memory.
    Killed,
    Hung {
        seconds: u64,
    },
}

#[derive(Debug, Default)]
pub(super) struct Transcript {
    step: Option<String>,
    /// `None` before the first suite.
    found: Option<Vec<String>>,
    /// Of the suites that have ended.
    pub(super) earlier: Vec<Outcome>,
    /// What the module and its driver printed last during this step.
    words: VecDeque<String>,
    is_crowded: bool,
}

pub(super) enum Line {
    Other,
    Progress,
    Last(Outcome),
}

impl Transcript {
    pub(super) fn read(&mut self, line: &str) -> Line {
        let Some(report) = line.strip_prefix(PREFIX) else {
            self.overhear(line.trim());
            return Line::Other;
        };
        let (word, text) = report.split_once(' ').unwrap_or((report, ""));
        let text = text.trim_end();
        match word {
            "trying" => {
                self.step = Some(text.to_owned());
                self.words.clear();
                self.is_crowded = false;
            }
            "suite" => self
                .earlier
                .extend(self.found.replace(Vec::new()).map(Outcome::Passed)),
            "found" => self.found.get_or_insert_default().push(text.to_owned()),
            "passed" => return Line::Last(Outcome::Passed(self.found.take().unwrap_or_default())),
            "unable" => return Line::Last(Outcome::Unknown(text.to_owned())),
            "failed" => {
                self.is_crowded |= is_sign_of_crowding(text);
                return Line::Last(self.failure(text, None));
            }
            _ => return Line::Other,
        }
        Line::Progress
    }

    pub(super) fn end(&self, ending: &Ending) -> Outcome {
        match *ending {
            Ending::Crashed(ref status) => self.failure(&format!("it crashed ({status})"), None),
            Ending::Killed => Outcome::Unknown("the helper was ended from outside".into()),
            Ending::Hung { seconds } => {
                self.failure(&format!("it hung for {seconds} s"), Some(seconds))
            }
        }
    }

    fn overhear(&mut self, line: &str) {
        self.is_crowded |= is_sign_of_crowding(line);
        if !line.is_empty() {
            let printable = line.chars().filter(|letter| !letter.is_control());
            self.words
                .push_back(printable.take(KEPT_CHARACTERS).collect());
        }
        if self.words.len() > KEPT_LINES {
            self.words.pop_front();
        }
    }

    fn failure(&self, what: &str, waited: Option<u64>) -> Outcome {
        let said = match Vec::from(self.words.clone()).join(" | ") {
            words if words.is_empty() => words,
            words => format!(", saying: {words}"),
        };
        match &self.step {
            None => Outcome::Unknown(format!("the helper did not start: {what}{said}")),
            Some(_) if self.is_crowded => {
                Outcome::Unknown(format!("the GPU is busy or full: {what}{said}"))
            }
            Some(step) => Outcome::Failed {
                how: format!("at {step}, {what}{said}"),
                waited,
            },
        }
    }
}

fn is_sign_of_crowding(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    SIGNS_OF_CROWDING.iter().any(|sign| text.contains(sign))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A line that starts with `>` is the helper's own. One that says nothing final has crashed.
    fn outcome<'a>(lines: impl IntoIterator<Item = &'a str>) -> Outcome {
        let mut transcript = Transcript::default();
        for line in lines {
            let line = line
                .strip_prefix('>')
                .map_or(line.to_owned(), |own| format!("{PREFIX}{own}"));
            if let Line::Last(outcome) = transcript.read(&line) {
                return outcome;
            }
        }
        transcript.end(&Ending::Crashed("SIGSEGV".into()))
    }

    #[test]
    fn a_failure_has_its_step_and_the_last_words_of_that_step() {
        let failed = |how: &str| Outcome::Failed {
            how: how.into(),
            waited: None,
        };
        assert_eq!(
            outcome([
                ">trying loading",
                "no matter: out of memory",
                ">trying rope\r",
                "",
                "a fault\r"
            ]),
            failed("at rope, it crashed (SIGSEGV), saying: a fault")
        );
    }

    #[test]
    fn each_suite_that_ends_has_passed_with_what_it_found() {
        let mut transcript = Transcript::default();
        for line in [
            "trying loading",
            "suite ",
            "found  a\r",
            "suite ",
            "suite ",
            "trying rope",
        ] {
            transcript.read(&format!("{PREFIX}{line}"));
        }
        assert_eq!(
            transcript.earlier,
            [vec![" a".to_owned()], Vec::new()].map(Outcome::Passed)
        );
    }

    #[test]
    fn a_crowded_gpu_and_a_helper_that_does_not_start_are_not_failures() {
        for lines in [
            &[">trying rope", "ROCm error: out of memory"][..],
            &[
                ">trying rope",
                "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
            ],
            &[
                ">trying rope",
                ">failed vk::Device::allocateMemory: ErrorOutOfDeviceMemory",
            ],
            &[">trying rope", ">unable its memory is full"],
            &["error while loading shared libraries"],
        ] {
            assert!(
                matches!(outcome(lines.iter().copied()), Outcome::Unknown(_)),
                "{lines:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_drivers_chatter_changes_no_verdict_and_stays_short(chatter in prop::collection::vec("[^>].{0,400}", 0..30)) {
            let with = |last| outcome([">trying rope"].into_iter().chain(chatter.iter().map(String::as_str)).chain([last]));
            prop_assert_eq!(with(">passed "), Outcome::Passed(Vec::new()));
            let is_short = |how: &str| how.chars().count() < (KEPT_LINES + 1) * KEPT_CHARACTERS;
            let is_kept = matches!(with(">failed it gave NaN"), Outcome::Failed { how, .. } if is_short(&how));
            prop_assert!(is_kept);
        }
    }
}
