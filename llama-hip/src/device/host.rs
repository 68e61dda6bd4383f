//! The host's memory, and the limits that a container puts on it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::native::{DeviceKind, Native};
use crate::{Error, Result};

/// A sixteenth of a limit, up to this, is left for the process's own heap: past it the kernel kills.
const MAX_HEADROOM: u64 = 256 << 20;
/// Pinning leaves a fifth of the RAM available, and at least this.
const LEFT_UNPINNED: u64 = 3 << 30;

#[derive(Clone, Copy, Debug)]
enum Version {
    V1,
    V2,
}

/// A control group that the process is in, directly or through a child.
#[derive(Clone, Debug)]
struct Group {
    folder: PathBuf,
    version: Version,
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    machine: u64,
    /// What other programs had left of that when this was made.
    available: u64,
    /// The least of the machine's memory and every limit.
    size: u64,
    /// Those that have a limit below the machine's memory.
    groups: Vec<Group>,
}

impl Host {
    pub(crate) fn current(native: Native) -> Result<Self> {
        let mut devices = native.devices().flatten();
        let cpu = devices
            .find(|device| device.kind == DeviceKind::Cpu)
            .ok_or_else(|| Error::Inference {
                reason: "no CPU back end is loaded".into(),
            })?;
        let host = Self::under(Path::new("/"), cpu.memory_total);
        #[cfg(windows)]
        let host = Self {
            available: cpu.memory_free,
            size: host.size.min(native.job_memory_limit().unwrap_or(u64::MAX)),
            ..host
        };
        Ok(host)
    }

    /// A machine with `machine` bytes, whose `proc` and `sys` are in `root`.
    pub(crate) fn under(root: &Path, machine: u64) -> Self {
        let mut groups = groups(root);
        groups.retain(|group| group.limit().is_some_and(|limit| limit < machine));
        let limits = groups.iter().filter_map(Group::limit);
        let in_kib = |line: &str| {
            line.strip_prefix("MemAvailable:")?
                .trim_end_matches("kB")
                .trim()
                .parse::<u64>()
                .ok()
        };
        let available = read(&root.join("proc/meminfo")).lines().find_map(in_kib);
        Self {
            machine,
            available: available.map_or(machine, |kib| kib.saturating_mul(1024)),
            size: limits.fold(machine, u64::min),
            groups,
        }
    }

    /// All of the RAM, whatever the limits.
    pub(crate) fn machine(&self) -> u64 {
        self.machine
    }

    /// The most that the process can ever have.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The most RAM to pin, which can then be neither swapped nor dropped.
    pub(crate) fn pinnable(&self) -> u64 {
        let spare = self.available.min(self.room().unwrap_or(self.size));
        spare.saturating_sub((self.size / 5).max(LEFT_UNPINNED))
    }

    /// What more it can take now. `None` outside a limited group, where the system can make room.
    pub(crate) fn room(&self) -> Option<u64> {
        self.groups.iter().filter_map(Group::room).min()
    }
}

impl Group {
    fn statistics(&self) -> String {
        read(&self.folder.join("memory.stat"))
    }

    fn limit(&self) -> Option<u64> {
        let number = |file| read(&self.folder.join(file)).trim().parse().ok();
        match self.version {
            Version::V2 => number("memory.max"),
            // The second also counts the ancestors that a container cannot see.
            Version::V1 => (number("memory.limit_in_bytes").into_iter())
                .chain(statistic(&self.statistics(), "hierarchical_memory_limit"))
                .min(),
        }
    }

