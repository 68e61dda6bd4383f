//! Decides what a bundle holds, and where.
//!
//! ```text
//! bin/        the program, our libraries and the manifest; on Windows, ROCm too
//! lib/        ROCm on Linux, in the shape of its own `lib`
//! .kpack/     ROCm's kernel packs
//! licenses/
//! ```

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::error::cannot_read;
use ggml_hip_layout::files::{self, Entry, file_name, slashed};
use ggml_hip_layout::imports::{Closure, Library, Walk, system32};
use ggml_hip_layout::manifest::{Cpu, Hip, Manifest, Rocm};
use ggml_hip_layout::os::stem;
use ggml_hip_layout::part::{self, BIN, HIP, Part, Role, VULKAN};
use ggml_hip_layout::{Diagnostic, Os, c_runtime, folder, kernels};
use rocm_locate::Gfx;

use super::licenses;

pub(super) struct Contents {
    /// The program comes first.
    pub files: Vec<Entry>,
    pub manifest: Manifest,
    pub system_libraries: BTreeSet<String>,
    pub symbol_versions: BTreeSet<String>,
    pub warnings: Vec<Diagnostic>,
}

impl Contents {
    pub fn add_extra(&mut self, from: &Path, to: &Path) -> Result<(), Diagnostic> {
        let is_inside = to
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        // Windows tells no letter case apart.
        let is_taken = self
            .files
            .iter()
            .any(|file| slashed(&file.to).eq_ignore_ascii_case(&slashed(to)));
        if !is_inside || is_taken {
            let cause = format!(
                "{} cannot be {} in the bundle",
                from.display(),
                to.display()
            );
            return Err(Diagnostic::new(
                cause,
                "give each file a relative path of its own",
            ));
        }
        self.files.push(Entry {
            from: from.into(),
            to: to.into(),
        });
        Ok(())
    }

    pub fn gather(
        program: &Path,
        dir: &Path,
        manifest: Manifest,
        with_rocm: bool,
    ) -> Result<Self, Diagnostic> {
        let mut contents = Self {
            files: Vec::new(),
            warnings: warnings_about(&manifest),
            manifest,
            system_libraries: BTreeSet::new(),
            symbol_versions: BTreeSet::new(),
        };
        let os = Os::of_target(&contents.manifest.build.target);
        let fallback = c_runtime::system_dirs(&contents.manifest.build.target);
        let walk = |roots: &[PathBuf], dirs: &[PathBuf]| {
            Walk::new(dirs)
                .or_in(&fallback)
                .from(roots)?
                .complete(system32().as_deref())
        };
        let ours = [dir.to_owned()];

        contents.add_alone(program, Path::new(BIN).join(file_name(program)))?;
        if os == Os::Windows {
            // Windows finds a program's DLLs beside it. Linux would need an rpath in the program.
            contents.system_libraries.clear();
            contents.add(
                walk(
                    &[std::path::absolute(program).map_err(cannot_read(program))?],
                    &ours,
                )?,
                in_bin,
            );
        }
        contents.files.extend(files::tree(
            &dir.with_file_name("licenses"),
            Path::new("licenses"),
        ));

        // Dependencies and kernels are found again below, from the parts that need them.
        let (found_again, mut parts): (Vec<_>, Vec<_>) =
            folder::parts(dir, os, Some(&contents.manifest))
                .into_iter()
                .partition(|part| matches!(part.role, Role::Dependency | Role::Kernels));
        let core = parts
            .iter()
            .filter(|part| matches!(part.role, Role::Core | Role::Cpu));
        let core: Vec<_> = core.map(|part| dir.join(&part.path)).collect();
        let mut foreign = contents.add(walk(&core, &ours)?, in_bin);
        foreign.retain(|library| !core.contains(&library.from));

        let mut library_dirs = BTreeSet::new();
        let built = contents.manifest.clone();
        for part in &parts {
            let (file, to) = (dir.join(&part.path), part.place());
            match (&part.role, built.hip().filter(|_| with_rocm)) {
                (Role::Core | Role::Cpu | Role::Dependency | Role::Kernels, _) => {}
                (Role::Gpu { backend }, Some((targets, rocm))) if backend == HIP => {
                    contents.add_file(&file, to)?;
                    let dirs: Vec<_> = rocm
                        .library_dirs
                        .iter()
                        .flat_map(|rocm| dir.join(rocm).canonicalize())
                        .collect();
                    let closure = walk(&[file], &[&ours, &dirs[..]].concat())?;
                    let libraries =
                        contents.add(closure, |library| in_rocm_folder(library, os, &dirs));
                    library_dirs.extend(
                        libraries
                            .iter()
                            .filter_map(|file| Some(format!("../{}", slashed(file.to.parent()?)))),
                    );
                    foreign.extend(contents.add_kernels_and_licenses(libraries, targets, rocm));
                }
                (Role::Gpu { backend }, _) if backend == HIP => contents.add_alone(&file, to)?,
                (Role::Gpu { .. } | Role::OnDemand, _) => {
                    contents.add_with_listed(dir, part, &found_again)?
                }
                (Role::Later { .. }, _) if file.is_dir() => {
                    contents.files.extend(files::tree(&file, &to))
                }
                (Role::Later { .. }, _) => contents.files.push(Entry { to, from: file }),
            }
        }
        part::list_the_rest(&mut parts, &contents.files);
        contents.manifest.parts = parts;
        if let Hip::Built { rocm, .. } = &mut contents.manifest.build.hip {
            rocm.library_dirs = library_dirs.into_iter().map(PathBuf::from).collect();
        }
        contents.add_package_licenses(&foreign);

        let mut seen = BTreeSet::new();
        contents.files.retain(|file| seen.insert(file.to.clone()));
        contents
            .system_libraries
            .retain(|name| !seen.contains(&Path::new(BIN).join(name)));
        Ok(contents)
    }

