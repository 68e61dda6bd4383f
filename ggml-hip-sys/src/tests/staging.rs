use std::fs;

use ggml_hip_build::assemble;
use ggml_hip_layout::folder;
use ggml_hip_layout::record::Record;

use super::fixtures::{Kernels, WindowsBuild, listing, pe, sorted, write};

#[test]
fn imports_and_the_chosen_targets_kernels_are_staged_in_each_layout() {
    for kernels in [Kernels::FLAT, Kernels::MULTI_ARCH] {
        let staged = WindowsBuild::new(&kernels);
        let dir = staged.stage().unwrap().dir;
        let expected = kernels
            .placed("bin")
            .chain(WindowsBuild::STAGED.map(String::from));
        assert_eq!(listing(dir.parent().unwrap()), sorted(expected));
    }
}

#[test]
fn the_record_leads_to_a_folder_that_no_longer_needs_the_sdk() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let staged = windows.stage().unwrap();
    let record = Record::decode(staged.record.as_bytes()).unwrap();
    let manifest = folder::read_manifest(&record.dir).unwrap().unwrap();
    assert_eq!(record.manifest.as_ref(), Some(&manifest));
    assert_eq!(
        manifest.hip().unwrap().1.library_dirs,
        [std::path::Path::new(".")]
    );
    assert!(!staged.record.contains('\n'), "Cargo reads one line");
    assert!(staged.watched.contains(&windows.sdk));
    assert!(
        staged.watched.iter().all(|path| path.exists()),
        "a missing path would rerun every build"
    );
}

#[test]
fn a_missing_link_is_named_with_its_importer() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    fs::remove_file(windows.sdk.join("origami.dll")).unwrap();
    let error = windows.stage().unwrap_err().to_string();
    assert!(
        error.contains("libhipblaslt.dll needs origami.dll") && error.contains("\nfix: "),
        "{error}"
    );
}

#[test]
fn a_library_that_loads_on_demand_may_be_absent_but_not_incomplete() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    fs::remove_file(windows.sdk.join("rocsolver.dll")).unwrap();
    windows.stage().unwrap();

    write(windows.sdk.join("amd_comgr_3.dll"), pe(&["llvm.dll"], &[]));
    let error = windows.stage().unwrap_err().to_string();
    assert!(error.contains("amd_comgr_3.dll needs llvm.dll"), "{error}");
}

#[test]
fn a_changed_sdk_gets_a_new_folder_and_leaves_the_old_one_whole() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let old = windows.stage().unwrap().dir;
    let before = fs::read(old.join("origami.dll")).unwrap();
    assert_eq!(windows.stage().unwrap().dir, old);

    write(windows.sdk.join("origami.dll"), pe(&["rocfft.dll"], &[]));
    let new = windows.stage().unwrap().dir;
    assert!(new.join("rocfft.dll").is_file() && !old.join("rocfft.dll").exists());
    assert_eq!(fs::read(old.join("origami.dll")).unwrap(), before);
}

#[test]
fn staging_again_mends_deleted_stale_and_half_written_files() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let dir = windows.stage().unwrap().dir;
    let whole = listing(&dir);
    fs::remove_file(dir.join("llama.dll")).unwrap();
    write(dir.join(".llama.dll.part"), "left by a killed build");
    write(dir.join("rocblas.dll"), "stale");
    write(dir.join("llama-hip.json"), "{");

    assert_eq!(windows.stage().unwrap().dir, dir);
    assert_eq!(listing(&dir), whole);
    assert_eq!(
        fs::read(dir.join("rocblas.dll")).unwrap(),
        fs::read(windows.sdk.join("rocblas.dll")).unwrap()
    );
    assert!(folder::read_manifest(&dir).unwrap().is_some());
}

#[test]
#[cfg(unix)]
fn a_dangling_link_becomes_a_hard_link_to_the_real_file() {
    use std::os::unix::fs::{MetadataExt, symlink};

    let windows = WindowsBuild::new(&Kernels::FLAT);
    let (link, real) = (
        windows.sdk.join("rocblas.dll"),
        windows.sdk.join("rocblas.real"),
    );
    fs::rename(&link, &real).unwrap();
    symlink("rocblas.real", &link).unwrap();
    let staged = windows.stage().unwrap().dir.join("rocblas.dll");
    fs::remove_file(&staged).unwrap();
    symlink("gone", &staged).unwrap();

    windows.stage().unwrap();
    assert_eq!(
        fs::symlink_metadata(staged).unwrap().ino(),
        fs::metadata(real).unwrap().ino()
    );
}

#[test]
fn builds_at_the_same_time_share_one_whole_folder() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let stage = || listing(windows.stage().unwrap().dir.parent().unwrap());
    let listings = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(stage))
            .map(|build| build.join().unwrap())
    });
    let expected = sorted(
        Kernels::FLAT
            .placed("bin")
            .chain(WindowsBuild::STAGED.map(String::from)),
    );
    assert_eq!(listings, [(); 4].map(|()| expected.clone()));
}

#[test]
fn a_folder_of_libraries_may_be_named_as_users_type_them() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let dir = windows.stage().unwrap().dir;
    let (bin, root) = (dir.display(), dir.parent().unwrap().display());
    for typed in [
        format!("{bin}"),
        format!("{bin}/"),
        format!("\"{bin}\" "),
        format!("{root}"),
    ] {
        assert_eq!(
            assemble::named(typed.as_ref(), &windows.build.target)
                .unwrap()
                .dir,
            dir,
            "{typed}"
        );
    }
    let error = assemble::named(&windows.sdk, &windows.build.target)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("does not hold llama-hip-shim.dll"),
        "{error}"
    );
}
