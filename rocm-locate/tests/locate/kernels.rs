//! Kernel folders on their own, as in a bundle.

use rocm_locate::kernels;

use crate::names;
use rocm_fixture::Machine;

#[test]
fn a_target_is_served_only_where_rocblas_would_find_its_index() {
    for (files, expected) in [
        (
            "TensileLibrary_lazy_gfx1030.dat Kernels.so-000-gfx1031.hsaco TensileLibrary_Type_HH_gfx1032.dat",
            "gfx1030",
        ),
        (
            "TensileLibrary_gfx906.dat TensileLibrary_lazy_gfx1201.dat.zlib",
            "gfx906 gfx1201",
        ),
        (
            "TensileLibrary.dat Kernels.so-000-gfx90a-xnack-.hsaco TensileLibrary_gfx908.co",
            "gfx908 gfx90a",
        ),
        (
            "gfx1151/TensileLibrary_lazy_gfx1151.dat gfx942-xnack+/TensileLibrary_lazy_gfx942.dat TensileLibrary_lazy_gfx1100.dat",
            "gfx942 gfx1100 gfx1151",
        ),
        (
            "TensileLibrary_lazy_gfx1100.dat gfx1100/Kernels.so-000-gfx1100.hsaco",
            "",
        ),
        ("", ""),
    ] {
        let machine = Machine::linux();
        machine.touch("library", files);
        assert_eq!(
            names(&kernels::targets(&machine.path("library"))).join(" "),
            expected,
            "{files}"
        );
    }
}

#[test]
fn a_stray_library_folder_wins_as_it_does_in_rocblas() {
    let machine = Machine::linux();
    let bin = machine.path("app/bin");
    machine.kernels("app/bin/rocblas/library", "gfx1100");
    assert_eq!(
        kernels::rocblas_dir(&bin),
        Some(bin.join("rocblas/library"))
    );
    machine.touch("app/bin", "library/notes.txt");
    assert_eq!(kernels::rocblas_dir(&bin), Some(bin.join("library")));
}

#[test]
fn a_file_belongs_to_the_whole_target_in_its_path() {
    for (path, expected) in [
        (
            "TensileLibrary_Type_HH_CU104_gfx90a-xnack+.co",
            Some("gfx90a"),
        ),
        (
            "TensileLibrary_Type_SS_fallback_gfx1100.hsaco",
            Some("gfx1100"),
        ),
        (
            "TensileLiteLibrary_lazy_gfx1201_Mapping.dat.zlib",
            Some("gfx1201"),
        ),
        (
            "gfx1151/TensileLibrary_Type_SS_fallback.dat",
            Some("gfx1151"),
        ),
        ("blas_lib_gfx1103.kpack", Some("gfx1103")),
        ("TensileLibrary_Type_SS_fallback.dat", None),
        ("blas_lib_gfx110X.kpack", None),
    ] {
        assert_eq!(
            kernels::file_target(path.as_ref())
                .as_ref()
                .map(|gfx| gfx.as_str()),
            expected,
            "{path}"
        );
    }
}
