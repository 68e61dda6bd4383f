//! `doctor --report`: a block for a bug report, which says nothing of who made it.

use std::env;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use rocm_locate::Report;

use super::findings::Findings;
use super::text::Results;

pub fn write(system: &Report, findings: &Findings) -> String {
    let home = env::home_dir().unwrap_or_default();
    let variables = ["USER", "LOGNAME", "USERNAME", "SUDO_USER"].map(env::var_os);
    let names = (variables.iter().flatten().map(|name| &**name)).chain(home.file_name());
    let names: Vec<_> = names
        .map(|name| name.to_string_lossy().into_owned())
        .collect();
    let text = anonymous(&Block(system, findings).to_string(), &home, &names);
    format!("```text\n{}```\n", text.replace("```", "'''"))
}

struct Block<'a>(&'a Report, &'a Findings);

impl Display for Block<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(system, findings) = self;
        let read = |file| Some(std::fs::read_to_string(file).ok()?.trim().to_owned());
        writeln!(f, "llama-hip {}", env!("CARGO_PKG_VERSION"))?;
        writeln!(f, "  system     {} {}", env::consts::OS, env::consts::ARCH)?;
        for (label, file) in [
            ("kernel", "/proc/sys/kernel/osrelease"),
            ("amdgpu", "/sys/module/amdgpu/version"),
        ] {
            read(file).map_or(Ok(()), |version| writeln!(f, "  {label}     {version}"))?;
        }
        for card in system.gpus().iter() {
            writeln!(f, "  card       {card}")?;
        }
        for driver in &findings.vulkan_drivers {
            writeln!(f, "  driver     {driver}")?;
        }
        for library in &findings.rocm_libraries {
            let name = Path::new(&library.path).file_name().unwrap_or_default();
            writeln!(
                f,
                "  ROCm       {} {}",
                name.display(),
                library.version.as_deref().unwrap_or_default()
            )?;
        }
        for problem in system.gpus().problems() {
            writeln!(f, "  problem    {}", problem.message())?;
        }
        (findings.build.iter()).try_for_each(|build| write!(f, "{build}"))?;
        write!(f, "{}", Results(findings))
    }
}

fn anonymous(text: &str, home: &Path, names: &[String]) -> String {
    let home = home.to_string_lossy();
    let home = home.trim_end_matches(['/', '\\']);
    let text = [home, &home.replace('\\', "/")]
        .into_iter()
        .fold(text.to_owned(), |text, home| replace_word(&text, home, "~"));
    names
        .iter()
        .fold(text, |text, name| replace_word(&text, name, "USER"))
}

/// Windows spells one path in either case.
fn replace_word(text: &str, word: &str, new: &str) -> String {
    let fold = |text: &str| {
        if cfg!(windows) {
            text.to_ascii_lowercase()
        } else {
            text.to_owned()
        }
    };
    let is_edge =
        |letter: Option<char>| !letter.is_some_and(|letter| letter.is_ascii_alphanumeric());
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in fold(text)
        .match_indices(&fold(word))
        .filter(|_| !word.is_empty())
    {
        let end = start + word.len();
        if is_edge(text[..start].chars().next_back()) && is_edge(text[end..].chars().next()) {
            result.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    result + &text[copied..]
}

#[test]
fn the_home_folder_and_the_name_go_and_other_words_stay() {
    let hide = |text, home, name: &str| anonymous(text, Path::new(home), &[name.into()]);
    assert_eq!(
        hide(
            "/home/ad/.cache, /tmp/build-ad/x: Radeon is loaded",
            "/home/ad/",
            "ad"
        ),
        "~/.cache, /tmp/build-USER/x: Radeon is loaded"
    );
    assert_eq!(
        hide(
            r"C:\Users\用 户\a C:/Users/用 户/b D:\用 户",
            r"C:\Users\用 户",
            "用 户"
        ),
        r"~\a ~/b D:\USER"
    );
    assert_eq!(hide("/usr/lib", "/", ""), "/usr/lib");
}