    fn add_file(&mut self, path: &Path, to: PathBuf) -> Result<Binary, Diagnostic> {
        let binary = Binary::read(path)?;
        self.symbol_versions
            .extend(binary.symbol_versions.iter().cloned());
        self.files.push(Entry {
            to,
            from: path.into(),
        });
        Ok(binary)
    }

    /// Adds a binary, and leaves its imports to the other machine.
    fn add_alone(&mut self, path: &Path, to: PathBuf) -> Result<(), Diagnostic> {
        let imports = self.add_file(path, to)?.imports;
        self.system_libraries.extend(imports);
        Ok(())
    }

    /// Adds a part, and those of its imports that are `listed`. The others are the other machine's.
    fn add_with_listed(
        &mut self,
        dir: &Path,
        part: &Part,
        listed: &[Part],
    ) -> Result<(), Diagnostic> {
        if self.files.iter().any(|file| file.to == part.place()) {
            return Ok(());
        }
        for name in self.add_file(&dir.join(&part.path), part.place())?.imports {
            match listed
                .iter()
                .find(|part| part.path.eq_ignore_ascii_case(&name))
            {
                Some(dependency) => self.add_with_listed(dir, dependency, listed)?,
                None => self.system_libraries.extend([name]),
            }
        }
        Ok(())
    }

    /// Adds the libraries that are not there yet, and returns them.
    fn add(&mut self, closure: Closure, place: impl Fn(&Library) -> PathBuf) -> Vec<Entry> {
        self.system_libraries.extend(closure.system);
        let mut added = Vec::new();
        for library in closure.libraries {
            if !self.files.iter().any(|file| file.to == in_bin(&library)) {
                added.push(Entry {
                    to: place(&library),
                    from: library.path,
                });
                self.symbol_versions.extend(library.binary.symbol_versions);
            }
        }
        self.files.extend_from_slice(&added);
        added
    }

    /// Returns the libraries whose licences are still to be found.
    fn add_kernels_and_licenses(
        &mut self,
        mut libraries: Vec<Entry>,
        targets: &[Gfx],
        rocm: &Rocm,
    ) -> Vec<Entry> {
        for library in &libraries {
            self.files.extend(kernels::files_for(library, targets));
            if stem(&file_name(&library.to)).as_deref() == Some("rocblas") {
                self.warn_of_missing_kernels(library, targets);
            }
        }
        let texts = licenses::of_install(&rocm.root);
        if !texts.is_empty() {
            // On Windows all were staged from the install. On Linux some are the distribution's.
            let root = rocm.root.canonicalize().unwrap_or_default();
            libraries.retain(|library| {
                library.to.starts_with("lib") && !library.from.starts_with(&root)
            });
        }
        self.files.extend(texts);
        libraries
    }

    fn warn_of_missing_kernels(&mut self, rocblas: &Entry, targets: &[Gfx]) {
        let dirs =
            kernels::dirs_of(rocblas).filter_map(|dir| rocm_locate::kernels::rocblas_dir(&dir));
        let served: Vec<_> = dirs
            .flat_map(|dir| rocm_locate::kernels::targets(&dir))
            .collect();
        for target in targets
            .iter()
            .filter(|target| !served.iter().any(|gpu| target.runs_on(gpu)))
        {
            self.warnings.push(Diagnostic::new(
                format!("this rocBLAS has no kernels for {target}, so the program will not use such a GPU"),
                "build with GGML_HIP_BLAS=builtin, or against a ROCm that has them; `llama-hip doctor` lists each install's targets",
            ));
        }
    }

    fn add_package_licenses(&mut self, libraries: &[Entry]) {
        let mut unknown = Vec::new();
        for library in libraries {
            let texts = licenses::of_package(&library.from);
            if texts.is_empty() {
                unknown.push(file_name(&library.to));
            }
            self.files.extend(texts);
        }
        if !unknown.is_empty() {
            self.warnings.push(Diagnostic::new(
                format!("no licence text was found for {}", unknown.join(", ")),
                "add the texts to `licenses` before you distribute the bundle",
            ));
        }
    }
}

fn warnings_about(manifest: &Manifest) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if let Cpu::Native { features } = manifest.cpu()
        && !features.is_empty()
    {
        warnings.push(Diagnostic::new(
            format!(
                "this is a `native` CPU build, which runs only on processors with {}",
                features.join(", ")
            ),
            "rebuild with GGML_CPU=portable",
        ));
    }
    if let Hip::Absent { reason, fix } = &manifest.build.hip
        && !manifest.has_module(VULKAN)
    {
        warnings.push(Diagnostic::new(
            format!("the bundle has no HIP module: {reason}"),
            fix,
        ));
    }
    warnings
}

fn in_bin(library: &Library) -> PathBuf {
    Path::new(BIN).join(&library.name)
}

/// Keeps folders such as `lib/llvm/lib`, since the rpaths in ROCm's libraries point to them.
fn in_rocm_folder(library: &Library, os: Os, rocm_dirs: &[PathBuf]) -> PathBuf {
    let below = rocm_dirs
        .iter()
        .filter_map(|dir| library.path.strip_prefix(dir).ok());
    let deepest = below.max_by_key(|path| path.components().count());
    Path::new(os.rocm_folder()).join(deepest.unwrap_or(Path::new(&library.name)))
}
