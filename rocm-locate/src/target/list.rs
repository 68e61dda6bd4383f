//! A list of targets, as a user types it.

use std::str::FromStr;

use super::table::{CHIPS, Chip};
use super::{Gfx, as_set};
use crate::{Host, Problem, ProblemKind};

const VARIABLES: [&str; 3] = ["GGML_GPU_TARGETS", "GPU_TARGETS", "AMDGPU_TARGETS"];
const MAX_BYTES: usize = 4096;
/// More than the words of any product name, once the brand is dropped.
const MAX_NAME_WORDS: usize = 4;
const BRAND_WORDS: [&str; 10] = [
    "amd", "radeon", "rx", "pro", "ai", "instinct", "graphics", "series", "tm", "r",
];
/// These name an edition of a product, which has the same chip.
const EDITION_WORDS: [&str; 11] = [
    "50th",
    "anniversary",
    "dual",
    "hf",
    "le",
    "lp",
    "mxgpu",
    "oem",
    "slot",
    "vf",
    "ws",
];
const EXAMPLES: &str = "give a target such as gfx1103, a family such as gfx110X or a product such as RX 7800 XT; \
                        `rocm-locate` shows the targets of this machine";

/// The targets that a variable asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TargetRequest {
    variable: &'static str,
    targets: Vec<Gfx>,
}

impl TargetRequest {
    /// The variable's name.
    pub fn variable(&self) -> &'static str {
        self.variable
    }

    /// Its targets; never none.
    pub fn targets(&self) -> &[Gfx] {
        &self.targets
    }
}

impl Host {
    /// The targets in the first of `GGML_GPU_TARGETS`, `GPU_TARGETS` and `AMDGPU_TARGETS` that is
    /// set and not blank.
    ///
    /// # Errors
    /// If that variable holds something that [`parse_targets`] rejects.
    pub fn requested_targets(&self) -> Result<Option<TargetRequest>, Problem> {
        let value_of = |name| {
            Some((
                name,
                self.var(name)
                    .filter(|value| words(value).next().is_some())?,
            ))
        };
        let Some((variable, value)) = VARIABLES.into_iter().find_map(value_of) else {
            return Ok(None);
        };
        let targets = parse_targets(value).map_err(|mut problem| {
            problem.diagnostic.cause = format!("{variable}: {}", problem.diagnostic.cause);
            problem
        })?;
        Ok(Some(TargetRequest { variable, targets }))
    }
}

/// Reads a list of targets, families, architectures and product names. The result is sorted and
/// has no repeats.
///
/// Entries are separated by `;`, `,` or white space, in any letter case, with or without quotes.
/// A name that two chips share, such as `840M`, gives both.
///
/// ```
/// let targets = rocm_locate::parse_targets("Radeon RX 7800 XT, GFX120X")?;
/// assert_eq!(format!("{targets:?}"), "[gfx1101, gfx1200, gfx1201]");
/// # Ok::<(), rocm_locate::Problem>(())
/// ```
///
/// # Errors
/// If the list is empty or above 4,096 bytes, or an entry is none of those. The fix suggests the
/// nearest name.
pub fn parse_targets(text: &str) -> Result<Vec<Gfx>, Problem> {
    let refuse =
        |message: String| Err(Problem::error(ProblemKind::InvalidValue, message, EXAMPLES));
    if text.len() > MAX_BYTES {
        return refuse(format!(
            "the list of targets is longer than {MAX_BYTES} bytes"
        ));
    }
    let mut targets = Vec::new();
    for entry in text.split([';', ',', '；', '，', '、', '/', '\n']) {
        if let Some(found) = product(entry) {
            targets.extend(found);
            continue;
        }
        if is_of_hd_series(entry) {
            return Err(invalid(entry.trim(), "a product that ROCm supports"));
        }
        let words: Vec<&str> = words(entry)
            .filter(|word| !product_key(word).is_empty())
            .collect();
        let mut rest = &words[..];
        while let [word, ..] = rest {
            let (found, used) = leading_targets(rest).ok_or_else(|| {
                let is_alone =
                    words.iter().any(|word| Gfx::parse(word).is_some()) || words.len() == 1;
                let shown = if is_alone && word.len() > 4 {
                    word
                } else {
                    entry.trim()
                };
                invalid(shown, "a gfx target, a family or a known product")
            })?;
            targets.extend(found);
            rest = &rest[used..];
        }
    }
    if targets.is_empty() {
        return refuse(format!("`{}` names no target", text.trim().escape_debug()));
    }
    Ok(as_set(targets))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| c.is_whitespace() || "\"'“”‘’()[]™®;,\u{feff}".contains(c);
    text.split(separates).filter(|word| !word.is_empty())
}

