//! How each operating system names libraries, and which of them it provides.

/// The library that marks a folder as ours.
pub const SHIM: &str = "llama-hip-shim";
/// The libraries that every folder holds, each after those that it needs.
pub const CORE: [&str; 4] = ["ggml-base", "ggml", "llama", SHIM];
/// The program that tries a GPU module in a process of its own.
pub const QUALIFIER: &str = "llama-hip-qualify";
/// The libraries that the features of these names add.
pub const PICTURES: &str = "llama-hip-pictures";
pub const RPC: &str = "llama-hip-rpc";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Os {
    Linux,
    Windows,
}

impl Os {
    pub const HOST: Self = if cfg!(windows) {
        Self::Windows
    } else {
        Self::Linux
    };

    pub fn of_target(triple: &str) -> Self {
        if triple.contains("-windows") {
            Self::Windows
        } else {
            Self::Linux
        }
    }

    pub fn file_name(self, stem: &str) -> String {
        match self {
            Self::Linux => format!("lib{stem}.so"),
            Self::Windows => format!("{stem}.dll"),
        }
    }

    pub fn program_name(self, stem: &str) -> String {
        match self {
            Self::Linux => stem.to_owned(),
            Self::Windows => format!("{stem}.exe"),
        }
    }

    /// It comes with the display driver, and is never bundled.
    pub fn vulkan_loader(self) -> &'static str {
        match self {
            Self::Linux => "libvulkan.so.1",
            Self::Windows => "vulkan-1.dll",
        }
    }

    /// Where ROCm keeps its libraries. Kernel packs lie in `../.kpack` from there.
    pub fn rocm_folder(self) -> &'static str {
        match self {
            Self::Linux => "lib",
            Self::Windows => "bin",
        }
    }

    /// Whether a library belongs to the system or to its C and C++ runtime, and is never shipped.
    pub fn provides(self, name: &str) -> bool {
        let Some(stem) = stem(name) else {
            // Such as `winspool.drv`.
            return self == Self::Windows;
        };
        let (names, prefixes): (_, &[_]) = match self {
            Self::Linux => (
                "c m dl rt pthread util resolv stdc++ gcc_s vulkan",
                &["ld-linux", "ld-musl"],
            ),
            Self::Windows => (
                "advapi32 bcrypt bcryptprimitives cfgmgr32 combase comctl32 comdlg32 crypt32 d3d11 d3d12 dbghelp \
                 dwmapi dxcore dxgi gdi32 imm32 iphlpapi kernel32 kernelbase msvcrt ncrypt netapi32 ntdll ole32 \
                 oleaut32 opengl32 pdh powrprof psapi rpcrt4 secur32 setupapi shell32 shlwapi ucrtbase user32 \
                 userenv uxtheme version vulkan-1 winhttp wininet winmm wintrust ws2_32",
                &[
                    "api-ms-",
                    "ext-ms-",
                    "vcruntime140",
                    "msvcp140",
                    "vcomp140",
                    "concrt140",
                ],
            ),
        };
        names.split(' ').any(|known| known == stem)
            || prefixes.iter().any(|prefix| stem.starts_with(prefix))
    }
}

/// `rocblas`, for `librocblas.so.4` and for `rocBLAS.DLL`. `None` if this is no library's name.
pub fn stem(file_name: &str) -> Option<String> {
    let name = file_name.to_ascii_lowercase();
    let stem = name.strip_suffix(".dll").or_else(|| {
        let (stem, version) = name.split_once(".so")?;
        (version.is_empty() || version.starts_with('.')).then_some(stem)
    })?;
    Some(stem.strip_prefix("lib").unwrap_or(stem).to_owned())
}

/// The [`stem`] of a path's last part.
pub fn stem_of(path: &std::path::Path) -> Option<String> {
    stem(path.file_name()?.to_str()?)
}
