//! Plays the Windows compiler, linker or other tool that it is named after, for real CMake and Ninja.
//!
//! It compiles nothing, and refuses what the real ones would: a missing input, a path past the
//! limit, or a response file outside ASCII, which they read in the system's code page.

use std::io::Write;
use std::path::{self, Path};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const MAX_PATH: usize = 260;
/// An x64 object with no sections, which CMake can search for exports.
const EMPTY_OBJECT: [u8; 24] = *b"\x64\x86\0\0\0\0\0\0\x14\0\0\0\0\0\0\0\0\0\0\0\x04\0\0\0";
const INPUTS: [&str; 6] = ["c", "cpp", "cxx", "cu", "obj", "comp"];
const JOINED_OUTPUTS: [&str; 4] = ["/fo", "/out:", "/implib:", "-out:"];
const SEPARATE_OUTPUTS: [&str; 6] = ["-o", "/fo", "qc", "-MF", "--target-hpp", "--target-cpp"];

fn main() -> Result<()> {
    let program = env::current_exe()?;
    let tool = program.file_stem().unwrap_or_default().to_string_lossy();
    let arguments = arguments()?;
    match (&*tool, arguments.first().map(String::as_str)) {
        ("vswhere", _) => println!(
            "installationName: VisualStudio\ninstallationVersion: 17.14.0\ninstallationPath: {}",
            env::var("STAND_IN_STUDIO")?
        ),
        // This is how CMake tells clang from clang-cl.
        (_, Some("-?")) => bail!("unknown argument"),
        (_, None | Some("--version")) => println!("{tool} version 19.44.0"),
        _ => work(&program, &tool, &arguments)?,
    }
    Ok(())
}

fn arguments() -> Result<Vec<String>> {
    let mut arguments = Vec::new();
    for argument in env::args().skip(1) {
        let Some(file) = argument.strip_prefix('@') else {
            arguments.push(argument);
            continue;
        };
        let text = fs::read_to_string(file)?;
        ensure!(text.is_ascii(), "{file} is not ASCII");
        arguments.extend(text.split_whitespace().map(str::to_owned));
    }
    Ok(arguments)
}

fn work(program: &Path, tool: &str, arguments: &[String]) -> Result<()> {
    let folder = env::current_dir()?;
    let call = format!("{tool}\t{}\t{}\n", folder.display(), arguments.join("\t"));
    let mut calls = fs::File::options();
    let calls = calls.append(true).open(env::var("STAND_IN_CALLS")?);
    calls?.write_all(call.as_bytes())?;

    let mut outputs: Vec<_> = (arguments.windows(2))
        .filter(|pair| SEPARATE_OUTPUTS.contains(&&*pair[0]))
        .map(|pair| &*pair[1])
        .collect();
    outputs.extend(arguments.iter().filter_map(|argument| {
        let lower = argument.to_ascii_lowercase();
        let flag = JOINED_OUTPUTS.iter().find(|it| lower.starts_with(**it))?;
        Some(&argument[flag.len()..]).filter(|path| !path.is_empty())
    }));
    let is_input = |argument: &&String| {
        let is_file = !argument.starts_with(['/', '-']) && !outputs.contains(&argument.as_str());
        is_file && INPUTS.contains(&argument.rsplit('.').next().unwrap_or_default())
    };
    for input in arguments.iter().filter(is_input) {
        fs::metadata(within_limit(input)?).with_context(|| format!("cannot open {input}"))?;
    }
    if outputs.is_empty() && arguments.iter().any(|it| it.contains("CompilerId")) {
        outputs.push("a.obj");
    }
    for output in outputs.into_iter().filter(|&output| output != "-") {
        let content = match output.rsplit('.').next() {
            // A copy of this program has an import table, and can play the shader generator.
            Some("exe" | "dll") => [fs::read(program)?, identity(tool)].concat(),
            Some("obj") => [EMPTY_OBJECT.to_vec(), identity(tool)].concat(),
            _ => Vec::new(),
        };
        fs::write(within_limit(output)?, content)
            .with_context(|| format!("cannot write {output}"))?;
    }
    Ok(())
}

fn within_limit(file: &str) -> Result<&str> {
    let length = path::absolute(file)?.to_string_lossy().chars().count();
    ensure!(length < MAX_PATH, "{file} has {length} characters in full");
    Ok(file)
}

/// What CMake reads from a compiled file to learn what made it.
fn identity(tool: &str) -> Vec<u8> {
    let compiler: &[_] = match tool {
        "clang" | "clang++" => &[
            ("compiler", "Clang"),
            ("compiler_version", "21.0.0"),
            ("simulate", "MSVC"),
            ("simulate_version", "19.44"),
        ],
        _ => &[("compiler", "MSVC"), ("compiler_version", "19.44.35207")],
    };
    let system = [
        ("platform", "Windows"),
        ("arch", "x64"),
        ("sizeof_dptr", "08"),
        ("standard_default", "11"),
        ("extensions_default", "OFF"),
    ];
    let facts = compiler.iter().chain(&system);
    String::from_iter(facts.map(|(name, value)| format!("\nINFO:{name}[{value}]\n"))).into_bytes()
}
