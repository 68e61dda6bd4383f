//! Asks the Vulkan loader for the drivers' versions, which ggml does not tell.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use ggml_hip_layout::Os;

use super::loaded::Runtime;
use super::system;

type Handle = *mut c_void;

const VERSION_1_2: u32 = 1 << 22 | 2 << 12;
const MOST_DEVICES: usize = 16;

/// Every structure of Vulkan's starts with its type's number, and a link to another.
#[repr(C)]
struct Typed<T> {
    kind: u32,
    next: *mut c_void,
    content: T,
}

impl<T> Typed<T> {
    fn new(kind: u32, content: T) -> Self {
        Self {
            kind,
            next: null_mut(),
            content,
        }
    }
}

/// `VkApplicationInfo`: a name and a version for the program and its engine, and Vulkan's version.
#[repr(C)]
struct Application(*const u8, u32, *const u8, u32, u32);

/// `VkInstanceCreateInfo`: flags, the application, and two empty lists.
#[repr(C)]
struct Instance(u32, *const Typed<Application>, [usize; 4]);

/// `VkPhysicalDeviceProperties`, of which only the name is read.
#[repr(C, align(8))]
struct Device([u32; 5], [u8; 256], [u8; 548]);

/// `VkPhysicalDeviceDriverProperties`: an id, a name, a version and a conformance level.
#[repr(C)]
struct Driver(u32, [u8; 256], [u8; 256], u32);

impl Runtime {
    /// A line for each device that Vulkan lists, with its driver. Internal to the llama-hip family.
    ///
    /// This starts every installed driver, so it belongs in a process that may crash.
    #[doc(hidden)]
    pub fn vulkan_drivers(&self) -> Option<Vec<String>> {
        let text = |bytes: &[u8]| {
            CStr::from_bytes_until_nul(bytes)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let application = Typed::new(0, Application(null(), 0, null(), 0, VERSION_1_2));
        let request = Typed::new(1, Instance(0, &application, [0; 4]));
        let (mut instance, mut devices, mut count) =
            (null_mut(), [null_mut(); MOST_DEVICES], MOST_DEVICES as u32);
        // SAFETY: the functions and structures have these types in Vulkan's specification, `count`
        // bounds what is written to `devices`, and the loader stays open for as long as the instance.
        unsafe {
            let loader = &*Box::leak(Box::new(
                system::open_installed(Os::HOST.vulkan_loader()).ok()?,
            ));
            let create = loader
                .get::<unsafe extern "system" fn(&Typed<Instance>, Handle, &mut Handle) -> i32>(
                    "vkCreateInstance",
                )
                .ok()?;
            let list = loader
                .get::<unsafe extern "system" fn(Handle, &mut u32, *mut Handle) -> i32>(
                    "vkEnumeratePhysicalDevices",
                )
                .ok()?;
            let describe = loader
                .get::<unsafe extern "system" fn(Handle, &mut Typed<Device>)>(
                    "vkGetPhysicalDeviceProperties2",
                )
                .ok()?;
            if create(&request, null_mut(), &mut instance) < 0
                || list(instance, &mut count, devices.as_mut_ptr()) < 0
            {
                return None;
            }
            let line = |&handle: &Handle| {
                let mut driver = Typed::new(1_000_196_000, Driver(0, [0; _], [0; _], 0));
                let mut device = Typed::new(1_000_059_001, Device([0; _], [0; _], [0; _]));
                device.next = (&raw mut driver).cast();
                describe(handle, &mut device);
                let Driver(_, name, version, _) = &driver.content;
                format!(
                    "{}: {} {}",
                    text(&device.content.1),
                    text(name),
                    text(version)
                )
            };
            Some(devices.iter().take(count as usize).map(line).collect())
        }
    }
}

#[cfg(target_pointer_width = "64")]
const _: () = assert!(
    size_of::<Typed<Application>>() == 48
        && size_of::<Typed<Instance>>() == 64
        && size_of::<Typed<Device>>() == 840
        && size_of::<Typed<Driver>>() == 536
);
