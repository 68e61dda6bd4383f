//! The package manager of a Linux distribution, so that a fix names the user's own.

use crate::Host;
use crate::probe::Probe;

/// Internal to the llama-hip family.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PackageManager {
    Apt,
    Dnf,
    Zypper,
    Pacman,
    Emerge,
    Nix,
    /// The system is an image that takes no packages, as Bazzite, Silverblue and SteamOS are.
    Image,
}

impl PackageManager {
    /// By os-release's `ID`, then its `ID_LIKE`, then the programs that are there.
    pub(crate) fn of(probe: &Probe) -> Option<Self> {
        if probe.is_windows() {
            return None;
        }
        let root = probe.path("/");
        if probe.has(&root, "run/ostree-booted") {
            return Some(Self::Image);
        }
        let release = probe.first(&root, &["etc/os-release", "usr/lib/os-release"]);
        let text = release.and_then(|file| probe.read(&file));
        let text = text.unwrap_or_default();
        let values = ["ID=", "ID_LIKE="]
            .into_iter()
            .filter_map(|key| text.lines().find_map(|line| line.strip_prefix(key)));
        let mut names = values.flat_map(|value| value.split([' ', '"', '\'', '-']));
        names.find_map(Self::of_distribution).or_else(|| {
            let signs = [
                (Self::Zypper, "usr/bin/zypper"),
                (Self::Dnf, "usr/bin/dnf"),
                (Self::Dnf, "etc/redhat-release"),
                (Self::Apt, "usr/bin/apt"),
                (Self::Pacman, "usr/bin/pacman"),
                (Self::Emerge, "usr/bin/emerge"),
            ];
            let (manager, _) = signs.into_iter().find(|(_, sign)| probe.has(&root, sign))?;
            Some(manager)
        })
    }

    fn of_distribution(name: &str) -> Option<Self> {
        Some(match name {
            "debian" | "ubuntu" => Self::Apt,
            "fedora" | "rhel" | "centos" => Self::Dnf,
            "suse" | "opensuse" | "sles" => Self::Zypper,
            "arch" => Self::Pacman,
            "gentoo" => Self::Emerge,
            "nixos" => Self::Nix,
            "steamos" => Self::Image,
            _ => return None,
        })
    }

    /// The command that provides `packages`.
    pub fn install(self, packages: &str) -> String {
        let command = match self {
            Self::Apt => "sudo apt install",
            Self::Dnf => "sudo dnf install",
            Self::Zypper => "sudo zypper install",
            Self::Pacman => "sudo pacman -S",
            Self::Emerge => "sudo emerge",
            Self::Nix => "nix-shell -p",
            // The container shares the home folder and the GPU, and the build then runs in it.
            Self::Image => {
                return format!(
                    "distrobox create --yes --image fedora --name build --additional-packages \"{packages}\" \
                     && distrobox enter build"
                );
            }
        };
        format!("{command} {packages}")
    }

    /// The command that provides the C++ library's headers for a major version of GCC.
    pub fn install_cxx_headers(self, gcc: &str) -> String {
        self.install(&match self {
            Self::Apt => format!("libstdc++-{gcc}-dev"),
            Self::Dnf | Self::Image => "libstdc++-devel".to_owned(),
            Self::Zypper => format!("libstdc++6-devel-gcc{gcc}"),
            Self::Pacman | Self::Nix => "gcc".to_owned(),
            Self::Emerge => format!("sys-devel/gcc:{gcc}"),
        })
    }
}

impl Host {
    /// Internal to the llama-hip family.
    #[doc(hidden)]
    pub fn package_manager(&self) -> Option<PackageManager> {
        PackageManager::of(&Probe::new(self))
    }
}