    /// Cached files do not count as used: the kernel drops them before it kills.
    fn room(&self) -> Option<u64> {
        let (limit, statistics) = (self.limit()?, self.statistics());
        let kept = match self.version {
            Version::V1 => ["total_rss", "total_shmem"],
            Version::V2 => ["anon", "shmem"],
        };
        let used = kept.iter().filter_map(|name| statistic(&statistics, name));
        Some(limit.saturating_sub(used.sum::<u64>() + (limit / 16).min(MAX_HEADROOM)))
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn statistic(statistics: &str, name: &str) -> Option<u64> {
    let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
    statistics.lines().find_map(value)
}

/// The process's memory groups and their ancestors, as far up as they are mounted.
fn groups(root: &Path) -> Vec<Group> {
    let memberships = read(&root.join("proc/self/cgroup"));
    let has_memory = |list: &str| list.split(',').any(|item| item == "memory");
    let own_path = |version| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let is_wanted = match version {
                Version::V1 => has_memory(controllers),
                Version::V2 => controllers.is_empty(),
            };
            is_wanted.then_some(Path::new(path))
        })
    };
    let mounted = |line: &str| {
        let (mount, file_system) = line.split_once(" - ")?;
        let version = match file_system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] if has_memory(options) => Version::V1,
            ["cgroup2", ..] => Version::V2,
            _ => return None,
        };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        let (subtree, point) = (paths.next()?, paths.next()?);
        let point = root.join(point.trim_start_matches('/'));
        let below = own_path(version)?.strip_prefix(subtree).ok()?;
        let group = |path| Group {
            folder: point.join(path),
            version,
        };
        Some(below.ancestors().map(group).collect::<Vec<_>>())
    };
    let mounts = read(&root.join("proc/self/mountinfo"));
    mounts.lines().filter_map(mounted).flatten().collect()
}

/// The kernel writes these four characters of a mount's paths in octal.
fn unescape(path: &str) -> String {
    let escapes = [
        (r"\040", " "),
        (r"\011", "\t"),
        (r"\012", "\n"),
        (r"\134", r"\"),
    ];
    let replace = |path: String, (code, text): (&str, &str)| path.replace(code, text);
    escapes.into_iter().fold(path.to_owned(), replace)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: u64 = 1 << 20;
    const V2: &str = "29 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    /// The size and the room, in MiB, on a machine of 64 GiB.
    fn found(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> (u64, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        let proc = [
            ("proc/self/cgroup", memberships),
            ("proc/self/mountinfo", mounts),
        ];
        for (name, text) in proc.iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let host = Host::under(root.path(), 64 << 30);
        (host.size() / MIB, host.room().map(|room| room / MIB))
    }

    #[test]
    fn the_tightest_ancestor_counts_and_cached_files_do_not() {
        let files = [
            ("cg/pod/memory.max", "8589934592\n"),
            (
                "cg/pod/memory.stat",
                "anon_thp 9\nanon 5368709120\nfile 2147483648\nshmem 1073741824\n",
            ),
            ("cg/pod/a:b/memory.max", "4294967296\n"),
            ("cg/pod/a:b/own/memory.max", "max\n"),
            ("cg/pod/other/memory.max", "1048576\n"),
        ];
        assert_eq!(
            found("0::/pod/a:b/own\n", V2, &files),
            (4096, Some(2048 - 256))
        );
    }

    #[test]
    fn a_container_with_its_own_namespace_has_its_limit_at_the_top() {
        let files = [("cg/memory.max", "1073741824\n")];
        assert_eq!(found("0::/\n", V2, &files), (1024, Some(1024 - 64)));
    }

    #[test]
    fn version_one_is_found_beside_version_two_and_below_a_mounted_subtree() {
        let mounts = format!(
            "{V2}\n30 23 0:27 /docker/a\\040b /v\\0401 rw - cgroup cgroup rw,cpu,memory\n\
             31 23 0:28 / /pids rw - cgroup cgroup rw,pids\n"
        );
        let files = [
            ("v 1/job/memory.limit_in_bytes", "9223372036854771712\n"),
            (
                "v 1/job/memory.stat",
                "rss 1\nhierarchical_memory_limit 2147483648\ntotal_rss 536870912\n",
            ),
            ("pids/memory.limit_in_bytes", "1\n"),
        ];
        let memberships = "5:pids:/\n4:cpu,memory:/docker/a b/job\n0::/\n";
        assert_eq!(
            found(memberships, &mounts, &files),
            (2048, Some(2048 - 512 - 128))
        );
    }

    #[test]
    fn no_limit_leaves_the_whole_machine() {
        for limit in ["max\n", "", "137438953472\n"] {
            let files = [("cg/memory.max", limit)];
            assert_eq!(found("0::/\n", V2, &files), (64 << 10, None));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn text_of_any_shape_invents_no_limit(
            memberships in "([0-9]|:|/|memory|a|\n){0,20}",
            mounts in "( |/|a| - |cgroup2?|memory|\\\\040|\n){0,30}",
        ) {
            prop_assert_eq!(found(&memberships, &mounts, &[]), (64 << 10, None));
        }
    }
}