/// The targets that the first few words name, and how many words that took.
fn leading_targets(words: &[&str]) -> Option<(Vec<Gfx>, usize)> {
    if let Some(targets) = Gfx::parse(words[0])
        .map(|gfx| vec![gfx])
        .or_else(|| family(words[0]))
    {
        return Some((targets, 1));
    }
    (1..=words.len().min(MAX_NAME_WORDS))
        .rev()
        .find_map(|count| Some((product(&words[..count].join(" "))?, count)))
}

fn chips(wanted: impl Fn(&Chip) -> bool) -> Option<Vec<Gfx>> {
    let targets: Vec<Gfx> = CHIPS
        .iter()
        .filter(|chip| wanted(chip))
        .map(Chip::gfx)
        .collect();
    (!targets.is_empty()).then_some(targets)
}

/// TheRock's family names: `gfx110X`, `gfx110X-all`, `gfx103X-dgpu`, `gfx950-dcgpu`.
fn family(word: &str) -> Option<Vec<Gfx>> {
    let word = word.to_ascii_lowercase();
    let (stem, group) = word.split_once(['-', '_']).unwrap_or((&word, "all"));
    chips(|chip| {
        let in_group = match group {
            "all" | "dcgpu" => true,
            "dgpu" => !chip.integrated,
            "igpu" => chip.integrated,
            _ => false,
        };
        in_group
            && (stem == chip.name
                || stem.strip_suffix('x') == Some(&chip.name[..chip.name.len() - 1]))
    })
}

/// The targets of a product or an architecture.
pub(crate) fn product(name: &str) -> Option<Vec<Gfx>> {
    let key = Some(product_key(name)).filter(|_| !is_of_hd_series(name))?;
    let is_named = |chip: &Chip| {
        let mut names = chip.products().chain([chip.architecture]);
        names.any(|known| product_key(known) == key)
    };
    // "Radeon Vega 10 Graphics" is a part of a processor, and Vega 10 the code name of a card.
    let says_graphics = words(name).any(|word| word.eq_ignore_ascii_case("graphics"));
    chips(|chip| says_graphics && chip.integrated && is_named(chip)).or_else(|| chips(is_named))
}

/// Drivers call some laptop chips of 2012 "Radeon 7800M Series", without the HD. They are no RX 7800M.
fn is_of_hd_series(name: &str) -> bool {
    let name = name.trim().to_lowercase();
    name.ends_with("00m series") && !name.contains("rx")
}

/// What is left of a name without brand, memory size, spaces and case: `7800xt`.
fn product_key(name: &str) -> String {
    let name = name.to_lowercase();
    let is_size = |word: &str| {
        word.strip_suffix("gb")
            .is_some_and(|size| size.parse::<u32>().is_ok())
    };
    let parts = words(&name).flat_map(|word| word.split(['-', '_']));
    let key: String = parts
        .filter(|word| !BRAND_WORDS.contains(word) && !EDITION_WORDS.contains(word))
        .filter(|word| !is_size(word))
        .collect();
    key.trim_start_matches("rx").to_owned()
}

fn invalid(text: &str, expected: &str) -> Problem {
    let text: String = text.chars().take(80).collect();
    let fix = match suggestion(&text) {
        Some(name) => format!("did you mean `{name}`? Otherwise {EXAMPLES}"),
        None => EXAMPLES.to_owned(),
    };
    Problem::error(
        ProblemKind::InvalidValue,
        format!("`{}` is not {expected}", text.escape_debug()),
        fix,
    )
}

fn suggestion(text: &str) -> Option<String> {
    let key = product_key(text);
    let without_features = key.split(':').next().and_then(Gfx::parse);
    let certain = without_features
        .or_else(|| Gfx::from_dotted(&key))
        .or_else(|| Gfx::parse(&format!("gfx{key}")).filter(Gfx::is_known));
    if let Some(gfx) = certain {
        return Some(gfx.to_string());
    }
    // Only targets are offered: a product one digit away, such as a newer card, is another chip.
    let distances = CHIPS
        .iter()
        .map(|chip| (strsim::osa_distance(&key, chip.name), chip.name));
    distances
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| *distance <= 2)
        .map(|(_, name)| name.to_owned())
}

impl FromStr for Gfx {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        Self::parse(text).ok_or_else(|| invalid(text.trim(), "a gfx target"))
    }
}
