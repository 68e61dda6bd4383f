//! Unpacking the libraries that a program carries.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ggml_hip_layout::os::SHIM;
use ggml_hip_layout::pack::{self, Pack};
use ggml_hip_layout::record::Record;
use ggml_hip_layout::{Os, files, usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::fixtures::{temp_dir, write};
use crate::runtime::search::Search;
use crate::{LoadError, LoadErrorKind};

/// A program that carries two packs, on a machine with two caches.
struct Program {
    temp: TempDir,
    packs: Vec<u8>,
    record: Record,
}

fn contents() -> [(String, Vec<u8>); 3] {
    [
        (Os::HOST.file_name(SHIM), b"shim ".repeat(40_000)),
        ("helper".into(), b"helper".into()),
        ("module".into(), Vec::from_iter((0..=255).cycle().take(999))),
    ]
}

impl Program {
    fn new() -> Self {
        let temp = temp_dir();
        let dir = temp.path().join("built/run/id/bin");
        write(dir.with_file_name(usage::MADE_FROM), "");
        let paths = contents().map(|(name, content)| {
            write(dir.join(&name), content);
            dir.join(name)
        });
        #[cfg(unix)]
        set_mode(&paths[1], 0o755);
        let packs = [&paths[..2], &paths[2..]];
        let packs = packs.map(|files| pack::make(files, pack::compress_quickly).unwrap());
        Self {
            temp,
            packs: packs.concat(),
            record: Record {
                dir,
                manifest: None,
            },
        }
    }

    /// As on another machine.
    fn shipped() -> Self {
        let program = Self::new();
        fs::remove_dir_all(program.path("built")).unwrap();
        program
    }

    fn path(&self, name: &str) -> PathBuf {
        self.temp.path().join(name)
    }

    fn search(&self) -> Search<'_> {
        Search {
            executable: Some(self.path("installed/app")),
            record: Some(&self.record),
            packs: &self.packs,
            caches: vec![self.path("home/cache"), self.path("tmp")],
            ..Search::default()
        }
    }

    fn error(&self) -> LoadError {
        self.search().run().unwrap_err()
    }

    /// Checks that the folder is whole and lies in `expected`.
    #[track_caller]
    fn starts_from(&self, expected: &str) -> PathBuf {
        let dir = self.search().run().unwrap().dir;
        let real = |path: &Path| path.canonicalize().unwrap();
        assert!(
            real(&dir).starts_with(real(&self.path(expected))),
            "{dir:?}"
        );
        for (name, content) in contents() {
            assert!(fs::read(dir.join(&name)).unwrap() == content, "{name}");
        }
        dir
    }
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn the_builds_own_folder_serves_until_it_is_damaged_or_gone() {
    let program = Program::new();
    program.starts_from("built");
    assert!(!program.path("home").exists());

    write(program.record.dir.join("helper"), "HELPER");
    program.starts_from("home/cache");
    for folder in ["built", "home"] {
        fs::remove_dir_all(program.path(folder)).unwrap();
    }
    program.starts_from("home/cache");
}

#[test]
fn a_later_start_writes_nothing_and_keeps_its_folder_from_being_pruned() {
    let program = Program::shipped();
    let dir = program.starts_from("home/cache");
    let dates = || {
        let paths = files::list(&dir).into_iter().chain([dir.clone()]);
        Vec::from_iter(paths.map(|path| fs::metadata(path).unwrap().modified().unwrap()))
    };
    let before = dates();
    let _folder = program.search().run().unwrap();
    assert_eq!(dates(), before);
    assert!(usage::claim(dir.parent().unwrap()).unwrap().is_none());
}

#[test]
fn many_starts_at_once_share_one_whole_folder() {
    let program = Program::shipped();
    let dirs = std::thread::scope(|scope| {
        [(); 12]
            .map(|()| scope.spawn(|| program.starts_from("home/cache")))
            .map(|start| start.join().unwrap())
    });
    assert!(dirs.iter().all(|dir| *dir == dirs[0]));
}

#[test]
fn what_a_kill_or_damage_left_is_mended() {
    let program = Program::shipped();
    let dir = program.starts_from("home/cache");
    let (whole, helper) = (files::list(&dir), dir.join("helper"));
    let damages: [&dyn Fn(); _] = [
        &|| fs::rename(&helper, dir.join(".helper.part")).unwrap(),
        &|| fs::write(&helper, "help").unwrap(),
        &|| fs::write(&helper, "HELPER").unwrap(),
        &|| fs::write(dir.join(".checked"), "torn").unwrap(),
        &|| fs::remove_dir_all(&dir).unwrap(),
    ];
    for damage in damages {
        damage();
        assert_eq!(program.starts_from("home/cache"), dir);
        assert_eq!(files::list(&dir), whole);
    }
}

#[test]
#[cfg(unix)]
fn a_change_that_keeps_the_date_and_a_helper_that_cannot_run_are_mended() {
    use std::os::unix::fs::MetadataExt;

    let program = Program::shipped();
    let helper = program.starts_from("home/cache").join("helper");
    // Past the tick of the file system's clock in which it was made.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::write(&helper, "HELPER").unwrap();
    files::backdate(&helper).unwrap();
    program.starts_from("home/cache");

    set_mode(&helper, 0o644);
    program.starts_from("home/cache");
    assert_ne!(fs::metadata(&helper).unwrap().mode() & 0o100, 0);
}

#[test]
fn a_damaged_program_says_so_and_leaves_no_library() {
    let mut program = Program::shipped();
    let last_bytes = program.packs.len() - 30;
    program.packs[last_bytes] ^= 1;
    let error = program.error();
    assert!(error.cause().contains("inside this program are damaged"));
    let left = files::tree(program.temp.path(), Path::new(""));
    assert!(left.iter().all(|file| !file.to.ends_with("helper")));
}

#[test]
fn an_unwritable_cache_is_passed_over_and_with_none_left_each_is_named() {
    let program = Program::shipped();
    File::create(program.path("home")).unwrap();
    program.starts_from("tmp");

    fs::remove_dir_all(program.path("tmp")).unwrap();
    File::create(program.path("tmp")).unwrap();
    let error = program.error();
    assert_eq!(error.kind(), LoadErrorKind::Unpacking);
    assert_eq!(error.cause().matches("\n  - cannot write").count(), 2);
    assert!(error.fix().contains("LLAMA_HIP_CACHE"), "{error}");
}

#[test]
#[cfg(unix)]
fn nothing_is_loaded_from_where_another_user_can_write() {
    for (steps_up, mode) in [(0, 0o666), (1, 0o1777), (2, 0o777), (5, 0o777)] {
        let program = Program::shipped();
        let file = program.starts_from("home/cache").join("module");
        set_mode(file.ancestors().nth(steps_up).unwrap(), mode);
        program.starts_from("tmp");
        set_mode(&program.path("tmp"), 0o777);
        assert!(program.error().cause().contains("written by other users"));
    }

    let program = Program::new();
    set_mode(&program.path("built"), 0o777);
    let copy = program.starts_from("home/cache");

    fs::remove_dir_all(program.path("home/cache")).unwrap();
    set_mode(&program.path("home"), 0o777);
    assert_ne!(program.starts_from("tmp"), copy);
    assert!(!program.path("home/cache").exists());
}

#[test]
#[cfg(unix)]
fn a_group_may_write_only_below_a_folder_that_is_closed_to_it() {
    let program = Program::shipped();
    // The folder of temporary files may itself lie below a closed one.
    let open = tempfile::tempdir_in("/tmp").unwrap();
    let (home, cache) = (open.path().join("home"), open.path().join("home/cache"));
    fs::create_dir_all(&cache).unwrap();
    set_mode(open.path(), 0o755);
    set_mode(&cache, 0o775);
    for (mode, is_used) in [(0o700, true), (0o755, false)] {
        set_mode(&home, mode);
        let search = Search {
            caches: vec![cache.clone()],
            ..program.search()
        };
        assert_eq!(search.run().is_ok(), is_used, "{mode:o}");
    }
}

#[test]
fn a_bundle_comes_first_but_not_libraries_in_a_folder_like_tmp() {
    let program = Program::shipped();
    for (name, content) in contents().into_iter().chain([("app".into(), vec![])]) {
        write(program.path("installed").join(name), content);
    }
    program.starts_from("installed");
    #[cfg(unix)]
    {
        set_mode(&program.path("installed"), 0o1777);
        program.starts_from("home/cache");
    }
}

#[test]
fn a_pack_cannot_name_a_file_elsewhere() {
    let packs = Program::new().packs;
    let at = packs.windows(6).position(|name| name == b"helper").unwrap();
    for name in ["../a", "/a", "C:a", r"a\\b", ".lock", ""] {
        let forged = [&packs[..at], name.as_bytes(), &packs[at + 6..]].concat();
        assert!(Pack::parse_all(&forged).is_err(), "{name}");
    }
}

fn unpacked(packs: &[u8]) -> Result<Vec<Vec<u8>>, pack::Error> {
    let mut files = Vec::new();
    for pack in Pack::parse_all(packs)? {
        pack.for_each(|_, content| {
            files.push(content.to_vec());
            Ok(())
        })?;
    }
    Ok(files)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(28),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_pack_gives_back_its_files_or_an_error(
        files in prop::collection::vec(prop::collection::vec(0..8u8, 0..3000), 1..4),
        place in any::<prop::sample::Index>(),
        byte: u8,
    ) {
        let temp = temp_dir();
        let paths = Vec::from_iter((0..files.len()).map(|name| temp.path().join(name.to_string())));
        paths.iter().zip(&files).for_each(|(path, content)| write(path, content));
        let mut packs = pack::make(&paths, pack::compress_quickly).unwrap();
        prop_assert_eq!(&unpacked(&packs).unwrap(), &files);

        let place = place.index(packs.len());
        prop_assert!(place == 0 || unpacked(&packs[..place]).is_err());
        packs[place] = byte;
        prop_assert!(unpacked(&packs).ok().is_none_or(|found| found == files));
    }
}
