//! Parses our C++ and our joined units in clang's MSVC mode, with the arguments that CMake gave cl.
//! Microsoft's headers cannot be had, so libc++'s and Wine's stand in.

use anyhow::{Result, ensure};

use super::wine;
use crate::debian::Root;
use crate::util;

pub const PACKAGES: [&str; 3] = ["clang-19", "libc++-19-dev", "libwine-dev"];
const MODE: [&str; 12] = [
    "--driver-mode=cl",
    "--target=x86_64-pc-windows-msvc",
    "/Zs",
    "/w",
    "-D_UCRT",
    "-DWINE_UNICODE_NATIVE",
    "-D_LIBCPP_NO_VCRUNTIME",
    // Microsoft's SDK has these two, and Wine's headers do not.
    "-DTHREAD_POWER_THROTTLING_CURRENT_VERSION=1",
    "-DTHREAD_POWER_THROTTLING_EXECUTION_SPEED=1",
    "-I/usr/lib/llvm-19/include/c++/v1",
    "-imsvc/usr/include/wine/wine/msvcrt",
    "-imsvc/usr/include/wine/wine/windows",
];

/// Each line of `calls` has a tool, its folder and its arguments, between tabs.
pub fn check(root: &Root, calls: &str) -> Result<()> {
    // A joined unit includes `C:/…`, which here is a relative path.
    util::run(root.command("ln").args(["-sfn", wine::DRIVE_C, "/tmp/C:"]))?;
    let calls = calls.replace('\\', "/").replace("C:", wine::DRIVE_C);
    let (mut files, mut failed) = (0, Vec::new());
    for call in calls.lines().filter(|call| call.starts_with("cl\t")) {
        let words: Vec<_> = call
            .split('\t')
            .filter(|&word| word != "/showIncludes")
            .collect();
        let [_, _, flags @ .., "-c", source] = &words[..] else {
            continue;
        };
        if source.contains("/project/") || source.contains("/Unity/") {
            let mut clang = root.command("clang-19");
            clang.args(MODE).args(flags).args(["-I/tmp", "--", source]);
            files += 1;
            failed.extend(util::run(&mut clang).err().map(|_| *source));
        }
    }
    ensure!(
        files > 0 && failed.is_empty(),
        "of {files} files, these do not parse: {failed:#?}"
    );
    eprintln!("ok: {files} files parse in clang's MSVC mode");
    Ok(())
}
